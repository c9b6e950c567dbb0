"""Where a kernel could learn noise: the effects of a few groups, or a few noisy rows."""

import numpy as np
import pandas as pd
import pytest

import widemargin as wm


def visits(groups, seed):
    random, group = np.random.default_rng(seed), np.arange(10 * groups) // 10
    table = pd.DataFrame(random.normal(size=(groups, 6))[group]).add_prefix("x")
    dose, noise = random.normal(size=(2, len(group)))
    y = 2 * np.abs(dose) + random.normal(size=groups)[group] + 0.2 * noise
    return table.assign(dose=dose, patient=group, y=y)


@pytest.mark.filterwarnings("ignore::UserWarning")
def test_intervals_hold_for_new_groups():
    options = {"group": "patient", "kinds": {"patient": "ignore"}, "model": "learnt-kernel"}
    model, new = wm.fit(visits(60, 0), target="y", **options), visits(400, 1)
    low, high = model.predict_interval(new, 0.9).T
    assert np.mean((low <= new.y) & (new.y <= high)) > 0.8


@pytest.mark.filterwarnings("ignore::UserWarning")
def test_a_small_noisy_table_gets_the_model_that_the_folds_scored():
    random = np.random.default_rng(3)
    table = pd.DataFrame(random.normal(size=(3600, 30))).add_prefix("x")
    table["y"] = 1.2 * (table.x0.abs() > 1) + 0.3 * table.x1 + random.normal(size=len(table))
    model = wm.fit(table[:600], target="y", model="learnt-kernel")
    assert model.evaluate(table[600:])["r2"] > model.summary_["comparison"][-1]["score"] - 0.08
    weights = {name: sum(k.values()) for name, k in model.summary_["kernel_weights"].items()}
    assert max(weights, key=weights.get) == "x0"
    assert sum(weights.values()) == pytest.approx(1, abs=1e-3)


@pytest.mark.filterwarnings("ignore:.*never saw")
def test_detecting_many_small_groups_costs_the_known_ones_little():
    random = np.random.default_rng(1)
    X, shops = random.random((7000, 12)), (1000 * random.random(7000) ** 2).astype(int)
    odds = 3 * np.sin(np.pi * X[:, 0] * X[:, 1]) + 3 * X[:, 2] - 3
    odds += 1.5 * random.normal(size=1000)[shops]
    table = pd.DataFrame(X).add_prefix("x").assign(shop=[f"s{k}" for k in shops])
    table["y"] = 1 * (odds + random.logistic(size=7000) > 0)
    detected, at_random = (wm.fit(table[:4900], target="y", group=g) for g in (None, False))
    assert detected.summary_["validation"]["group"] == "shop"
    own, usual = (each.evaluate(table[4900:])["log_loss"] for each in (detected, at_random))
    assert own < 1.03 * usual
