import base64
import dataclasses
import html
import os
import re
import shutil
from pathlib import Path
from xml.etree import ElementTree as ET

import numpy as np
import pandas as pd
import pytest
import sklearn
from selenium import webdriver

import widemargin as wm
from widemargin.formats.model_file.container import read_container, write_container

FROZEN = Path(__file__).parents[2] / "formats" / "version_1"
SCRIPT, LABEL = "<script>document.title='run'</script>", r"<img src=x>$\frac{$"
PARTS = ["What was fitted", "How good it is", "What drives it", "Where it errs"]
PARTS += ["How each column was treated", "What the certificate proves"]


@pytest.fixture(scope="module")
def table():
    """The price is mostly the first column, and is noisy only in one town."""
    random, rows = np.random.default_rng(0), 500
    size, town = random.uniform(0, 10, rows), random.choice(["Oslo", "Rome", LABEL], rows)
    noise = random.normal(0, 1, rows) * np.where(town == LABEL, 4, 0.5)
    columns = {SCRIPT: size, "town": town, "age": random.uniform(0, 1, rows)}
    return pd.DataFrame(columns | {"price": 100 + 3 * size + noise})


@pytest.fixture(scope="module")
def classifier(table):
    labelled = table.assign(price=np.where(table.price > 120, LABEL, "cheap"))
    return wm.fit(labelled, parameters={"C": 1, "gamma": "scale"})


@pytest.fixture
def page(tmp_path):
    """Writes a report, and gives its words, with those of its pictures."""

    def page(model, **data):
        wm.report(model, path := tmp_path / "report.html", **data)
        source = path.read_text(encoding="utf-8")
        assert "<script" not in source
        assert all(
            url.startswith(("data:", "#"))
            for url in re.findall(r'(?:src|srcset|href)="(.*?)"', source)
        )
        pictures = map(base64.b64decode, re.findall(r'base64,(.*?)"', source))
        drawn = [text for each in pictures for text in ET.fromstring(each).itertext()]
        words = html.unescape(re.sub(r"<.*?>", " ", source.partition("<body>")[2]))
        return " ".join(" ".join([words, *drawn]).split())

    return page


def test_a_regression_report_finds_what_was_planted(table, page):
    model = wm.fit(table, model="linear")
    words = page(model)
    assert all(part in words for part in PARTS)
    assert f"off by {model.summary_['held_out']['mae']:.3g} on average" in words
    assert f"It leans most on “{SCRIPT}”" in words
    assert f"{SCRIPT} Higher values raise the prediction." in words
    assert f"Rows with Rows Average error town: {LABEL}" in words
    row = int(re.search(r"Its largest misses are at row (\d+)", words)[1]) - 1
    assert abs(table.price[row] - model.predict(table)[row]) > 6
    assert f"{table.price[row]:.2f}" not in words


def test_a_loaded_model_gives_the_same_page(classifier, page, tmp_path):
    wm.save(classifier, tmp_path / "model.wm")
    words = page(classifier)
    assert page(wm.load(tmp_path / "model.wm")) == words
    assert f"was right {classifier.summary_['held_out']['accuracy']:.1%} of the time" in words


@pytest.mark.parametrize(
    "name", ["table-svm", "table-regression", "row-detector", "series-detector"]
)
def test_older_files_have_a_report(name, page):
    assert "What the certificate proves" in page(wm.load(FROZEN / f"{name}.wm"))


def test_a_frozen_record_of_held_out_rows_still_loads_and_a_damaged_one_is_refused(page, tmp_path):
    assert "Its surest mistakes" in page(wm.load(FROZEN / "table-evidence.wm"))
    document, arrays = read_container(FROZEN / "table-evidence.wm")
    arrays |= {name: each + 2 for name, each in arrays.items() if "evidence/0" in name}
    write_container(tmp_path / "bad.wm", document, arrays)
    with pytest.raises(ValueError, match="classes that it lacks"):
        wm.load(tmp_path / "bad.wm")


def test_a_bare_estimator_is_judged_only_on_rows_that_are_given(table, page):
    X, y = table[[SCRIPT, "age"]], table.price > 115
    model = wm.LinearSVC().fit(X, y)
    assert "has not been tested" in page(model)
    words = page(model, X=X, y=y)
    assert f"On the 500 rows given, the model was right {model.score(X, y):.1%}" in words
    assert "Finds against false alarms" in words


def test_a_fit_that_stopped_short_says_so_first(table, page):
    with pytest.warns(UserWarning, match="did not converge"):
        model = wm.SVR(C=100, max_iter=3).fit(table[[SCRIPT, "age"]], table.price)
    words = page(model)
    assert "because it reached its limit on steps" in words.partition("What was fitted")[0]
    assert "would gain next to nothing" not in words


def test_a_wide_gap_is_not_called_a_proof(table, page):
    model = wm.SVR(C=100, tol=5.0).fit(table[[SCRIPT, "age"]], table.price / 10)
    model.certificate_ = dataclasses.replace(model.certificate_, gap=0.4)  # an old file may have it
    assert model.certificate_.reason == "optimal"
    words = page(model)
    assert f"no more than {model.certificate_.gap:.0%} of this model's cost" in words
    assert "next to nothing" not in words
    assert "as its certificate proves" not in words


