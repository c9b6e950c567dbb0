"""Coefficient tables: estimates of unpenalised linear models, with their standard errors."""
