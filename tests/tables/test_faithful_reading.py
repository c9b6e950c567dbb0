"""Rows, labels and units come back as they were given, or the user is told."""

import numpy as np
import openpyxl
import pandas as pd
import polars as pl
import pytest
from reading import contents, read

import widemargin as wm
from widemargin.base.plain_data import from_data, to_data
from widemargin.tables.dataset import read_chunks
from widemargin.tables.grids.options import ReadOptions
from widemargin.tables.parsing.schema import Schema

TRAINING = "x,z,y\n1,5,0\n2,7,1\n"


@pytest.fixture
def later(write):
    def later(content, training=TRAINING, **settings):
        schema = read(write(training, "training.csv")).schema
        return list(read_chunks(write(content), schema, **settings))

    return later


def fitted(labels):
    table = pd.DataFrame({"x": np.tile([-1.0, 1.0], 40) + np.linspace(0, 0.1, 80), "y": labels})
    return table, wm.fit(table, model="logistic")


def test_blank_rows_are_left_out_of_training_aloud(write):
    with pytest.warns(UserWarning, match="left out 3 blank rows; the first is line 4"):
        data = read(write("\nx,z,y\n1,5,0\n,,\n\n2,7,1\n,,\n"))
    clean = read(write(TRAINING))
    assert (contents(data), data.schema) == (contents(clean), clean.schema)


@pytest.mark.parametrize(
    ("content", "x"),
    [("x,z\n1,1\n,\n2,2", [1, None, 2]), ('x,z\n"",""\n,\n2,2\n', [None, None, 2])],
)
def test_a_row_of_gaps_is_predicted(later, content, x):
    [chunk] = later(content)
    assert (contents(chunk)["x"], chunk.places.numbers.tolist()) == (x, [2, 3, 4])


def test_other_blank_rows_are_left_out_of_predictions_aloud(later):
    with pytest.warns(UserWarning, match="left out 2 blank rows; the first is line 3"):
        assert len(later("x,z\n1,1\n\n2,2\n,\n")[0]) == 2
    assert len(later("x,z\n1,1\n,\n2,2\n", options=ReadOptions(skip_lines="3"))[0]) == 2


@pytest.mark.usefixtures("small_chunks")
def test_empty_lines_at_the_end_are_noted_once(later):
    notes = [note for chunk in later("x,z\n1,1\n2,2\n3,3\n\n\n") for note in chunk.notes]
    assert notes == ["Skipped 2 empty lines at the end, from line 5."]


@pytest.mark.parametrize("gap", ["", '""'])
def test_a_gap_in_a_single_column_keeps_its_place(write, gap):
    data = read(write(f"v\n1.5\n{gap}\n2.5\n"), needs_target=False)
    assert contents(data) == {"v": [1.5, None, 2.5]}


def test_a_sheets_blank_row(tmp_path):
    book = openpyxl.Workbook()
    for row in ["x", "y"], [1, 0], [], [2, 1]:
        book.active.append(row)
    book.save(path := tmp_path / "a.xlsx")
    with pytest.warns(UserWarning, match="1 blank row; the first is row 3"):
        schema = read(path).schema
    assert contents(next(read_chunks(path, schema))) == {"x": [1, None, 2]}


def test_a_last_total_is_predicted_if_it_could_be_a_row(later):
    with pytest.warns(UserWarning, match="found 1 row with a total .* 'Total' on line 3"):
        [chunk] = later("brand,x\nShell,1\nTotal,3\n", "brand,x,y\nShell,1,0\nBP,2,1\n")
    assert contents(chunk)["brand"] == ["Shell", "Total"]
    with pytest.warns(UserWarning, match="'Total' on line 4"):
        assert len(later("x,z\n1,1\n2,2\nTotal,3\n")[0]) == 2


@pytest.mark.parametrize(
    "pair",
    [
        np.array([10.5, 2.5]),
        np.array([0.1, 0.7], np.float32),
        np.array([0.0, 1.0]),
        np.array([3, 4], np.int8),
        np.array([2**60, 2**60 + 2**20]),
        np.array([" a", "b  c "], object),
        np.array(["2024-01-01", "2024-02-01"], "datetime64[us]"),
    ],
    ids=str,
)
def test_a_frames_labels_come_back_as_given(tmp_path, pair):
    labels = np.tile(pair, 40)
    table, model = fitted(labels)
    wm.save(model, tmp_path / "m.wm")
    for each in model, wm.load(tmp_path / "m.wm"):
        found = each.predict(table)
        assert (found.tolist(), found.dtype) == (labels.tolist(), labels.dtype)
        assert each.classes_.tolist() == sorted(pair.tolist())
        assert (each.classes_[each.predict_proba(table).argmax(axis=1)] == labels).all()
        assert each.evaluate(table)["accuracy"] == 1


