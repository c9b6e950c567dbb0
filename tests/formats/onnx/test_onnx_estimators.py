import json
import re
import subprocess
import sys

import numpy as np
import onnx
import pandas as pd
import pytest
import scipy.sparse as sp
import sklearn.svm
from exporting import Served, assert_near
from sklearn.base import clone, is_regressor
from sklearn.datasets import load_iris
from sklearn.exceptions import NotFittedError

import widemargin as wm
from widemargin.estimators.svm.base import SharedVectors
from widemargin.estimators.svm.voting import Voting
from widemargin.formats.onnx import classes as onnx_classes
from widemargin.formats.onnx import graph


def blobs(classes=3, rows=150, width=4):
    """Rows, their classes, and new rows."""
    random = np.random.default_rng(0)
    y, centres = np.arange(2 * rows) % classes, 1.5 * random.normal(size=(classes, width))
    X = centres[y] + random.normal(size=(2 * rows, width))
    return X[:rows], y[:rows], X[rows:]


def assert_same(served, model, rows, share=1e-9):
    found = served(rows.toarray() if sp.issparse(rows) else rows)
    if is_regressor(model):
        (predictions,) = found
        assert_near(predictions, model.predict(rows), share)
        return
    assert found[0].tolist() == model.predict(rows).tolist()
    assert_near(found[1], model.decision_function(rows), share)
    assert len(found) == 2 + hasattr(model, "predict_proba")
    if len(found) == 3:
        assert_near(found[2], model.predict_proba(rows), share)


MODELS = [
    *(wm.SVC(kernel=kernel, coef0=-0.5, gamma=0.1) for kernel in ("linear", "rbf", "sigmoid")),
    *(wm.SVC(kernel="poly", coef0=1, degree=degree) for degree in (1, 2, 5)),
    wm.SVC(probability=True),
    wm.SVC(decision_function_shape="ovo"),
    wm.NuSVC(nu=0.3, break_ties=True),
    wm.SVR(),
    wm.NuSVR(kernel="linear"),
    wm.OneClassSVM(nu=0.2),
    wm.OneClassSVM(kernel="linear"),
    wm.LinearSVC(),
    wm.LinearSVR(),
    wm.LogisticRegression(),
    wm.LinearRegression(),
    wm.Ridge(fit_intercept=False),
    wm.TunedSVC(param_grid={"C": [1, 10]}, probability=True),
    wm.TunedSVR(param_grid={"C": [1, 10]}),
]


@pytest.mark.parametrize("classes", [2, 4])
@pytest.mark.parametrize("model", MODELS, ids=repr)
def test_each_estimator_gives_its_own_outputs(model, classes, tmp_path):
    X, y, new = blobs(classes)
    model = clone(model).fit(X, y)
    usual = Served(model, tmp_path)
    assert usual.types == {"X": np.float32}
    assert 0 < usual.report.relative_difference < 1e-5
    assert_same(usual, model, new, 1e-5)
    assert_same(Served(model, tmp_path, dtype=np.float64), model, new)


def test_the_scores_are_scikit_learns_too(tmp_path):
    X, y, new = blobs(4)
    options = {"C": 3, "tol": 1e-8, "decision_function_shape": "ovo"}
    served = Served(wm.SVC(**options).fit(X, y), tmp_path)
    assert_same(served, sklearn.svm.SVC(**options).fit(X, y), new, 1e-5)


@pytest.mark.parametrize("targets", [1, 3])
def test_several_targets(targets, tmp_path):
    X, _, new = blobs()
    model = wm.Ridge().fit(X, X[:, :targets] ** 2)
    assert_same(Served(model, tmp_path), model, new, 1e-5)


@pytest.mark.parametrize("probability", [False, True])
def test_many_classes_need_no_weight_for_every_pair_and_vector(probability, tmp_path):
    X, y, new = blobs(classes=40, rows=320)
    model = wm.SVC(probability=probability).fit(X, y)
    served = Served(model, tmp_path, dtype="float64")
    assert_same(served, model, new)
    assert served.report.size < 8 * 780 * len(model.support_) / 4


