"""A loss whose rows lie in blocks: each of its sums is a total over them."""

from collections.abc import Callable
from typing import Any, NamedTuple

from widemargin.base.partitioned import Partitioned, each, method, same, total, widest
from widemargin.native.memory import Array
from widemargin.solvers.losses.base import Loss


class _Traits(NamedTuple):
    total_weight: float
    outputs: int
    is_tube: bool
    has_kinks: bool

    @classmethod
    def of(cls, loss: Loss) -> "_Traits":
        return cls(loss.total_weight, loss.outputs, loss.is_tube, loss.has_kinks)

    def joined(self, other: "_Traits") -> "_Traits":
        return self._replace(total_weight=self.total_weight + other.total_weight)


class PartitionedLoss(Partitioned, Loss):
    def __init__(self, parts: Partitioned, traits: _Traits) -> None:
        super().__init__(parts.runner, same, parts)
        self._traits, self.weights = traits, each(getattr, parts, "weights")
        self.total_weight, self.outputs, self.is_tube = traits[:3]

    @property
    def has_kinks(self) -> bool:
        return self._traits.has_kinks

    def value(self, f: Array) -> float:
        return float(total(method("value"), self, f))

    def dual_value(self, beta: Array) -> float:
        return float(total(method("dual_value"), self, beta))

    def squared_size(self, beta: Array) -> float:
        return float(total(method("squared_size"), self, beta))

    def flows(self, beta: Array) -> Any:
        return total(method("flows"), self, beta)

    def margin_range(self, f: Array) -> Any:
        if self.is_tube:
            return 0.0, 0.0
        return total(method("margin_range"), self, f, combine=widest)

    def zeros(self) -> Any:
        return each(method("zeros"), self)

    def beta(self, f: Array) -> Any:
        return each(method("beta"), self, f)

    def curvature(self, beta: Array) -> Any:
        return each(method("curvature"), self, beta)

    def clipped(self, beta: Array) -> Any:
        return each(method("clipped"), self, beta)

    def shrunk(self, beta: Array, flows: Array) -> Any:
        return each(method("shrunk"), self, beta, flows)

    def take_rows(self, rows: Array) -> Loss:
        return loss_of(method("take_rows"), self, rows)

    def smoothed(self, beta: Array, width: float) -> Loss:
        parts = each(method("smoothed"), self, beta, width)
        return PartitionedLoss(parts, self._traits._replace(has_kinks=False))


def loss_of(make: Callable[..., Loss], *arguments: Any, **options: Any) -> Loss:
    """`make(*arguments, **options)`, whose arguments may be partitioned."""
    loss: Loss | Partitioned = each(make, *arguments, **options)
    if isinstance(loss, Partitioned):
        return PartitionedLoss(loss, total(_Traits.of, loss, combine=_Traits.joined))
    return loss
