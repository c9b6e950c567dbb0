"""Columns of results as CSV."""

import csv
import io
import math
import re
from collections.abc import Mapping
from typing import Any

import numpy as np
from numpy.typing import NDArray

from widemargin.tables.cells.text import is_number

_FORMULA = re.compile(r"\s*[-+=@].", re.DOTALL)  # a lone sign, a common label, is harmless


def csv_text(columns: Mapping[str, NDArray[Any]], *, header: bool = True) -> str:
    text = io.StringIO()
    writer = csv.writer(text, lineterminator="\n")
    if header:
        writer.writerow(map(_as_text, columns))
    writer.writerows(zip(*map(_cells, columns.values()), strict=True))
    return text.getvalue()


def time_texts(times: NDArray[Any]) -> list[Any]:
    """Dates in ISO form, with no more digits than they need; numbers as they are; gaps as None."""
    if times.dtype.kind == "O":  # in a zone
        return [time and time.isoformat(" ") for time in times]
    gaps = np.isnan(times)
    if times.dtype.kind == "M":
        units = ("D", "s", "ms", "us")
        unit = next(u for u in units if (gaps | (times.astype(f"M8[{u}]") == times)).all())
        texts = [text.replace("T", " ") for text in times.astype(f"M8[{unit}]").astype(str)]
    else:
        texts = [int(time) if time % 1 == 0 else float(f"{time:.15g}") for time in times.tolist()]
    return [None if gap else text for gap, text in zip(gaps, texts, strict=True)]


def _cells(column: NDArray[Any]) -> list[Any]:
    cells: list[Any] = column.tolist()
    if column.dtype.kind == "f" and np.isnan(column).any():
        return [None if math.isnan(cell) else cell for cell in cells]
    return list(map(_as_text, cells)) if column.dtype.kind in "OU" else cells


def _as_text(value: object) -> object:
    """A leading apostrophe stops a spreadsheet from running a label as a formula."""
    if isinstance(value, str) and _FORMULA.match(value) and not is_number(value):
        return "'" + value
    return value
