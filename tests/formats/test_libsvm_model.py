import pickle
from pathlib import Path

import numpy as np
import pytest
import scipy.sparse as sp
from real_libsvm import dump, needs_tools, problem, their_predictions, tool

import widemargin as wm
from widemargin.estimators.svm.base import SharedVectors
from widemargin.estimators.svm.voting import Voting
from widemargin.formats.model_file.container import read_container, write_container
from widemargin.kernels.kernel import Kernel

HERE = Path(__file__).parent
TYPES = [wm.SVC, wm.NuSVC, wm.OneClassSVM, wm.SVR, wm.NuSVR]
KERNELS = ["linear", "poly", "rbf", "sigmoid", "precomputed"]
SMALL = """svm_type c_svc
kernel_type rbf
gamma 0.5
nr_class 2
total_sv 2
rho 0
label 5 2
nr_sv 1 1
SV
1 1:1 3:1
-1 1:-1 3:1
"""


@pytest.fixture(autouse=True)
def _folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def exported(model):
    wm.export(model, "ours", format="libsvm")
    return "ours"


def loaded(content):
    Path("model").write_bytes(content if isinstance(content, bytes) else content.encode())
    return wm.load("model")


def assert_close(found, expected, atol=1e-9):
    np.testing.assert_allclose(found, expected, atol=atol, rtol=0)


@needs_tools
@pytest.mark.parametrize("kernel", range(5), ids=KERNELS)
@pytest.mark.parametrize("svm_type", range(5))
def test_each_side_predicts_the_others_model(svm_type, kernel):
    X, y, rows = problem(svm_type, kernel)
    ours = TYPES[svm_type](kernel=KERNELS[kernel], gamma=0.1, coef0=0.25, degree=2)
    ours.set_params(**{"nu": 0.875} if hasattr(ours, "nu") else {}).fit(X, y)
    assert_close(their_predictions(exported(ours)), ours.predict(rows))

    tool(f"train -s {svm_type} -t {kernel} -g 0.1 -r 0.25 -d 2 -n 0.875 train theirs")
    theirs, expected = wm.load("theirs"), their_predictions("theirs")
    assert type(theirs) is TYPES[svm_type]
    assert len(set(expected)) > 1
    assert_close(theirs.predict(rows), expected)
    wm.save(theirs, "saved.wm")
    assert_close(wm.load("saved.wm").predict(rows), expected)
    assert_close(their_predictions(exported(wm.load("saved.wm"))), expected)


@needs_tools
def test_a_tied_vote_goes_to_the_files_first_label():
    *_, rows = problem()
    tool("train -t 0 train theirs")
    model, expected = wm.load("theirs"), their_predictions("theirs")
    assert model.classes_.tolist() == [-2, 3, 7, 30]
    assert_close(pickle.loads(pickle.dumps(model)).predict(rows), expected)
    del model._precedence
    assert (model.predict(rows) != expected).any()  # so there are ties


@needs_tools
@pytest.mark.parametrize("labels", [(1, -1), (0, 1), (9, 4), (7, -2, 30, 3)])
def test_probabilities_both_ways(labels):
    X, y, rows = problem(labels=labels)
    close = 1e-6 if len(labels) == 2 else 2e-3  # LIBSVM stops its coupling early
    tool("train -b 1 train theirs")
    expected, model = their_predictions("theirs", flags="-b 1"), wm.load("theirs")
    assert_close(model.predict_proba(rows), expected[:, 1:][:, np.argsort(labels)], close)
    clear = np.diff(np.sort(expected[:, 1:]))[:, -1] > 2 * close
    assert_close(model.predict(rows)[clear], expected[clear, 0])
    assert_close(their_predictions(exported(model), flags="-b 1"), expected, 0)
    ours = wm.SVC(probability=True).fit(X, y)
    found = their_predictions(exported(ours), flags="-b 1")
    assert_close(found[:, 1:], ours.predict_proba(rows), close)


@needs_tools
@pytest.mark.parametrize("container", [np.asarray, sp.csr_array, sp.coo_matrix])
@pytest.mark.parametrize("kernel", [0, 2])
def test_rows_of_any_width(kernel, container):
    *_, rows = problem(3)
    tool(f"train -s 3 -t {kernel} train theirs")
    model = wm.load("theirs")
    for X in rows[:, :3], np.hstack([rows, rows[:, :2]]):
        dump("other", X, np.zeros(len(X)))
        assert_close(model.predict(container(X)), their_predictions("theirs", "other"))
    assert model.n_features_in_ == 5


