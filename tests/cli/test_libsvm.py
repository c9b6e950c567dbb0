import lzma
import re
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
from real_libsvm import dump, needs_tools, problem, their_predictions, tool

DATA = Path(__file__).parents[3] / "shared" / "data" / "classification"
NUMBER = r"-?\d+(?:\.\d+)?(?:e[-+]\d+)?"


@pytest.fixture
def ours(run):
    return lambda words, status=0: run(f"libsvm {words}", status=status)


def figures(log):
    """The lines with their numbers left out, and those numbers. Steps are each solver's own."""
    log = "\n".join(re.findall(r"^(?!optimization|WARNING)\w.*", log, re.MULTILINE))
    return re.sub(NUMBER, "#", log), np.array(re.findall(NUMBER, log), float)


def assert_same_figures(log, expected, **tolerances):
    assert figures(log)[0] == figures(expected)[0]
    np.testing.assert_allclose(figures(log)[1], figures(expected)[1], **tolerances)


def header(name):
    return Path(name).read_text().partition("SV\n")[0]


@needs_tools
@pytest.mark.parametrize(
    "flags",
    [
        *(f"-s {s} -t {t} -n 0.75" for s in range(5) for t in (2, 4)),
        "-t 0 -c 0.1",
        "-t 1 -d 2 -r 1 -g 0.3 -h 0 -m 1",
        "-t 3 -g 0.01 -r -0.1",
        "-c 2 -w-2 3 -w7 0.5 -w7 0.5 -w+3 2",
        "-s 1 -n 0.7 -w7 9 -c -1",
        "-s 3 -p 0.4 -c 3 -n 7",
    ],
)
def test_training_finds_and_prints_what_svm_train_does(ours, flags):
    given = dict(zip(flags.split()[::2], flags.split()[1::2], strict=True))
    problem(int(given.get("-s", 0)), int(given.get("-t", 2)))
    log = ours(f"train {flags} -e 1e-7 train").stdout
    expected = tool(f"train {flags} -e 1e-7 train theirs")
    assert_same_figures(log, expected, atol=1e-3, rtol=1e-4)
    assert log.count("optimization finished, #iter") == expected.count("finished, #iter")
    assert_same_figures(header("train.model"), header("theirs"), atol=1e-3)
    for model in "train.model", "theirs":
        assert ours(f"predict test {model} ours.out").stdout == tool(f"predict test {model} out")
        np.testing.assert_allclose(np.loadtxt("ours.out"), np.loadtxt("out"), atol=1e-10)
        if given.get("-s", "0") < "3":
            assert Path("ours.out").read_bytes() == Path("out").read_bytes()
    np.testing.assert_allclose(their_predictions("train.model"), np.loadtxt("out"), atol=1e-3)


@needs_tools
@pytest.mark.parametrize("labels", [(-1, 1), (4, 9), (7, -2, 30, 3), (5,)])
def test_probabilities_have_the_same_digits(ours, labels):
    problem(labels=labels)
    ours("train -b 1 train")
    tool("train -b 1 train theirs")
    for model in "train.model", "theirs":
        for words in f"-b 1 test {model}", f"test {model}":
            assert ours(f"predict {words} ours.out").stdout == tool(f"predict {words} out")
            assert Path("ours.out").read_bytes() == Path("out").read_bytes()
    assert re.findall("label .*", header("train.model")) == re.findall("label .*", header("theirs"))


@needs_tools
def test_a_regressors_noise(ours):
    problem(3)
    log, expected = ours("train -s 3 -b 1 train").stdout, tool("train -s 3 -b 1 train theirs")
    assert_same_figures(*(re.search("Prob.*\n.*", text)[0] for text in (log, expected)), rtol=0.15)
    assert ours("predict -b 1 test train.model o").stdout == tool("predict -b 1 test train.model o")


def test_one_class_probabilities_are_tenths_of_each_side(ours):
    problem(2)
    ours("train -s 2 -b 1 train")
    ours("predict -b 1 train train.model out")
    assert Path("out").read_text().startswith("label normal outlier\n")
    labels, normal, outlier = np.loadtxt("out", skiprows=1).T
    np.testing.assert_allclose(normal + outlier, 1)
    assert set(normal) == {0.001, *(np.arange(1, 10) / 10), 0.999}
    assert normal[labels < 0].max() <= 0.5 <= normal[labels > 0].min()
    assert "Too few rows" in ours("train -s 2 -n 0.01 -b 1 train").stderr


