"""Learns the scale of numeric columns."""

import re
from collections import defaultdict
from dataclasses import replace
from itertools import compress
from typing import Literal

import numpy as np

from widemargin.features.numbers import NumberTransform
from widemargin.tables.cells.arrays import Floats
from widemargin.tables.parsing.columns import Column

Scaling = Literal["auto", "standard", "none"]

_HEAVY_KURTOSIS = 10  # a normal column has 3, and an exponential one 9
_ENOUGH_ROWS = 50  # to tell a heavy tail
_STRAYS = 0.02  # share of the rows
_FEWEST_ALIKE = 8
_FEWEST_IN_SERIES = 100
_LIKE_SPREAD = 5  # times the median deviation, or that many times less


def learn_number(column: Column, scaling: Scaling) -> tuple[NumberTransform, str]:
    """The transform of a column that varies, and a phrase that describes it."""
    values = column.values[~column.gaps]
    low, high, median = float(values.min()), float(values.max()), float(np.median(values))
    plain = NumberTransform(column.name, median, marks_gaps=len(values) < len(column.values))
    if scaling == "none":
        return plain, "left as it is"
    # Dividing by its deviation would let a rare flag outweigh every other column.
    if ((values == low) | (values == high)).all():
        return replace(plain, centre=low, scale=high - low or 1.0), "two values, as 0 and 1"
    centre, scale = _moments(values)
    is_heavy = np.mean(np.square(np.square((values - centre) / scale))) > _HEAVY_KURTOSIS
    if scaling == "standard" or len(values) < _ENOUGH_ROWS or not is_heavy:
        return replace(plain, centre=centre, scale=scale), "standardised"
    distances = np.abs(values - median)
    knee = float(np.median(distances[distances > 0]))
    centre, scale = _moments(np.arcsinh((values - median) / knee))
    tamed = replace(plain, centre=centre, scale=scale, pivot=median, knee=knee)
    return tamed, "heavy tail tamed, standardised"


def learn_stray(column: Column, usual: NumberTransform) -> NumberTransform | None:
    """A standard scale for a column that is constant but for a rare value, and is not a flag.

    As 0 and 1, which is its `usual` transform, that value would not stand out as an outlier.
    """
    values = column.values[~column.gaps]
    low, high = float(values.min()), float(values.max())
    lows, highs = np.count_nonzero(values == low), np.count_nonzero(values == high)
    is_rare = lows + highs == len(values) and min(lows, highs) <= max(1, _STRAYS * len(values))
    is_flag = high - low == 1 or (low, high) == (-1, 1)
    if is_flag or not is_rare or (usual.centre, usual.scale) != (low, high - low):
        return None
    centre, scale = _moments(values)
    return replace(usual, centre=centre, scale=scale)


def learn_shared(columns: list[Column]) -> dict[str, NumberTransform]:
    """One scale for each set of columns in one unit, such as pixels or answers from 1 to 5.

    A scale of its own would blow up a pixel that is nearly always blank.
    """
    transforms = {}
    for group in _groups(columns):
        low = min(float(np.nanmin(column.values)) for column in group)
        deviations = np.array([_moments(column.values[~column.gaps])[1] for column in group])
        scale = float(deviations.max() * np.sqrt(np.mean((deviations / deviations.max()) ** 2)))
        for column in group:
            gaps = column.gaps
            values = column.values[~gaps]
            # A background of zeros stays zero, which the kernels skip.
            centre = 0.0 if low == 0 else float(values.mean())
            transforms[column.name] = NumberTransform(
                column.name, float(np.median(values)), centre, scale, marks_gaps=bool(gaps.any())
            )
    return transforms


def _groups(columns: list[Column]) -> list[list[Column]]:
    """Columns that are named alike, and have one floor and ceiling or one spread."""
    families = defaultdict(list)
    for column in columns:
        families[re.sub(r"\d+", "", column.name).casefold()].append(column)
    large = [family for family in families.values() if len(family) >= _FEWEST_ALIKE]
    others = [c for family in families.values() if len(family) < _FEWEST_ALIKE for c in family]
    groups = []
    for family in large + [others] * (len(others) >= _FEWEST_ALIKE):
        ranges = np.array([(np.nanmin(c.values), np.nanmax(c.values)) for c in family])
        low, high = ranges[:, 0].min(), ranges[:, 1].max()
        is_full = np.abs(ranges - [low, high]).max(axis=1) <= 0.05 * (high - low)
        # Without names to go by, it takes more to show that they belong together.
        share = 0.5 if family is others else 0.2
        is_flags = all(np.isin(c.values[~c.gaps], [low, high]).all() for c in family)
        shares_range = is_full.sum() >= max(_FEWEST_ALIKE, share * len(family))
        if is_flags:
            continue
        if shares_range:
            # A column that stays near the floor is in another unit, unless it is a blank margin.
            is_wide = ranges[:, 1] - ranges[:, 0] >= share * (high - low) / 2
            is_blank = [family is not others and np.mean(c.values == low) > 0.9 for c in family]
            groups.append(list(compress(family, is_wide | is_blank)))
        elif family is not others and _is_series(family):
            groups.append(family)
    return groups


def _is_series(family: list[Column]) -> bool:
    """Whether they are many readings of like spread, such as genes or a spectrum."""
    if len(family) < _FEWEST_IN_SERIES:
        return False
    deviations = [_moments(column.values[~column.gaps])[1] for column in family]
    return bool(
        max(deviations) <= _LIKE_SPREAD * np.median(deviations)
        and np.quantile(deviations, 0.1) >= np.median(deviations) / _LIKE_SPREAD
    )


def _moments(values: Floats) -> tuple[float, float]:
    """The mean and deviation, even of numbers whose squares would overflow."""
    size = float(np.abs(values).max()) or 1.0
    return float(np.mean(values / size) * size), float(np.std(values / size) * size) or size
