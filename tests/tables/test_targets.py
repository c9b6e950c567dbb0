import numpy as np
import pytest
from reading import read


@pytest.fixture
def column(write):
    def column(*cells, **options):
        return read(
            write("a\ty\n" + "".join(f"0\t{cell}\n" for cell in cells)), "y", **options
        ).target

    return column


@pytest.mark.parametrize(
    ("cells", "classes"),
    [
        (["cat", "dog"], True),
        ([0.5, 1.5, 0.5], True),
        (list(range(10)) * 2, True),
        (["1.0", "2.0", "3.0", "1"], True),
        (["1", "2", "3+"] * 3, True),
        ([f"${n},000.50" for n in range(1, 9)], False),
        (list(range(10)), False),
        (list(range(40)) * 2, False),
        ([0.5, 1.5, 2.5, 0.5], False),
    ],
)
def test_the_task_follows_the_values(column, cells, classes):
    assert column(*cells).looks_like_classes() is classes


@pytest.mark.parametrize(
    ("cells", "message"),
    [
        ([1.5, "lost", 2.5], "line 3, column 'y': 'lost' is not a number, unlike other rows"),
        ([f"name {n}" for n in range(30)], "line 2, .* most rows differ"),
    ],
)
def test_a_doubtful_target_is_not_guessed_at(column, cells, message):
    with pytest.raises(ValueError, match=message):
        column(*cells).looks_like_classes()


@pytest.mark.parametrize(
    ("cells", "labels"),
    [
        (["+1", "-1", "1.0"], [1, -1, 1]),
        (["007", "12"], ["007", "12"]),
        (["0.5", "0.50", "2"], ["0.5", "0.5", "2"]),
        (["9007199254740993", "9007199254740992"], ["9007199254740993", "9007199254740992"]),
        (["none", "mild"], ["none", "mild"]),
    ],
)
def test_labels_keep_the_users_meaning(column, cells, labels):
    assert column(*cells).labels().tolist() == labels


@pytest.mark.parametrize(
    ("cell", "label", "message"),
    [("YES", "yes", "--keep-case"), ("yes.", "yes.", "nearly alike"), ("NA", "NA", "--missing")],
)
def test_a_doubtful_label_is_pointed_out(column, cell, label, message):
    with pytest.warns(UserWarning, match=message):
        assert column(cell, "yes", "yes", "no").labels()[0] == label


def test_case_can_tell_classes_apart(column):
    assert column("a", "A", keep_case=True).labels().tolist() == ["a", "A"]


def test_a_gap_among_numbers_leaves_its_row_out_aloud(column):
    with pytest.warns(UserWarning, match="1 of 3 rows .* line 3"):
        assert column(1.5, "n/a", 2.5).numbers().tolist() == [1.5, 2.5]


def test_an_identifier_is_refused_as_a_class(column):
    with pytest.raises(ValueError, match="limit of 1,000 classes"):
        column(*range(1001)).labels()


def test_regression_names_a_cell_that_is_not_a_number(column):
    with pytest.raises(ValueError, match="line 3, column 'y': 'inf'"):
        column(1, "inf").numbers()


@pytest.mark.parametrize(
    ("cells", "classes", "places"),
    [
        (["1.0", "+2", "3", "x"], [1, 2], [0, 1, -1, -1]),
        (["TRUE", "false"], [False, True], [1, 0]),
        (["a", "A", "b."], ["A", "a", "b"], [1, 0, -1]),
    ],
)
def test_answers_are_matched_to_a_models_classes(column, cells, classes, places):
    assert column(*cells).places_among(np.array(classes)).tolist() == places
