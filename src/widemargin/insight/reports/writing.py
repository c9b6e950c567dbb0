"""`report`: from a model or a result to a file."""

import os
from importlib import resources
from pathlib import Path
from typing import Any

import jinja2

from widemargin.formats.atomic import check_writable, is_among, replacing
from widemargin.insight.reports.forecast import forecast_page
from widemargin.insight.reports.model import model_page
from widemargin.insight.reports.outliers import outliers_page
from widemargin.insight.reports.page import Page
from widemargin.tables.cells.text import visible
from widemargin.tasks.detection.detectors import Detector, Outliers
from widemargin.tasks.forecasting.forecaster import Forecast


def report(model: Any, path: str | os.PathLike[str], *, X: Any = None, y: Any = None) -> None:
    """Write one web page, which loads nothing, for a reader who is no specialist.

    It says what was fitted, how good it is beside the baseline, what drives it, where it errs,
    how each column was treated, and what the certificate proves.

    Parameters
    ----------
    model
        A table model, a fitted estimator, or a result of `outliers` or `forecast`.
    path
        If anything fails, a file that is already there stays as it was. One whose name does not
        end in .html or .htm is never replaced.
    X, y : optional
        Rows on which to judge the model, as the plots take them. A table model otherwise uses its
        record on the rows that its fit held out. A bare estimator has no such record.
    """
    check_writable(path := Path(path))
    if isinstance(X, str | os.PathLike) and is_among(path, [Path(X)]):
        raise ValueError(f"{path} holds the rows of this report. Choose another path.")
    # `explain` takes its rows in this place, so a data file is an easy slip.
    if path.is_file() and path.stat().st_size and path.suffix.lower() not in (".html", ".htm"):
        raise ValueError(
            f"{path} is not a web page, and the report would replace it. Give a path that ends "
            "in .html. Rows to judge the model on go in X."
        )
    write_page(page_of(model, X, y), path)


def page_of(model: Any, X: Any = None, y: Any = None) -> Page:
    if X is None and y is not None:
        raise ValueError("y needs the rows that it answers: pass them as X.")
    if isinstance(model, Outliers | Forecast) and X is not None:
        raise ValueError("A result of outliers or forecast has its own rows, so it takes no X.")
    if isinstance(model, Forecast):
        return forecast_page(model)
    if isinstance(model, Outliers):
        return outliers_page(model.model, model)
    if isinstance(model, Detector):
        return outliers_page(model, None if X is None else model.outliers(X))
    return model_page(model, X, y)


def write_page(page: Page, path: Path, *, source: str = "") -> None:
    environment = jinja2.Environment(
        autoescape=True, trim_blocks=True, undefined=jinja2.StrictUndefined, finalize=visible
    )
    template = resources.files(__package__).joinpath("page.html").read_text("utf-8")
    text = environment.from_string(template).render(page=page, source=source)
    with replacing(path) as stream:
        stream.write(text.encode())
