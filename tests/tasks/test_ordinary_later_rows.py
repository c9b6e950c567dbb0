"""A saved outlier model does not flag rows only because they come later."""

import numpy as np
import pandas as pd

import widemargin as wm


def invoices():
    rng = np.random.default_rng(0)
    return pd.DataFrame(
        {
            "invoice": 1000 + rng.integers(1, 4, 1200).cumsum(),
            "date": pd.date_range("2024-01-01", periods=120).repeat(10),
            "amount": rng.lognormal(4, 0.5, 1200).round(2),
        }
    )


def test_a_number_that_rises_with_the_dates_is_left_out_unless_its_kind_is_given():
    early, late = invoices()[:600], invoices()[600:]
    assert wm.outliers(early).model.outliers(late).flags.mean() < 0.06
    assert wm.outliers(early, kinds={"invoice": "number"}).model.outliers(late).flags.mean() > 0.5


def test_a_number_by_which_the_table_is_sorted_is_kept():
    table = invoices()
    table.loc[5, "amount"] = 1e5
    assert "amount" in wm.outliers(table.sort_values("amount")).reasons[1199]


def test_a_rising_number_is_kept_where_there_is_nothing_else_to_score():
    table = pd.DataFrame({"year": range(1970, 2020), "output": 1.03 ** np.arange(50)})
    table.loc[49, "output"] = 90
    assert list(wm.outliers(table).reasons) == [49]


def test_a_meter_is_scored_by_its_rise(tmp_path):
    used = np.random.default_rng(0).gamma(9, 1, 1400)
    used[1200] = 80
    table = pd.DataFrame({"when": pd.date_range("2024", periods=1400, freq="h")})
    table["meter"] = used.cumsum()
    wm.save(wm.outliers(table[:1000], time="when", rate=0.01), tmp_path / "meter.wm")
    model = wm.load(tmp_path / "meter.wm")
    found = model.outliers(table[1000:])
    assert found.flags.mean() < 0.06
    expected = table.meter[1199] + np.quantile(used[1:1000], [0.05, 0.95])
    np.testing.assert_allclose(found.reasons[200]["meter"].usual, expected)
    np.testing.assert_allclose(model.outliers(table[1235:1301]).scores[-1], found.scores[300])


def test_a_count_that_starts_again_each_day_is_no_running_total():
    used = np.random.default_rng(0).gamma(9, 1, (12, 96))
    table = pd.DataFrame({"when": pd.date_range("2024", periods=used.size, freq="15min")})
    found = wm.outliers(table.assign(today=used.cumsum(axis=1).ravel()), time="when")
    assert found.model.scales.totals == ()


def test_a_month_of_many_sensors_does_not_make_later_windows_strange():
    table = pd.DataFrame(np.random.default_rng(0).normal(size=(2200, 10))).add_prefix("sensor")
    table["when"] = pd.date_range("2024", periods=2200, freq="h")
    assert wm.outliers(table[:700], time="when").model.outliers(table[700:]).flags.mean() < 0.08
