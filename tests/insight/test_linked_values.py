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


@pytest.mark.parametrize("costs", [(0, 1), (1, 0)], ids=["by coalitions", "by pairs"])
def test_exact_values_do_not_depend_on_the_method_or_the_blocks(costs, monkeypatch):
    model = wm.fit(table := prices(4), target="price", model="learnt-kernel")
    monkeypatch.setattr(linked, "_costs", lambda *_: costs)
    monkeypatch.setattr(linked, "_ENTRIES_AT_ONCE", 36 + 300 * costs[0])
    why, misses = misses_of(model, table[:11], table[20:31])
    assert why.exact
    assert misses.max() < 1e-6


def test_one_row_of_sixteen_columns_is_exact():
    model = wm.fit(table := prices(15, rows=150), target="price", model="learnt-kernel")
    assert model.summary_["target_power"] < 1
    assert wm.explain(model, table[:1]).exact


@pytest.fixture(scope="module")
def floored():
    table = prices(7)
    table["price"] = np.maximum(np.log(table["price"]) + table.x3 - table.x4 - 5.2, 0)
    model = wm.fit(table, target="price", model="svm")
    assert model.summary_["target_floor"] == 0
    return model, table


def exact_and_sampled(model, rows, background, monkeypatch):
    exact = wm.explain(model, rows, background)
    sample_always(monkeypatch)
    monkeypatch.setattr(walks, "_SPARE_COST", 0)  # as for many rows
    return exact, wm.explain(model, rows, background)


def test_errors_are_honest_with_a_small_background(floored, monkeypatch):
    model, table = floored
    exact, sampled = exact_and_sampled(model, table[:60], table[-3:], monkeypatch)
    assert (np.abs(sampled.values - exact.values) > 4 * sampled.errors + 1e-9).mean() < 0.005


def test_a_row_has_its_own_random_orders_whatever_rows_come_with_it(floored, monkeypatch):
    model, table = floored
    alike = table.iloc[[table["price"].argmax()] * 100].assign(x6=np.linspace(0, 0.01, 100))
    exact, sampled = exact_and_sampled(model, alike, table[-20:], monkeypatch)
    bias = (sampled.values - exact.values).mean(axis=0)
    assert np.linalg.norm(bias) < 0.25 * np.linalg.norm(sampled.errors.mean(axis=0))
    alone = wm.explain(model, alike[7:8], table[-20:])
    np.testing.assert_allclose(alone.values[0], sampled.values[7], atol=1e-12)
