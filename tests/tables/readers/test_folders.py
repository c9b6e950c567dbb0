import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from widemargin.tables.dataset import read_for_training
from widemargin.tables.readers.folders import open_folder


def write(path, group=None, **columns):
    path.parent.mkdir(parents=True, exist_ok=True)
    pq.write_table(pa.table(columns), path, row_group_size=group)


def cells(folder):
    grid = folder.grid()
    return {name: a.to_pylist() for name, a in zip(grid.names, grid.whole().arrays, strict=True)}


def test_files_come_in_the_order_of_their_numbers_and_the_rest_is_passed_over(tmp_path):
    for number in 10, 2, 1:
        write(tmp_path / f"part.{number}.parquet", x=[number], __null_dask_index__=[0])
    write(tmp_path / "z" / "000000_0", x=[11])
    write(tmp_path / "no rows.parquet", other=pa.array([], pa.string()))
    for name in ".hidden.parquet", "_temporary/a.parquet":
        write(tmp_path / name, x=[-1])
    for name in "_SUCCESS", "touched.parquet":
        (tmp_path / name).touch()
    (tmp_path / "README.md").write_text("Sales")
    (tmp_path / "z" / "loop").symlink_to(tmp_path)
    folder = open_folder(tmp_path)
    assert cells(folder) == {"x": [1, 2, 10, 11]}
    assert "'README.md', 'touched.parquet'" in folder.notes[1]


def test_folders_named_key_and_value_give_columns_as_they_do_in_arrow(tmp_path):
    table = pd.DataFrame({"x": [1.5, 2.5, 3.5], "year": [2023, 2024, 2024]})
    table["town"] = ["São/Paulo", "Oslo", None]
    table.to_parquet(tmp_path, partition_cols=["year", "town"])
    expected = {"x": [1.5, 2.5, 3.5], "year": [2023, 2024, 2024]}
    assert cells(open_folder(tmp_path)) == expected | {"town": ["São/Paulo", "Oslo", None]}


def test_files_may_differ_in_order_types_and_columns(tmp_path):
    coded = pa.array(["u", "v"]).dictionary_encode()
    write(tmp_path / "a.parquet", n=[1, 2], word=coded, mixed=[1, 2], late=pa.nulls(2))
    write(tmp_path / "b.parquet", late=[7], mixed=["3"], word=["w"], n=[2.5], new=[True])
    with pytest.warns(UserWarning, match="'new' is not in 1 of the 2 files, such as 'a.parquet'"):
        found = cells(open_folder(tmp_path))
    assert found == {
        "n": [1, 2, 2.5],
        "word": ["u", "v", "w"],
        "mixed": ["1", "2", "3"],
        "late": [None, None, 7],
        "new": [None, None, True],
    }


@pytest.mark.parametrize("name", ["TOTAL_SPEND", "Total Spend", " total_spend "])
def test_files_may_spell_a_name_differently(tmp_path, name):
    write(tmp_path / "year=2023" / "a.parquet", total_spend=[1])
    write(tmp_path / "Year=2024" / "b.parquet", **{name: [2.5, 3.5]})
    blocks = open_folder(tmp_path).cut(1)
    rows = sorted(tuple(column[0] for column in cells(block).values()) for block in blocks)
    assert rows == [(1, 2023), (2.5, 2024), (3.5, 2024)]


def test_names_that_one_file_tells_apart_stay_apart(tmp_path):
    write(tmp_path / "a.parquet", t=[1])
    write(tmp_path / "b.parquet", T=[20], t=[2])
    with pytest.warns(UserWarning, match="'T' is not in 1 of the 2 files"):
        assert cells(open_folder(tmp_path)) == {"t": [1, 2], "T": [None, 20]}


def test_row_names_in_a_later_file_are_neither_a_feature_nor_the_target(tmp_path):
    write(tmp_path / "a.parquet", x=[1.5, 2.5], y=["u", "v"])
    write(tmp_path / "b.parquet", **{"Unnamed: 0": [0, 1]}, x=[3.5, 4.5], y=["u", "v"])
    with pytest.warns(UserWarning, match="'Unnamed: 0' is not in 1 of the 2 files"):
        schema = read_for_training(tmp_path).schema
    assert ([column.name for column in schema.columns], schema.target.name) == (["x"], "y")


def test_real_numbers_are_never_read_as_thousands(tmp_path):
    write(tmp_path / "a.parquet", x=[1.234, -12.125], y=["u", "v"])
    write(tmp_path / "b.parquet", x=["1.5", "?"], y=["u", "v"])
    assert read_for_training(tmp_path).inputs["x"].values[:3].tolist() == [1.234, -12.125, 1.5]
    write(tmp_path / "b.parquet", x=["1,5", "2,25"], y=["u", "v"])
    with pytest.raises(ValueError, match=r"'1,5' has a decimal comma, but .* of a\.parquet"):
        read_for_training(tmp_path)


def test_dates_may_be_counts_of_days_in_some_files(tmp_path):
    days = pd.date_range("2024-01-31", periods=24)
    write(tmp_path / "a.parquet", joined=days[:12].strftime("%Y-%m-%d"), y=np.arange(12) % 2)
    write(tmp_path / "b.parquet", joined=45322 + np.arange(12, 24), y=np.arange(12) % 2)
    assert (read_for_training(tmp_path).inputs["joined"].values == days).all()


@pytest.mark.parametrize("most", [1, 7, 30, 100, 1000])
def test_blocks_are_bounded_and_have_every_row_once(tmp_path, most):
    edges = [0, 3, 5, 120, 260]
    for k, group in enumerate([None, 1, 25, None]):
        write(tmp_path / f"{k}.parquet", group, x=np.arange(edges[k], edges[k + 1]))
    blocks = open_folder(tmp_path).cut(most)
    assert max(map(len, blocks)) <= most
    assert len(blocks) <= 1 + 2 * 260 // most
    assert [x for block in blocks for x in cells(block)["x"]] == list(range(260))
    numbers = np.concatenate([block.grid().whole().places.numbers for block in blocks])
    assert numbers.tolist() == list(range(1, 261))


def test_a_bad_cell_is_placed_in_its_file(tmp_path):
    write(tmp_path / "a.parquet", x=np.arange(50) / 7, y=np.arange(50) % 2)
    write(tmp_path / "b" / "c.parquet", x=["1.5", "oops"], y=[0, 1])
    with pytest.raises(ValueError, match=r"row 2 of b/c\.parquet, column 'x': 'oops'"):
        read_for_training(tmp_path)


def test_folders_that_cannot_be_read_say_why(tmp_path):
    (tmp_path / "a.csv").write_text("x,y\n1,2\n")
    with pytest.raises(ValueError, match=r"without any rows in Parquet files\. It has 'a\.csv'"):
        open_folder(tmp_path)
    write(tmp_path / "b.parquet", x=[1, 2, 3])
    folder = open_folder(tmp_path)
    write(tmp_path / "b.parquet", x=[1])
    with pytest.raises(ValueError, match="changed while it was being read"):
        cells(folder)
    (tmp_path / "b.parquet").write_bytes((tmp_path / "b.parquet").read_bytes()[:-9])
    with pytest.raises(ValueError, match=r"b\.parquet is a Parquet file that is damaged"):
        open_folder(tmp_path)
    (tmp_path / "b.parquet").unlink()
    with pytest.raises(ValueError, match="Every worker must see the folder"):
        cells(folder)
