"""The kernels by name, and their profiles for compiled code."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from widemargin.kernels.exponential import Exponential, exponential
from widemargin.kernels.laplacian import Laplacian
from widemargin.kernels.linear import Linear
from widemargin.kernels.polynomial import Polynomial, polynomial
from widemargin.kernels.rbf import Rbf
from widemargin.kernels.sigmoid import Sigmoid, sigmoid
from widemargin.kernels.terms import Term
from widemargin.native.jit import helper
from widemargin.native.memory import Array
from widemargin.native.simd import (
    four_registers,
    load,
    load_like,
    load_panel,
    panel_lanes,
    register_lanes,
    store,
)

KERNELS: dict[str, type[Term]] = {
    kind.name: kind for kind in (Linear, Polynomial, Rbf, Sigmoid, Laplacian)
}

# Compiled code picks a profile by its number. A function as an argument would not be cached.
_PROFILES = Linear, Exponential, Polynomial, Sigmoid
IDENTITY, _EXPONENTIAL, _POLYNOMIAL, _SIGMOID = range(len(_PROFILES))
_RECORD = np.dtype(
    [(name, np.int64) for name in ("profile", "inner", "degree")]
    + [(name, np.float64) for name in ("gamma", "coef0", "weight")],
    align=True,
)


def term_named(name: Any, **parameters: Any) -> Term:
    """It ignores those of gamma, coef0 and degree that the kernel does not have."""
    if not isinstance(name, str) or name not in KERNELS:
        raise ValueError(f"There is no kernel {name!r}. There are {', '.join(KERNELS)}.")
    types = {"gamma": float, "coef0": float, "degree": int}
    return KERNELS[name](**{key: types[key](parameters[key]) for key in KERNELS[name].parameters})


def records_of(terms: Sequence[Term]) -> Array:
    """The terms as compiled code reads them."""

    def record(term: Term) -> tuple[float, ...]:
        for code, kind in enumerate(_PROFILES):
            if isinstance(term, kind):
                return code, term.inner, term.degree, term.gamma, term.coef0, term.weight
        raise TypeError(f"The kernel {type(term).__name__} has no compiled profile.")

    return np.array([record(term) for term in terms], _RECORD)


@helper
def apply_profile(term: Any, values: Array, count: int) -> None:
    """Turn whole panels of a term's dot products or distances into its values, less the weight."""
    lanes, gamma, coef0 = panel_lanes(values), term.gamma, term.coef0
    if term.profile == _EXPONENTIAL:
        # Each step waits for the last, so four registers side by side keep the processor busier.
        four, step = four_registers(values), 4 * register_lanes(values)
        for k in range(0, count - step + 1, step):
            store(values, k, exponential(load_like(values, k, four), gamma))
        for k in range(count - count % step, count, lanes):
            store(values, k, exponential(load_panel(values, k), gamma))
    elif term.profile == _POLYNOMIAL:
        degree = term.degree
        for k in range(0, count, lanes):
            store(values, k, polynomial(load_panel(values, k), gamma, coef0, degree))
    elif term.profile == _SIGMOID:
        for k in range(0, count, register_lanes(values)):
            store(values, k, sigmoid(load(values, k), gamma, coef0))
    elif term.profile != IDENTITY:
        raise ValueError("A kernel's profile is missing from apply_profile.")
