"""The Nystroem features of a kernel, as a design for the linear engine.

With landmarks Z and a basis B such that B' K(Z, Z) B = I, the features of a row are B' k(Z, x).
Their inner products are the kernel projected on the landmarks' span, and a linear model w of
them is the kernel expansion with coefficients B w.
"""

import copy
from collections.abc import Iterator
from typing import Any, NamedTuple

import numpy as np
import scipy.linalg

from widemargin.backends.cpu.stored_design import StoredDesign
from widemargin.backends.cuda.devices import HOST, open_device
from widemargin.backends.cuda.kernel_values import DeviceTiles
from widemargin.backends.design import Design, PartitionedDesign
from widemargin.backends.tiles.layout import RowLayout
from widemargin.backends.tiles.tiles import fill
from widemargin.base.partitioned import each, kept
from widemargin.kernels.kernel import Kernel
from widemargin.native.memory import Array, Scratch, padded
from widemargin.native.rows import Matrix, Rows, row_statistics
from widemargin.native.threads import Team

_TILE_ENTRIES, _FEWEST_ROWS = 100_000, 224  # a tile stays in the L2 cache, if it can
_LEAST_EIGENVALUE = 1e-10  # of the largest; lesser directions are mostly rounding
_ROWS_FOR_SQUARES = 10_000