@needs_tools
@pytest.mark.parametrize("flags", ["", "-s 3", "-t 4"])
def test_leaving_one_out_needs_no_folds_and_so_agrees(ours, flags):
    problem(3 * (flags == "-s 3"), 4 if flags == "-t 4" else 2, labels=(1, -1))
    Path("few").write_text("\n".join(Path("train").read_text().splitlines()[:70:-1]))
    words = f"train {flags} -q -e 1e-7 -v 50 few"
    assert_same_figures(ours(words).stdout, tool(words), rtol=1e-4)
    assert not Path("few.model").exists()


def test_folds_are_stratified_and_repeat(ours):
    Path("data").write_text("1 1:1\n1 1:1.1\n" + "2 1:-1\n2 1:-1.1\n" * 3)
    assert ours("train -q -v 2 -c 9 data").stdout == "Cross Validation Accuracy = 100%\n"
    problem()
    assert len({ours("train -v 3 -b 1 train").stdout for _ in range(2)}) == 1


@needs_tools
@pytest.mark.parametrize("first", [1, 0])
# Debian's build rounds these limits to float32, which holds them exactly.
@pytest.mark.parametrize("flags", ["", "-l 0", "-l 0.125 -u 7 -y -3 0.75"])
def test_scale_writes_the_same_bytes(ours, flags, first):
    chance = np.random.default_rng(0)
    X = (
        chance.normal(size=(1100, 9))
        * 10.0 ** np.arange(-8, 10, 2)
        * (chance.random((1100, 9)) < 0.6)
    )
    X[:, 2], X[:, 3], X[:, 4], X[:, 5] = 4, chance.integers(3, size=1100), 0, abs(X[:, 5])
    X[:50, 6], X[5] = 0, X[5] * (np.arange(9) == 2)
    dump("train", X[:50, :8], X[:50, 0] * 1e7, first)
    dump("test", X[50:], chance.integers(3, size=1050), first, zeros=True)
    dump("narrow", X[50:60, :2], np.arange(10), first)
    assert ours(f"scale {flags} -s mine train").stdout == tool(f"scale {flags} -s range train")
    assert Path("mine").read_bytes() == Path("range").read_bytes()
    for words in "-r range test", "-r range narrow", "-y 0 1 -l 0.5 -r range test", "test":
        assert ours(f"scale {words}").stdout == tool(f"scale {words}")
    assert f"feature index {6 + first} appeared" in ours("scale -r range test").stderr


@needs_tools
@pytest.mark.parametrize("rows", ["-0 1:-0\n1 1:2\n0 2:1\n", "0 2:1\n1 1:2\n-0 1:-0.0 2:-0\n"])
def test_scale_keeps_the_sign_of_zero(ours, rows):
    Path("data").write_text(rows)
    assert ours("scale -y 0 1 -s mine data").stdout == tool("scale -y 0 1 -s range data")
    assert Path("mine").read_bytes() == Path("range").read_bytes()


@pytest.mark.skipif(not DATA.exists(), reason="needs svmguide1")
def test_the_practical_guides_results(ours):
    def accuracy(flags, train, test):
        ours(f"train {flags} {train} model")
        return ours(f"predict {test} model out").stdout

    Path("raw").write_bytes((DATA / "svmguide1").read_bytes())
    Path("raw.t").write_bytes(lzma.decompress((DATA / "svmguide1.t.xz").read_bytes()))
    Path("scaled").write_text(ours("scale -l -1 -u 1 -s range raw").stdout)
    Path("scaled.t").write_text(ours("scale -r range raw.t").stdout)
    assert accuracy("", "raw", "raw.t") == "Accuracy = 66.925% (2677/4000) (classification)\n"
    assert "= 96.875% (3875/4000)" in accuracy("-c 2 -g 2", "scaled", "scaled.t")
    # The guide has 3846, from LIBSVM's own early stop. That one row is 0.0002 on the wrong side of
    # the optimum's boundary, so within the default -e it falls to either side.
    assert "= 96.125% (3845/4000)" in accuracy("-e 1e-6", "scaled", "scaled.t")
    assert re.search(r"\(384[56]/4000\)", accuracy("", "scaled", "scaled.t"))


