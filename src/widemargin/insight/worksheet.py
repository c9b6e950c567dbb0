"""A workbook that derives the least-squares line step by step, in live formulas.

Each formula is stored with its value, since many viewers show only that.
"""

import datetime as dt
import io
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import xlsxwriter

from widemargin.base.progress import Meter
from widemargin.base.warning import warn
from widemargin.formats.atomic import replacing
from widemargin.formats.recognising import WORKSHEET_TITLE
from widemargin.native.memory import Array
from widemargin.tables.cells.text import counted, quoted
from widemargin.tables.dataset import read_for_training
from widemargin.tables.parsing.inference import Override
from widemargin.tables.readers.sources import Data
from widemargin.tasks.common.reading import Announce, Read, as_table, read_options

MOST_ROWS = 100_000  # a spreadsheet recalculates eight formulas for each, at every edit
_SHEET = "Fit"
_FIRST = 5  # the sheet's row of the first step, and of the first data
_LONGEST_NAME = 255

# In formulas, a step's name stands for its cell. A column's name stands for all its cells in a
# step, and for the row's own cell in a column.
_STEPS = {
    "n": ("Rows, n", "SUM({used})", "rows that have both x and y"),
    "mean_x": ("Mean of x, E[x]", "AVERAGEIF({used},1,{x})", "sum of x / n"),
    "mean_y": ("Mean of y, E[y]", "AVERAGEIF({used},1,{y})", "sum of y / n"),
    "mean_xy": ("E[xy]", "AVERAGE({xy})", "sum of xy / n"),
    "mean_xx": ("E[x²]", "AVERAGE({xx})", "sum of x² / n"),
    "short_covariance": ("E[xy] - E[x]E[y]", "{mean_xy}-{mean_x}*{mean_y}", "the covariance"),
    "short_variance": ("E[x²] - E[x]²", "{mean_xx}-{mean_x}^2", "the variance of x"),
    # The same two again. The short forms lose their digits where x is large, as a date is.
    "covariance": ("Covariance", "SUMPRODUCT({dx},{dy})/{n}", "the same, with less rounding"),
    "variance": ("Variance", "SUMSQ({dx})/{n}", "the same, with less rounding"),
    "slope": ("Slope", "{covariance}/{variance}", "covariance / variance"),
    "intercept": ("Intercept", "{mean_y}-{slope}*{mean_x}", "E[y] - slope · E[x]"),
    "loss": ("Loss", "AVERAGE({squared})", "mean of residual²; no line has less"),
    "r2": ("R²", "IFERROR(1-SUM({squared})/SUMSQ({dy}),1)", "share of y's variance explained"),
    "left": ("Smallest x", "MIN({x})", "the chart's line runs from here"),
    "right": ("Largest x", "MAX({x})", "to here"),
    "left_fit": ("Fit at smallest x", "{intercept}+{slope}*{left}", "and from this height"),
    "right_fit": ("Fit at largest x", "{intercept}+{slope}*{right}", "to this one"),
}
_COLUMNS = {
    "x": ("x", ""),
    "y": ("y", ""),
    "xy": ("xy", "{x}*{y}"),
    "xx": ("x²", "{x}^2"),
    "dx": ("x - E[x]", "{x}-{mean_x}"),
    "dy": ("y - E[y]", "{y}-{mean_y}"),
    "fitted": ("Fitted", "{intercept}+{slope}*{x}"),
    "residual": ("Residual", "{y}-{fitted}"),
    "squared": ("Residual²", "{residual}^2"),
    "used": ("Used", "1"),
}
_LETTERS = dict(zip(_COLUMNS, "EFGHIJKLMN", strict=True))
_CELLS = {name: f"$B${row}" for row, name in enumerate(_STEPS, _FIRST)}


@dataclass(frozen=True)
class StraightLine:
    """The names of x and y, and the value of every step and column."""

    names: tuple[str, str]
    steps: dict[str, float]
    columns: dict[str, Array]


def read_line(data: Data, x: str, y: str, read: Read, announce: Announce) -> StraightLine:
    kinds: dict[str, Override] = {x: "number", y: "number"}
    dataset = read_for_training(
        data, needs_target=False, options=read_options(read), kinds=kinds, default_kind="ignore"
    )
    table, source = as_table(dataset, "A worksheet"), dataset.places.source
    for note in dataset.notes:
        announce(note)
    across, up = table[x], table[y]
    if across is up:
        raise ValueError("--x and --y name the same column.")
    gaps = across.gaps | up.gaps
    if not 2 <= (count := int((~gaps).sum())) <= MOST_ROWS:
        raise ValueError(
            f"{source} has {counted(count, 'row')} with both {quoted(across.name)} and "
            f"{quoted(up.name)}, and a worksheet takes from 2 to {MOST_ROWS:,}."
        )
    for column in across, up:
        table.places.check_sizes(column.name, column.values)
    if gaps.any():
        first = table.places.at(int(gaps.argmax()))
        warn(f"{source}: left out {counted(int(gaps.sum()), 'row')} with a gap (first at {first}).")
    if np.ptp(across.values[~gaps]) == 0 or not across.values[~gaps].var():
        raise ValueError(f"{source}: {quoted(across.name)} does not vary, so there is no slope.")
    return _derive((across.name, up.name), across.values[~gaps], up.values[~gaps])


