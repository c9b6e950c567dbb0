"""Shapley values of one function of a model, from matrices alone."""