def test_a_compressed_model_says_what_it_lost_and_whose_score_it_shows(classifier, page):
    small = wm.compress(classifier, 3)
    loss, top = small.compression_, page(small).partition("What was fitted")[0]
    lost = f"{loss.original_vectors} vectors, which changed {loss.disagreement:.1%} of the answers"
    assert f"{lost}. Only the original was tested." in top
    assert f"{classifier.summary_['held_out']['accuracy']:.1%}" in top
    assert lost in small._repr_html_()


def test_a_libsvm_model_claims_nothing_that_its_file_lacks(table, page, tmp_path):
    X, y = table[[SCRIPT, "age"]].to_numpy(), table.price
    wm.export(wm.SVR(C=9, epsilon=2, gamma=0.5).fit(X, y), tmp_path / "m", format="libsvm")
    words = page(wm.load(tmp_path / "m"), X=np.hstack([X, X[:, 1:]]), y=y)
    assert "Settings rbf kernel, gamma = 0.5 " in words
    assert "Rows learnt from" not in words
    assert "no certificate, since its file holds none" in words
    assert "exactly here for 500 rows" in words


def test_a_report_never_replaces_a_data_file(classifier, tmp_path):
    (path := tmp_path / "rows.csv").write_text("a,b")
    with pytest.raises(ValueError, match="go in X"):
        wm.report(classifier, path)
    assert path.read_text() == "a,b"


def test_an_outlier_report_names_the_row_and_the_cell(table, page):
    odd = table.copy()
    odd.loc[41, "age"] = 25.0
    found = wm.outliers(odd)
    for words in page(found), page(found.model, X=odd):
        assert re.search(r"What sets it apart Row 42 [\d.]+ age = 25\b", words)


def test_what_has_no_report_is_refused_and_nothing_is_lost(classifier, tmp_path):
    (path := tmp_path / "kept.html").write_text("kept")
    for model, data, message in [
        ("model.wm", {}, "not a str"),
        (wm.SVC(), {}, "not fitted"),
        (classifier, {"y": [1]}, "pass them as X"),
        (classifier, {"X": path}, "holds the rows"),
    ]:
        with pytest.raises((TypeError, ValueError), match=message):
            wm.report(model, path, **data)
    assert path.read_text() == "kept"


def test_a_notebook_shows_small_tables_of_plain_text(classifier, table):
    X, y = table[[SCRIPT]], table.price
    line, tuned = wm.LinearRegression().fit(X, y), wm.TunedSVR(param_grid={"C": [2]}).fit(X, y)
    shown = [each._repr_html_() for each in (classifier, wm.summarize(line, X, y), line, tuned)]
    texts = ["".join(ET.fromstring(each).itertext()) for each in shown]
    assert all(len(each) < 4000 and "<script" not in each and "<img" not in each for each in shown)
    assert LABEL in texts[0]
    assert f"{SCRIPT}{line.coef_[0]:.6g}" in texts[1]
    assert "optimal" in texts[2]
    assert "C = 2" in texts[3]
    assert line._repr_mimebundle_()["text/html"] == shown[2]
    assert "Certificate" not in wm.SVC()._repr_html_()
    with sklearn.config_context(display="text"):
        assert "text/html" not in line._repr_mimebundle_()


@pytest.fixture
def browser(tmp_path):
    program, driver = shutil.which("chromium"), shutil.which("chromedriver")
    if not (program and driver):
        pytest.skip("needs chromium and chromedriver")
    options = webdriver.ChromeOptions()
    options.binary_location = program
    flags = "headless disable-gpu disable-quic no-first-run disable-background-networking"
    flags += " disable-component-update disable-sync"
    flags += " no-sandbox" * (hasattr(os, "geteuid") and os.geteuid() == 0)
    for flag in *flags.split(), f"user-data-dir={tmp_path / 'profile'}":
        options.add_argument(f"--{flag}")
    options.set_capability("goog:loggingPrefs", {"browser": "ALL"})
    with webdriver.Chrome(options, webdriver.ChromeService(driver)) as browser:
        yield browser


def test_in_a_browser_the_page_fits_loads_nothing_and_runs_nothing(classifier, browser, tmp_path):
    wm.report(classifier, path := tmp_path / "report.html")
    for width in 1280, 360:
        screen = {"width": width, "height": 800, "deviceScaleFactor": 1, "mobile": width < 500}
        browser.execute_cdp_cmd("Emulation.setDeviceMetricsOverride", screen)
        browser.get(path.as_uri())

        def value(expression):
            return browser.execute_script(f"return {expression}")

        assert browser.title == "Predicting “price”"
        assert [each.text for each in browser.find_elements("tag name", "h2")] == PARTS
        assert SCRIPT in value("document.body.innerText")
        assert value("document.scripts.length") == 0
        assert value("performance.getEntriesByType('resource').length") == 0
        assert value("document.documentElement.scrollWidth") <= width
        pictures = value("[...document.images].map(i => [i.naturalWidth, i.width])")
        assert len(pictures) >= 6
        assert all(own > 0 and 300 < shown <= width for own, shown in pictures)
        assert not browser.get_log("browser")
