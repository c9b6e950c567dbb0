"""What compression minimises, and its best coefficients for any vectors.

With f the original's functions less their intercepts, and g = sum over j of B[j] k(z[j], .):

    J = mean over the rows of |f(x) - g(x) - shift|**2 + price * |f - g|**2 in the kernel's norm

The first term is the error where the data are. The second limits it everywhere else.
"""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import NamedTuple, TypeVar

import numpy as np
import scipy.linalg

from widemargin.estimators.compression.points import NormedRows, kernel_values, pull
from widemargin.kernels.kernel import Kernel
from widemargin.native.memory import Array
from widemargin.native.threads import Team

Part = TypeVar("Part")

_BLOCK_ROWS = 1024
_MOST_KEPT = 1 << 25  # kernel values, between the two passes of a gradient
RIDGE = 1e-12  # of the diagonal: keeps vectors that nearly coincide from huge coefficients


class System(NamedTuple):
    """J = constant - 2 B'right + B'matrix B, with the shift eliminated."""

    matrix: Array
    right: Array
    means: Array  # of each vector's kernel values over the rows


class BestCoefficients(NamedTuple):
    coefficients: Array  # B: a row for each vector, and a column for each function
    shift: Array  # of the intercepts
    value: float  # J


@dataclass(frozen=True)
class Objective:
    kernel: Kernel
    rows: NormedRows
    targets: Array  # f at the rows
    loads: Array  # each row's coefficients in f: zero unless it is a support vector
    shares: Array  # each row's part in the mean: zero if it is held out
    price: float
    shifts: bool  # whether the intercepts may change
    team: Team

    def _each_block(self, work: Callable[[slice], Part]) -> Iterator[Part]:
        """The results come in order, so that sums do not depend on the number of threads."""
        starts, results = range(0, len(self.shares), _BLOCK_ROWS), {}

        def run(start: int) -> None:
            with np.errstate(over="raise"):  # threads do not inherit the caller's setting
                results[start] = work(slice(start, start + _BLOCK_ROWS))

        for first in range(0, len(starts), self.team.size):
            self.team.each(run, wave := starts[first : first + self.team.size])
            yield from (results.pop(start) for start in wave)

    def system(self, vectors: NormedRows, kept: dict[int, Array] | None = None) -> System:
        """The normal equations. The blocks of kernel values are left in `kept`."""

        def work(block: slice) -> System:
            K = kernel_values(self.kernel, self.rows.take(block), vectors)
            if kept is not None:
                kept[block.start] = K
            shares = self.shares[block, None]
            rooted = K * np.sqrt(shares)
            wanted = shares * self.targets[block] + self.price * self.loads[block]
            return System(rooted.T @ rooted, K.T @ wanted, shares[:, 0] @ K)

        matrix = self.price * kernel_values(self.kernel, vectors, vectors)
        right, means = np.zeros((len(matrix), self.targets.shape[1])), np.zeros(len(matrix))
        for part in self._each_block(work):
            matrix += part.matrix
            right += part.right
            means += part.means
        diagonal = np.einsum("ii->i", matrix)
        diagonal += RIDGE * diagonal + np.finfo(float).tiny ** 0.5
        if self.shifts:
            matrix -= np.outer(means, means)
            right -= np.outer(means, self.shares @ self.targets)
        return System(matrix, right, means)

    def solve(self, system: System) -> BestCoefficients:
        matrix, right, means = system
        try:
            B = scipy.linalg.cho_solve(scipy.linalg.cho_factor(matrix), right)
        except np.linalg.LinAlgError:  # rounding in the kernel values has outweighed the ridge
            B = scipy.linalg.lstsq(matrix, right, cond=RIDGE)[0]
        centre = self.shifts * (self.shares @ self.targets)
        unexplained = self.shares @ np.square(self.targets - centre).sum(axis=1)
        constant = unexplained + self.price * np.vdot(self.loads, self.targets)
        return BestCoefficients(
            B, centre - self.shifts * (means @ B), float(constant - np.vdot(right, B))
        )

    def gradient(self, vectors: NormedRows) -> tuple[float, Array]:
        """The least J for these dense vectors, and its gradient in them.

        The coefficients are optimal, so their own change adds nothing to the gradient.
        """
        kept: dict[int, Array] = {}
        fits = len(self.shares) * len(vectors.norms) <= _MOST_KEPT
        B, shift, value = self.solve(self.system(vectors, kept if fits else None))

        def work(block: slice) -> Array:
            rows = self.rows.take(block)
            K = kept.pop(block.start) if fits else kernel_values(self.kernel, rows, vectors)
            errors = self.shares[block, None] * (K @ B + shift - self.targets[block])
            slopes = np.dot(errors - self.price * self.loads[block], B.T)
            return pull(self.kernel, rows, vectors, K, slopes)

        among = kernel_values(self.kernel, vectors, vectors)
        total = pull(self.kernel, vectors, vectors, among, self.price * (B @ B.T))
        for part in self._each_block(work):
            total += part
        return value, 2 * total
