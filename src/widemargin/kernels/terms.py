"""One term of a kernel: a function of one number that compares two rows."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, ClassVar

import numpy as np

from widemargin.native.jit import inlined
from widemargin.native.memory import Array
from widemargin.native.simd import Lanes, absolute, fma

# The ways to compare two rows. Each backend computes these three, and so serves every kernel.
# The distances are the sum over features of |x - z|**p, and their codes are their p.
DOT, L1, L2 = 0, 1, 2


@dataclass(frozen=True, eq=False)
class Term:
    """weight * profile(gamma * inner(scales * x, scales * z)).

    Each kernel is a subclass in a file of its own, and is listed in `registry`.
    """

    gamma: float = 1.0
    coef0: float = 0.0
    degree: int = 1
    weight: float = 1.0
    scales: Array | None = None  # one for each feature

    name: ClassVar[str]
    formula: ClassVar[str]  # for the estimators' documentation
    inner: ClassVar[int]
    parameters: ClassVar[tuple[str, ...]]  # those of gamma, coef0 and degree that it uses
    is_product: ClassVar[bool] = False  # of one factor for each feature, and 1 where x = z
    gamma_octaves: ClassVar[tuple[int, ...]] = (0,)  # a search's first tries, round the usual gamma

    @property
    def is_definite(self) -> bool:
        """Whether its matrices are positive semi-definite, at least after adding a constant."""
        return True

    @property
    def has_norm(self) -> bool:
        """Whether they are so as they stand, which gives each function a norm."""
        return self.is_definite

    @property
    def polynomial_degree(self) -> int | None:
        """Of the profile, if that is (s + coef0)**degree."""
        return None

    def profile(self, xp: Any, s: Any) -> Any:
        """At s = gamma * inner. `xp` is NumPy or its like, for a GPU or for an ONNX graph."""
        raise NotImplementedError

    def slope(self, s: Callable[[], Array], values: Array) -> Array:
        """The derivative of the profile where it has these values. Few need to compute `s()`."""
        raise NotImplementedError

    def error(self, size: Array, growth: Array) -> Array:
        """The profile's error in roundings, if s is summed from `size` with `growth` roundings."""
        raise NotImplementedError

    def decades(self, size: float) -> float:
        """log10 of the largest value, where |s| is at most `size`."""
        return 0.0

    def scaled(self, X: Array) -> Array:
        """Dense rows as this term compares them."""
        if self.scales is not None and len(self.scales) != X.shape[1]:
            raise ValueError(
                f"The kernel has scales for {len(self.scales)} features, not {X.shape[1]}."
            )
        return X if self.scales is None else np.asarray(X * self.scales)


@inlined
def add_difference(difference: Lanes, distance: Lanes, inner: int) -> Lanes:
    """A distance with one more feature's part in it."""
    if inner == L1:
        return distance + absolute(difference)
    return fma(difference, difference, distance)