def test_tied_votes_go_as_the_model_has_them(tmp_path):
    random = np.random.default_rng(0)
    X, y, new = random.normal(size=(80, 2)), np.arange(80) % 5, random.normal(size=(400, 2))
    models = [wm.SVC(C=30, break_ties=breaks).fit(X, y) for breaks in (False, True)]
    assert (models[0].predict(new) != models[1].predict(new)).any()
    for model in models:
        assert_same(Served(model, tmp_path, dtype="float64"), model, new)


@pytest.mark.parametrize("labels", [[3, 0, 4, 1, 2], [1, 0], [0, 1]])
def test_a_model_from_a_libsvm_file_settles_ties_in_the_files_order(labels, tmp_path):
    random, path = np.random.default_rng(0), tmp_path / "svc.model"
    X, new = random.normal(size=(80, 2)), random.normal(size=(400, 2))
    wm.export(wm.SVC(C=30).fit(X, np.arange(80) % len(labels)), path)
    path.write_text(re.sub("label .*", "label " + " ".join(map(str, labels)), path.read_text()))
    model = wm.load(path)
    assert_same(Served(model, tmp_path, dtype="float64"), model, new)


@pytest.mark.parametrize("classes", [2, 3])
def test_a_score_of_exactly_zero(classes, tmp_path):
    model = wm.SVC(gamma=1, C=0.5).fit(100.0 * np.arange(classes)[:, None], np.arange(classes))
    assert not model.intercept_.any()
    far = np.array([[0], [-26.0], [-40], [1e6]])
    assert_same(Served(model, tmp_path, dtype="float64"), model, far)


@pytest.mark.parametrize(
    "names",
    [["é", "", "a b"], [-5, 2**40, 7], [1.0, 2.0, 4.0], [True, False], np.array([3, 1], np.uint8)],
    ids=str,
)
def test_labels_keep_their_values(names, tmp_path):
    X, y, new = blobs(len(names))
    model = wm.LinearSVC().fit(X, np.array(names)[y])
    served = Served(model, tmp_path)
    assert_same(served, model, new, 1e-5)
    assert json.loads(served.metadata["classes"]) == model.classes_.tolist()


@pytest.mark.parametrize(
    "model",
    [wm.SVR(gamma=1e-4), wm.SVR(gamma=1), wm.SVR(kernel="linear"), wm.LinearRegression()],
    ids=repr,
)
def test_timestamps_get_float64_and_lose_nothing(model, tmp_path):
    random = np.random.default_rng(0)
    X = np.column_stack([1.7e9 + random.uniform(0, 3000, 600), random.normal(size=600)])
    y = np.sin(X[:, 0] / 100) + (X[:, 0] - 1.7e9) / 300 + X[:, 1]
    model = clone(model).fit(X[:300], y[:300])
    served = Served(model, tmp_path)
    assert served.types == {"X": np.float64}
    assert_same(served, model, X[300:], 1e-8)
    with pytest.warns(UserWarning, match="differ from the model's.*float64"):
        forced = Served(model, tmp_path, dtype="float32")
    assert forced.report.relative_difference > 1e-4


def test_times_far_apart_under_a_narrow_kernel(tmp_path):
    random = np.random.default_rng(0)
    X = np.column_stack([random.uniform(0, 1e9, 50), random.normal(size=50)])
    model = wm.SVR(gamma=1).fit(X, random.normal(size=50))
    assert_same(Served(model, tmp_path), model, X + random.normal(size=X.shape))


def test_a_target_with_a_large_offset_gets_float64(tmp_path):
    X, y, new = blobs()
    model = wm.SVR().fit(X, 1e6 + y)
    assert_same(Served(model, tmp_path), model, new, 1e-8)


def test_a_row_on_a_pairs_boundary_keeps_its_votes(tmp_path):
    X, y = load_iris(return_X_y=True)
    model = wm.SVC(kernel="linear").fit(X[:, :1], y)
    assert_same(Served(model, tmp_path), model, X[:, :1])


