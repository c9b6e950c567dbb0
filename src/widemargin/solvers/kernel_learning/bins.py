"""Cuts a feature's range into bins. A warp gives each bin a length, and so is piecewise linear."""

from typing import NamedTuple

import numpy as np

from widemargin.native.memory import Array

BINS = 24


class Bins(NamedTuple):
    knots: Array  # rising; at most BINS + 1
    lengths: Array  # with which a Laplacian term and an RBF term start, padded with zeros to BINS

    def positions(self, x: Array) -> Array:
        """0 at the first knot, 1 at the second, and so on. It is constant beyond the ends."""
        return np.asarray(np.interp(x, self.knots, np.arange(len(self.knots))))


def bins_of(x: Array, fewest: int = 1) -> Bins | None:
    """None if x is constant. Each knot is a value that `fewest` rows have, or a mean of so many.

    The first lengths are steps in the squashed value, asinh((x - median) / spread), which the
    Laplacian term averages with steps in the rank. Both have a standard deviation of 1.
    """
    ordered = np.sort(x)
    values, starts, counts = np.unique(ordered, return_index=True, return_counts=True)
    if len(values) < 2:
        return None
    low, middle, high = ordered[(np.array([0.1, 0.5, 0.9]) * len(x)).astype(np.intp)]
    squashed = np.arcsinh((values - middle) / (high - low or x.std()))
    squashed, ranks = (_standardised(each, counts) for each in (squashed, starts + counts / 2))
    at = np.arange(len(values))
    if len(values) > BINS + 1:
        along = ranks / np.ptp(ranks) + squashed / np.ptp(squashed) / 2
        at = np.unique(along.searchsorted(np.linspace(along[0], along[-1], BINS + 1)))
    firsts = np.clip(starts[at] + (counts[at] - fewest) // 2, 0, len(x) - fewest)
    means = ordered[firsts[:, None] + np.arange(fewest)].mean(axis=1)
    knots = np.unique(np.where(counts[at] >= fewest, values[at], means))
    if len(knots) < 2:
        return None
    heights = [np.interp(knots, values, each) for each in ((squashed + ranks) / 2, squashed)]
    lengths = np.zeros((2, BINS))
    lengths[:, : len(knots) - 1] = np.diff(heights)
    return Bins(knots, lengths)


def _standardised(values: Array, counts: Array) -> Array:
    centred = values - counts @ values / counts.sum()
    return np.asarray(centred / np.sqrt(counts @ centred**2 / counts.sum()))
