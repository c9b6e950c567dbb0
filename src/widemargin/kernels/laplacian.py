"""The Laplacian kernel, which suits functions with kinks and thresholds along the axes."""

from widemargin.kernels.exponential import Exponential
from widemargin.kernels.terms import L1


class Laplacian(Exponential):
    name = "laplacian"
    formula = "exp(-gamma |x - z|_1)"
    inner = L1
