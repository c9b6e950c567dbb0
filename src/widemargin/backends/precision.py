"""Offers a kernel matrix in two precisions: float32 to search with, float64 to prove with."""

import functools
import threading
from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np

from widemargin.backends.cpu.stored_design import StoredDesign
from widemargin.backends.cuda.devices import HOST, Device
from widemargin.backends.cuda.kernel_values import DeviceGram
from widemargin.backends.gram import ComputedGram, Gram
from widemargin.backends.tiles.bands import Points
from widemargin.backends.tiles.layout import RowLayout
from widemargin.backends.tiles.whole_numbers import in_whole_numbers
from widemargin.kernels.kernel import Kernel
from widemargin.native.memory import Array
from widemargin.native.rows import Rows, RowStatistics
from widemargin.native.threads import Team

_ALWAYS_DOUBLE = 400  # with so few rows, float32 saves less than checking it costs
_KEPT_COPY_BYTES = 64 << 20  # a larger float64 copy is made piecemeal, as it is needed
_SINGLE = np.dtype(np.float32)
_DOUBLE_DECADES = 150  # squares of such values stay in range


class Grams(NamedTuple):
    """`fast` is `exact` itself where float32 would not do."""

    fast: Gram
    exact: Gram
    definite: bool
    centre: Array | None = None  # the linear kernel's values are of rows less this
    factor: Callable[[], StoredDesign] | None = None  # for the linear kernel, X with K = X X'
    columns: int = 0  # of that X

    def design(self) -> StoredDesign | None:
        """For the linear kernel, this matrix's rows as the linear engine reads them."""
        return None if self.factor is None else self.factor().take_rows(self.exact.index)

    def values(self, beta: Array, w: Array | None) -> Array:
        """K @ beta or, if a linear kernel's solution has weights of its own, X @ w."""
        if w is not None and (design := self.design()) is not None:
            return np.asarray(design.times(np.append(w, 0.0)[:, None])[:, 0])
        return self.exact.product(np.arange(len(beta)), beta)

    def restrict(self, rows: Array) -> "Grams":
        exact = self.exact.restrict(rows)
        fast = exact if self.fast is self.exact else self.fast.restrict(rows)
        return self._replace(fast=fast, exact=exact)


Copies = dict[object, Callable[[], tuple[Points, Array]]]  # of the picked rows, by layout


def _computed(
    layout: RowLayout, rows: Rows, facts: RowStatistics, picked: Array, team: Team, copies: Copies
) -> Gram:
    width = len(layout.packing.columns) if layout.packing else rows.width
    nonzeros = facts.nonzeros.take(picked) if layout.sparse else np.full(len(picked), width)
    entries = nonzeros.sum()
    piecemeal = layout.dtype == np.float64 and 8 * entries > _KEPT_COPY_BYTES
    lock = threading.Lock()
    everything = copies.setdefault(
        layout.key, functools.cache(lambda: layout.locate(rows, facts, picked, team))
    )

    def locate(index: Array) -> tuple[Points, Array]:
        if piecemeal:
            return layout.locate(rows, facts, picked[index], team)
        with lock:
            points = everything()[0]
        return points, picked.take(index) if points.rows is rows else index

    if layout.centre is None and layout.kernel.plain_term and not layout.is_whole:
        norms = facts.squared_norms.take(picked)
    elif piecemeal:
        parts = np.array_split(np.arange(len(picked)), 1 + 64 * entries // _KEPT_COPY_BYTES)
        norms, nonzeros = np.hstack([layout.sizes(locate(part)[0]) for part in parts])
    else:
        norms, nonzeros = layout.sizes(everything()[0])
    if layout.is_whole:  # the sum is exact, but the rows, its factor and the norms are rounded
        nonzeros = np.full(len(picked), 64)
    return ComputedGram(layout, locate, layout.rounding(norms, nonzeros), rows.width, team)


def _in_whole_numbers(
    layout: RowLayout, rows: Rows, picked: Array, team: Team, copies: Copies
) -> RowLayout:
    """The layout in whole numbers, with its copy among the `copies`, if the rows allow it."""
    whole = layout.for_whole_numbers(rows.width)
    if whole is None:
        return layout

    @functools.cache
    def copy() -> tuple[Any, Array]:
        return in_whole_numbers(whole, rows, picked, team), np.arange(len(picked))

    return layout if copies.setdefault(whole.key, copy)()[0] is None else whole


def check_range(kernel: Kernel, squared_norm: float) -> float:
    """The order of magnitude of the kernel's values on such rows, if float64 can work with it."""
    decades = kernel.decades(squared_norm)
    if decades > _DOUBLE_DECADES:
        cure = ", or lower gamma or degree" if "degree" in kernel.parameters else ""
        raise ValueError(
            f"The kernel's values reach 1e{decades:.0f}, and the limit is 1e{_DOUBLE_DECADES}. "
            f"Scale the columns of X{cure}."
        )
    return decades


def grams_of(
    kernel: Kernel,
    rows: Rows,
    facts: RowStatistics,
    picked: Array,
    team: Team,
    *,
    shift_invariant: bool,
    copies: Copies | None = None,
    device: Device = HOST,
) -> Grams:
    """The kernel matrix of the picked rows. Calls on the same rows may share their `copies`."""
    copies = {} if copies is None else copies
    largest = float(facts.squared_norms.take(picked).max())
    check_range(kernel, largest)
    may_round = device is HOST and len(picked) > _ALWAYS_DOUBLE
    single = may_round and RowLayout.in_single(kernel, rows, facts, picked, shift_invariant)
    options = {"shift_invariant": shift_invariant, "is_seldom_read": bool(single)}
    widened = single and single.widened(largest, len(picked) * rows.width)
    double = widened or RowLayout.choose(kernel, rows, facts, picked, np.float64, **options)
    if device is HOST:
        fast = exact = _computed(double, rows, facts, picked, team, copies)
    else:
        fast = exact = DeviceGram(device, double, rows, picked, team)
    if single:
        if widened:  # to round its copy is quicker than to make another
            points, places = copies[widened.key]()
            copies.setdefault(single.key, functools.cache(lambda: (points.astype(_SINGLE), places)))
        single = _in_whole_numbers(single, rows, picked, team, copies)
        fast = _computed(single, rows, facts, picked, team, copies)

    @functools.cache
    def factor() -> StoredDesign:
        points, places = double.locate(rows, facts, picked, team)
        return StoredDesign(points.rows, np.zeros(rows.width), team, intercept=True).take_rows(
            places
        )

    if kernel.is_linear:
        return Grams(fast, exact, kernel.is_definite, double.centre, factor, rows.width)
    return Grams(fast, exact, kernel.is_definite)
