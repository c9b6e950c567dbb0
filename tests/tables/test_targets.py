from pathlib import Path

import numpy as np
import pytest

from widemargin.tables.targets import Column


def column(*cells):
    return Column(Path("data.csv"), "y", [str(c) for c in cells], list(range(2, len(cells) + 2)))


@pytest.mark.parametrize(
    ("cells", "classes"),
    [
        (["cat", "dog"], True),
        ([0.5, 1.5, 0.5], True),
        (list(range(10)) * 2, True),
        (["1.0", "2.0", "3.0", "1"], True),
        (list(range(10)), False),
        (list(range(40)) * 2, False),
        ([0.5, 1.5, 2.5, 0.5], False),
    ],
)
def test_the_task_follows_the_values(cells, classes):
    assert column(*cells).looks_like_classes() is classes


@pytest.mark.parametrize(
    ("cells", "message"),
    [
        ([1.5, "n/a", 2.5], "line 3, column 'y': 'n/a' is not a number, unlike other rows"),
        ([f"{n} kg" for n in range(30)], "line 2, .* most rows differ"),
        (["a", "b", ""], "line 4, .* missing value"),
    ],
)
def test_a_doubtful_target_is_not_guessed_at(cells, message):
    with pytest.raises(ValueError, match=message):
        column(*cells).looks_like_classes()


@pytest.mark.parametrize(
    ("cells", "labels"),
    [
        (["+1", "-1", "1.0"], [1, -1, 1]),
        (["007", "12"], ["007", "12"]),
        (["0.5", "0.50", "2"], ["0.5", "0.5", "2"]),
        (["9007199254740993", "9007199254740992"], ["9007199254740993", "9007199254740992"]),
        (["NA", "EU"], ["NA", "EU"]),
    ],
)
def test_labels_keep_the_users_meaning(cells, labels):
    assert column(*cells).labels().tolist() == labels


@pytest.mark.parametrize("twin", ["Yes", "yes."])
def test_nearly_equal_labels_are_pointed_out(twin):
    with pytest.warns(UserWarning, match="nearly alike"):
        assert len(set(column("yes", "no", twin).labels())) == 3


def test_an_identifier_is_refused_as_a_class():
    with pytest.raises(ValueError, match="limit of 1,000 classes"):
        column(*range(1001)).labels()


def test_regression_names_a_cell_that_is_not_a_number():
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
def test_answers_are_matched_to_a_models_classes(cells, classes, places):
    assert column(*cells).places_among(np.array(classes)).tolist() == places
