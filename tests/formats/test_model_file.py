import json
import pickle
from pathlib import Path

import joblib
import numpy as np
import pandas as pd
import pytest
import scipy.sparse as sp
import sklearn.svm

import widemargin as wm
from widemargin.formats.model_file.container import read_container, write_container

FROZEN = Path(__file__).parent / "version_1"
ESTIMATORS = [wm.SVC, wm.NuSVC, wm.SVR, wm.NuSVR, wm.OneClassSVM]
LINEAR = [wm.LinearRegression, wm.Ridge, wm.LogisticRegression, wm.LinearSVC, wm.LinearSVR]
LOW_RANK = [wm.NystroemSVC, wm.NystroemSVR]

X = np.random.default_rng(0).normal(size=(45, 4))
y = np.arange(45) % 3
X[:, 0] += 2 * y


@pytest.fixture
def path(tmp_path):
    return tmp_path / "model.wm"


def outputs(model, rows):
    return getattr(model, "decision_function", model.predict)(rows)


def rename_kernel(model):
    [term] = model["fitted"]["kernel"]["terms"]
    term["items"] = [[key, "other" if key == "name" else value] for key, value in term["items"]]


def assert_same_state(loaded, model):
    assert type(loaded) is type(model)
    state = dict(vars(model))
    state.pop("_history", None)  # the training rows that partial_fit needs stay out of a file
    assert vars(loaded).keys() == state.keys()
    for name, value in state.items():
        found = getattr(loaded, name)
        if sp.issparse(value):
            assert type(found) is type(value)
            found, value = found.toarray(), value.toarray()  # noqa: PLW2901
        if isinstance(value, np.ndarray):
            np.testing.assert_array_equal(found, value, strict=True)
        elif name == "_kernel":
            assert [(type(t), vars(t)) for t in found.terms] == [
                (type(t), vars(t)) for t in value.terms
            ]
        elif name != "_expansion":  # which is made from the others
            assert found == value, name


@pytest.mark.parametrize("estimator", ESTIMATORS)
@pytest.mark.parametrize(
    ("kernel", "rows"),
    [
        ("rbf", X),
        ("poly", X.astype(np.float32)),
        ("linear", sp.csr_matrix(X)),
        ("rbf", sp.csr_array(X)),
        ("rbf", pd.DataFrame(X, columns=list("abcé"))),
        ("precomputed", X @ X.T),
    ],
    ids=["dense", "float32", "csr_matrix", "csr_array", "frame", "precomputed"],
)
def test_a_loaded_model_is_the_saved_one(path, estimator, kernel, rows):
    model = estimator(kernel=kernel).fit(rows, y)
    wm.save(model, str(path))
    loaded = wm.load(str(path))
    assert_same_state(loaded, model)
    np.testing.assert_array_equal(outputs(loaded, rows), outputs(model, rows))
    first = path.read_bytes()
    wm.save(loaded, path)
    assert path.read_bytes() == first


@pytest.mark.parametrize(
    "labels",
    [y.astype(np.uint8), y * 2.0, y > 0, np.array(["a", "é", "=c"])[y], np.array([*"abc"], "O")[y]],
    ids=lambda labels: str(labels.dtype),
)
def test_labels_and_their_weights_keep_their_type(path, labels):
    model = wm.SVC(C=np.float32(2), class_weight={labels[0]: np.int64(3)}).fit(X, labels)
    wm.save(model, path)
    assert_same_state(wm.load(path), model)
    np.testing.assert_array_equal(wm.load(path).predict(X), model.predict(X), strict=True)


def test_infinity_and_a_random_state_among_the_parameters(path):
    model = wm.SVC(random_state=np.random.RandomState(0)).fit(X, y).set_params(C=np.inf)
    wm.save(model, path)
    assert wm.load(path).get_params() == model.get_params() | {"random_state": None}


def test_a_model_without_support_vectors(path):
    with pytest.warns(UserWarning, match="epsilon"):
        model = wm.SVR(epsilon=100).fit(X, y)
    wm.save(model, path)
    assert len(model.support_) == 0
    np.testing.assert_array_equal(wm.load(path).predict(X), model.predict(X))


