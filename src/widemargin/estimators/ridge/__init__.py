"""Kernel ridge regression, and its classifiers."""
