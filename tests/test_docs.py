"""The manual: its examples run as they are written, its links resolve and its lists are whole."""

import inspect
import operator
import re
import runpy
import shlex
import shutil
import subprocess
import sys
from pathlib import Path

import matplotlib.pyplot as plt
import pandas as pd
import pytest
import typer
from PIL import Image
from sklearn.metrics import r2_score
from typer.testing import CliRunner

import widemargin as wm
from widemargin.cli.app import app
from widemargin.formats.model_file.kinds import KINDS

ROOT = Path(__file__).parents[1]
DOCS = ROOT / "docs"
README, HOW_TO = ROOT / "README.md", DOCS / "how-to.md"
PAGES = [README, *sorted(DOCS.glob("*.md")), ROOT / "examples" / "README.md"]
BLOCK = re.compile(r"^ *```(\w*)\n(.*?)^ *```$", re.DOTALL | re.MULTILINE)
INSTALLING = "python3 -m venv ", "pip install "  # the only lines that are not run


def read(page):
    return page.read_text(encoding="utf-8")


def prose(page):
    return BLOCK.sub("", read(page))


def run_line(line):
    """Runs a line of a shell block, and returns what it printed."""
    program, *words = shlex.split(line, comments=True)
    if program == "python":
        return subprocess.check_output([sys.executable, *words], text=True)
    assert program == "widemargin", line
    redirected = words[-2:-1] == [">"]
    result = CliRunner().invoke(app, words[:-2] if redirected else words, catch_exceptions=False)
    assert result.exit_code == 0, result.output
    # Real rows do stray from the training rows' range, and the commands must say so.
    said = [each for each in result.stderr.lower().splitlines() if "outside the range" not in each]
    assert not any("warning" in each for each in said), line
    if redirected:
        Path(words[-1]).write_bytes(result.stdout_bytes)
    return result.stdout


def run_page(page):
    """Runs a page's blocks in order, and returns what each command printed."""
    names, printed = {}, {}
    for language, code in BLOCK.findall(read(page)):
        assert language in {"python", "sh", "text"}
        if language == "python":
            exec(compile(code, page.name, "exec"), names)
        elif language == "sh":
            lines = [line for line in code.splitlines() if not line.startswith(INSTALLING)]
            printed |= {" ".join(line.split()[1:3]): run_line(line) for line in lines}
    return printed


@pytest.fixture
def clone(tmp_path, monkeypatch):
    """A current folder that has only the examples."""
    monkeypatch.chdir(tmp_path)
    shutil.copytree(ROOT / "examples", "examples")
    plt.switch_backend("agg")
    yield
    plt.close("all")


@pytest.mark.usefixtures("clone")
@pytest.mark.parametrize(
    "page",
    [page for page in PAGES if page != HOW_TO and BLOCK.search(read(page))],
    ids=lambda page: page.name,
)
def test_every_example_runs(page):
    if "(how-to.md)" in read(page):  # which says how to make these files
        runpy.run_path("examples/samples.py")["main"](Path("build"))
    run_page(page)


@pytest.mark.usefixtures("clone")
def test_the_how_to_examples_do_what_the_page_says():
    printed = run_page(HOW_TO)
    for name, least in ("digits", 98), ("tumours", 90), ("fraud", 95):
        assert float(printed[f"evaluate build/{name}.wm"].split()[1].rstrip("%")) > least
    truth, found = pd.read_csv("build/new_messages.csv"), pd.read_csv("build/verdicts.csv")
    assert (truth.label == found.prediction).mean() > 0.95
    truth, found = pd.read_csv("build/new_houses.csv"), pd.read_csv("build/prices.csv")
    assert r2_score(truth.price, found.prediction) > 0.9
    assert "beats both" in printed["forecast build/demand.csv"]
    assert "2024-02-07" in printed["outliers build/demand.csv"].splitlines()[3]


def anchors(page):
    """As GitHub makes them from the headings."""
    headings = re.findall(r"^#+ (.*)", prose(page), re.MULTILINE)
    return {re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-") for heading in headings}


def test_every_relative_link_resolves():
    broken = []
    for page in PAGES:
        for link in re.findall(r"\]\((?!\w+:)([^)]+)\)", prose(page)):
            path, _, anchor = link.partition("#")
            target = page.parent / path if path else page
            if not target.exists() or (anchor and anchor not in anchors(target)):
                broken.append(f"{page.name}: {link}")
    assert not broken


def test_the_readme_lists_every_page():
    listed = re.findall(r"^\| \[.*?\]\(docs/(.*?)\)", read(README), re.MULTILINE)
    assert sorted(listed) == sorted(page.name for page in DOCS.glob("*.md"))


def signature(name):
    parameters = inspect.signature(operator.attrgetter(name)(wm)).parameters.values()
    plain = [each.replace(annotation=each.empty) for each in parameters if each.name != "self"]
    return name + str(inspect.Signature(plain)).replace("'", '"')


def test_the_api_page_has_every_public_name_with_its_signature():
    methods = [name for name, _ in inspect.getmembers(wm.Model, inspect.isfunction)]
    names = {*wm.__all__, *(f"plot.{name}" for name in wm.plot.__all__)}
    names |= {f"Model.{name}" for name in methods if not name.startswith("_")}
    never_called = {"Model", "NotSeparableError", "plot"}
    listed = re.findall(r"^\| `(.+?)` \| .+ \|$", read(DOCS / "api.md"), re.MULTILINE)
    assert set(listed) == never_called | set(map(signature, names - never_called))


def test_every_flag_is_documented():
    commands = typer.main.get_command(app).commands
    options = [option for command in commands.values() for option in command.params]
    flags = {flag for option in options for flag in option.opts if flag.startswith("-")}
    pages = (DOCS / f"{name}.md" for name in ("command-line", "compression", "tables"))
    assert flags - set(re.findall(r"`(-[\w-]+)", "".join(map(prose, pages)))) == set()
    assert all(f"\n## {name}\n" in read(DOCS / "command-line.md") for name in commands)


def test_every_kind_of_estimator_file_is_documented():
    assert [kind for kind in KINDS if f"`{kind}`" not in read(DOCS / "model-file.md")] == []


def test_the_readme_shows_the_measured_speed():
    """If this fails, run docs/figures/speed.py and copy the words that it prints."""
    speed = runpy.run_path(str(DOCS / "figures" / "speed.py"))
    with Image.open(DOCS / "figures" / "speed.png") as chart:
        assert chart.info["Description"] == speed["contents"]()
    assert speed["headline"]() in " ".join(read(README).split())


def test_the_readme_shows_the_measured_accuracy():
    """If this fails, run docs/figures/trees.py and copy the words that it prints."""
    trees = runpy.run_path(str(DOCS / "figures" / "trees.py"))
    with Image.open(DOCS / "figures" / "trees.png") as chart:
        assert chart.info["Description"] == repr(trees["ratios"]())
    assert trees["headline"]() in " ".join(read(README).split())
