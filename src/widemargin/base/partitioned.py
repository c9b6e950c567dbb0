"""Values that lie in blocks of rows, perhaps on other machines, and what can be done with them.

Code that is written with `each`, `total` and `kept` also runs on ordinary values, which are a
single block. That is how one solver serves both.
"""

import functools
import operator
from collections.abc import Callable
from typing import Any, Protocol

import numpy as np

Combine = Callable[[Any, Any], Any]


class Runner(Protocol):
    """Evaluates spread values where their blocks lie."""

    def total(self, parts: "Partitioned", combine: Combine, then: Callable[[Any], Any]) -> Any: ...

    def on_block(self, parts: "Partitioned", number: int) -> Any: ...

    def keep(self, parts: "Partitioned") -> "Partitioned": ...


class Partitioned:
    """`function(*arguments)` on each block, computed anew whenever a total needs it.

    An argument that is itself spread stands for its own value on that block.
    """

    __array_ufunc__ = None  # NumPy's scalars then leave arithmetic to the methods below

    def __init__(self, runner: Runner, function: Callable[..., Any], *arguments: Any) -> None:
        self.runner, self.function, self.arguments = runner, function, arguments

    def __add__(self, other: Any) -> Any:
        return each(operator.add, self, other)

    def __sub__(self, other: Any) -> Any:
        return each(operator.sub, self, other)

    def __mul__(self, other: Any) -> Any:
        return each(operator.mul, self, other)

    def __truediv__(self, other: Any) -> Any:
        return each(operator.truediv, self, other)

    def __neg__(self) -> Any:
        return each(operator.neg, self)

    __rmul__ = __mul__


def same(value: Any) -> Any:
    return value


def add(a: Any, b: Any) -> Any:
    """The sum of two numbers or arrays, or of two tuples of them."""
    return tuple(map(add, a, b)) if isinstance(a, tuple) else a + b


def widest(a: tuple[float, float], b: tuple[float, float]) -> tuple[float, float]:
    """The range that covers two ranges."""
    return min(a[0], b[0]), max(a[1], b[1])


def each(function: Callable[..., Any], *arguments: Any, **options: Any) -> Any:
    """`function(*arguments, **options)`, block by block if any argument is spread."""
    for argument in arguments:
        if isinstance(argument, Partitioned):
            return Partitioned(argument.runner, functools.partial(function, **options), *arguments)
    return function(*arguments, **options)


def total(
    function: Callable[..., Any],
    *arguments: Any,
    combine: Combine = add,
    then: Callable[[Any], Any] = same,
    **options: Any,
) -> Any:
    """The blocks' results combined in a fixed order, and passed through `then`.

    Nothing else reaches the caller, so it should be small.
    """
    parts = each(function, *arguments, **options)
    return (
        parts.runner.total(parts, combine, then) if isinstance(parts, Partitioned) else then(parts)
    )


def kept(value: Any) -> Any:
    """The same value, computed once and stored where its blocks lie."""
    return value.runner.keep(value) if isinstance(value, Partitioned) else value


def _call(name: str, owner: Any, *arguments: Any, **options: Any) -> Any:
    return getattr(owner, name)(*arguments, **options)


def method(name: str) -> Callable[..., Any]:
    """A function that calls this method of its first argument."""
    return functools.partial(_call, name)


def inner(a: Any, b: Any) -> float:
    """The sum of the products of two arrays' entries."""
    return float(total(np.vdot, a, b))
