"""svm-scale's ranges: how they are found, kept in a file, and applied."""

from collections.abc import Iterator
from dataclasses import dataclass
from itertools import pairwise
from pathlib import Path
from typing import NamedTuple, Self

import numpy as np
import scipy.sparse as sp
from numpy.typing import NDArray

from widemargin.formats.atomic import replacing
from widemargin.formats.libsvm.lines import NumberedLine, filled_lines
from widemargin.tables.cells.text import quoted
from widemargin.tables.grids import limits
from widemargin.tables.readers.libsvm_text import LibsvmRows

Floats = NDArray[np.float64]
Interval = tuple[float, float]

_BLOCK_ROWS = 1024


class LabelRange(NamedTuple):
    wanted: Interval
    found: Interval


@dataclass(frozen=True)
class Ranges:
    """Feature `indices[i]` goes from `least[i]`..`greatest[i]` to `wanted`. Others are left out."""

    wanted: Interval
    indices: NDArray[np.int64]  # rising
    least: Floats
    greatest: Floats
    labels: LabelRange | None = None

    @classmethod
    def of(cls, rows: LibsvmRows, wanted: Interval, labels: Interval | None) -> Self:
        """Of the features that vary. An absent one counts as zero, unless its index is 0."""
        X = rows.X
        indices, places, counts = np.unique(X.indices, return_inverse=True, return_counts=True)
        has_gaps = (counts < X.shape[0]) & (indices > 0)
        least, greatest = (np.where(has_gaps, 0, start) for start in (np.inf, -np.inf))
        np.minimum.at(least, places, X.data)
        np.maximum.at(greatest, places, X.data)
        varies = least != greatest
        zeros = _last_zeros(X, places, len(indices))
        least, greatest = (np.where(each == 0, zeros, each) for each in (least, greatest))
        label_range = labels and LabelRange(labels, _last_extremes(rows.labels))
        return cls(wanted, indices[varies], least[varies], greatest[varies], label_range)

    @classmethod
    def read(cls, path: Path) -> Self:
        """Raises a ValueError that names the line, if the file is not a valid range file."""
        lines, last = filled_lines(path), NumberedLine(str(path), 1, "")

        def take(wanted: str) -> NumberedLine:
            nonlocal last
            if (line := next(lines, None)) is None:
                raise last.error(f"the file ends before {wanted}")
            last = line._replace(subject=wanted)
            return last

        labels = None
        if take("the line x").text == "y":
            wanted = _limits(take("the labels' pair of limits"))
            labels = LabelRange(wanted, _extremes(line := take("the labels' range"), line.reals(2)))
            take("the line x")
        if last.text != "x":
            raise last.error(f"expected the line x, but found {quoted(last.text)}")
        wanted = _limits(take("the pair of limits"))
        indices, least, greatest = np.reshape(list(_features(lines)), (-1, 3)).T
        varies = least != greatest
        return cls(
            wanted, indices[varies].astype(np.int64), least[varies], greatest[varies], labels
        )

    def write(self, path: Path) -> None:
        def pair(values: Interval) -> str:
            return f"{values[0]:.17g} {values[1]:.17g}"

        lines = ["y", *map(pair, self.labels)] if self.labels else []
        lines += ["x", pair(self.wanted)]
        features = zip(self.indices.tolist(), self.least, self.greatest, strict=True)
        lines += [f"{index} {pair((low, high))}" for index, low, high in features if index]
        with replacing(path) as stream:
            stream.write("\n".join([*lines, ""]).encode())

    def scaled_lines(self, rows: LibsvmRows) -> Iterator[str]:
        """The rows as text, with six digits, and without the features that come out as zero."""
        labels = rows.labels
        if self.labels:
            labels = _mapped(labels, *self.labels.found, self.labels.wanted)
        zeros = _mapped(np.zeros(len(self.indices)), self.least, self.greatest, self.wanted)
        filled = (zeros != 0) & (self.indices > 0)
        absent = dict(_words(self.indices[filled], zeros[filled]))
        for first in range(0, len(labels), _BLOCK_ROWS):
            block = slice(first, first + _BLOCK_ROWS)
            for label, own in zip(
                labels[block].tolist(), self._present(rows.X[block]), strict=True
            ):
                words = absent.copy()
                words.update(own)
                yield f"{label:.17g} {''.join(map(words.__getitem__, sorted(words)))}\n"

    def _present(self, X: sp.csr_matrix) -> Iterator[list[tuple[int, str]]]:
        """For each row, the scaled words of the features that it lists."""
        places = self.indices.searchsorted(X.indices)
        kept = places < len(self.indices)
        kept[kept] = self.indices[places[kept]] == X.indices[kept]
        places = places[kept]
        values = _mapped(X.data[kept], self.least[places], self.greatest[places], self.wanted)
        words, starts = _words(X.indices[kept], values), np.flatnonzero(kept).searchsorted(X.indptr)
        return (words[start:stop] for start, stop in pairwise(starts.tolist()))


def _last_extremes(values: Floats) -> Interval:
    """Of equal values svm-scale keeps the last, which decides between 0 and -0 in its file."""
    return values[::-1][values[::-1].argmin()], values[::-1][values[::-1].argmax()]


def _last_zeros(X: sp.csr_matrix, places: NDArray[np.intp], count: int) -> Floats:
    """Likewise for each feature: -0 if a row has that, and every later row has no 0 or gap."""
    last, rows = np.full(count, -1), np.repeat(np.arange(X.shape[0]), np.diff(X.indptr))
    negative = (X.data == 0) & np.signbit(X.data)
    np.maximum.at(last, places[negative], rows[negative])
    later = np.bincount(places[(rows > last[places]) & (X.data != 0)], minlength=count)
    return np.where(later == X.shape[0] - 1 - last, -0.0, 0.0)


def _words(indices: NDArray[np.integer], values: Floats) -> list[tuple[int, str]]:
    pairs = zip(indices.tolist(), values.tolist(), strict=True)
    return [(index, f"{index}:{value:g} " if value else "") for index, value in pairs]


def _mapped(
    values: Floats, least: Floats | float, greatest: Floats | float, to: Interval
) -> Floats:
    """The order of the operations decides the last digit, and whether a zero is exact."""
    with np.errstate(all="ignore"):
        between = to[0] + (to[1] - to[0]) * (values - least) / (greatest - least)
    return np.where(values == least, to[0], np.where(values == greatest, to[1], between))


def _limits(line: NumberedLine) -> Interval:
    lower, upper = line.reals(2).tolist()
    if not lower < upper:
        raise line.error("the lower limit is not below the upper one")
    return lower, upper


def _extremes(line: NumberedLine, values: Floats) -> Interval:
    least, greatest = values.tolist()
    if least > greatest:
        raise line.error("the least value is above the greatest")
    return least, greatest


def _features(lines: Iterator[NumberedLine]) -> Iterator[tuple[float, float, float]]:
    previous = 0.0
    for line in lines:
        values = line._replace(subject="a feature's index and range").reals(3)
        if values[0] % 1 or not previous < values[0] <= limits.LIMITS.libsvm_index:
            raise line.error(
                f"the index {values[0]:.15g} is not a whole number from {previous + 1:,.0f} to "
                f"{limits.LIMITS.libsvm_index:,} (indices must increase)"
            )
        previous = values[0]
        yield previous, *_extremes(line, values[1:])
