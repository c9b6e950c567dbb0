"""Where a kernel could learn noise: the effects of a few groups, or a few noisy rows."""

import numpy as np
import pandas as pd
import pytest

import widemargin as wm
from widemargin.selection.learnt.learning import KernelLearning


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


@pytest.mark.parametrize(("group", "is_thorough"), [(None, True), ("shop", False)])
@pytest.mark.filterwarnings("ignore::UserWarning")
def test_known_groups_get_the_thorough_learning_though_new_ones_show_little(
    monkeypatch, group, is_thorough
):
    random, steps = np.random.default_rng(1), []
    shops, X = random.integers(40, size=2600), random.normal(size=(2600, 6))
    table = pd.DataFrame(X).add_prefix("x").assign(shop=[f"s{k}" for k in shops])
    table["y"] = 0.5 * X[:, 0] + 2 * random.normal(size=40)[shops] + random.normal(size=2600)
    run = KernelLearning.run

    def noting(self, schedule, *rest):
        steps.append(schedule.steps)
        return run(self, schedule, *rest)

    monkeypatch.setattr(KernelLearning, "run", noting)
    model = wm.fit(table, target="y", group=group, model="learnt-kernel")
    assert model.summary_["validation"]["group"] == "shop"
    assert (max(steps) > min(steps)) == is_thorough