def test_one_class_rows_on_the_boundary_are_inliers(tmp_path):
    X = load_iris().data[:, :1]
    model = wm.OneClassSVM(nu=0.1).fit(X)
    on_it = np.abs(model.decision_function(X)) < 1e-12
    assert on_it.any()
    assert (Served(model, tmp_path, dtype="float64")(X)[0][on_it] == 1).all()


def test_a_huge_C(tmp_path):
    X, y, new = blobs(2, width=2)
    model = wm.SVC(C=1e7, gamma=0.02).fit(X, y ^ (np.arange(len(y)) % 7 == 0))
    assert np.abs(model.dual_coef_).max() > 1e6
    assert_same(Served(model, tmp_path), model, new, 1e-5)


@pytest.mark.parametrize("kernel", ["rbf", "poly", "linear"])
@pytest.mark.parametrize("container", [sp.csr_matrix, sp.csr_array])
def test_sparse_vectors_stay_sparse(kernel, container, tmp_path):
    random = np.random.default_rng(0)
    X = random.random((240, 5000)) * (
        random.random((240, 5000)) < random.uniform(0, 0.01, (240, 1))
    )
    X[0] = 0
    if kernel == "rbf":  # one column to centre, and one to subtract
        X[:, 0], X[::9, 1] = 1e6 + random.normal(size=240), 1e5
    model = wm.SVC(kernel=kernel, gamma=0.2, coef0=1).fit(container(X[:200]), np.arange(200) % 3)
    served = Served(model, tmp_path, dtype="float64")
    assert_same(served, model, container(X[160:]))
    assert served.report.size < 8 * 5000 * len(model.support_) / 20


def test_sparse_coefficients(tmp_path):
    X, y, new = blobs()
    model = wm.LogisticRegression(l1_ratio=1, C=0.1).fit(X, y).sparsify()
    assert_same(Served(model, tmp_path), model, new, 1e-5)


@pytest.mark.filterwarnings("ignore:.*epsilon")
def test_a_model_without_vectors_is_its_intercept(tmp_path):
    X, y, new = blobs()
    model = wm.SVR(epsilon=10).fit(X, y)
    assert len(model.support_) == 0
    assert Served(model, tmp_path)(new)[0].tolist() == model.predict(new).tolist()


class Shared(Voting, SharedVectors):
    probability, break_ties, decision_function_shape, n_jobs = False, False, "ovr", 1


def test_vectors_that_all_pairs_share(tmp_path):
    X, y, new = blobs(4)
    random, fitted, model = np.random.default_rng(0), wm.SVC().fit(X, y), Shared()
    for name in "_kernel", "classes_", "intercept_", "n_features_in_":
        setattr(model, name, getattr(fitted, name))
    model.support_vectors_, model.dual_coef_ = (
        random.normal(size=(9, 4)),
        random.normal(size=(6, 9)),
    )
    model.kernel, model.fit = "rbf", None
    model._prepare()
    assert_same(Served(model, tmp_path, dtype="float64"), model, new)


@pytest.mark.parametrize("rows", [0, 1, 2, 7, 150])
def test_any_number_of_rows_goes_through_the_blocks(rows, tmp_path, monkeypatch):
    monkeypatch.setattr(graph, "_BLOCK_ENTRIES", 250)
    X, y, new = blobs()
    model = wm.SVC(probability=True).fit(X, y)
    labels, _, probabilities = Served(model, tmp_path, dtype="float64")(new[:rows])
    assert labels.tolist() == model.predict(new)[:rows].tolist()
    np.testing.assert_allclose(probabilities, model.predict_proba(new)[:rows], atol=1e-10)


