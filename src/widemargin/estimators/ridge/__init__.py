"""Kernel ridge regression, and its classifiers.

Up to 2,500 rows take a Cholesky factor. More take conjugate gradients in float32, proved in
float64, and their leave-one-out values are estimated: on five generated problems of 3,000 rows,
those errors were 1% to 2.5% too small. If a tiny alpha defeats conjugate gradients, the matrix is
factored if it fits in `cache_size`. `alpha=0` and indefinite kernels always need the factor.
"""