@needs_tools
def test_a_model_that_counts_from_zero_still_does_when_written_again():
    X, y, rows = problem(3)
    dump("train", X, y, first=0)
    dump("test", rows, np.zeros(len(rows)), first=0)
    tool("train -s 3 train theirs")
    assert_close(wm.load("theirs").predict(rows), their_predictions("theirs"))
    assert_close(their_predictions(exported(wm.load("theirs"))), their_predictions("theirs"))


@needs_tools
@pytest.mark.parametrize("labels", ["5 2", "2 5"])
def test_a_score_of_exactly_zero(labels):
    Path("test").write_text("0 3:1\n")
    model = loaded(SMALL.replace("5 2", labels))
    assert model.decision_function([[0, 0, 1]]) == 0
    assert model.predict([[0, 0, 1]]) == their_predictions("model") == int(labels[-1])
    model = loaded(
        "svm_type one_class\nkernel_type linear\nnr_class 2\ntotal_sv 1\nrho 2\nSV\n2 3:1\n"
    )
    assert model.predict([[0, 0, 1]]) == their_predictions("model") == -1


@needs_tools
def test_one_class_rows_on_the_boundary_stay_inside():
    X, _, _ = problem(2)
    model = wm.OneClassSVM(nu=0.1, tol=1e-9).fit(X)
    assert_close(their_predictions(exported(model), "train"), model.predict(X))


class Shared(SharedVectors, Voting):
    probability, break_ties, n_jobs, kernel = False, False, None, "rbf"
    decision_function_shape = "ovr"

    def fit(self, X, y):
        raise AssertionError("the test sets the fitted attributes")


@needs_tools
@pytest.mark.parametrize("classes", [2, 5])
def test_vectors_that_all_pairs_share(classes):
    (X, _, rows), pairs = problem(), classes * (classes - 1) // 2
    model, chance = Shared(), np.random.default_rng(1)
    model._kernel, model.classes_ = Kernel.of("rbf", gamma=0.2), np.arange(classes) * 2
    model.support_vectors_, model.n_features_in_ = X[:9], 5
    model.dual_coef_, model.intercept_ = (
        chance.normal(size=(pairs, 9)),
        chance.normal(size=pairs) / 9,
    )
    model._prepare()
    assert len(set(model.predict(rows))) == classes
    assert_close(their_predictions(exported(model)), model.predict(rows))
    assert f"total_sv {9 * (classes - 1)}\n" in Path("ours").read_text()


@needs_tools
def test_tuned_sparse_constant_and_unscaled_table_models():
    X, y, rows = problem(3)
    with pytest.warns(UserWarning, match="constant"):
        constant = wm.SVR(epsilon=100).fit(X, y)
    sparse = wm.SVR().fit(sp.csr_array(X, dtype=np.float32), y)
    for model in wm.TunedSVR(param_grid={"C": [1, 4]}).fit(X, y), sparse, constant:
        assert_close(their_predictions(exported(model)), model.predict(rows))
        assert_close(wm.load("ours").predict(rows), model.predict(rows))
    problem()
    table = wm.fit(
        "train", model="svm", parameters={"kernel": "rbf", "C": 1, "gamma": 0.2}, scale="none"
    )
    assert_close(their_predictions(exported(table)), table.predict("test"))
    with pytest.raises(ValueError, match="scaling"):
        exported(
            wm.fit(
                "train",
                model="svm",
                parameters={"kernel": "rbf", "C": 1, "gamma": 0.2},
                scale="auto",
            )
        )


@pytest.mark.parametrize(
    ("model", "labels", "message"),
    [
        (wm.SVC(), ["a", "b"], "whole numbers, and this model has 'a'"),
        (wm.SVC(), [0, 2**31], "32-bit"),
        (wm.SVC(kernel=lambda a, b: a @ b.T), [0, 1], "callable"),
        (wm.SVC(break_ties=True), [0, 1, 2], "break_ties"),
        (wm.Ridge(), [0, 1], "which a Ridge is not"),
        (wm.SVC(), None, "not fitted"),
        (wm.TunedSVC(), None, "not fitted"),
    ],
)
def test_what_the_format_cannot_hold_is_refused(model, labels, message):
    with pytest.raises(ValueError, match=message):
        exported(model.fit(np.eye(len(labels)), labels) if labels else model)
    assert not list(Path().iterdir())


