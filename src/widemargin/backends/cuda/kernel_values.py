"""Kernel values on a GPU, written against the array API.

All are in float64. A device's matrix product rounds an entry differently in tiles of different
shapes, and the allowance for float32 assumes that it does not.
"""

from typing import Any

import numpy as np

from widemargin.backends.cuda.devices import Device
from widemargin.backends.gram import Gram
from widemargin.backends.tiles.layout import CANCELS_ABOVE, RowLayout
from widemargin.kernels.kernel import Kernel
from widemargin.kernels.terms import DOT, L1, Packing, Term
from widemargin.native.memory import Array
from widemargin.native.rows import Matrix, Rows, dense_copy
from widemargin.native.threads import Team

_TILE_ENTRIES = 1 << 24  # 128 MB, of which a few exist at once
_MOST_ENTRIES = 1 << 33  # 64 GB of dense rows


class _Formula:
    """One kernel on packed rows from which `centre` is taken, and whose squared norms are given."""

    def __init__(
        self, device: Device, kernel: Kernel, packing: Packing, centre: Array | None, norms: Array
    ) -> None:
        self.device, self.kernel, self.packing, self.centre = device, kernel, packing, centre
        size = max(term.gamma for term in kernel.terms) * norms.max()
        has_l1 = any(term.inner == L1 for term in kernel.terms)
        self.by_differences = has_l1 or bool(size > CANCELS_ABOVE[np.dtype(np.float64)])

    def tile(self, left: Any, right: Any) -> Any:
        xp, edges, total = self.device.xp, self.packing.edges.tolist(), None
        for place, term in enumerate(self.kernel.terms):
            start, first_code, end = edges[2 * place : 2 * place + 3]
            inner = self._inner(term, left[:, start:first_code], right[:, start:first_code])
            for k in range(first_code, end):
                differs = xp.sign(xp.abs(left[:, k : k + 1] - right[:, k]))
                inner += differs * float(self.packing.mismatches[k])
            values = term.profile(xp, inner * term.gamma) * term.weight
            total = values if total is None else total + values
        return total

    def _inner(self, term: Term, left: Any, right: Any) -> Any:
        xp = self.device.xp
        if term.inner == DOT:
            return left @ right.T
        if self.by_differences or left.shape[1] == 0:
            distances = self.device.zeros(left.shape[0], right.shape[0])
            for column in range(left.shape[1]):
                distances += xp.abs(left[:, column : column + 1] - right[:, column]) ** term.inner
            return distances
        values = left @ right.T
        values *= -2.0
        values += xp.sum(left * left, axis=1, keepdims=True)
        values += xp.sum(right * right, axis=1)
        return xp.abs(values)  # rounding may have gone below zero


def _mean_if_local(kernel: Kernel, rows: Rows, picked: Array, team: Team) -> Array | None:
    sample = picked[:: 1 + len(picked) // 512]
    return (
        kernel.centre_of(dense_copy(rows, sample, float, None, team)) if kernel.is_local else None
    )


class DeviceGram(Gram):
    """Holds the picked rows on the device, dense. Only blocks and gradients come back."""

    repeatable = False

    def __init__(
        self, device: Device, layout: RowLayout, rows: Rows, picked: Array, team: Team
    ) -> None:
        if len(picked) * rows.width > _MOST_ENTRIES:
            raise ValueError(
                f"A GPU holds the rows dense, and {len(picked):,} rows of {rows.width:,} columns "
                "are too many. Use device='cpu', which keeps sparse rows sparse."
            )
        kernel, centre = layout.kernel, layout.centre
        centre = _mean_if_local(kernel, rows, picked, team) if centre is None else centre
        packing = kernel.packing(rows.width)
        self._device, self._rows = device, device.zeros(len(picked), len(packing.columns))
        norms, step = np.empty(len(picked)), 1 + _TILE_ENTRIES // rows.width
        for first in range(0, len(picked), step):
            span = slice(first, min(first + step, len(picked)))
            block = packing.of(dense_copy(rows, picked[span], float, centre, team))
            self._rows[span, :], norms[span] = device.put(block), packing.squared_norms(block)
        self._formula = _Formula(device, kernel, packing, centre, norms)
        self.index, self.dtype, self.team = np.arange(len(picked)), np.dtype(np.float64), team
        self.entry_cost = 0.001 * (20 + rows.width)
        by_differences = self._formula.by_differences
        as_computed = RowLayout(kernel, self.dtype, False, centre, by_differences, 0, rows.width)
        self.rounding = as_computed.rounding(norms, np.full(len(picked), rows.width))

    def _taken(self, rows: Array) -> Any:
        return self._device.xp.take(self._rows, self._device.put(self.index[rows]), axis=0)

    def tile(self, rows: Array, columns: Array, out: Array) -> None:
        values = self._formula.tile(self._taken(rows), self._taken(columns))
        out[:, : len(columns)], out[:, len(columns) :] = self._device.fetch(values), 0

    def times(self, rows: Array, columns: Array, weights: Array) -> Array:
        if len(columns) == 0:
            return np.zeros(len(rows))
        device, sources = self._device, self._taken(columns)
        factors, out = device.put(weights), device.zeros(len(rows))
        step = 1 + _TILE_ENTRIES // max(sources.shape)
        for first in range(0, len(rows), step):
            self.team.checkpoint()
            span = slice(first, min(first + step, len(rows)))
            out[span] = self._formula.tile(self._taken(rows[span]), sources) @ factors
        return np.array(device.fetch(out))


class DeviceTiles:
    """K[vectors, picked rows of X]. The rows are sent for each tile, so X need not fit there."""

    def __init__(self, device: Device, kernel: Kernel, vectors: Matrix, X: Matrix) -> None:
        self._rows, everything = Rows.of(X), np.arange(vectors.shape[0])
        centre = _mean_if_local(kernel, Rows.of(vectors), everything, Team(1))
        centred = dense_copy(Rows.of(vectors), everything, float, centre, Team(1))
        packing = kernel.packing(X.shape[1])
        centred = packing.of(centred)
        self._formula = _Formula(device, kernel, packing, centre, packing.squared_norms(centred))
        self._vectors, self.device = device.put(centred), device
        self.step = 1 + _TILE_ENTRIES // max(vectors.shape)
        self.entry_cost = 0.001 * (20 + X.shape[1])

    def __call__(self, picked: Array) -> Any:
        block = dense_copy(self._rows, picked, float, self._formula.centre, Team(1))
        block = self._formula.packing.of(block)
        return self._formula.tile(self._vectors, self.device.put(block))