def _derive(names: tuple[str, str], x: Array, y: Array) -> StraightLine:
    dx, dy = x - x.mean(), y - y.mean()
    slope = (dx @ dy) / (dx @ dx)
    intercept = y.mean() - slope * x.mean()
    residual = dy - slope * dx
    columns = x, y, x * y, x * x, dx, dy, y - residual, residual, residual**2, np.ones(len(x))
    steps = (
        *(len(x), x.mean(), y.mean(), (x * y).mean(), (x * x).mean()),
        *((x * y).mean() - x.mean() * y.mean(), (x * x).mean() - x.mean() ** 2),
        *((dx * dy).mean(), (dx * dx).mean(), slope, intercept, (residual**2).mean()),
        1 - (residual @ residual) / (dy @ dy) if dy @ dy else 1.0,
        *(x.min(), x.max(), intercept + slope * x.min(), intercept + slope * x.max()),
    )
    return StraightLine(
        names,
        dict(zip(_STEPS, map(float, steps), strict=True)),
        dict(zip(_COLUMNS, columns, strict=True)),
    )


def write_worksheet(line: StraightLine, path: Path, meter: Meter) -> None:
    content = io.BytesIO()
    book = xlsxwriter.Workbook(content, {"in_memory": True})
    book.set_properties({"created": dt.datetime(1980, 1, 1)})  # so that one line gives one file
    sheet, last = book.add_worksheet(_SHEET), _FIRST + len(line.columns["x"]) - 1
    heading = {"bold": True, "bottom": 1, "bg_color": "#e8eef4"}
    styles = {
        "title": {"bold": True, "font_size": 14},
        "remark": {"font_color": "#595959", "indent": 1},
        "name": {"bold": True, "align": "right", "text_wrap": True},
        "left": heading,
        "right": heading | {"align": "right"},
        "input": {"font_color": "#0000ff", "bg_color": "#fffbe6"},
        "answer": {"bold": True, "bg_color": "#e3f4ea"},
    }
    formats = {name: book.add_format(style) for name, style in styles.items()}
    sheet.write_string("A1", WORKSHEET_TITLE, formats["title"])
    sheet.write_string("A2", "Edit or clear any blue number, and the fit and the chart follow.")
    _write_steps(sheet, line, last, formats)
    _write_rows(sheet, line, formats, meter)
    sheet.insert_chart(f"A{_FIRST + len(_STEPS) + 1}", _chart(book, last))
    for columns, width in (
        ("A:A", 18),
        ("B:B", 16),
        ("C:C", 34),
        ("D:D", 2),
        ("E:F", 19),
        ("G:M", 13),
    ):
        sheet.set_column(columns, width)
    sheet.freeze_panes(_FIRST - 1, 0)
    sheet.set_landscape()
    sheet.fit_to_pages(1, 0)
    book.close()
    with replacing(path) as stream:
        stream.write(content.getvalue())
    meter.advance(0.5)


def _write_steps(sheet: Any, line: StraightLine, last: int, formats: dict[str, Any]) -> None:
    ranges = {name: f"${letter}${_FIRST}:${letter}${last}" for name, letter in _LETTERS.items()}
    for letter, title in zip("ABC", ("Step", "Value", "  How"), strict=True):
        style = formats["right" if letter == "B" else "left"]
        sheet.write_string(f"{letter}{_FIRST - 1}", title, style)
    for row, (name, (title, formula, how)) in enumerate(_STEPS.items(), _FIRST):
        style = formats["answer"] if name in ("slope", "intercept") else None
        sheet.write_string(f"A{row}", title, style)
        sheet.write_formula(f"B{row}", formula.format(**_CELLS, **ranges), style, line.steps[name])
        sheet.write_string(f"C{row}", how, formats["remark"])


def _write_rows(sheet: Any, line: StraightLine, formats: dict[str, Any], meter: Meter) -> None:
    for letter, name in zip("EF", line.names, strict=True):
        sheet.write_string(f"{letter}{_FIRST - 2}", name[:_LONGEST_NAME], formats["name"])
    own = {name: letter + "{0}" for name, letter in _LETTERS.items()}
    for name, (title, formula) in _COLUMNS.items():
        letter = _LETTERS[name]
        sheet.write_string(f"{letter}{_FIRST - 1}", title, formats["right"])
        guarded = f'IF(COUNT({own["x"]}:{own["y"]})=2,{formula.format(**_CELLS, **own)},"")'
        for row, value in enumerate(line.columns[name].tolist(), _FIRST):
            if formula:
                sheet.write_formula(f"{letter}{row}", guarded.format(row), None, value)
            else:
                sheet.write_number(f"{letter}{row}", value, formats["input"])
        meter.advance(0.5 / len(_COLUMNS))


def _chart(book: Any, last: int) -> Any:
    def cells(name: str) -> str:
        return f"={_SHEET}!${_LETTERS[name]}${_FIRST}:${_LETTERS[name]}${last}"

    def axis(name: str) -> dict[str, Any]:
        # The title refers to its cell, so a column's name is never read as a formula.
        title = f"={_SHEET}!${_LETTERS[name]}${_FIRST - 2}"
        return {"name": title, "major_gridlines": {"visible": False}, "label_position": "low"}

    chart = book.add_chart({"type": "scatter"})
    blue = {"color": "#0072b2"}
    dots = {"type": "circle", "size": 4, "fill": blue, "border": blue}
    stroke = {"marker": {"type": "none"}, "line": {"color": "#d55e00", "width": 2}}
    chart.add_series(
        {"name": "Data", "categories": cells("x"), "values": cells("y"), "marker": dots}
    )
    xs, ys = (f"={_SHEET}!{_CELLS[f'left{k}']}:{_CELLS[f'right{k}']}" for k in ("", "_fit"))
    chart.add_series({"name": "Fit", "categories": xs, "values": ys, **stroke})
    chart.set_x_axis(axis("x"))
    chart.set_y_axis(axis("y"))
    chart.set_legend({"position": "top"})
    chart.set_size({"width": 490, "height": 340})
    return chart
