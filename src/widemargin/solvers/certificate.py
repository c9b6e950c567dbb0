"""What a solver proves about its answer."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from typing import Literal, get_args

# From best to worst.
Reason = Literal[
    "optimal",
    "stationary",
    "approximate",
    "max_iter",
    "time_limit",
    "callback",
    "precision",
    "stalled",
    "separated",
    "diverged",
]
REASONS: tuple[Reason, ...] = get_args(Reason)


@dataclass(frozen=True)
class Certificate:
    """How close a fit is to the optimum, and why its solver stopped.

    Attributes
    ----------
    converged : bool
        True only if a recomputation in float64 would confirm `tol`, which bounds the violation
        of a kernel model and the gap of a linear one. A kernel model's gap is then at most 0.02.
    primal, dual : float
        The two objectives. For a convex problem the optimum lies between them.
    gap : float
        (primal - dual) / max(|primal|, |dual|).
    violation : float
        The largest violation of the optimality conditions. For a kernel model that is LIBSVM's
        measure; for a linear one, the gradient relative to the size of its terms.
    iterations : int
        The solver's steps.
    reason : str
        "optimal"; "stationary" (converged, but the kernel may be indefinite, so a better
        solution may exist and the gap bounds nothing); or, when not converged, "max_iter",
        "time_limit", "callback" (one asked to stop), "precision" (float64 cannot resolve `tol` or
        the gap here), "stalled" (progress ceased), "separated" (no finite optimum exists),
        "diverged" (the learning rate is too high) or "approximate" (`partial_fit` solved a problem
        that only stands for the rows seen, so nothing is proved of those: the objectives are
        infinity and 0).
    parts : tuple of Certificate
        One for each problem solved, such as each class pair. The whole has their summed
        objectives and iterations, and the worst of their gaps, violations and reasons.
    """

    converged: bool
    primal: float
    dual: float
    gap: float
    violation: float
    iterations: int
    reason: Reason
    parts: tuple["Certificate", ...] = field(default=(), repr=False)

    @classmethod
    def _of_one(
        cls, primal: float, dual: float, violation: float, iterations: int, reason: Reason
    ) -> "Certificate":
        size = max(abs(primal), abs(dual))
        gap = 1.0 if math.isinf(size) else (primal - dual) / size if size > 0 else 0.0
        converged = reason in ("optimal", "stationary")
        return cls(
            converged, float(primal), float(dual), float(gap), float(violation), iterations, reason
        )

    def _without_bound(self) -> "Certificate":
        """The same for a problem that may not be convex."""
        reason: Reason = "stationary" if self.reason == "optimal" else self.reason
        return replace(self, reason=reason, parts=tuple(p._without_bound() for p in self.parts))

    def _approximate(self) -> "Certificate":
        """What is left of it if its rows only stood for others."""
        reason: Reason = "approximate" if self.converged else self.reason
        parts = tuple(part._approximate() for part in self.parts)
        return Certificate(False, math.inf, 0.0, 1.0, math.inf, self.iterations, reason, parts)

    @classmethod
    def _of_all(cls, parts: Sequence["Certificate"]) -> "Certificate":
        return cls(
            converged=all(part.converged for part in parts),
            primal=sum(part.primal for part in parts),
            dual=sum(part.dual for part in parts),
            gap=max(part.gap for part in parts),
            violation=max(part.violation for part in parts),
            iterations=sum(part.iterations for part in parts),
            reason=max((part.reason for part in parts), key=REASONS.index),
            parts=tuple(parts),
        )