def test_two_fits_give_the_same_bytes(path, tmp_path):
    wm.save(wm.SVC().fit(X, y), path)
    wm.save(wm.SVC().fit(X, y), tmp_path / "again.wm")
    assert path.read_bytes() == (tmp_path / "again.wm").read_bytes()


def test_pickle_and_joblib_work_on_a_loaded_model(path):
    wm.save(model := wm.SVC().fit(X, y), path)
    joblib.dump(pickle.loads(pickle.dumps(wm.load(path))), path)
    np.testing.assert_array_equal(outputs(joblib.load(path), X), outputs(model, X))


def test_what_cannot_be_saved_is_refused_by_name(path):
    def my_kernel(left, right):
        return left @ right.T

    path.write_bytes(b"old")
    with pytest.raises(ValueError, match="callable kernel 'my_kernel'"):
        wm.save(wm.SVC(kernel=my_kernel).fit(X, y), path)
    with pytest.raises(ValueError, match="NuSVR: it is not fitted"):
        wm.save(wm.NuSVR(), path)
    with pytest.raises(TypeError, match=r"Cannot save a sklearn\..*SVC"):
        wm.save(sklearn.svm.SVC(), path)
    assert path.read_bytes() == b"old"


@pytest.mark.parametrize(
    ("spoil", "message"),
    [
        (lambda model, _: model.update(kind="os.system"), r"'os\.system' model.* Upgrade"),
        (lambda model, _: model["fitted"].pop("intercepts"), "lacks 'intercepts'"),
        (lambda model, _: model["fitted"].update(feature_count=9), "shape"),
        (lambda model, _: model["fitted"].update(classes={"type": "eval"}), "unknown kind"),
        (lambda model, _: model["parameters"].update(C=-1), "C"),
        (lambda model, _: model["parameters"].update(colour=1), "colour"),
        (lambda model, _: rename_kernel(model), "no kernel 'other'"),
        (lambda _, arrays: arrays["model/support_vectors/indices.npy"].fill(99), "indices"),
        (lambda _, arrays: arrays.update({"model/intercepts.npy": np.ones(3, "U1")}), "floating"),
    ],
)
def test_a_file_that_contradicts_itself_is_refused(path, spoil, message):
    wm.save(wm.SVC().fit(sp.csr_matrix(X), y), path)
    document, arrays = read_container(path)
    spoil(document["model"], arrays)
    write_container(path, document, arrays)
    with pytest.raises(ValueError, match=rf"model\.wm .*{message}"):
        wm.load(path)


@pytest.mark.parametrize(
    "model",
    [
        *(estimator() for estimator in LINEAR),
        wm.LinearRegression(fit_intercept=False, positive=True),
        wm.Ridge([2.0]),
        wm.LogisticRegression(solver="gd", max_iter=1000, tol=0.1, class_weight={0: 2}),
    ],
    ids=repr,
)
@pytest.mark.parametrize("rows", [sp.csr_array(X), pd.DataFrame(X, columns=list("abcd"))])
def test_a_loaded_linear_model_is_the_saved_one(path, model, rows):
    wm.save(model.fit(rows, y), path)
    assert_same_state(wm.load(path), model)
    np.testing.assert_array_equal(outputs(wm.load(path), rows), outputs(model, rows))


@pytest.mark.parametrize("estimator", [*ESTIMATORS, *LINEAR, *LOW_RANK, wm.TunedSVC, wm.TunedSVR])
def test_version_1_files_still_load(estimator):
    """These files stand for users' own. Never write them again; add others beside them."""
    expected = json.loads((FROZEN / "expected.json").read_text(encoding="utf-8"))
    rows, answers = np.array(expected["rows"]), expected[estimator.__name__]
    model = wm.load(FROZEN / f"{estimator.__name__}.wm")
    if hasattr(model, "feature_names_in_"):
        rows = pd.DataFrame(rows, columns=list("abcd"))
    assert type(model) is estimator
    assert model.certificate_.converged
    np.testing.assert_allclose(outputs(model, rows), answers["values"], atol=1e-6)
    if "labels" in answers:
        assert model.predict(rows).tolist() == answers["labels"]
    if "probabilities" in answers:
        np.testing.assert_allclose(model.predict_proba(rows), answers["probabilities"], atol=1e-6)
    if "intervals" in answers:
        np.testing.assert_allclose(model.predict_interval(rows), answers["intervals"], atol=1e-6)
