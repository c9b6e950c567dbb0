"""The candidates of a search without a grid: a lattice whose units come from the data.

A point's coordinates are in octaves. At the origin, gamma is about one over the mean distance
between rows, C about one over the spread of the kernel's values, and epsilon an eighth
of the standard deviation of y.
"""

import math
from typing import Any, NamedTuple

import numpy as np
import scipy.sparse as sp
from sklearn.utils.extmath import row_norms
from sklearn.utils.sparsefuncs import mean_variance_axis

from widemargin.backends.low_rank import Tiles
from widemargin.estimators.common.kernel_choice import parameters_of
from widemargin.estimators.tuning.data import SearchData
from widemargin.kernels.kernel import Kernel
from widemargin.kernels.registry import KERNELS
from widemargin.kernels.terms import DOT, L1
from widemargin.native.memory import Array
from widemargin.native.rows import is_sparse, without_empty_columns
from widemargin.predictors.supplied import call_kernel, take_rows

CHOSEN = ("kernel", "C", "gamma", "degree", "coef0", "epsilon")
STEP = 2  # octaves between neighbours
_LIMITS = {"C": (-14, 18), "gamma": (-14, 14), "epsilon": (-8, 2)}
_DEEPEST = 100  # octaves of C, which are fifteen digits of a column
_WILD = 1e4  # times the squared distance from the middle that nine rows in ten are within
_SAMPLE, _BLOCK_ENTRIES = 200, 1 << 18


class LatticePoint(NamedTuple):
    family: int  # its place among the kernels, which are in order of simplicity
    gamma: int
    epsilon: int
    C: int

    @property
    def precedence(self) -> tuple[float, ...]:
        """Least for the simplest: the plainer kernel, the smoother function, the wider tube."""
        return self.family, self.gamma + self.C, self.gamma, -self.epsilon


def octave(value: float) -> float:
    """The nearest power of two, which keeps parameters tidy and indifferent to rounding."""
    return 2.0 ** round(math.log2(value)) if 1e-290 < value < 1e290 else 1.0


