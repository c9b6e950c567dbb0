"""Replaces the support vectors of a fitted kernel machine with fewer.

`greedy` picks among the support vectors by a pivoted Cholesky factor of the normal equations of
`objective`. `moving` then moves them by L-BFGS, solving for their coefficients at each step.
`sizing` searches for the number of vectors, and `rows` keeps some rows apart to measure on.
"""
