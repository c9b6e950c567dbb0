import numpy as np
import pandas as pd
import polars as pl
import pytest
from reading import contents, read

import widemargin as wm
from widemargin.tables.dataset import read_chunks

FIGURES = ["units", "takings"]


def shops(rows=48, seed=0):
    rng = np.random.default_rng(seed)
    units = rng.integers(5, 400, rows)
    return pd.DataFrame(
        {
            "zone": np.repeat(["Hill", "Port", "Vale", "Moor"], rows // 4),
            "line": rng.choice(["food", "toys", "tools"], rows),
            "units": units,
            "takings": (units * rng.uniform(8, 12, rows)).round(2),
        }
    )


def report(table, label, how="sum", *, above=False, column="zone", last="Grand Total"):
    def summary(rows, text):
        return pd.DataFrame([{column: text, **rows[FIGURES].agg(how).round(2)}])

    blocks = []
    for zone, rows in table.groupby("zone", sort=False):
        blocks += [rows, summary(rows, label.format(zone))][:: -1 if above else 1]
    return pd.concat([*blocks, summary(table, last)], ignore_index=True)[list(table)]


def rolled_up(table):
    sums = table.groupby("line", as_index=False)[FIGURES].sum().assign(zone="All")
    return pd.concat([table, sums]).sample(frac=1, random_state=0)


SHOPS = shops()
REPORTS = {
    "subtotal": report(SHOPS, "Subtotal", last="Total"),
    "excel": report(SHOPS, "{} Total"),
    "excel's averages": report(SHOPS, "{} Average", "mean", last="Grand Average"),
    "one word for both levels": report(SHOPS, "TOTAL", last="TOTAL"),
    "above their rows": report(SHOPS, "Total {}:", above=True),
    "in the second column": report(SHOPS, "Sub-total", column="line"),
    "german": report(SHOPS, "{} Ergebnis", last="Gesamtergebnis"),
    "in any order": rolled_up(SHOPS),
}


@pytest.mark.parametrize("form", ["file", "pandas", "polars"])
@pytest.mark.parametrize("table", REPORTS.values(), ids=REPORTS)
def test_totals_are_no_examples_but_are_predicted(write, table, form):
    given = write(table.to_csv(index=False, sep=";", decimal=","))
    given = {"file": given, "pandas": table, "polars": pl.from_pandas(table)}[form]
    with pytest.warns(UserWarning, match=f"left out {len(table) - 48} rows with a total"):
        data = read(given)
    assert sorted(contents(data)["units"]) == sorted(SHOPS.units)
    with pytest.warns(UserWarning, match="left out"):
        assert sum(map(len, read_chunks(given, data.schema, needs_target=True))) == 48
    with pytest.warns(UserWarning, match="found"):
        assert sum(map(len, read_chunks(given, data.schema))) == len(table)


@pytest.mark.parametrize("how", ["sum", "mean"])
@pytest.mark.parametrize("index", [["zone"], ["zone", "line"]])
def test_the_margins_of_a_pivot_table(write, how, index):
    pivot = shops(200).iloc[15:].pivot_table(FIGURES, index, aggfunc=how, margins=True)
    for given in pivot, pivot.reset_index(), write(pivot.to_csv()):
        with pytest.warns(UserWarning, match="left out 1 row .* 'All'"):
            assert contents(read(given, "takings"))["units"] == pytest.approx(
                list(pivot.units[:-1])
            )


def test_labels_among_years(write):
    table = report(SHOPS.assign(zone=np.repeat([2019, 2020, 2021, 2022], 12)), "{} Total")
    with pytest.warns(UserWarning, match="left out 5 rows"):
        schema = read(path := write(table.to_csv(index=False))).schema
    with pytest.warns(UserWarning, match="found 5 rows"):
        [chunk] = read_chunks(path, schema)
    assert contents(chunk)["zone"][11:14] == [2019, None, 2020]


@pytest.mark.parametrize("label", ["All", "Total", "Average", "Colgate Total"])
def test_a_category_of_that_name_is_data(label):
    for seed in range(60):
        rng, rows = np.random.default_rng(seed), [12, 60, 600][seed % 3]
        table = pd.DataFrame({"kind": rng.choice([label, "b", "c"][: 2 + seed % 2], rows)})
        table["serial"] = 5000 + 3 * np.arange(rows)
        table["y"] = rng.integers(0, 4, rows) if seed % 4 else rng.uniform(90, 110, rows)
        assert len(read(table)) == rows


def test_a_category_of_that_name_beside_real_totals():
    table = report(SHOPS.replace({"toys": "All"}), "Subtotal")
    with pytest.warns(UserWarning, match="left out 5 rows"):
        assert contents(read(table))["units"] == list(SHOPS.units)


def test_a_folder_is_fitted_without_its_totals(tmp_path):
    table = report(shops(400), "Subtotal").assign(v=lambda t: [[x / 2, 1.0] for x in t.units])
    table.to_parquet(tmp_path / "a.parquet")
    with pytest.warns(UserWarning, match="left out 5 of 405 rows"):
        model = wm.fit(tmp_path, model="linear", kinds={"units": "ignore"}, n_jobs=1)
    assert model.summary_["rows_fitted"] == 400
    rows = table.dropna()
    assert np.corrcoef(model.predict(rows), rows.takings)[0, 1] > 0.9