@pytest.mark.parametrize(
    ("words", "message"),
    [
        ("train -c 0 train", "ERROR: C <= 0"),
        ("train -s 5 train", "ERROR: unknown svm type"),
        ("train -g -1 train", "ERROR: gamma < 0"),
        ("train -s 1 -n 1.5 train", "ERROR: nu <= 0 or nu > 1"),
        ("train -s 1 -n 0.9 uneven", "ERROR: specified nu is infeasible"),
        ("train -c ten train", "ERROR: -c takes a number, not 'ten'"),
        ("train -w 2 train", "ERROR: -w takes a whole number"),
        ("train -v 1 train", "n-fold cross validation: n must >= 2"),
        ("train -z 1 train", "Unknown option: -z"),
        ("train -t 4 train", "Wrong input format at line 1\n.*0:sample_serial_number"),
        ("train absent", "can't open input file absent"),
        ("train bad", "Wrong input format at line 2\n.*indices must increase"),
        ("train train train", "can't save model to file train"),
        ("train train absent/model", "can't save model to file absent/model"),
        ("predict bad model out", "Wrong input format at line 2"),
        ("predict absent model out", "can't open input file absent"),
        ("predict test absent out", "can't open model file absent"),
        ("predict test bad out", "can't open model file bad\nbad, line 1: "),
        ("predict test model model", "can't open output file model"),
        ("predict -b 1 test model out", "Model does not support prob"),
        ("scale -l 1 train", "inconsistent lower/upper specification"),
        ("scale -s a -r b train", "cannot use -r and -s simultaneously"),
        ("scale -s train train", "can't open file train"),
        ("scale -r absent train", "can't open file absent"),
        ("scale -r bad train", "ERROR: failed to read scaling parameters\nbad, line 1: "),
        ("scale train test", "Options come before"),
    ],
)
def test_a_failure_has_libsvms_words_and_changes_no_file(ours, words, message):
    problem()
    ours("train train model")
    Path("bad").write_text("1 1:1\n2 2:1 1:1\n")
    Path("uneven").write_text("1 1:1\n2 1:2\n2 1:3\n")
    Path("out").write_text("7\n")
    before = {path: path.read_bytes() for path in Path().iterdir()}
    assert re.match(message, ours(words, status=1).stderr)
    assert {path: path.read_bytes() for path in Path().iterdir()} == before


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ("", "line 1: the file ends before the line x"),
        ("y\n0 1\n", "line 2: the file ends before the labels' range"),
        ("x\n1 1\n", "line 2: the lower limit is not below"),
        ("x\n0 1\n1 2\n", "line 3: .* needs 3 numbers, not 2"),
        ("x\n0 1\n1 3 2\n", "line 3: the least value is above"),
        ("x\n0 1\n2 0 1\n2 0 1\n", "line 4: .*indices must increase"),
        ("x\n0 1\n2000000000 0 1\n", "line 3: the index 2000000000"),
    ],
)
def test_a_malformed_range_file_is_named_with_its_line(ours, content, message):
    Path("range").write_text(content)
    Path("data").write_text("1 1:1\n")
    assert re.search(f"range, {message}", ours("scale -r range data", status=1).stderr)


@pytest.mark.parametrize("command", ["train", "predict", "scale"])
def test_usage(ours, command):
    usage = ours(command, status=1).stdout
    assert usage.startswith(f"Usage: widemargin libsvm {command} [options]")
    assert ours(f"{command} --help").stdout == usage


def test_quiet_runs_and_the_default_model_in_the_current_folder(ours):
    Path("folder").mkdir()
    Path("folder/data").write_text("1.9 1:1\n2 1:-1\n")
    result = ours("train -q -w5 2 folder/data")
    assert not result.stdout
    assert "WARNING: class label 5 specified in weight is not found" in result.stderr
    assert not ours("predict -q folder/data data.model out").stdout
    assert "50% (1/2)" in ours("predict folder/data data.model out").stdout
    assert Path("out").read_text() == "1\n2\n"


@needs_tools
@pytest.mark.parametrize("kernel", [2, 4])
def test_the_main_commands_take_a_libsvm_model(run, kernel):
    problem(kernel=kernel)
    tool(f"train -t {kernel} train theirs")
    with Path("test").open("a") as stream:
        stream.write("7 2:1 200:3\n" * (kernel == 2))
    found = np.array(run("predict theirs test").stdout.split()[1:], float)
    assert found.tolist() == their_predictions("theirs").tolist()
    right = re.search(r"\((\d+)/", tool("predict test theirs out"))[1]
    assert f"({right} of" in run("evaluate theirs test").stdout


def test_scale_reads_a_pipe_and_imports_no_solver():
    command = [sys.executable, "-X", "importtime", "-m", "widemargin", "libsvm", "scale", "-"]
    result = subprocess.run(command, input=b"1 1:2\n2 1:4\n", capture_output=True, check=True)
    assert result.stdout == b"1 1:-1 \n2 1:1 \n"
    assert not re.search(rb"\| +(numba|sklearn)\b", result.stderr)


@needs_tools
def test_a_linear_model_of_a_huge_column_is_written_as_its_weights(ours):
    X = np.random.default_rng(0).normal(size=(600, 3))
    y = np.digitize(X[:, 1] + X[:, 2], [-1, 1])
    dump("test", X * [1e8, 1, 1], y)
    result = ours("train -t 0 test")
    assert "training rows" not in result.stderr
    assert "nSV" not in result.stdout
    assert (their_predictions("test.model") == y).mean() > 0.97
