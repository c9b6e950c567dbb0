"""Series in which many steps have no sales."""

import numpy as np
import pandas as pd
import pytest

import widemargin as wm


@pytest.mark.parametrize("chance", [0.08, 0.35])
def test_forecasts_add_up_to_the_expected_demand(chance):
    rng, days = np.random.default_rng(0), pd.date_range("2024-01-01", periods=150)
    table = pd.MultiIndex.from_product([range(20), days], names=["part", "day"]).to_frame()
    table["sold"] = (rng.random(3000) < chance) * (1 + rng.poisson(3, 3000)) * (table.part > 0)
    found = wm.forecast(table.reset_index(drop=True), series="part", horizon=14)
    assert found.values[14:].mean() == pytest.approx(4 * chance, rel=0.2)
    assert found.beats_naive
    assert not found.values[:14].any()  # the part that has never sold
    assert not found.high[:14].any()


@pytest.mark.filterwarnings("ignore:The SVR does not beat")
def test_zeros_at_night_do_not_let_a_glitch_through():
    hours = pd.date_range("2024-01-01", periods=504, freq="h")
    sun = 100 * np.maximum(np.sin((hours.hour.to_numpy() - 6) * np.pi / 12), 0).round(3)
    power = sun * np.random.default_rng(0).normal(1, 0.03, 504)
    power[468] = 1e5
    found = wm.forecast(pd.DataFrame({"hour": hours, "power": power})[:480])
    assert np.abs(found.values - sun[480:]).max() < 15
