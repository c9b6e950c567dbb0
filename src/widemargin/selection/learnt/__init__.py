"""Learns a kernel from some rows of a table, and fits a model with it."""
