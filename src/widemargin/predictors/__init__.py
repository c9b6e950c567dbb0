"""Fitted models as data: their functions, and the heads that turn those into answers."""
