"""Outliers among rows, and in a series."""
