"""The Gaussian, or radial basis function, kernel."""

from widemargin.kernels.exponential import Exponential
from widemargin.kernels.terms import L2


class Rbf(Exponential):
    name = "rbf"
    formula = "exp(-gamma |x - z|**2)"
    inner = L2