def _column_moments(X: Any, shares: Array) -> tuple[Array, Array]:
    """The variances and the means, which leave out a sparse matrix's empty columns."""
    if is_sparse(X):
        narrowed = without_empty_columns(X)[1].astype(np.float64, copy=False)
        means, variances = mean_variance_axis(narrowed, axis=0, weights=shares)
        return variances, means
    means, variances = np.einsum("i,ij->j", shares, X), np.zeros(X.shape[1])
    for part in np.array_split(np.arange(len(X)), 1 + X.size // _BLOCK_ENTRIES):
        variances += np.einsum("i,ij->j", shares[part], np.square(X[part] - means))
    return variances, means


def moments(X: Any, shares: Array) -> tuple[float, float]:
    """The sum of the columns' variances, and the squared length of their means."""
    variances, means = _column_moments(X, shares)
    return float(variances.sum()), float(np.square(means).sum())


def _typical_moments(X: Any, weights: Array) -> tuple[Array, float]:
    """Each column's variance, and the squared length of their means.

    Wild rows are left out, as one of them could set every range.
    """
    if is_sparse(X):
        distances = row_norms(X, squared=True)
    else:
        centre = np.median(X[:: 1 + len(X) // _SAMPLE], axis=0)
        parts = np.array_split(X, 1 + X.size // _BLOCK_ENTRIES)
        distances = np.concatenate([row_norms(part - centre, squared=True) for part in parts])
    usual = np.quantile(distances, 0.9, weights=weights, method="inverted_cdf")
    weights = weights * (distances <= _WILD * usual) if usual > 0 else weights
    variances, means = _column_moments(X, weights / weights.sum())
    squares = np.square(means)
    return variances * (variances > 1e-28 * squares), float(squares.sum())  # rounding is no spread


def _widths(X: Any, weights: Array) -> Array:
    """The 90th percentile of each column's distances from its usual value, zeros left out.

    So neither a wild value nor the rarity of a category passes for other units.
    """
    rows = np.flatnonzero(weights)
    rows = rows[:: 1 + len(rows) // _SAMPLE]
    sample = without_empty_columns(X)[1][rows] if is_sparse(X) else X[rows]
    usual = 0 if is_sparse(X) else np.quantile(sample, 0.5, axis=0, method="lower")
    sizes = sp.csc_array(abs(sample - usual), dtype=np.float64)
    counts = np.diff(sizes.indptr)
    rising = sizes.data[np.lexsort((sizes.data, np.repeat(np.arange(len(counts)), counts)))]
    return np.asarray(np.append(rising, 0)[sizes.indptr[:-1] + counts * 9 // 10] * (counts > 0))


def _depths(widths: Array, variances: Array) -> list[int]:
    """The octaves of C from which a linear model can use its columns, if their units differ.

    A column comes into play at one over the variance that X would have if no column were wider.
    """
    caps, rising = np.square(widths[variances > 0]), np.sort(variances)
    caps = caps[caps > 0]
    narrower = rising.searchsorted(caps)
    capped = np.append(0, rising.cumsum())[narrower] + caps * (len(rising) - narrower)
    depths = STEP * np.ceil(np.log2(rising.sum() / capped) / STEP)
    return [int(depth) for depth in np.unique(depths[depths <= _DEEPEST])]


class SearchSpace:
    """`pinned` parameters keep their values, and are no axes of the lattice."""

    def __init__(self, data: SearchData, pinned: dict[str, Any]) -> None:
        self._data, self._pinned = data, pinned
        positive = data.weights[data.weights > 0]
        self.y_scale = 1.0
        if data.classes is None:
            variances, _ = _typical_moments(data.targets[:, None], data.weights)
            self.y_scale = octave(math.sqrt(variances[0]))
        # Weights from 1 up may be counts of rows, and more rows ask for no smaller C.
        self._C = self.y_scale / (1.0 if positive.min() == 1 else positive.mean())
        kernel = pinned.get("kernel")
        self.built_in = not (callable(kernel) or kernel == "precomputed")
        self._variance, self._offset, self._depths = 1.0, 0.0, []
        if self.built_in:
            variances, self._offset = _typical_moments(data.X, data.weights)
            self._variance = float(variances.sum())
            self._depths = _depths(_widths(data.X, data.weights), variances)
        self._families = self._choose_families()
        self._units = [self._units_of(family) for family in self._families]

    def _choose_families(self) -> list[dict[str, Any]]:
        pinned = self._pinned
        if "kernel" in pinned:
            kernels = [pinned["kernel"]]
        elif "degree" in pinned or "coef0" in pinned:
            kernels = ["poly"]
        else:
            kernels = ["linear", "rbf", "poly"]["gamma" in pinned :]
        families: list[dict[str, Any]] = []
        for kernel in kernels:
            used = parameters_of(kernel)
            family = {"kernel": kernel}
            if "coef0" in used:
                family["coef0"] = pinned.get("coef0", float("degree" in used))
            degrees = [pinned["degree"]] if "degree" in pinned else [2, 3]
            families += [family | {"degree": d} for d in degrees] if "degree" in used else [family]
        return families

    def _units_of(self, family: dict[str, Any]) -> dict[str, float]:
        """The value at the origin of each parameter that this kernel has."""
        kernel, units, spread = family["kernel"], {}, 1.0
        length = self._variance + self._offset
        if not (isinstance(kernel, str) and kernel in KERNELS):
            spread = self._sampled_spread(kernel)
        elif "gamma" not in KERNELS[kernel].parameters:
            spread = self._variance
        elif (inner := KERNELS[kernel].inner) != DOT:
            units["gamma"] = 1 / octave(self._l1_distance() if inner == L1 else 2 * self._variance)
        else:
            units["gamma"] = gamma = 1 / octave(length)
            if "degree" in family:
                gamma = (
                    given if isinstance(given := self._pinned.get("gamma"), float | int) else gamma
                )
                own, other = gamma * np.array([length, self._offset]) + abs(family["coef0"])
                with np.errstate(over="ignore", invalid="ignore"):
                    spread = own ** family["degree"] - other ** family["degree"]
        units["C"] = octave(self._C) / octave(spread)
        return units | ({"epsilon": self.y_scale / 8} if self._data.classes is None else {})

    def _l1_distance(self) -> float:
        """Between typical rows."""
        X = self._data.X
        first, second = np.random.default_rng(0).integers(X.shape[0], size=(2, _SAMPLE))
        distances = np.asarray(abs(X[first] - X[second]).sum(axis=1)).ravel()
        return float(np.median(distances[distances > 0])) if distances.any() else 0.0

    def _sampled_spread(self, kernel: Any) -> float:
        X, count = self._data.X, len(self._data.y)
        rows = np.arange(0, count, 1 + count // _SAMPLE)
        if callable(kernel):
            K = call_kernel(Kernel.of(kernel), take_rows(X, rows), take_rows(X, rows))
        elif isinstance(kernel, Kernel):
            K = Tiles(kernel, X[rows], X)(rows)
        else:
            K = X[np.ix_(rows, rows)]
        return float(K.diagonal().mean() - K.mean())

    def params(self, point: LatticePoint) -> dict[str, Any]:
        values = {
            name: self._pinned.get(name, unit * 2.0 ** getattr(point, name))
            for name, unit in self._units[point.family].items()
        }
        return dict(sorted((self._families[point.family] | values).items()))

    def _depths_of(self, family: int) -> list[int]:
        """With any other kernel, no C lets a narrow column count beside a wide one."""
        return self._depths if self._families[family]["kernel"] == "linear" else []

    def _within(self, points: list[LatticePoint]) -> list[LatticePoint]:
        """The points inside the limits, each moved to zero along the axes that it lacks."""
        found: dict[LatticePoint, None] = {}
        for point in points:
            axes = self._units[point.family].keys() - self._pinned.keys()
            moved = point._replace(**dict.fromkeys(_LIMITS.keys() - axes, 0))
            deepest = max(self._depths_of(point.family), default=0)
            limits = _LIMITS | {"C": (_LIMITS["C"][0], _LIMITS["C"][1] + deepest)}
            if all(low <= getattr(moved, name) <= high for name, (low, high) in limits.items()):
                found[moved] = None
        return list(found)

    def default(self) -> LatticePoint:
        """The choice when there was no time to compare any."""
        kernels = [family["kernel"] for family in self._families]
        return LatticePoint(kernels.index("rbf") if "rbf" in kernels else 0, 0, 0, 0)

    def first(self) -> list[LatticePoint]:
        """A coarse cover. It leaves out large C with large gamma, which is slow and rarely best."""
        points = [self.default()]
        for number, family in enumerate(self._families):
            kind = KERNELS.get(str(family["kernel"]))
            for gamma in kind.gamma_octaves if kind else (0,):
                most = min(10, 6 - gamma // 2) if kind and kind.inner != DOT else 6
                points += [LatticePoint(number, gamma, 0, C) for C in range(-2, most + 1, STEP)]
            points += [LatticePoint(number, 0, 0, C + STEP) for C in self._depths_of(number)]
        return self._within(points)

    def along(self, point: LatticePoint) -> list[LatticePoint]:
        """The point and its neighbours in C."""
        return self._within([point._replace(C=point.C + step) for step in (-STEP, 0, STEP)])

    def around(self, point: LatticePoint) -> list[LatticePoint]:
        """The point's neighbours. Good models lie along a ridge where C falls as gamma rises."""
        moves = [(0, 0, 1), (0, 1, 0), (1, 0, 0), (1, 0, -1)]
        steps = STEP * np.array([sign * np.array(move) for move in moves for sign in (-1, 1)])
        family, *place = point
        return self._within([LatticePoint(family, *near) for near in (steps + place).tolist()])
