import datetime as dt
import io

import numpy as np
import openpyxl
import pandas as pd
import polars as pl
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from reading import contents, read

COLUMNS = {
    "size": [1.234, None, 3.0],
    "colour": ["red", "blue", None],
    "sold": [dt.datetime(2024, 1, 2, 3, 4), None, dt.datetime(2024, 5, 6)],
    "y": [1, 0, 1],
}
EXPECTED = {
    "size": [1.234, None, 3],
    "colour": ["red", "blue", None],
    "sold": ["2024-01-02T03:04:00", None, "2024-05-06T00:00:00"],
}
ROWS = [list(COLUMNS), *map(list, zip(*COLUMNS.values(), strict=True))]


def workbook(**sheets):
    book = openpyxl.Workbook()  # its first sheet stays empty
    for name, rows in sheets.items():
        sheet = book.create_sheet(name)
        for row in rows:
            sheet.append(row)
    book.save(stream := io.BytesIO())
    return stream.getvalue()


def parquet():
    pd.DataFrame(COLUMNS, index=[7, 3, 5]).to_parquet(stream := io.BytesIO())
    return stream.getvalue()


SOURCES = {
    "dict": lambda _: COLUMNS,
    "pandas": lambda _: pd.DataFrame(COLUMNS),
    "pandas' own types": lambda _: pd.DataFrame(COLUMNS).convert_dtypes(),
    "pandas categories": lambda _: pd.DataFrame(COLUMNS).astype({"colour": "category"}),
    "mixed objects": lambda _: pd.DataFrame(COLUMNS | {"size": [1.234, "?", "3"]}),
    "polars": lambda _: pl.DataFrame(COLUMNS),
    "polars categories": lambda _: pl.DataFrame(COLUMNS).cast({"colour": pl.Categorical}),
    "arrow": lambda _: pa.table(COLUMNS),
    "parquet": lambda write: write(parquet()),
    "csv": lambda write: write(pd.DataFrame(COLUMNS).to_csv()),
    "excel": lambda write: write(workbook(data=ROWS)),
    "excel with a title": lambda write: write(
        workbook(about=[["Read me"]], data=[[], ["Sales"], [], *([None, *row] for row in ROWS)])
    ),
}


@pytest.mark.parametrize("source", SOURCES.values(), ids=SOURCES)
def test_every_source_gives_the_same_table(write, source):
    data = read(source(write))
    assert (contents(data), data.target.labels().tolist()) == (EXPECTED, [1, 0, 1])


@pytest.mark.parametrize("labels", [[True, False], ["1", "2"], [3, 4]])
@pytest.mark.parametrize("frame", [pd.DataFrame, pl.DataFrame])
def test_a_frames_labels_keep_their_type(frame, labels):
    found = read(frame({"a": [1, 2], "y": labels})).target.labels().tolist()
    assert (found, type(found[0])) == (labels, type(labels[0]))


@pytest.mark.parametrize("days", [pd.date_range, pd.period_range])
def test_an_index_of_dates_is_a_column(days):
    frame = pd.DataFrame({"y": [1.5, 2.5]}, days("2024-01-01", periods=2, name="day"))
    assert contents(read(frame)) == {"day": ["2024-01-01T00:00:00", "2024-01-02T00:00:00"]}


def test_an_arrays_columns_are_numbered():
    assert contents(read(np.array([[1, 2, 0], [3, 4, 1]]))) == {"1": [1, 3], "2": [2, 4]}


@pytest.mark.parametrize(
    ("frame", "error", "message"),
    [
        ([1, 2], TypeError, "not a list"),
        (pd.Series([1, 2]), ValueError, "only one column"),
        (pd.DataFrame({"a": [], "y": []}), ValueError, "no rows"),
        ({"a": [1], "y": [1, 2]}, ValueError, "different lengths"),
        ({"a": [1, np.inf], "y": [1, 2]}, ValueError, "row 2, column 'a': 'inf'"),
        (pd.DataFrame([[1, 2, 3]], columns=["a", "a", "y"]), ValueError, "both named 'a'"),
    ],
)
def test_a_bad_frame_is_named(frame, error, message):
    with pytest.raises(error, match=message):
        read(frame)


def test_several_sheets_need_a_flag(write):
    path = write(workbook(old=[["a", "y"], [1, 2]], new=ROWS))
    with pytest.raises(ValueError, match=r"'old', 'new'\. Choose one with --sheet"):
        read(path)
    assert contents(read(path, sheet="NEW")) == contents(read(path, sheet=3)) == EXPECTED
    with pytest.raises(ValueError, match="no sheet 'next'"):
        read(path, sheet="next")


def test_a_sheets_rows_have_the_numbers_that_the_user_sees(write):
    path = write(workbook(data=[[], [], ["a", "y"], [1, 0], [2, 1], ["oops", 0]]))
    with pytest.raises(ValueError, match="row 6, column 'a': 'oops'"):
        read(path)
    assert contents(read(path, skip_lines="6")) == {"a": [1, 2]}


@pytest.mark.parametrize("content", [parquet, lambda: workbook(data=ROWS)])
def test_a_truncated_file(write, content):
    with pytest.raises(ValueError, match="cut short"):
        read(write(content()[:-50]))


def test_a_workbook_whose_index_points_outside_it(write):
    content = bytearray(workbook(data=ROWS))
    content[-6:-2] = (1 << 30).to_bytes(4, "little")  # where the ZIP says that its index starts
    with pytest.raises(ValueError, match="cannot be read as a workbook: it is damaged"):
        read(write(bytes(content)))


def test_a_parquet_file_whose_text_is_not_text(write):
    stream = io.BytesIO()
    pq.write_table(pa.table(COLUMNS), stream, compression="none")
    with pytest.raises(ValueError, match="Parquet file that is damaged"):
        read(write(stream.getvalue().replace(b"blue", b"\xff\xfeue")))


def test_a_stray_cell_in_the_far_corner_is_refused_before_memory_is_taken(tmp_path):
    book = openpyxl.Workbook()
    book.active["A1"] = book.active["XFD1048576"] = 1
    book.save(path := tmp_path / "far.xlsx")
    with pytest.raises(ValueError, match="XFD1048576, past the limit"):
        read(path)


def test_a_parquet_file_is_measured_before_it_is_unpacked(tmp_path, lower_limit):
    pq.write_table(pa.table({"a": [0] * 600, "y": [0] * 600}), path := tmp_path / "a.parquet")
    lower_limit(whole_cells=1000)
    with pytest.raises(ValueError, match="limit of 1,000 cells"):
        read(path)