def test_a_loaded_model_fits_again_like_any_other():
    X, y, rows = problem()
    model = loaded(SMALL).fit(X, y)
    assert_close(model.predict(rows), wm.SVC(gamma=0.5).fit(X, y).predict(rows))
    with pytest.raises(ValueError, match="expecting 5 features"):
        model.predict(rows[:, :4])


@pytest.mark.parametrize(
    "content",
    [
        SMALL.replace("\n", "\r\n").encode("utf-8-sig"),
        SMALL.encode("utf-16"),
        "\n" + SMALL.replace(" ", " \t").replace("\n", " \n\n"),
        SMALL.rstrip(),
        "nr_sv 1 1\n" + SMALL.replace("nr_sv 1 1\n", ""),
    ],
)
def test_a_file_as_people_save_it_loads_like_the_clean_one(content):
    assert_close(loaded(content).decision_function([[1, 0, 1]]), 1 - np.exp(-2))


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        ("c_svc", "svc", "line 1: svm_type is 'svc'"),
        ("gamma 0.5", "gamma -1", "line 3: gamma must be"),
        ("gamma 0.5", "gamma 0,5", "line 3: gamma has '0,5'"),
        ("gamma 0.5", "width 2", "line 3: 'width' is not a key"),
        ("gamma 0.5\n", "", "line 8: the header ends without gamma"),
        ("nr_class 2", "nr_class 2000000000", "line 4: nr_class has 2000000000"),
        ("nr_class 2", "nr_class 1000", "line 6: rho needs 499,500 numbers, not 1"),
        ("total_sv 2", "total_sv 2000000000", "line 8: nr_sv adds up to 2"),
        ("total_sv 2", "total_sv -2", "line 5: total_sv has -2"),
        (
            "2\nrho 0\nlabel 5 2\nnr_sv 1 1",
            "2e9\nrho 0\nlabel 5 2\nnr_sv 1e9 1e9",
            "line 11: .* after 2",
        ),
        ("rho 0", "rho nan", "line 6: rho has 'nan'"),
        ("rho 0", "rho 0\nrho 0", "line 7: rho was already given on line 6"),
        ("rho 0", "rho 0\nprobA 1", "line 10: the header ends without probB"),
        ("5 2", "5 5", "line 7: a label is listed twice"),
        ("SV\n1 1:1 3:1\n-1 1:-1 3:1\n", "", "line 8: the file ends before the line SV"),
        ("1 1:1 3:1", "1:1 3:1", "line 10: .*coefficients has '1:1'"),
        ("1:-1 3:1", "3:-1 1:1", "line 11: index 1 follows index 3"),
        ("1:-1 3:1", "2000000000:1", "line 11: .* past the limit"),
        ("1:-1 3:1", "1:1e300", "line 11: a value is past the limit"),
        ("1:-1 3:1", "1:-1\n1 1:1", "line 12: total_sv is 2, but there are more"),
        ("rbf", "precomputed", "line 10: .* must be 0:serial"),
    ],
)
def test_a_malformed_line_is_named(old, new, message):
    assert old in SMALL
    with pytest.raises(ValueError, match=f"^model, {message}"):
        loaded(SMALL.replace(old, new))


def test_a_vast_index_costs_nothing():
    model = loaded(SMALL.replace("3:1", "99999999:1"))
    assert_close(model.decision_function([[1.0]]), np.exp(-0.5) - np.exp(-2.5))


def test_a_saved_libsvm_model_of_version_1_still_loads():
    """This file stands for users' own. Never write it again."""
    model = wm.load(HERE / "version_1" / "from-libsvm.wm")
    rows = np.random.default_rng(0).normal(size=(50, 4))
    assert_close(
        model.predict_proba(rows), wm.load(HERE / "libsvm/c_svc.model").predict_proba(rows)
    )
    assert "label 7 -2 3\n" in Path(exported(model)).read_text()


def test_a_saved_order_of_labels_is_checked():
    document, arrays = read_container(HERE / "version_1" / "from-libsvm.wm")
    arrays["model/precedence.npy"][0] = 9
    write_container(Path("bad.wm"), document, arrays)
    with pytest.raises(ValueError, match="precedence"):
        wm.load("bad.wm")
