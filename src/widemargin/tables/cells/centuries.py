"""Gives a century to years that were written with two digits."""

import datetime as dt

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from widemargin.tables.cells import names
from widemargin.tables.cells.arrays import Mask, matches

Times = NDArray[np.datetime64]

_SHORT = r"(?i)^([a-z]+\.?,? +)?\d\d?([a-z]{2})?[-/. ](\d\d?|[a-z]+)[-/. ]\d\d($|[ ,T])"


def have_short_years(cells: pa.Array) -> Mask:
    is_text = pa.types.is_string(cells.type)
    return matches(cells, _SHORT) if is_text else np.zeros(len(cells), bool)


def last_year_for(name: str, times: Times, is_short: Mask) -> int:
    """The last of the hundred years in which the column's two-digit years lie, now and later."""
    now, years = dt.date.today().year, _years(times)
    last = (
        _widest_break(name, np.unique(years[is_short] % 100), now) if is_short.any() else now + 20
    )
    years = np.where(is_short, last - (last - years) % 100, years)[~np.isnat(times)]
    if not len(years) or np.ptp(years) >= 100:
        return last
    # Later files may go beyond these rows in either direction, and should reach the present.
    low, high = int(years.min()), int(years.max())
    return min(max((low + high) // 2 + 50, now + 1), low + 99)


def _widest_break(name: str, digits: NDArray[np.int64], now: int) -> int:
    """The year before the longest run of years with no row, favouring a run that lies ahead."""
    ahead = 0 if names.is_birth(name) else 60 if names.is_deadline(name) else 30
    years = (digits + 100 * (now // 100 + np.arange(-1, 3))[:, None]).ravel()
    lasts, widths = years[:-1], np.diff(years)
    firsts = lasts + widths - 100
    is_possible = (lasts <= now + ahead) & (firsts <= now + (ahead if ahead > 30 else 5))
    scores = is_possible * widths * np.where(lasts + widths > now, 4, 1)
    best = lasts[scores == scores.max()]
    return int(best[-1] if widths[scores.argmax()] > 1 else best[0])


def in_century(name: str, times: Times, is_short: Mask, last_year: int) -> Times:
    if not is_short.any():
        return times
    times = _moved(times, is_short * ((last_year - _years(times)) // 100))
    if names.is_birth(name):
        times = _moved(times, -1 * (is_short & (times >= np.datetime64(dt.date.today()) + 1)))
    return times


def _years(times: Times) -> NDArray[np.int64]:
    return np.where(np.isnat(times), 0, times.astype("M8[Y]").astype(np.int64)) + 1970


def _moved(times: Times, centuries: NDArray[np.int64]) -> Times:
    months = times.astype("M8[M]")
    return np.asarray(months + 1200 * centuries + (times - months))
