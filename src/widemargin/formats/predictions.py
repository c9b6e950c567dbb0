"""Predictions as a CSV file."""

import csv
import io
import re
from typing import Any

from numpy.typing import NDArray

from widemargin.tables.cells import is_number

_FORMULA = re.compile(r"\s*[-+=@].", re.DOTALL)  # a lone sign, a common label, is harmless


def predictions_csv(predictions: NDArray[Any]) -> str:
    text = io.StringIO()
    writer = csv.writer(text, lineterminator="\n")
    writer.writerow(["prediction"])
    writer.writerows([_as_text(value)] for value in predictions.tolist())
    return text.getvalue()


def _as_text(value: object) -> object:
    """A leading apostrophe stops a spreadsheet from running a label as a formula."""
    if isinstance(value, str) and _FORMULA.match(value) and not is_number(value):
        return "'" + value
    return value