@pytest.mark.parametrize("labels", [[" a", " a", "a"], ["01", "01", "1"]])
def test_a_frames_labels_are_not_merged_in_silence(labels):
    with pytest.warns(UserWarning, match="are one class"):
        assert read({"x": [1, 2, 4], "y": labels}).target.labels().tolist() == labels[:1] * 3


def test_no_field_may_be_absent_from_a_saved_schema(write):
    """The reader of version 1 fills in those that its files lack, as the frozen files check."""
    data = to_data(read(write(TRAINING)).schema)
    with pytest.raises(ValueError, match="labels are of an unknown type"):
        from_data(Schema, data | {"label_dtype": "object"})
    for absent in data:
        with pytest.raises(ValueError, match="other fields"):
            from_data(Schema, {key: value for key, value in data.items() if key != absent})


def test_percentages_are_fractions_with_a_note(write):
    data = read(write("x,y\n12%,50%\n0,25%\n"))
    assert (contents(data), data.target.numbers().tolist()) == ({"x": [0.12, 0]}, [0.5, 0.25])
    assert data.notes == ["Percentages in 'x', 'y' are read as fractions: 12% is 0.12."]


def test_a_mix_of_percentages_and_bare_numbers_is_pointed_out(write):
    with pytest.warns(UserWarning, match="line 3, column 'x': '0.5' has no percent sign"):
        assert contents(read(write("x,y\n12.5%,0\n0.5,1\n"))) == {"x": [0.125, 0.5]}


@pytest.mark.usefixtures("small_chunks")
@pytest.mark.parametrize(("trained", "given", "has"), [("12%", "12", "no"), ("12", "12%", "a")])
def test_a_percent_sign_that_comes_or_goes_is_pointed_out_once(later, trained, given, has):
    with pytest.warns(UserWarning, match=f"line 3, .* has {has} percent .* in training") as caught:
        later(f"x,z\n{trained},1\n{given},1\n{given},1\n", f"x,z,y\n{trained},1,0\n")
    assert len(caught) == 1


@pytest.mark.parametrize("usual", ["{}.5", "{}", "19{:02}-01-31"])
def test_many_different_strays_do_not_make_an_identifier(usual):
    cells = [f"#{n}" if n % 7 == 6 else usual.format(n) for n in range(70)]
    with pytest.raises(ValueError, match="row 7, column 'c': '#6' is not a"):
        read({"c": cells, "y": [0, 1] * 35})


def test_serial_numbers_with_letters_are_still_an_identifier():
    cells = [f"PC {n}" if n % 4 == 0 else str(1000 + n) for n in range(70)]
    assert read({"c": cells, "y": [0, 1] * 35}).inputs["c"].type.left_out == "an identifier"


def test_names_that_the_model_cannot_use_are_pointed_out(later):
    with pytest.warns(UserWarning, match="'z', 'x' are matched by position"):
        assert contents(later("z,x\n1,2\n", "1,5,0\n2,7,1\n")[0]) == {"1": [1], "2": [2]}


def test_a_target_is_a_name():
    with pytest.raises(TypeError, match="target is a column's name, not a Series"):
        wm.fit({"x": [1, 2]}, target=pd.Series([0, 1]))


@pytest.mark.parametrize(
    ("table", "columns"),
    [
        ({"x": 1.5, "c": "red"}, {"x": [1.5], "c": ["red"]}),
        (pd.Series([1.5, 2], name="v"), {"v": [1.5, 2]}),
        (pl.Series("v", [1.5, 2]), {"v": [1.5, 2]}),
        (pd.Series([1.5, 2]), {"1": [1.5, 2]}),
        (
            pd.Series([1.5], pd.to_datetime(["2024-01-01"])),
            {"index": ["2024-01-01T00:00:00"], "value": [1.5]},
        ),
    ],
)
def test_a_single_row_or_column_is_a_table(table, columns):
    assert contents(read(table, needs_target=False)) == columns


def test_a_huge_cell_is_named(write):
    with pytest.raises(ValueError, match="line 3, column 'x': '1e308' is past the limit"):
        read(write("x,y\n1,0\n1e308,1\n"))
    _, model = fitted([0, 1] * 40)
    for cell in 1e308, -1e200:
        with pytest.raises(ValueError, match="row 2, column 'x'"):
            model.predict({"x": [1, cell]})
