"""A coefficient table, and its forms as text, HTML, a frame and plain data."""

import math
import textwrap
from collections.abc import Mapping
from dataclasses import dataclass, field, fields
from typing import Any, Self

import numpy as np

from widemargin.estimators.common.display import html_table
from widemargin.native.memory import Array

FIGURES = "coef", "std_error", "statistic", "p_value", "low", "high"
_ODDS = "odds_ratio", "odds_low", "odds_high"
_LINE = 100  # characters of a note


@dataclass(frozen=True, repr=False, eq=False)
class Summary:
    """Inference for each coefficient, the intercept first. It prints as a table.

    Attributes
    ----------
    names : list of str
        A table's category has "column = value". With several targets, or more than two classes,
        each name starts with "target: " or "class: ".
    coef, std_error, statistic, p_value, low, high : arrays
        The estimate; its t or z test against zero; and its confidence interval. What the data do
        not determine is NaN, and `notes` says why.
    odds_ratio, odds_low, odds_high : arrays or None
        For logistic regression, the exponentials of `coef`, `low` and `high`.
    units : list of str
        For a table, what each coefficient measures, such as "per kg" or "against north".
    references : dict
        For a table, the value of each category, and the class, that the others are compared with.
    collinear, separated : list of str
        The columns that collinearity leaves undetermined, and the coefficients that are infinite.
    errors : str
        The kind of standard error.
    level : float
        Of the intervals.
    rows, degrees_of_freedom : float
        The observations, and those less the number of coefficients that the data determine.
    r2, residual_std : float, array or None
        For least squares, of each target. Without an intercept, R squared is not centred.
    deviance, null_deviance : float or None
        For logistic regression: of this model, and of one with no columns.
    title : str
    notes : list of str
        What was estimated, on which rows, and what was left out.
    """

    names: list[str]
    coef: Array
    std_error: Array
    statistic: Array
    p_value: Array
    low: Array
    high: Array
    collinear: list[str]
    level: float
    rows: float
    degrees_of_freedom: float
    r2: Any = None
    residual_std: Any = None
    deviance: float | None = None
    null_deviance: float | None = None
    errors: str = "classical"
    separated: list[str] = field(default_factory=list)
    units: list[str] = field(default_factory=list)
    references: dict[str, str] = field(default_factory=dict)
    title: str = ""
    notes: list[str] = field(default_factory=list)

    def _as_odds(self, logarithms: Array) -> Array | None:
        with np.errstate(over="ignore"):
            return None if self.deviance is None else np.exp(logarithms)

    @property
    def odds_ratio(self) -> Array | None:
        return self._as_odds(self.coef)

    @property
    def odds_low(self) -> Array | None:
        return self._as_odds(self.low)

    @property
    def odds_high(self) -> Array | None:
        return self._as_odds(self.high)

    def _columns(self) -> dict[str, Any]:
        names = FIGURES + (() if self.deviance is None else _ODDS)
        units = {"unit": np.array(self.units, object)} if self.units else {}
        return {"term": np.array(self.names, object)} | units | {k: getattr(self, k) for k in names}

    def to_frame(self) -> Any:
        """A pandas frame with a row for each name."""
        import pandas as pd

        return pd.DataFrame(self._columns()).set_index("term")

    def _figures(self) -> dict[str, Any]:
        """As plain data, with None for NaN."""
        names = [*(each.name for each in fields(self)), *_ODDS]
        return {name: _plain(getattr(self, name)) for name in names}

    @classmethod
    def _of_figures(cls, figures: Mapping[str, Any]) -> Self:
        given = {each.name: figures[each.name] for each in fields(cls)}
        given |= {name: np.array(given[name], np.float64) for name in FIGURES}
        return cls(**given)

    def _cells(self) -> list[list[str]]:
        """The headings, and then a row for each coefficient."""
        is_normal = self.deviance is not None and self.errors in ("classical", "robust")
        level, shown = f"{100 * self.level:g}%", list(FIGURES)
        heads = ["coef", "std error", "z" if is_normal else "t", "p"]
        if self.deviance is not None and self.units:  # the interval is then the odds ratio's
            heads, shown[4:] = [*heads, "odds ratio"], _ODDS
        cells = [["", *heads, f"{level} low", f"{level} high"]]
        digits = {"coef": 6, "std_error": 4, "statistic": 4, "p_value": 3}
        columns = [[_cell(x, digits.get(k, 5)) for x in getattr(self, k)] for k in shown]
        units = [unit and f" ({unit})" for unit in self.units] or [""] * len(self.names)
        for name, unit, *row in zip(self.names, units, *columns, strict=True):
            cells.append([printable_name(name + unit), *row])
        return cells

    def __repr__(self) -> str:
        cells = self._cells()
        first, *widths = (max(map(len, column)) for column in zip(*cells, strict=True))
        lines = [
            "  ".join([row[0].ljust(first), *map(str.rjust, row[1:], widths)]) for row in cells
        ]
        notes = self.notes
        if self.units:  # a table's notes are many, and long
            notes = [textwrap.fill(note, _LINE, subsequent_indent="  ") for note in notes]
        return "\n".join([self.title, *lines, *notes])

    def _repr_html_(self) -> str:
        heads, *rows = self._cells()
        return html_table(self.title, rows, heads, self.notes)


def printable_name(name: str) -> str:
    return name if name.isprintable() else repr(name)


def _cell(value: float, digits: int) -> str:
    if math.isnan(value):
        return "-"
    is_long = 10**digits <= abs(value) < 1e12
    return f"{value:.0f}" if is_long else f"{value:.{digits}g}"


def _plain(value: Any) -> Any:
    value = value.tolist() if isinstance(value, np.ndarray | np.generic) else value
    if isinstance(value, list):
        return [_plain(each) for each in value]
    return None if isinstance(value, float) and not math.isfinite(value) else value
