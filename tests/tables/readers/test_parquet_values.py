"""Nested columns, far dates, wide integers and tables with a log."""

import datetime as dt
import json
import sys
from decimal import Decimal

import deltalake
import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from reading import contents, read

from widemargin.tables.dataset import read_chunks

ROWS = [
    {"box": {"w": 1.5, "lid": {"tint": "red"}}, "y": 1, "v": [0.5, 2.0]},
    {"box": None, "y": 2, "v": None},
    {"box": {"w": 4.0, "lid": {"tint": "tan"}}, "y": 3, "v": [7.0, -1.0]},
]
FLAT = {
    "box.w": [1.5, None, 4],
    "box.lid.tint": ["red", None, "tan"],
    "v[0]": [0.5, None, 7],
    "v[1]": [2, None, -1],
}


def parts(folder, *tables, **options):
    folder.mkdir(exist_ok=True)
    for number, table in enumerate(tables):
        pq.write_table(pa.table(table), folder / f"{number}.parquet", **options)
    return folder


def json_lines(path, rows):
    path.write_text("\n".join(map(json.dumps, rows)))
    return path


NESTED = pa.Table.from_pylist(ROWS)
SOURCES = {
    "rows": lambda _: ROWS,
    "arrow": lambda _: NESTED,
    "pandas": lambda _: NESTED.to_pandas(),
    "polars": lambda _: pl.DataFrame(NESTED).cast({"v": pl.Array(pl.Float32, 2)}),
    "json": lambda path: json_lines(path / "a", ROWS),
    "parquet": lambda path: parts(path, NESTED) / "0.parquet",
    "folder": lambda path: parts(path, NESTED[:1], NESTED[1:2], NESTED[2:]),
}


@pytest.mark.parametrize("source", SOURCES.values(), ids=SOURCES)
def test_structs_and_lists_of_numbers_become_columns(tmp_path, source):
    data = read(given := source(tmp_path))
    assert (contents(data), data.target.name) == (FLAT, "y")
    later = [contents(chunk) for chunk in read_chunks(given, data.schema)]
    assert {name: [cell for chunk in later for cell in chunk[name]] for name in FLAT} == FLAT


def test_a_later_row_may_lack_a_list_but_not_change_its_length():
    schema = read(ROWS).schema
    assert contents(next(read_chunks(ROWS[1:2], schema))) == {name: [None] for name in FLAT}
    with pytest.raises(ValueError, match="'v' has a list of 3 numbers where 2 were expected"):
        next(read_chunks([ROWS[0] | {"v": [1.0, 2.0, 3.0]}], schema))


def test_lists_of_different_lengths(tmp_path):
    folder = parts(tmp_path, {"v": [[1.5], [2.5, 1]], "basket": [[4], [4, 5]], "y": [1, 2]})
    with pytest.raises(ValueError, match="--ignore 'v'"):
        read(folder)
    data = read(folder, kinds={"v": "ignore"})
    assert contents(data)["basket"] == ["[4]", "[4, 5]"]
    assert contents(next(read_chunks({"basket": [[4], [5]]}, data.schema)))["basket"] == [
        "[4]",
        "[5]",
    ]


def test_maps_decimals_and_matrices(tmp_path):
    kind = pa.map_(pa.string(), pa.float64())
    maps, cost = pa.array([{"a": 1.0}, {"b": 2.0, "a": 3.0}], kind), [Decimal("1.234"), None]
    data = read(parts(tmp_path, {"m": maps, "cost": cost, "y": [1, 2]}))
    assert contents(data) == {"m.a": [1, 3], "m.b": [None, 2], "cost": [1.234, None]}
    later = pa.table({"m": pa.array([{"c": 5.0, "b": 6.0}], kind), "cost": [1]})
    assert contents(next(read_chunks(later, data.schema))) == {
        "m.a": [None],
        "m.b": [6],
        "cost": [1],
    }
    assert contents(read({"x": np.eye(2), "y": [1, 2]})) == {"x[0]": [1, 0], "x[1]": [0, 1]}


FAR = [dt.datetime(9999, 12, 31), dt.datetime(1500, 6, 1)]
FAR_TEXT = [day.isoformat() for day in FAR]


def test_int96_times_keep_their_year(tmp_path):
    parts(tmp_path, {"t": FAR, "y": [1, 2]}, use_deprecated_int96_timestamps=True)
    assert contents(read(tmp_path)) == contents(read(tmp_path / "0.parquet")) == {"t": FAR_TEXT}


