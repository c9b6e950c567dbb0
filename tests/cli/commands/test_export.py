import json
import sys
from pathlib import Path

import onnxruntime
import pytest

import widemargin as wm


@pytest.fixture
def model(run):
    run("fit iris.csv --model svm -C 1 --gamma 0.2 --scale none")
    return wm.load("iris.wm")


def test_export_writes_a_graph_that_predicts_as_the_model_does(run, model, iris):
    output = run("export iris.wm").stdout
    assert f"Wrote iris.onnx ({Path('iris.onnx').stat().st_size:,} bytes)" in output
    assert "  a  float64[rows, 1]" in output
    assert "Largest difference in ONNX Runtime" in output
    feed = {name: iris[[name]].to_numpy() for name in "abcd"}
    (labels,) = onnxruntime.InferenceSession("iris.onnx").run(["label"], feed)
    assert labels.tolist() == model.predict(iris).tolist()


def test_json(run, model):
    report = json.loads(run("export iris.wm -o a.bin --format onnx --dtype float32 --json").stdout)
    assert (report["path"], report["format"], report["changed_labels"]) == ("a.bin", "onnx", 0)
    assert report["outputs"]["probabilities"] == "float32[rows, 3]"
    assert 0 < report["relative_difference"] < 1e-5


@pytest.mark.parametrize(
    ("words", "message"),
    [
        ("iris.wm -o iris.wm --format onnx", "is an input of this command"),
        ("iris.wm -o iris.txt", "does not tell the format"),
        ("iris.wm -o nowhere/iris.onnx", "folder does not exist"),
        ("iris.wm --format libsvm", "table model"),
        ("iris.csv", "iris.csv"),
        ("absent.wm", "absent.wm"),
    ],
)
def test_bad_input_gets_one_line_and_writes_nothing(run, model, words, message):
    before = {path: path.read_bytes() for path in Path().iterdir()}
    (line,) = run(f"export {words}", status=1).stderr.splitlines()
    assert message in line
    assert {path: path.read_bytes() for path in Path().iterdir()} == before


@pytest.mark.parametrize("package", ["onnx", "onnxruntime"])
def test_without_the_extra(run, model, monkeypatch, package):
    monkeypatch.setitem(sys.modules, package, None)
    assert 'pip install ".[onnx]"' in run("export iris.wm", status=1).stderr
    with pytest.raises(ImportError, match=f"needs the package {package}\\."):
        wm.export(model, "iris.onnx")


@pytest.mark.parametrize(
    ("flags", "name"), [("--format libsvm", "bare.model"), ("-o a.SVM", "a.SVM")]
)
def test_to_libsvms_format_and_from_there_to_onnx(run, iris, flags, name):
    X, y = iris[list("abcd")].to_numpy(), iris.species.factorize()[0]
    machine = wm.SVC().fit(X, y)
    wm.save(machine, "bare.wm")
    assert run(f"export bare.wm {flags}").stdout.startswith(f"Wrote {name} (")
    assert Path(name).read_text().startswith("svm_type c_svc\n")
    run(f"export {name} -o again.onnx")
    (labels,) = onnxruntime.InferenceSession("again.onnx").run(["label"], {"X": X.astype("f")})
    assert labels.tolist() == machine.predict(X).tolist()
