import json
from pathlib import Path

import numpy as np
import pytest

import widemargin as wm


def test_the_defaults_are_announced_and_the_certificate_is_shown(run):
    result = run("fit iris.csv")
    assert "the target 'species' (--target changes that)" in result.stderr
    assert "Taking this as classification" in result.stderr
    for text in "baseline", "logistic", "linear-svm", "never saw", "Reached the optimum":
        assert text in result.stdout
    assert wm.load("iris.wm").classes_.tolist() == ["setosa", "versicolor", "virginica"]


@pytest.mark.parametrize(
    ("flags", "expected"),
    [
        ("--model svm -C 3 --gamma auto", wm.SVC(C=3, gamma="auto")),
        ("--C 3 --gamma 1 --class-weight balanced", wm.SVC(C=3, gamma=1, class_weight="balanced")),
        (
            "-C 1 --gamma scale --scale none --class-weight 0=2 --class-weight +2=.5",
            wm.SVC(class_weight={0: 2, 2: 0.5}),
        ),
        (
            "--kernel poly -C 1 --gamma .1 --degree 2 --coef0 -1",
            wm.SVC(kernel="poly", gamma=0.1, degree=2, coef0=-1),
        ),
        ("--nu 0.3 --gamma 0.5 --tol 1e-5", wm.NuSVC(nu=0.3, gamma=0.5, tol=1e-5)),
        ("-C inf --gamma 2", wm.SVC(C=np.inf, gamma=2)),
        ("--task regression -C 1 --gamma 1 --epsilon 0.3 --jobs 1", wm.SVR(gamma=1, epsilon=0.3)),
        (
            "--task regression --nu 0.2 -C 2 --cache-size 9 --scale none",
            wm.NuSVR(nu=0.2, C=2, cache_size=9),
        ),
        ("--task one-class --nu 0.1 --gamma 1", wm.OneClassSVM(nu=0.1, gamma=1)),
        ("--model logistic -C 5 --scale none", wm.LogisticRegression(C=5)),
        ("--model linear --scale none", wm.LinearRegression()),
    ],
)
def test_flags_give_the_librarys_model(run, iris, flags, expected):
    iris["species"] = np.arange(150) // 50
    iris.to_csv("iris.csv", index=False)
    run(f"fit iris.csv --target species {flags}")
    model = wm.load("iris.wm")
    found, wanted = (m.get_params() | {"probability": None} for m in (model.estimator_, expected))
    assert (type(model.estimator_), found) == (type(expected), wanted)
    X = iris.drop(columns="species")
    np.testing.assert_allclose(
        model.predict(X), expected.fit(X, iris.species).predict(X), atol=0.01
    )


def test_a_flag_pins_only_its_own_parameter(run):
    figures = json.loads(run("fit iris.csv -C 7 --json").stdout)
    assert [row["model"] for row in figures["comparison"]] == ["baseline", "svm"]
    assert (figures["parameters"]["C"], figures["columns"][0]["detail"]) == (7, "standardised")
    assert "Numbers are not scaled, as --gamma" in run("fit iris.csv --gamma 0.5").stderr


def test_flags_override_the_columns(run):
    result = run("fit iris.csv --ignore a --category b --scale none --model logistic")
    for line in "a: left out, ignored", "b: category, 23 values", "c: number, left as it is":
        assert line in result.stderr


def test_one_class_needs_no_target(run, iris):
    iris.drop(columns="species").to_csv("rows.csv", index=False)
    figures = json.loads(run("fit rows.csv --task one-class --json").stdout)
    assert (figures["estimator"], figures["rows"], figures["features"]) == ("OneClassSVM", 150, 4)
    assert figures["certificate"]["converged"] is True


def test_a_fit_that_stops_short_says_so_and_is_saved(run):
    np.savetxt("noise.csv", np.random.default_rng(0).normal(size=(5000, 6)), "%.3f", ",")
    result = run("fit noise.csv -C 1000 --gamma 1 --time-limit 0.001")
    assert "\nWarning: " in result.stderr
    assert ".py" not in result.stderr
    assert "Stopped short of the optimum at the time limit" in result.stdout
    assert not wm.load("noise.wm").estimator_.certificate_.converged


def test_a_flag_without_effect_is_pointed_out(run):
    assert "--degree has no effect on the rbf" in run("fit iris.csv --degree 2").stderr


@pytest.mark.parametrize(
    ("words", "message"),
    [
        ("nothing.csv", "nothing.csv: No such file"),
        ("iris.csv --target specie", "nearest names are 'species'"),
        ("iris.csv --target [/bold]", "no column '[/bold]'"),
        ("iris.csv --target a --number species", "line 2, column 'species': 'setosa'"),
        ("iris.csv --model linear", "--model linear does not do classification"),
        ("iris.csv --model logistic --gamma 1", "--gamma does not apply to --model logistic"),
        ("iris.csv --task one-class --model linear-svm", "does not do one-class"),
        ("iris.csv -C inf --kernel linear", "use a finite -C. On lines"),
        ("iris.csv --time-limit -1", "--time-limit must be"),
        ("iris.csv --task regression", "line 2, column 'species'"),
        ("iris.csv -C -1", "-C must be"),
        ("iris.csv --nu 7", "--nu must be"),
        ("iris.csv --gamma big", "--gamma takes a number, scale or auto, not 'big'"),
        ("iris.csv --nu 0.5 -C 2", "-C does not apply with --nu"),
        ("iris.csv --epsilon 1", "--epsilon does not apply to --task classification"),
        ("iris.csv --class-weight rose=2", "names 'rose', but the classes are 'setosa'"),
        ("iris.csv --class-weight 2", "LABEL=NUMBER"),
        ("one.csv", "class"),
    ],
)
def test_bad_input_is_one_line_and_the_old_model_stays(run, words, message):
    Path("one.csv").write_text("a,y\n1,cat\n2,cat\n")
    Path("old.wm").write_bytes(b"old")
    result = run(f"fit {words} -o old.wm --force", status=1)
    last = result.stderr.splitlines()[-1]
    assert last.startswith("Error: ")
    assert message in last
    assert (result.stdout, Path("old.wm").read_bytes()) == ("", b"old")


@pytest.mark.parametrize(
    ("output", "message"),
    [("./iris.csv", "is an input"), ("no/m.wm", "folder does not exist"), (".", "is a folder")],
)
def test_a_bad_output_is_refused_before_any_work(run, output, message):
    before = Path("iris.csv").read_bytes()
    [line] = run(f"fit iris.csv -o {output}", status=1).stderr.splitlines()
    assert message in line
    assert Path("iris.csv").read_bytes() == before


def test_a_huge_feature_index_costs_nothing(run):
    Path("wide.txt").write_text("1 1:1\n-1 100000000:1\n")
    run("fit wide.txt")
    rows = run("predict wide.wm wide.txt").stdout.split()
    assert [row.split(",")[0] for row in rows] == ["prediction", "1", "-1"]
    assert Path("wide.wm").stat().st_size < 20_000
