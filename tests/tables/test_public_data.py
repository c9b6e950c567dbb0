"""Published files as they were found. They are not in the repository."""

from contextlib import nullcontext
from pathlib import Path

import numpy as np
import pytest
from reading import read
from sklearn.model_selection import StratifiedKFold

import widemargin as wm
from widemargin.features.features import Features
from widemargin.features.unseen import Unseen

DATA = Path(__file__).parents[3] / "shared" / "data"

pytestmark = pytest.mark.skipif(not DATA.is_dir(), reason="needs the public data sets")


@pytest.mark.parametrize(
    ("name", "target", "options", "rows", "left_out"),
    [
        ("formats/winequality-red.csv", "quality", {}, 1599, []),
        ("formats/olympics_100m.csv", "t", {}, 137, ["mod"]),
        ("formats/titanic.csv", "Survived", {}, 891, ["PassengerId"]),
        ("formats/fish_market.csv", "Weight", {}, 159, []),
        ("formats/air_quality.csv.xz", "Time", {"missing": ["-200"]}, 9357, []),
        ("formats/energy_efficiency.xlsx", "Y1", {}, 768, []),
        ("formats/svmlight_classification.txt", None, {}, 6, []),
        ("cancer/breast-cancer-wisconsin.data", None, {}, 699, ["1"]),
    ],
)
def test_awkward_files_give_features(name, target, options, rows, left_out):
    padded = pytest.warns(UserWarning, match="114 blank rows; the first is line 9359")
    with padded if "air_quality" in name else nullcontext():
        data = read(DATA / name, target, **options)
    features = Features.learn(data.inputs)
    assert features.transform(data.inputs).shape == (rows, features.width)
    assert [d.column for d in features.decisions if d.kind is None] == left_out


@pytest.mark.filterwarnings("ignore:.*(title|header comes again)")
def test_two_tables_with_a_ragged_row():
    path = DATA / "formats" / "algerian_forest_fires.csv"
    with pytest.raises(ValueError, match="line 171: expected 14 values"):
        read(path)
    with pytest.warns(UserWarning, match="1 blank row; the first is line 125"):
        labels = read(path, skip_lines="171").target.labels()
    assert (len(labels), set(labels)) == (243, {"fire", "not fire"})


@pytest.mark.parametrize(
    ("name", "target", "least"),
    [("text/SMSSpamCollection.tsv.xz", None, 0.985), ("cancer/wdbc.csv", "diagnosis", 0.965)],
)
def test_an_untuned_svm_does_well_on_the_features(name, target, least):
    data = read(DATA / name, target)
    y, scores = data.target.labels(), []
    for training, test in StratifiedKFold(5, shuffle=True, random_state=0).split(y, y):
        features = Features.learn(data.take(training).inputs)
        X = features.transform(data.inputs, Unseen())
        scores.append(wm.SVC().fit(X[training], y[training]).score(X[test], y[test]))
    assert np.mean(scores) >= least
