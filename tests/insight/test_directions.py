"""What a report says of the way in which a column moves the output."""

import numpy as np
import pandas as pd

import widemargin as wm
from widemargin.insight.reports.writing import page_of


def ways_of(model, X=None):
    blocks = [block for section in page_of(model, X).sections for block in section.blocks]
    [table] = [b for b in blocks if getattr(b, "caption", "") == "How the main columns act"]
    return dict(table.rows)


def test_only_a_monotone_column_has_a_direction():
    rng = np.random.default_rng(0)
    table = pd.DataFrame(rng.uniform(-1, 1, (600, 4)), columns=["up", "down", "bent", "mixed"])
    table["town"] = rng.choice(["Ayr", "Bath", "Cork"], 600)
    # "bent" correlates well with its effect, and "mixed" raises the mean but lowers many rows.
    y = table.up - table.down + 2 * (table.bent + 0.4) ** 2 + table.mixed * (0.5 + 4 * table.up)
    y += table.town.map({"Ayr": 0, "Bath": 1, "Cork": -1})
    ways = ways_of(wm.fit(table.assign(y=y), target="y", model="svm"))
    assert ways["down"] == "Higher values lower the prediction."
    assert ways["bent"] == ways["mixed"]
    assert ways["bent"].startswith("No one way")
    assert ways["town"].startswith("Values such as “Bath” raise the prediction; values such as “Co")


def test_labels_that_sort_otherwise_as_text_keep_their_sides():
    rng = np.random.default_rng(0)
    table = pd.DataFrame(rng.normal(size=(300, 2)), columns=["a", "b"])
    table["y"] = np.where(table.a - table.b + rng.normal(size=300) > 0, 10.5, 9.5)
    ways = ways_of(wm.fit(table, target="y", model="logistic"))
    assert ways == {"a": "Higher values point to “10.5”.", "b": "Higher values point to “9.5”."}
