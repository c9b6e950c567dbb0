"""One term of a kernel: a function of one number that compares two rows."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, ClassVar, NamedTuple

import numpy as np

from widemargin.native.jit import inlined
from widemargin.native.memory import Array
from widemargin.native.simd import Lanes, absolute, fma, full, where

# The ways to compare two rows. Each backend computes these three, and so serves every kernel.
# The distances are the sum over features of |x - z|**p, and their codes are their p.
DOT, L1, L2 = 0, 1, 2


class Packing(NamedTuple):
    """The features that terms use, side by side: each term's numbers, and then its codes."""

    columns: Array  # among the features
    factors: Array  # the scale of a number, and 1 for a code
    mismatches: Array  # see `Term.mismatches`
    edges: Array  # term t's numbers start at edges[2 t], and its codes at edges[2 t + 1]

    def of(self, X: Array) -> Array:
        """Dense rows as the terms compare them."""
        return np.asarray(X.take(self.columns, axis=1) * self.factors)

    def squared_norms(self, packed: Array) -> Array:
        """Of the numbers alone, since the size of a code means nothing."""
        return np.asarray(np.einsum("ij,ij,j->i", packed, packed, 1.0 * (self.mismatches == 0)))


@dataclass(frozen=True, eq=False)
class Term:
    """weight * profile(gamma * inner(scales * x, scales * z)).

    A feature whose scale is zero is left out, and costs nothing. One that `codes` marks holds
    category codes, which are whole numbers below 2**24. It counts as a difference of 1 where two
    codes differ, whatever they are.

    Each kernel is a subclass in a file of its own, and is listed in `registry`.
    """

    gamma: float = 1.0
    coef0: float = 0.0
    degree: int = 1
    weight: float = 1.0
    scales: Array | None = None  # one for each feature
    codes: Array | None = None  # for each feature, whether it holds category codes

    name: ClassVar[str]
    formula: ClassVar[str]  # for the estimators' documentation
    inner: ClassVar[int]
    parameters: ClassVar[tuple[str, ...]]  # those of gamma, coef0 and degree that it uses
    is_product: ClassVar[bool] = False  # of one factor for each feature, and 1 where x = z
    gamma_octaves: ClassVar[tuple[int, ...]] = (0,)  # a search's first tries, round the usual gamma

    def __post_init__(self) -> None:
        if self.codes is not None and self.inner == DOT:
            raise ValueError(f"The {self.name} kernel has no distance, so it cannot take codes.")

    @property
    def is_plain(self) -> bool:
        """Whether it compares the rows as they are."""
        return self.scales is None and self.codes is None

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

    def factors(self, width: int) -> Array:
        """The scale of each feature of rows so wide."""
        for name, given in ("scales", self.scales), ("codes", self.codes):
            if given is not None and len(given) != width:
                raise ValueError(f"The kernel has {name} for {len(given)} features, not {width}.")
        return np.ones(width) if self.scales is None else np.asarray(self.scales, np.float64)

    def mismatches(self, width: int) -> Array:
        """What each feature adds to the distance where two codes differ. For a number it is 0."""
        if self.codes is None:
            return np.zeros(width)
        return np.where(self.codes, np.abs(self.factors(width)) ** self.inner, 0.0)

    def packing(self, width: int) -> Packing:
        factors, mismatches = self.factors(width), self.mismatches(width)
        codes, numbers = np.flatnonzero(mismatches), np.flatnonzero(factors * (mismatches == 0))
        if len(codes) + len(numbers) == 0:  # a constant still compares something: zeros
            numbers = np.zeros(1, np.intp)
        columns, edges = np.append(numbers, codes), np.cumsum([0, len(numbers), len(codes)])
        factors = np.append(factors[numbers], np.ones(len(codes)))
        return Packing(columns, factors, mismatches[columns], edges)


@inlined
def add_difference(difference: Lanes, distance: Lanes, inner: int) -> Lanes:
    """A distance with one more feature's part in it."""
    if inner == L1:
        return distance + absolute(difference)
    return fma(difference, difference, distance)


@inlined
def add_mismatch(z: Lanes, x: float, mismatch: float, distance: Lanes) -> Lanes:
    """The same for a feature of category codes."""
    return distance + where(z != x, full(z, mismatch), 0)


@inlined
def add_feature(z: Lanes, x: float, mismatch: float, distance: Lanes, inner: int) -> Lanes:
    """The same for a feature of either kind."""
    if mismatch:
        return add_mismatch(z, x, mismatch, distance)
    return add_difference(z - x, distance, inner)
