"""JSON, ARFF, archives and lists of rows."""

import gzip
import io
import json
import sqlite3
import sys
import tarfile
import zipfile

import pandas as pd
import pytest
from reading import contents, read

from widemargin.tables.dataset import read_chunks

TABLE = {"mass": [1.5, None, 0, 8], "town": ["São Paulo", "Oslo", "Oslo", None], "y": [3, 1, 0, 2]}
FRAME = pd.DataFrame(TABLE)
ROWS = [dict(zip(TABLE, row, strict=True)) for row in zip(*TABLE.values(), strict=True)]
SPARSE_ROWS = [{key: cell for key, cell in row.items() if cell is not None} for row in ROWS]
CSV, LINES = FRAME.to_csv(index=False).encode(), FRAME.to_json(orient="records", lines=True)
ARFF = """% Towns
@RELATION 'some towns'
@ATTRIBUTE\tmass\tINTEGER [0, 9]
@attribute 'town'{Oslo, 'São Paulo'}
@attribute y real
@data
"""


def zipped(members):
    with zipfile.ZipFile(stream := io.BytesIO(), "w", zipfile.ZIP_DEFLATED) as archive:
        for name, content in members.items():
            archive.writestr(name, content)
    return stream.getvalue()


def tarred(name, content):
    with tarfile.open(fileobj=(stream := io.BytesIO()), mode="w:gz") as archive:
        (member := tarfile.TarInfo(name)).size = len(content)
        archive.addfile(member, io.BytesIO(content))
    return stream.getvalue()


def workbook():
    FRAME.to_excel(stream := io.BytesIO(), index=False, engine="openpyxl")
    return stream.getvalue()


FILES = {
    **{form: FRAME.to_json(orient=form) for form in ["records", "columns", "index", "split"]},
    "table": FRAME.to_json(orient="table", index=False),
    "lines": LINES,
    "lines without their gaps": "\r\n\r\n".join(map(json.dumps, SPARSE_ROWS)),
    "lines with remarks": f"```json\n// exported today\n{LINES}```\n",
    "an array a line": "\n".join(map(json.dumps, [list(TABLE), *(list(r.values()) for r in ROWS)])),
    "lines in utf-16": LINES.encode("utf-16"),
    "lines compressed": gzip.compress(LINES.encode("utf-8-sig")),
    "wrapped rows": json.dumps({"count": 4, "results": ROWS}, indent=2),
    "lists of cells": json.dumps(TABLE),
    "arrays": json.dumps([list(TABLE), *(list(row.values()) for row in ROWS)]),
    "arff": ARFF + "1.5,'São Paulo',3\n% more\n?, Oslo, 1\n\n0,Oslo,0\n8,?,2\n",
    "sparse arff": ARFF + "{0 1.5,1 'São Paulo',2 3}\n{0 ?,2 1}\n{}\n{0 8,1 ?,2 2}\n",
    "zip": zipped({"a.csv": CSV}),
    "zip with extras": zipped(
        {"d/": "", "d/a.txt": CSV, "__MACOSX/d/._a.txt": "x", "README.txt": "x", "d/.DS_Store": "x"}
    ),
    "zip with metadata": zipped({"Metadata_a.csv": "a,b\n1,2\n", "a.csv": CSV, "cite.txt": "x"}),
    "zipped parquet": zipped({"a.parquet": FRAME.to_parquet()}),
    "zipped workbook": zipped({"a.xlsx": workbook()}),
    "zipped and compressed": zipped({"a.jsonl.gz": gzip.compress(LINES.encode())}),
    "tar": tarred("./a.csv", CSV),
}


@pytest.mark.parametrize("content", FILES.values(), ids=FILES)
def test_every_format_gives_the_same_table_from_a_file_and_later_from_a_pipe(
    write, monkeypatch, content
):
    data = read(path := write(content), needs_target=False)
    assert contents(data) == TABLE
    monkeypatch.setattr(sys, "stdin", io.TextIOWrapper(io.BytesIO(path.read_bytes())))
    assert [contents(chunk) for chunk in read_chunks("-", data.schema)] == [TABLE]


def test_lists_of_rows():
    database = sqlite3.connect(":memory:")
    FRAME.to_sql("towns", database, index=False)
    database.row_factory = sqlite3.Row
    fetched = database.execute("select * from towns").fetchall()
    database.close()
    for rows in ROWS, tuple(SPARSE_ROWS), list(FRAME.itertuples(index=False)), fetched:
        assert contents(read(rows, needs_target=False)) == TABLE


def test_one_line_of_json_is_one_row(write):
    [chunk] = read_chunks(write(json.dumps(ROWS[0])), read(FRAME).schema)
    assert contents(chunk) == {"mass": [1.5], "town": ["São Paulo"]}


def test_json_may_be_longer_than_a_line_of_text(write, lower_limit):
    lower_limit(line_length=20)
    assert len(read(write(FILES["records"]))) == 4


def test_arff_declares_codes_and_dates(write):
    header = '@relation r\n@attribute zone {1,2,30}\n@attribute day date "yyyy-MM-dd"\n'
    data = read(write(f"{header}@attribute y {{0,1}}\n@data\n30,2020-02-03,1\n1,2021-04-05,0\n"))
    days = ["2020-02-03T00:00:00", "2021-04-05T00:00:00"]
    assert contents(data) == {"zone": ["30", "1"], "day": days}
    assert data.target.labels().tolist() == [1, 0]


def test_an_archive_of_several_tables_needs_a_choice(write):
    path = write(zipped({"d/train.csv": CSV, "d/test.csv": "a,b\n1,2\n"}))
    with pytest.raises(ValueError, match=r"'d/train\.csv', 'd/test\.csv'\. Choose one"):
        read(path)
    assert contents(read(path, needs_target=False, sheet="train.csv")) == TABLE


def test_a_member_is_measured_as_it_is_unpacked(write, lower_limit):
    lower_limit(whole_bytes=1000)
    with pytest.raises(ValueError, match="limit of 1,000 bytes"):
        read(write(zipped({"a.csv": "a,b\n" + "1,2\n" * 1000})))


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (LINES[:-9], "line 4: this is not valid JSON"),
        (LINES + "7\n", "row 5: '7' has no named cells"),
        ("[" * 100_000, "not valid JSON"),
        (ARFF + "1,Oslo,2\n1,Rome,2\n", "line 8: '1,Rome,2' is not valid ARFF"),
        (ARFF + "1,Oslo\n", "line 7: .* --skip-lines 7"),
        (ARFF, "has no rows"),
        (zipped({"a.pdf": "x"}), "without a table"),
        (zipped({"a.zip": zipped({"a.csv": CSV})}), "archive within an archive"),
        (zipped({"a.csv": CSV})[:-30], "damaged"),
        (zipped({"a.csv": CSV}).replace(b"a.csv", b"b.csv", 1), "damaged"),
    ],
    ids=range(10),
)
def test_bad_input_is_named(write, content, message):
    with pytest.raises(ValueError, match=message):
        read(write(content))
