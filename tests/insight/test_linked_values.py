"""Shapley values of a prediction that comes through a transform or a floor."""

import numpy as np
import pandas as pd
import pytest
import shapley_oracle

import widemargin as wm
from widemargin.insight.explanations import totals
from widemargin.insight.shapley import linked, walks

pytestmark = pytest.mark.filterwarnings("ignore:Outside the range")

MODELS = {
    "learnt": {"model": "learnt-kernel"},
    "rbf": {"model": "svm"},
    "linear": {"parameters": {"kernel": "linear"}},
    "poly": {"parameters": {"kernel": "poly", "degree": 2}},
}


def prices(columns, rows=300, *, has_text=False):
    rng = np.random.default_rng(0)
    table = pd.DataFrame(rng.uniform(-1, 1, (rows, columns))).add_prefix("x")
    table["town"] = rng.choice(["Ayr", "Bath", "Cork"], rows)
    logs = table.x0 + table.x1 * table.x2 + table.x2 / 2 + (table.town == "Ayr")
    if has_text:  # which makes the features sparse
        words = rng.choice([f"{a}{b}" for a in ("sun", "oak", "elm") for b in "abcdefg"], (rows, 6))
        table["note"], logs = [*map(" ".join, words)], logs + (words == "suna").any(axis=1) / 2
    return table.assign(price=np.exp(5 + logs + 0.05 * rng.normal(size=rows)))


def sample_always(monkeypatch):
    monkeypatch.setattr(totals, "enumeration_cost", lambda *_: np.inf)


def misses_of(model, rows, background):
    why = wm.explain(model, rows, background)
    np.testing.assert_allclose(why.base_values, model.predict(background).mean())
    np.testing.assert_allclose(why.base_values + why.values.sum(axis=1), model.predict(rows))
    truth = shapley_oracle.of_frames(model.predict, rows, background, why.feature_names)
    return why, np.abs(why.values - truth)


@pytest.mark.parametrize(
    ("name", "has_text"), [*((name, False) for name in MODELS), ("rbf", True), ("linear", True)]
)
def test_estimates_miss_by_about_their_standard_errors(name, has_text, monkeypatch):
    table = prices(4, has_text=has_text)
    model = wm.fit(table, target="price", **MODELS[name])
    assert model.summary_["target_power"] < 1
    sample_always(monkeypatch)
    monkeypatch.setattr(walks, "_SPARE_COST", 0)  # as for many rows
    monkeypatch.setattr(walks, "_STEPS_AT_ONCE", 200)
    why, misses = misses_of(model, table[:4], table[10:60])
    assert not why.exact
    assert (misses <= 5 * why.errors + 1e-7).all()
    assert np.linalg.norm(why.errors) < 3 * np.linalg.norm(misses) + 1e-7
    assert why.errors.max() < 0.05 * np.abs(why.values).max()


def test_a_floor_is_sampled_only_where_it_is_met(monkeypatch):
    table = prices(4)
    table["price"] = np.maximum(np.log(table["price"]) - 4.5, 0)
    model = wm.fit(table, target="price", model="svm")
    assert model.summary_["target_floor"] == 0
    sample_always(monkeypatch)
    why, misses = misses_of(model, table[:4], table[10:60])
    assert 1e-6 < misses.max() < 5 * why.errors.max()
    dear = table[(table.x0 > 0.3) & (table.town == "Ayr")]
    assert misses_of(model, dear[:3], dear[3:])[1].max() < 1e-9


def test_a_few_rows_of_fourteen_columns_are_exact_and_many_are_estimates():
    model = wm.fit(table := prices(13), target="price", model="learnt-kernel")
    assert model.summary_["target_power"] < 1
    why, names = wm.explain(model, table[:2], table[2:5]), [*table.columns[:-1]]
    subsets = (np.arange(2**14)[:, None] >> np.arange(14) & 1).astype(bool)
    worths = 0
    for other in 2, 3, 4:
        mixed = table.iloc[[other] * len(subsets)].reset_index(drop=True)
        for name, is_in in zip(names, subsets.T, strict=True):
            mixed.loc[is_in, name] = table[name][0]
        worths += model.predict(mixed) / 3
    by_subset = dict(zip(map(tuple, subsets.tolist()), worths[:, None], strict=True))
    assert why.exact
    np.testing.assert_allclose(
        why.values[:1], shapley_oracle.enumerated(by_subset.get, 14), atol=1e-6
    )
    many = wm.explain(model, table[:40])
    assert not many.exact
    np.testing.assert_allclose(many.base_values + many.values.sum(1), model.predict(table[:40]))


def test_exact_values_do_not_depend_on_how_the_rows_are_cut_into_blocks(monkeypatch):
    model = wm.fit(table := prices(3), target="price", model="learnt-kernel")
    monkeypatch.setattr(linked, "_ENTRIES_AT_ONCE", 36)
    why, misses = misses_of(model, table[:7], table[10:21])
    assert why.exact
    assert misses.max() < 1e-6
