"""The learnt kernel, and the vector of parameters from which it is made.

    K(x, z) = sum over terms t of amplitude[t] * exp(-sum over features j of d[t, j](x, z)**p[t])

For a number, d is the difference after the term's own warp of that feature. For a category code
it is a learnt distance where the codes differ, and 0 where they match. p is 1 or 2.
"""

import functools
import math
from dataclasses import dataclass, replace
from typing import NamedTuple, Self

import numpy as np

from widemargin.kernels.laplacian import Laplacian
from widemargin.kernels.rbf import Rbf
from widemargin.kernels.terms import Term
from widemargin.native.memory import Array, padded
from widemargin.solvers.kernel_learning.batches import fill_term, warped
from widemargin.solvers.kernel_learning.bins import BINS


class TermStart(NamedTuple):
    """Where the learning of a term starts, and how uneven its warps are expected to be."""

    title: str
    kind: type[Term]
    distance: float  # between two typical rows, roughly
    amplitude: float
    unevenness: float  # the standard deviation of the logarithm of a bin's length
    reach: int  # the number of neighbouring bins that stretch alike


TERMS = (
    TermStart("broad", Laplacian, 0.15, 2.0, 0.85, 4),
    TermStart("fine", Laplacian, 1.5, 0.15, 0.85, 4),
    TermStart("smooth", Rbf, 0.3, 0.5, 0.8, 8),
)
POWERS = np.array([[term.kind.inner] for term in TERMS])
_FIRST_RIDGE, _MOST_AMPLITUDE = 0.15, 60


@dataclass(frozen=True)
class WarpedKernel:
    """It takes `positions`: a row for each feature, with the numbers' `Bins.positions` first."""

    amplitudes: Array
    lengths: Array  # by term, number and bin
    distances: Array  # by term and code
    ridge: float  # the variance of the noise, for a target of variance 1

    @property
    def numbers(self) -> int:
        return int(self.lengths.shape[1])

    def warped(self, positions: Array) -> list[Array]:
        """Each term's Z, as `batches` describes it."""
        size, positions = padded(positions.shape[1], np.float32), np.ascontiguousarray(positions)
        return [warped(positions, lengths, size) for lengths in self.lengths]

    def terms(self, Z: list[Array], height: int) -> Array:
        """Each term's values between the first rows and all rows."""
        mismatches = np.hstack([np.zeros(self.lengths.shape[:2]), self.distances**POWERS])
        out = np.empty((len(TERMS), height, Z[0].shape[1]), np.float32)
        for t, term in enumerate(TERMS):
            own = mismatches[t].astype(np.float32)
            fill_term(Z[t], own, term.kind.inner, float(self.amplitudes[t]), out[t])
        return out

    def matrix(self, positions: Array, height: int | None = None) -> Array:
        """With a constant of 1, which stands for the intercept."""
        terms = self.terms(self.warped(positions), height or positions.shape[1])
        return np.asarray(terms.sum(axis=0)[:, : positions.shape[1]] + 1)

    def effects(self, positions: Array) -> Array:
        """By term and feature: the amplitude times the mean distance between shuffled rows."""
        Z = np.array(self.warped(positions))[:, :, : positions.shape[1]]
        apart = np.abs(Z - np.roll(Z, 1, axis=2)).astype(np.float64)
        apart[:, self.numbers :] = (apart[:, self.numbers :] > 0) * self.distances[:, :, None]
        return np.asarray((apart ** POWERS[:, :, None]).mean(axis=2) * self.amplitudes[:, None])

    def pruned(self, positions: Array, negligible: float) -> Self:
        """Without the features of terms whose effects, all together, are `negligible`."""
        effects = self.effects(positions)
        ordered = np.sort(effects, axis=None)
        dropped = int(ordered.cumsum().searchsorted(negligible))
        is_kept = effects >= ordered[min(dropped, effects.size - 1)]
        lengths = self.lengths * is_kept[:, : self.numbers, None]
        return replace(self, lengths=lengths, distances=self.distances * is_kept[:, self.numbers :])


@functools.cache
def _stretch_roots() -> Array:
    """For each term, the Cholesky factor of the covariance of its bins' log lengths."""
    steps = np.abs(np.arange(BINS) - np.arange(BINS)[:, None])
    roots = []
    for term in TERMS:
        covariance = np.exp(-((steps / term.reach) ** term.kind.inner) / term.kind.inner)
        roots.append(term.unevenness * np.linalg.cholesky(covariance + 1e-6 * np.eye(BINS)))
    return np.array(roots)


class Parameters:
    """The layout of the vector. Every entry is a logarithm, and is 0 at the start.

    A feature's scale in a term is a product of three: its own, the term's and the feature's. So
    what one term learns of a feature is shared with the others. Each entry has a Gaussian prior
    of some `precision`, and takes steps of some `speed`.
    """

    def __init__(self, first_lengths: Array, width: int) -> None:
        """`first_lengths` has each number's `Bins.lengths`."""
        self._lengths, terms = first_lengths.transpose(1, 0, 2)[POWERS[:, 0] - 1], len(TERMS)
        self._scales = (np.array([[term.distance] for term in TERMS]) / width) ** (1 / POWERS)
        kinds = [
            ((terms, width), 1.0 * POWERS, 0.8 / POWERS),  # scales
            ((terms, 1), 0.1, 0.4),
            ((width,), 1.0, 0.5),
            (
                self._lengths.shape,
                1.0,
                0.7,
            ),  # stretches of bins, before `_stretch_roots` smooths them
            ((terms,), 0.1, 1.0),  # amplitudes
            ((1,), 0.0, 1.0),  # the ridge
        ]
        self._shapes = [shape for shape, _, _ in kinds]
        self._ends = np.cumsum([math.prod(shape) for shape in self._shapes]).tolist()
        self.precision = np.concatenate([np.broadcast_to(p, s).ravel() for s, p, _ in kinds])
        self.speed = np.concatenate([np.broadcast_to(v, s).ravel() for s, _, v in kinds])

    def kernel(self, theta: Array) -> WarpedKernel:
        spans = zip([0, *self._ends], self._ends, self._shapes, strict=False)
        parts = (theta[a:b].reshape(shape) for a, b, shape in spans)
        own, by_term, by_feature, stretches, gains, ridge = parts
        scales, numbers = np.exp(own + by_term + by_feature) * self._scales, stretches.shape[1]
        amplitudes = np.minimum(np.exp(gains) * [t.amplitude for t in TERMS], _MOST_AMPLITUDE)
        lengths = self._lengths * np.exp(stretches @ _stretch_roots().transpose(0, 2, 1))
        floor = 1e-3 + 1e-5 * amplitudes.sum()  # above the rounding of float32
        noise = float(_FIRST_RIDGE * np.exp(ridge[0]) + floor)
        lengths *= scales[:, :numbers, None]
        return WarpedKernel(amplitudes, lengths, scales[:, numbers:], noise)

    def gradient(
        self, theta: Array, by_length: Array, by_distance: Array, by_amplitude: Array, noise: float
    ) -> Array:
        """From slopes in the logarithms of the kernel's fields, and in the `noise` itself."""
        by_scale = np.hstack([by_length.sum(axis=2), by_distance])
        parts = by_scale, by_scale.sum(axis=1), by_scale.sum(axis=0), by_length @ _stretch_roots()
        by_ridge = [noise * _FIRST_RIDGE * np.exp(theta[-1])]
        return np.concatenate([*map(np.ravel, parts), by_amplitude, by_ridge])