@pytest.mark.skipif(sys.platform != "linux", reason="reads the peak from /proc")
def test_a_large_batch_never_holds_its_whole_kernel_matrix(tmp_path):
    random = np.random.default_rng(0)
    model = wm.SVR(epsilon=0).fit(random.normal(size=(1000, 2)), random.normal(size=1000))
    code = (
        "import sys, numpy, onnxruntime;"
        "onnxruntime.InferenceSession(sys.argv[1]).run(None, {'X': numpy.ones((50_000, 2), 'f')});"
        "print(open('/proc/self/status').read().split('VmHWM:')[1].split()[0])"
    )
    path = wm.export(model, tmp_path / "model.onnx").path
    kilobytes = int(subprocess.check_output([sys.executable, "-c", code, path]))
    assert kilobytes * 1024 < 8 * 50_000 * 1000 / 2


def test_names_from_a_frame_are_recorded_and_the_model_is_untouched(tmp_path):
    X, y, new = blobs()
    model = wm.SVC().fit(pd.DataFrame(X, columns=list("abcd")), y)
    served = Served(model, tmp_path)
    assert json.loads(served.metadata["columns"]) == list(model.feature_names_in_) == list("abcd")
    assert_same(served, model, pd.DataFrame(new, columns=list("abcd")), 1e-5)


def test_the_file_is_plain_onnx_and_the_same_each_time(tmp_path):
    model = wm.SVC(probability=True).fit(*blobs()[:2])
    wm.save(model, tmp_path / "model.wm")
    first, second = (tmp_path / "a.onnx", tmp_path / "b.bin")
    wm.export(model, str(first))
    wm.export(wm.load(tmp_path / "model.wm"), second, format="onnx")
    assert first.read_bytes() == second.read_bytes()
    written = onnx.load(first)
    assert [(each.domain, each.version) for each in written.opset_import] == [("", 18)]
    assert [each.name for each in written.graph.output] == ["label", "scores", "probabilities"]


def test_the_trial_notices_a_wrong_graph(tmp_path, monkeypatch):
    model, standing = wm.SVC().fit(*blobs()[:2]), onnx_classes._standing
    monkeypatch.setattr(onnx_classes, "_standing", lambda *a, **k: -standing(*a, **k))
    with pytest.warns(UserWarning, match="differ from the model's"):
        report = wm.export(model, tmp_path / "model.onnx")
    assert report.relative_difference > 1
    assert report.changed_labels > report.rows / 2


def test_refusals_leave_the_old_file(tmp_path, monkeypatch):
    X, y, _ = blobs()
    path, fitted = tmp_path / "model.onnx", wm.SVC().fit(X, y)
    path.write_text("old")
    wide = wm.SVC().fit(sp.csr_array(([1.0, 2.0], [0, 2**26], [0, 1, 2])), [0, 1])
    for model, options, error, message in [
        (wm.SVC(), {}, NotFittedError, "not fitted"),
        (wm.Ridge(), {}, NotFittedError, "not fitted"),
        (wm.TunedSVR(), {}, NotFittedError, "not fitted"),
        (sklearn.svm.SVC().fit(X, y), {}, TypeError, "export takes .* not a SVC from sklearn"),
        ("model.wm", {}, TypeError, "export takes .* not a str from builtins"),
        (wm.SVC(kernel="precomputed").fit(X @ X.T, y), {}, ValueError, "is precomputed"),
        (wm.SVC(kernel=lambda a, b: a @ b.T).fit(X, y), {}, ValueError, "is a function"),
        (wide, {}, ValueError, "67,108,865 features"),
        (fitted, {"format": "pmml"}, ValueError, "'onnx', 'libsvm', not 'pmml'"),
        (fitted, {"dtype": "int8"}, ValueError, "'float32', 'float64', not 'int8'"),
        (fitted, {"format": "libsvm", "dtype": "float32"}, ValueError, "only to ONNX"),
    ]:
        with pytest.raises(error, match=message):
            wm.export(model, path, **options)
    with pytest.raises(ValueError, match="does not tell the format"):
        wm.export(fitted, tmp_path / "model.txt")
    monkeypatch.setattr(graph, "LARGEST_FILE", 1000)
    with pytest.raises(ValueError, match="at most 2 GB"):
        wm.export(fitted, path)
    assert [each.read_text() for each in tmp_path.iterdir()] == ["old"]
