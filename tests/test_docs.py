"""The manual: its examples print what it shows, its links resolve and its tables are current."""

import re
import runpy
from pathlib import Path

import pandas as pd
import pytest
import typer
from PIL import Image
from sklearn.metrics import r2_score

import widemargin as wm
from widemargin.cli.app import app
from widemargin.formats import model_file
from widemargin.formats.model_file.kinds import KINDS

ROOT = Path(__file__).parents[1]
DOCS = ROOT / "docs"
README, HOW_TO = ROOT / "README.md", DOCS / "how-to.md"
PAGES = [README, *sorted(DOCS.glob("*.md")), ROOT / "examples" / "README.md"]
OUTPUTS = runpy.run_path(str(DOCS / "write_outputs.py"))
BLOCK = OUTPUTS["BLOCK"]
with_tables = runpy.run_path(str(DOCS / "write_tables.py"))["with_tables"]


def read(page):
    return page.read_text(encoding="utf-8")


def prose(page):
    return BLOCK.sub("", read(page))


def wording(text):
    """The words of the shown output. Its figures are left out, as they differ between machines."""
    shown = [code for language, _, _, code in BLOCK.findall(text) if language == "output"]
    return [re.findall(r"[A-Za-z_]+", re.sub(r"\de[-+]\d", "", code)) for code in shown]


@pytest.fixture
def run_page(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)

    def run(page):
        fresh = OUTPUTS["with_outputs"](read(page))
        assert wording(fresh) == wording(read(page)), "Run make docs."
        return fresh

    return run


@pytest.mark.parametrize(
    "page",
    [page for page in PAGES if page != HOW_TO and BLOCK.search(read(page))],
    ids=lambda page: page.name,
)
def test_every_example_runs_and_prints_what_is_shown(page, run_page):
    run_page(page)


def test_the_how_to_examples_do_what_the_page_says(run_page):
    jobs = dict(part.split("\n", 1) for part in run_page(HOW_TO).split("\n## "))
    for job, least in ("Read handwriting", 98), ("Diagnose cancer", 90), ("Catch fraud", 95):
        assert float(re.search(r"^Accuracy: ([\d.]+)%", jobs[job], re.MULTILINE)[1]) > least
    truth, found = pd.read_csv("build/new_messages.csv"), pd.read_csv("build/verdicts.csv")
    assert (truth.label == found.prediction).mean() > 0.95
    truth, found = pd.read_csv("build/new_houses.csv"), pd.read_csv("build/prices.csv")
    assert r2_score(truth.price, found.prediction) > 0.9
    assert "beats both" in jobs["Forecast a series"]
    assert "2024-02-07" in jobs["Find anomalies in a series"]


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


def test_the_generated_tables_are_current():
    """If this fails, run make docs."""
    assert [page.name for page in PAGES if with_tables(read(page)) != read(page)] == []


def test_the_api_page_has_every_public_name():
    listed = re.findall(r"^\| `([\w.]+)", read(DOCS / "api.md"), re.MULTILINE)
    assert {*wm.__all__, *(f"plot.{name}" for name in wm.plot.__all__)} - set(listed) == set()


def test_every_flag_is_documented():
    commands = typer.main.get_command(app).commands
    options = [option for command in commands.values() for option in command.params]
    flags = {flag for option in options for flag in option.opts if flag.startswith("-")}
    pages = (DOCS / f"{name}.md" for name in ("command-line", "tables"))
    assert flags - set(re.findall(r"`(-[\w-]+)", "".join(map(prose, pages)))) == set()
    assert all(f"\n## {name}\n" in read(DOCS / "command-line.md") for name in commands)


def test_every_kind_of_estimator_file_is_documented():
    assert [kind for kind in KINDS if f"`{kind}`" not in model_file.__doc__] == []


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
