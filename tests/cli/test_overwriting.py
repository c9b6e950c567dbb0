"""No command writes over a file that the user would miss."""

import os
import subprocess
import sys
from pathlib import Path

import numpy as np
import openpyxl
import pandas as pd
import pytest

import widemargin as wm

FIT = "fit iris.csv -C 1 --gamma 0.2"
SERIES = "forecast series.csv --horizon 2"
# The name of the output goes in the braces.
COMMANDS = [
    f"{FIT} -o {{}}",
    f"{FIT} --report {{}}",
    "predict iris.wm iris.csv -o {}",
    "explain iris.wm iris.csv --row 1 -o {}",
    "outliers iris.csv -o {}",
    "outliers iris.csv --save {}",
    f"{SERIES} -o {{}}",
    "compress iris.wm -n 8 -o {}",
    "export iris.wm --format onnx -o {}",
    "export rows.model --format libsvm -o {}",
    "worksheet iris.csv --x c --y d -o {}",
    "libsvm train rows {}",
    "libsvm predict rows rows.model {}",
    "libsvm predict -b 1 rows rows.model {}",
    "libsvm scale -y 0 1 -s {} rows",
]


@pytest.fixture
def run(run):
    Path("rows").write_text("1 1:2\n2 1:4\n" * 10)
    pd.DataFrame({"load": np.sin(np.arange(60)).round(3)}).to_csv("series.csv", index=False)
    run(FIT)
    run("libsvm train -b 1 rows")
    return run


@pytest.mark.parametrize("command", COMMANDS)
def test_only_an_earlier_output_is_replaced_without_force(run, command):
    path, command = Path("out.xlsx"), command.format("out.xlsx")
    path.write_text("guest,seat\nAnn,4\n")
    refusal = run(command, status=1).stderr
    assert "out.xlsx exists" in refusal
    assert "--force" in refusal
    assert "Read " not in refusal  # the work has not begun
    assert path.read_text() == "guest,seat\nAnn,4\n"
    run(command, "--force")
    assert b"guest" not in path.read_bytes()
    run(command)


@pytest.mark.parametrize(
    "command",
    [
        f"{SERIES} --report iris.wm",
        "outliers iris.csv --report iris.wm",
        "outliers iris.csv --save iris.wm",
        "outliers iris.csv -o out",
        "libsvm train rows out",
    ],
)
def test_an_output_of_another_kind_survives(run, command):
    run("predict iris.wm iris.csv -o out")
    before = [Path(name).read_bytes() for name in ("out", "iris.wm")]
    assert "exists, and is not" in run(command, status=1).stderr
    assert [Path(name).read_bytes() for name in ("out", "iris.wm")] == before


def test_outputs_that_someone_has_added_to_survive(run):
    run(predict := "predict iris.wm iris.csv -o out.csv")
    pd.read_csv("out.csv").assign(checked_by="me").to_csv("out.csv", index=False)
    run(predict, status=1)
    run(worksheet := "worksheet iris.csv --x c --y d -o out.xlsx")
    book = openpyxl.load_workbook("out.xlsx")
    book.create_sheet("my notes")
    book.save("out.xlsx")
    run(worksheet, status=1)


def test_long_outputs_and_odd_names_are_known_again(run, iris):
    names = ['a,"b"\nc', *(f"{'long' * 200}{k}" for k in range(100))]
    wide = pd.DataFrame(np.random.default_rng(0).normal(size=(150, 101)), columns=names)
    wide.assign(y=iris.a).to_csv("wide.csv", index=False)
    Path("many").write_text("1 1:2\n2 1:4\n" * 20_000)
    run("fit wide.csv --model linear")
    for _ in range(2):
        run("explain wide.wm wide.csv --row 1 -o why.csv")
        run("predict wide.wm wide.csv -o out.csv")
        run("libsvm predict many rows.model out")


@pytest.mark.parametrize("link", [os.symlink, os.link])
def test_links_are_seen_through(run, link):
    run("outliers iris.csv -o scores.csv")
    link("scores.csv", "alias.csv")
    assert "is an input" in run("outliers scores.csv -o alias.csv", status=1).stderr
    link("series.csv", "other.csv")
    assert "exists" in run("outliers iris.csv -o other.csv", status=1).stderr


def test_two_outputs_never_share_a_file(run):
    Path("alias").symlink_to("new")
    for flags in "-o new --save ./new", "--save new --report alias", "-o new --report new --force":
        assert "name the same file" in run(f"outliers iris.csv {flags}", status=1).stderr
    assert not Path("new").exists()


@pytest.mark.parametrize(
    ("words", "stream"), [("outliers - -o scores.csv", "stdin"), ("outliers scores.csv", "stdout")]
)
def test_a_file_that_the_shell_opened_is_seen(run, words, stream):
    run("outliers iris.csv -o scores.csv")  # so that its kind is no objection
    before = Path("scores.csv").read_bytes()
    with Path("scores.csv").open("rb" if stream == "stdin" else "ab") as file:
        command = [sys.executable, "-m", "widemargin", *words.split()]
        done = subprocess.run(command, stderr=subprocess.PIPE, check=False, **{stream: file})
    assert (done.returncode, b"is an input" in done.stderr) == (1, True)
    assert Path("scores.csv").read_bytes() == before


@pytest.mark.parametrize(
    ("first", "second", "name"),
    [
        (FIT, "fit iris.csv --target a --model linear", "iris.wm"),
        ("compress iris.wm -n 8", "compress iris.wm -n 6", "iris-small.wm"),
        ("export iris.wm", "export iris.wm --dtype float32", "iris.onnx"),
        ("worksheet iris.csv --x c --y d", "worksheet iris.csv --x a --y d", "fit.xlsx"),
        ("libsvm train -b 1 rows", "libsvm train -c 0.01 rows", "rows.model"),
    ],
)
def test_a_default_name_loses_no_earlier_result(run, first, second, name):
    path = Path(name)
    run(first)
    run(first)
    assert not list(Path().glob("*.old*"))
    earlier, kept = path.read_bytes(), path.with_stem(f"{path.stem}.old1")
    path.chmod(0o600)
    assert f"as {kept}" in run(second).stderr
    assert kept.read_bytes() == earlier != path.read_bytes()
    assert kept.stat().st_mode == path.stat().st_mode
    run(first, "--force")
    assert list(Path().glob("*.old*")) == [kept]


def test_earlier_models_do_not_replace_each_other(run):
    for target in "ab":
        run(f"fit iris.csv --model linear --target {target}")
    names = "iris.old1.wm", "iris.old2.wm", "iris.wm"
    assert [wm.load(name).summary_["target"] for name in names] == ["species", "a", "b"]
