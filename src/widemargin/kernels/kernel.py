"""The kernel of a fit, with every parameter settled."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, Self

import numpy as np

from widemargin.kernels.linear import Linear
from widemargin.kernels.registry import records_of, term_named
from widemargin.kernels.terms import DOT, Packing, Term
from widemargin.native.memory import Array
from widemargin.native.once import cached_property

PRECOMPUTED = "precomputed"


@dataclass(frozen=True, eq=False)
class Kernel:
    """The sum of its terms. Without any, the caller supplies a function or else the matrix."""

    terms: tuple[Term, ...] = ()
    function: Callable[[Any, Any], Any] | None = None

    @classmethod
    def of(cls, given: Any, **parameters: Any) -> Self:
        """From an estimator's `kernel` parameter, and its gamma, coef0 and degree as numbers."""
        if isinstance(given, cls):
            return given
        if callable(given):
            return cls(function=given)
        return cls() if given == PRECOMPUTED else cls((term_named(given, **parameters),))

    @property
    def is_built_in(self) -> bool:
        return bool(self.terms)

    @property
    def plain_term(self) -> Term | None:
        """The only term, if it has no weight, scales or codes. Some shortcuts need that."""
        is_plain = len(self.terms) == 1 and self.terms[0].weight == 1
        return self.terms[0] if is_plain and self.terms[0].is_plain else None

    @property
    def name(self) -> str:
        if not self.terms:
            return "callable" if self.function else PRECOMPUTED
        return " + ".join(term.name for term in self.terms)

    @property
    def parameters(self) -> dict[str, Any]:
        """Those of gamma, coef0 and degree that describe it."""
        term = self.plain_term
        return {name: getattr(term, name) for name in term.parameters} if term else {}

    @property
    def is_linear(self) -> bool:
        return isinstance(self.plain_term, Linear)

    @property
    def is_local(self) -> bool:
        """Whether it depends on distances alone, so that to shift all rows changes nothing."""
        return self.is_built_in and all(term.inner != DOT for term in self.terms)

    @property
    def is_definite(self) -> bool:
        return all(term.is_definite for term in self.terms)

    @property
    def has_norm(self) -> bool:
        return all(term.has_norm for term in self.terms)

    @cached_property
    def records(self) -> Array:
        """The terms as compiled code reads them."""
        return records_of(self.terms)

    def packing(self, width: int) -> Packing:
        """Of all the terms, for rows so wide."""
        *parts, edges = zip(*(term.packing(width) for term in self.terms), strict=True)
        lengths = np.concatenate([[0], *map(np.diff, edges)])
        columns, factors, mismatches = map(np.concatenate, parts)
        return Packing(columns, factors, mismatches, lengths.cumsum())

    @cached_property
    def code_features(self) -> Array:
        """Those that any term takes for category codes. No shift or blend may change them."""
        marked = (np.flatnonzero(term.codes) for term in self.terms if term.codes is not None)
        return np.unique(np.concatenate([np.empty(0, np.intp), *marked]))

    def centre_of(self, X: Array) -> Array:
        """A point amid dense rows, which can be taken from them without changing any code."""
        centre: Array = X.mean(axis=0)
        centre[self.code_features[self.code_features < len(centre)]] = 0
        return centre

    def stretch(self) -> float:
        """The largest factor by which a term's scales lengthen a row."""
        return max(1.0 if t.scales is None else float(np.abs(t.scales).max()) for t in self.terms)

    def decades(self, squared_norm: float) -> float:
        """The order of magnitude of its values on rows so long."""
        size = squared_norm * self.stretch() ** 2
        return max(term.decades(term.gamma * size) for term in self.terms)

    def __getstate__(self) -> dict[str, Any]:
        # Numba would take the records' unpickled dtype for a new one, and look it up slowly.
        return {"terms": self.terms, "function": self.function}

    def __repr__(self) -> str:
        return f"<{self.name} kernel>"
