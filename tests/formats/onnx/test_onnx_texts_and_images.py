import unicodedata

import numpy as np
import pandas as pd
import pytest
from exporting import Served, assert_near
from folders_of_files import save
from PIL import Image

import widemargin as wm

WORDS = """
free FREE prize lunch it's e-mail a_b 7 42 123 0906170 ab1234cd $5.00 ! ? ... … ½ ﬁne ™
Straße STRASSE café CAFÉ İstanbul Việt ΟΔΟΣ οδός Привет Ёж 東京 がぎ ｶﾞｷ 한국어 हिंदी ไทย
١٢٣٤ １２３ ＦＵＬＬ x² ≠ 😀 👍🏽 ann@example.org <Bob@mail.example.com> a@b @ NA null
"""  # noqa: RUF001
PIECES = WORDS.split()
SPACES = [" ", " ", " ", "", ",", ".", "\n", "\t", "\u00a0", "\u3000", "\0", "\u200b", "  "]


def notes(seed, rows, pieces=PIECES):
    random = np.random.default_rng(seed)

    def text():
        picks = (random.integers(len(each), size=8) for each in (pieces, SPACES))
        parts = [pieces[a] + SPACES[b] for a, b in zip(*picks, strict=True)]
        form = random.choice(["NFC", "NFD"])
        return unicodedata.normalize(form, "".join(parts[: random.integers(1, 9)]))

    table = pd.DataFrame({"note": [text() for _ in range(rows)], "x": random.normal(size=rows)})
    is_long = table.note.str.len() + 5 * table.x + 20 * table.note.str.contains("free") > 25
    return table.assign(y=np.where(is_long, "spam", "ham"))


def later_notes():
    """With characters from all over Unicode, and gaps."""
    random = np.random.default_rng(2)
    codes = [*random.integers(1, 0x3400, 300), *random.integers(0xF900, 0x20000, 100)]
    table = pd.concat([notes(1, 300), notes(2, 600, PIECES * 8 + list(map(chr, codes)))])
    table.iloc[:7, 0] = ["", " ", "\u00a0N/A ", "null", "none given", "free" * 3000, "free " * 3000]
    return table


@pytest.mark.filterwarnings("ignore:The model is no better")
@pytest.mark.parametrize(
    "settings",
    [
        {"model": "logistic", "parameters": {"C": 10}},
        {"model": "svm", "scale": "auto", "parameters": {"C": 3, "gamma": 0.5}},
        {"model": "learnt-kernel"},
    ],
    ids=lambda settings: settings["model"],
)
def test_a_graph_reads_raw_text_as_predict_does(settings, tmp_path):
    read = {"missing": ["None given"]}
    model = wm.fit(notes(0, 400), target="y", kinds={"note": "text"}, read=read, **settings)
    served, table = Served(model, tmp_path), later_notes()
    assert served.report.relative_difference < 1e-9
    labels, _, probabilities = served(table)
    assert_near(probabilities, model.predict_proba(table))
    assert labels.tolist() == model.predict(table).tolist()
    assert len(served(table[:0])[0]) == 0
    assert np.allclose(served(table[:1])[2], probabilities[:1], rtol=1e-12)


def test_two_columns_of_text_keep_their_own_words(tmp_path):
    table = notes(0, 100).assign(title=notes(3, 100).note).drop(columns="y")
    kinds = {"note": "text", "title": "text"}
    model = wm.fit(table, target="x", kinds=kinds, model="svm", parameters={"C": 1})
    assert_near(Served(model, tmp_path)(table)[0], model.predict(table))


@pytest.mark.filterwarnings("ignore:Swapped light and dark")
@pytest.mark.parametrize(("channels", "scale"), [(1, "auto"), (3, "auto"), (3, "none")])
def test_a_graph_takes_pixels(channels, scale, tmp_path):
    pixels = np.zeros((60, 9, 14, channels), np.uint8)
    pixels[:, 1:-1, 1:-1] = np.random.default_rng(0).integers(128, size=(60, 7, 12, channels))
    pixels[::2, 2:4, 2:9] += 99
    for number, each in enumerate(pixels):
        save(Image.fromarray(each.squeeze()), tmp_path / "ab"[number % 2] / f"{number}.png")
    model = wm.fit(tmp_path, model="svm", scale=scale, parameters={"C": 1})
    served, later = Served(model, tmp_path), np.concatenate([pixels, 255 - pixels])
    assert served.report.relative_difference < 1e-9
    found = served.session.run(None, {"image": later.astype(np.float64)})
    assert_near(found[2], model.predict_proba(later))


def test_outliers_among_texts(tmp_path):
    found = wm.outliers(notes(0, 200).drop(columns="y"), kinds={"note": "text"})
    table = pd.concat([notes(0, 200), notes(1, 50)])
    served = Served(found, tmp_path)
    assert "note" in served.types
    assert_near(served(table)[1], found.model.outliers(table).scores)