class Tiles:
    """K[vectors, picked rows of X], valid until this thread's next tile."""

    device = HOST

    def __init__(
        self, kernel: Kernel, vectors: Matrix, X: Matrix, dtype: type[np.floating] = np.float64
    ) -> None:
        own, everything, team = Rows.of(vectors), np.arange(vectors.shape[0]), Team(1)
        facts, self._rows, self._scratch = row_statistics(own, team), Rows.of(X), Scratch()
        self._layout = RowLayout.choose(kernel, own, facts, everything, dtype)
        self._sources = self._layout.locate(own, facts, everything, team)
        self._facts, self.entry_cost = row_statistics(self._rows, team), self._layout.entry_cost
        self.step = padded(max(_FEWEST_ROWS, _TILE_ENTRIES // own.height), np.float64)

    def __call__(self, picked: Array) -> Array:
        dtype = self._layout.dtype
        height, width = len(self._sources[1]), padded(len(picked), dtype)
        out = self._scratch.get("tile", height * width, dtype).reshape(height, width)
        targets = self._layout.locate(self._rows, self._facts, picked, Team(1))
        fill(
            self._layout.kernel.records, *self._sources, *targets, out, np.arange(height), 0, False
        )
        return out[:, : len(picked)]


class Landmarks(NamedTuple):
    kernel: Kernel
    vectors: Matrix
    basis: Array
    condition: float  # of K(Z, Z), on the directions that the basis keeps
    largest: float  # of the kernel's values among the vectors

    @classmethod
    def at(cls, kernel: Kernel, vectors: Matrix) -> "Landmarks":
        K = Tiles(kernel, vectors, vectors)(np.arange(vectors.shape[0]))
        values, directions = scipy.linalg.eigh(K, driver="evd", check_finite=False)
        used = values > max(_LEAST_EIGENVALUE * np.abs(values).max(), 1e-290)
        if not used.any():  # the kernel is zero here, and the model a constant
            return cls(kernel, vectors, np.zeros((len(K), 1)), 1.0, 0.0)
        basis = np.ascontiguousarray(directions[:, used] / np.sqrt(values[used]))
        return cls(kernel, vectors, basis, values[-1] / values[used][0], np.abs(K).max())


class LowRankDesign(Design):
    """[K(X, Z) B, 1], whose kernel values are computed anew, tile by tile, in every product."""

    def __init__(
        self, X: Matrix, landmarks: Landmarks, device: str, team: Team | None = None
    ) -> None:
        self.width, self.intercept = landmarks.basis.shape[1] + 1, True
        self.centre, self.team = np.zeros(self.width - 1), team or Team(1)
        self._landmarks, self._picked = landmarks, np.arange(X.shape[0])
        self._device, data = open_device(device), (landmarks.kernel, landmarks.vectors, X)
        self._tiles = Tiles(*data) if self._device is HOST else DeviceTiles(self._device, *data)
        self._basis, self._count = self._device.put(landmarks.basis), len(landmarks.basis)

    @property
    def height(self) -> int:
        return len(self._picked)

    def product_cost(self, outputs: int = 1) -> float:
        return self.height * self._count * (self._tiles.entry_cost + 0.2 * outputs)

    def gram_cost(self) -> float:
        each_entry = 0.025 if self._device is HOST else 0.001
        return self.product_cost() + self.height * each_entry * self._count**2

    def take_rows(self, rows: Array) -> "LowRankDesign":
        subset = copy.copy(self)
        subset._picked = self._picked[rows]
        return subset

    def _tiles_of(self, part: slice) -> Iterator[tuple[slice, Any]]:
        for span in self._spans(part, self._tiles.step):
            yield span, self._tiles(self._picked[span])

    def features(self) -> Array:
        out = np.empty((self.height, self.width - 1))

        def work(part: slice) -> None:
            for span, tile in self._tiles_of(part):
                out[span] = self._device.fetch(tile.T @ self._basis)

        self.over_parts(work, self.gram_cost())
        return out

    def times(self, W: Array) -> Array:
        device, out = self._device, np.empty((self.height, W.shape[1]))
        coefficients = device.put(self._landmarks.basis @ W[:-1])

        def work(part: slice) -> None:
            for span, tile in self._tiles_of(part):
                out[span] = device.fetch(tile.T @ coefficients)

        self.over_parts(work, self.product_cost(W.shape[1]))
        out += W[-1]
        return out

    def transposed_times(self, V: Array, *, squared: bool = False) -> Array:
        device, rows = self._device, np.flatnonzero(V.any(axis=1))
        # Squares need the features themselves, which cost as much as a Gram matrix.
        stride = 1 + len(rows) // _ROWS_FOR_SQUARES if squared else 1
        used, factors = self.take_rows(rows[::stride]), V[rows[::stride]] * stride

        def work(part: slice) -> Array:
            sums = device.zeros(self.width - 1 if squared else self._count, V.shape[1])
            for span, tile in used._tiles_of(part):
                terms = device.xp.square(self._basis.T @ tile) if squared else tile
                sums += terms @ device.put(factors[span])
            return np.array(device.fetch(sums))

        sums = used._summed(work, used.product_cost(V.shape[1]))
        return np.vstack([sums if squared else self._landmarks.basis.T @ sums, V.sum(axis=0)])

    def gram(self, weights: Array) -> Array:
        device, roots, landmarks = self._device, np.sqrt(weights), self._landmarks
        # To apply the basis after the sum takes a third of the time, but magnifies the sum's
        # rounding. That must stay far below the penalty's curvature, which is 1.
        late = 1e-16 * landmarks.condition * landmarks.largest * weights.sum() < 0.1
        size = self._count if late else self.width - 1

        def work(part: slice) -> Array:
            products, sums = device.zeros(size, size), device.zeros(size)
            for span, tile in self._tiles_of(part):
                block, factors = tile if late else self._basis.T @ tile, device.put(roots[span])
                block *= factors
                products += block @ block.T
                sums += block @ factors
            return np.vstack([device.fetch(products), device.fetch(sums)])

        both = self._summed(work, self.gram_cost())
        products, sums = both[:-1], both[-1:]
        if late:
            products, sums = landmarks.basis.T @ products @ landmarks.basis, sums @ landmarks.basis
        return np.block([[products, sums.T], [sums, weights.sum()]])


def _stored(features: Array, team: Team | None = None) -> StoredDesign:
    centre = np.zeros(features.shape[1])
    return StoredDesign(Rows.of(features), centre, team or Team(1), intercept=True)


def within_budget(design: Design, budget: float) -> Design:
    """The same design with its features stored, if they fit in these bytes."""
    like = design.like if isinstance(design, PartitionedDesign) else design
    if not isinstance(like, LowRankDesign) or 8 * design.height * design.width > budget:
        return design
    features = kept(each(LowRankDesign.features, design))
    if isinstance(design, PartitionedDesign):
        made_up = _stored(np.zeros((1, design.width - 1)), design.team)
        return PartitionedDesign(each(_stored, features), made_up, design.heights)
    return _stored(features, design.team)