@pytest.mark.parametrize("kind", [pa.timestamp("us"), pa.timestamp("ms"), pa.date32()], ids=str)
def test_far_times_beside_nanoseconds(tmp_path, kind):
    near = pa.array([dt.datetime(2020, 1, 2)], pa.timestamp("ns"))
    parts(tmp_path, {"t": near, "y": [0]}, {"t": pa.array(FAR).cast(kind), "y": [1, 2]})
    assert contents(read(tmp_path)) == {"t": ["2020-01-02T00:00:00", *FAR_TEXT]}


@pytest.mark.parametrize(
    ("first", "second"),
    [
        (np.int64([-5]), np.uint64([2**64 - 2048])),
        (np.int8([-5]), np.uint64([2**63])),
        (np.int32([-5]), np.uint32([2**32 - 1])),
        (np.float32([0.5]), np.int64([2**40 + 1])),
        (np.float32([0.5]), np.uint64([2**63])),
        ([Decimal("0.5")], np.int64([2**62])),
        ([Decimal("0.125")], [Decimal("123456789.5")]),
    ],
    ids=str,
)
def test_numbers_of_different_types_keep_their_values(tmp_path, first, second):
    parts(tmp_path, {"n": first, "y": [0]}, {"n": second, "y": [1]})
    assert contents(read(tmp_path))["n"] == [float(first[0]), float(second[0])]


def lake(path):
    """Overwritten, checkpointed without its older log, and then added to and deleted from."""

    def put(x, town, mode):
        rows = pa.table({"x": x, "town": town, "y": x})
        deltalake.write_deltalake(path, rows, mode=mode, partition_by=["town"])

    put([-1.5, -2.5], ["Le Mans", "Oslo"], "error")
    put([1.5, 2.5], ["Le Mans", "a/50%"], "overwrite")
    deltalake.DeltaTable(path).create_checkpoint()
    (path / "_delta_log" / f"{0:020}.json").unlink()
    put([3.5, 4.5], ["Le Mans", "Le Mans"], "append")
    deltalake.DeltaTable(path).delete("x = 4.5")
    return path


def test_a_delta_table_has_only_its_current_rows(tmp_path):
    table = lake(tmp_path / "sales")
    for folder in table, tmp_path:
        found = pd.DataFrame(contents(read(folder, "y"))).sort_values("x")
        assert found.to_numpy().tolist() == [[1.5, "Le Mans"], [2.5, "a/50%"], [3.5, "Le Mans"]]
    [partition] = table.glob("town=Le*")
    assert sorted(contents(read(partition, "y"))["x"]) == [1.5, 3.5]


def test_rows_deleted_by_a_vector_are_not_read_as_if_they_were_there(tmp_path):
    deltalake.write_deltalake(tmp_path, pa.table({"x": range(40), "y": range(40)}))
    log = tmp_path / "_delta_log" / f"{0:020}.json"
    actions = list(map(json.loads, log.read_text().splitlines()))
    for action in actions:
        features = dict.fromkeys(["readerFeatures", "writerFeatures"], ("deletionVectors",))
        action.get("protocol", {}).update(features, minReaderVersion=3, minWriterVersion=7)
        vector = {"storageType": "u", "pathOrInlineDv": "ab^-aqEH.-t@S}K{vb[*k^", "offset": 1}
        action.get("add", {})["deletionVector"] = vector | {"sizeInBytes": 40, "cardinality": 6}
    json_lines(log, actions)
    with pytest.raises(ValueError, match="with deletion vectors"):
        read(tmp_path)


def test_a_delta_table_that_cannot_be_read_says_why(tmp_path, monkeypatch):
    for file in lake(tmp_path).glob("town=a*/*"):
        file.unlink()
    with pytest.raises(ValueError, match="not in the folder"):
        read(tmp_path)
    monkeypatch.setitem(sys.modules, "deltalake", None)
    with pytest.raises(ValueError, match=r"Delta Lake .*\[delta\]"):
        read(tmp_path)


@pytest.mark.parametrize(
    ("mark", "kind"),
    [(".hoodie/hoodie.properties", "Hudi"), ("metadata/v1.metadata.json", "Iceberg")],
)
def test_other_tables_with_a_log_are_refused(tmp_path, mark, kind):
    (tmp_path / mark).parent.mkdir()
    (tmp_path / mark).touch()
    for folder in tmp_path, parts(tmp_path / "data", {"x": [1], "y": [2]}):
        with pytest.raises(ValueError, match=f"Apache {kind} table"):
            read(folder)
