"""Chooses the layout in which a kernel reads its rows, and knows what that layout costs."""

import math
from dataclasses import dataclass

import numpy as np

from widemargin.compute.memory import Array
from widemargin.compute.rows import Rows, Survey, dense_copy, sparse_copy, survey
from widemargin.compute.threads import Team
from widemargin.kernels.functions import LINEAR, POLY, RBF, Kernel
from widemargin.kernels.tiles import Points

# Below this share of non-zeros, skipping the zeros beats the dense product, whichever
# container the rows came in.
SPARSE_DENSITY = 0.35
_NARROW = 12  # up to this width, distances by differences cost little more than by products
_MEAN_SAMPLE = 512  # any point amid the data will do as a centre
# The largest gamma |x|^2 at which |x|^2 + |z|^2 - 2 x.z keeps enough digits.
CANCELS_ABOVE = {np.dtype(np.float32): 50.0, np.dtype(np.float64): 1000.0}


@dataclass(frozen=True)
class Embedding:
    """One way to turn a matrix's rows into `Points`."""

    kernel: Kernel
    dtype: np.dtype[np.floating]
    sparse: bool
    centre: Array | None
    by_differences: bool
    entry_cost: float  # rough nanoseconds for one kernel value

    @classmethod
    def choose(
        cls,
        kernel: Kernel,
        rows: Rows,
        facts: Survey,
        picked: Array,
        dtype: type[np.floating],
        *,
        shift_invariant: bool = False,
    ) -> "Embedding":
        """The fastest layout that is accurate for the picked rows.

        `shift_invariant` allows the linear kernel to be centred, which changes its values but
        not the solution of a problem whose coefficients sum to zero.
        """
        precision, single = np.dtype(dtype), dtype is np.float32
        nonzeros = facts.nonzeros[picked].sum() / max(len(picked), 1)
        sparse = bool(rows.width > _NARROW and nonzeros < SPARSE_DENSITY * rows.width)
        largest, centre = facts.squared_norms[picked].max(initial=0.0), None
        centrable = (kernel.kind == RBF and single) or (kernel.kind == LINEAR and shift_invariant)
        if centrable and not sparse:
            sample = picked[:: 1 + len(picked) // _MEAN_SAMPLE]
            values = dense_copy(rows, sample, np.float64, None, Team(1))
            centre = values.mean(axis=0)
            values -= centre
            largest = np.einsum("ij,ij->i", values, values).max()
        cancels = kernel.gamma * float(largest) > CANCELS_ABOVE[precision]
        by_differences = kernel.kind == RBF and bool(cancels or rows.width <= _NARROW)
        work = 0.04 * nonzeros if sparse else 0.02 * rows.width
        cost = (0.35 + work * (1 + by_differences)) * (1 if single else 2.2)
        return cls(kernel, precision, sparse, centre, by_differences, float(cost))

    @property
    def layout(self) -> tuple[object, ...]:
        """On the same rows, embeddings of one layout differ only in the kernel's profile."""
        return self.dtype, self.centre is None, self.by_differences, self.kernel.kind == RBF

    def locate(self, rows: Rows, facts: Survey, picked: Array, team: Team) -> tuple[Points, Array]:
        """Points that hold the picked rows, and where. Nothing is copied if `rows` will do."""
        longest = int(facts.nonzeros[picked].max(initial=0)) if self.sparse else rows.width
        as_given = rows.values.dtype == self.dtype == np.float64 and self.centre is None
        if as_given and rows.is_sparse == self.sparse:
            return Points(rows, facts.squared_norms, longest, self.by_differences), picked
        if self.sparse:
            copy = sparse_copy(rows, picked, self.dtype, facts.nonzeros[picked], team)
        else:
            copy = Rows.of(dense_copy(rows, picked, self.dtype, self.centre, team))
        moved = self.centre is not None
        norms = survey(copy, team).squared_norms if moved else facts.squared_norms[picked]
        points = Points(copy, norms.astype(self.dtype), longest, self.by_differences)
        return points, np.arange(len(picked))

    def rounding(self, squared_norms: Array, nonzeros: Array) -> Array:
        """For each row an s, such that K[i, j] is computed to within about s[i] s[j].

        A sum of m rounded terms is taken to be off by sqrt(m) roundings, which is several
        times its standard deviation.
        """
        kernel, growth = self.kernel, np.sqrt(nonzeros) + 1
        reach = kernel.gamma * squared_norms
        if kernel.kind == RBF and self.by_differences:
            # Only float32 rounds the coordinates themselves.
            error = 2 + 0.4 * growth + (np.sqrt(reach) if self.dtype == np.float32 else 0)
        elif kernel.kind == RBF:
            error = 2 + growth * reach
        elif kernel.kind == LINEAR:
            error = growth * squared_norms
        elif kernel.kind == POLY:
            error = (1 + kernel.degree * growth) * (reach + abs(kernel.coef0)) ** kernel.degree
        else:
            error = 3 + growth * (reach + abs(kernel.coef0))
        scale: Array = np.sqrt(error * (float(np.finfo(self.dtype).eps) / 2))
        return scale


def log10_largest_value(kernel: Kernel, squared_norm: float) -> float:
    """The order of magnitude of the kernel's values on rows no longer than this."""
    if kernel.kind == LINEAR:
        return math.log10(squared_norm + 1e-300)
    if kernel.kind == POLY:
        return kernel.degree * math.log10(kernel.gamma * squared_norm + abs(kernel.coef0) + 1e-300)
    return 0.0
