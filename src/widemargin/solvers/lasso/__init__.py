"""Least squares with an L1 penalty: the lasso and the elastic net."""
