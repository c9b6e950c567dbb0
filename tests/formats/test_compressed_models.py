import json
from pathlib import Path

import numpy as np
import pytest
from exporting import Served
from numpy.testing import assert_allclose, assert_array_equal
from real_libsvm import dump, needs_tools, problem, their_predictions, tool
from samples import make, rows_and_targets, scores

import widemargin as wm
from widemargin.formats.model_file.container import read_container, write_container

FROZEN = Path(__file__).parent / "version_1"


@pytest.mark.parametrize("name", ["NuSVC", "SVR", "OneClassSVM"])
def test_a_loaded_model_answers_reports_and_refits_as_the_saved_one(name, tmp_path):
    X, y = rows_and_targets(name, classes=3)
    small = wm.compress(make(name, gamma=0.2).fit(X, y), 4)
    wm.save(small, tmp_path / "m")
    loaded = wm.load(tmp_path / "m")
    assert_array_equal(scores(loaded, X), scores(small, X))
    assert (loaded.compression_, loaded.compression_.speedup) == (small.compression_, None)
    assert_array_equal(scores(loaded.fit(X, y), X), scores(small.fit(X, y), X))


def test_coefficients_that_do_not_suit_the_vectors_are_refused(tmp_path):
    document, arrays = read_container(FROZEN / "CompressedSVC.wm")
    arrays["model/dual_coefficients.npy"] = np.ones((3, 99))
    write_container(tmp_path / "m", document, arrays)
    with pytest.raises(ValueError, match="dual_coef_ has shape"):
        wm.load(tmp_path / "m")


@pytest.mark.parametrize("name", ["CompressedSVC", "CompressedSVR", "CompressedOneClassSVM"])
def test_version_1_files_still_load(name):
    """These files stand for users' own. Never write them again."""
    expected = json.loads((FROZEN / "expected_of_compressed.json").read_text(encoding="utf-8"))
    model = wm.load(FROZEN / f"{name}.wm")
    assert (type(model).__name__, model.compression_.vectors) == (name, 4)
    for method, values in expected[name].items():
        assert_allclose(getattr(model, method)(np.array(expected["rows"])), values, atol=1e-6)


@needs_tools
@pytest.mark.parametrize("first", [0, 1])
def test_a_libsvm_model_keeps_its_indices_ties_and_any_width(first, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    X, y, rows = problem()
    rows = np.column_stack([rows, np.full(len(rows), 0.5)])  # a feature that training never saw
    dump("train", X, y, first)
    dump("test", rows, np.zeros(len(rows)), first)
    tool("train -q train theirs")
    expected = their_predictions("theirs")
    for given in None, rows, rows[:, :3]:
        wm.save(wm.compress(wm.load("theirs"), 1000, X=given), "exact.wm")
        exact = wm.load("exact.wm")
        assert_array_equal(exact.predict(rows), expected)
        assert_array_equal(their_predictions(wm.export(exact, "ours.model").path), expected)
    del exact._precedence
    assert (exact.predict(rows) != expected).any()  # so some of those votes were tied


@needs_tools
@pytest.mark.parametrize("name", ["NystroemSVC", "NystroemSVR", "OneClassSVM"])
def test_a_saved_model_runs_in_libsvm_and_onnx_runtime(name, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    X, y, rows = problem(svm_type=3 * name.endswith("SVR"))
    wm.save(wm.compress(getattr(wm, name)().fit(X, y), 10), "small.wm")
    small = wm.load("small.wm")
    expected = small.predict(rows)
    assert_allclose(their_predictions(wm.export(small, "ours.model").path), expected, atol=1e-9)
    assert_allclose(Served(small, tmp_path, dtype="float64")(rows)[0], expected, atol=1e-9)
