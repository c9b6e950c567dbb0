"""Coefficient tables of table models, against statsmodels' formula interface."""

import json
import re
import warnings
import zipfile

import numpy as np
import pandas as pd
import pytest
import statsmodels.api as sm
import statsmodels.formula.api as smf
from numpy.testing import assert_allclose
from typer.testing import CliRunner

import widemargin as wm
from widemargin.cli.app import app

TERMS = "size + C(area) + income"


def houses(rows=400, seed=0):
    random = np.random.default_rng(seed)
    table = pd.DataFrame(
        {
            "size": random.normal(100, 20, rows).round(1),
            "area": random.choice(["north", "centre", "south"], rows, p=[0.5, 0.2, 0.3]),
            "income": random.lognormal(10, 1.2, rows).round(),  # a tail that the model tames
            "agent": [f"A{k:02}" for k in random.integers(40, size=rows)],
            "n": random.integers(1, 5, rows),
        }
    )
    own = random.normal(size=40)[table.agent.str[1:].astype(int)]
    signal = (table["size"] - 100) / 25 + (table.area == "south") + own / 2
    noise = random.normal(size=rows) * table["size"] / 100
    table["price"] = (300 + 40 * (signal + noise)).round(2)
    table["sold"] = (signal + random.logistic(size=rows) > 0.3).astype(int)
    table["grade"] = np.array(["a", "b", "c"])[np.digitize(signal + 2 * noise, [-0.7, 1])]
    return table


ALL = houses()


def with_target(target, *more):
    return ALL[["size", "area", "income", *more, target]].copy()


def fitted(table, **options):
    model = "linear" if table.columns[-1] == "price" else "logistic"
    options = {"model": model, "group": False, "time": False} | options
    return wm.fit(table, target=table.columns[-1], **options)


def our_name(name):
    return re.sub(r"C\((\w+).*\[T\.(.*)\]", r"\1 = \2", name).replace("Intercept", "intercept")


def assert_same(found, theirs, *, whole=True):
    names = [our_name(name) for name in theirs.params.index]
    assert not whole or sorted(found.names) == sorted(names)
    ours = found.to_frame().loc[names]
    assert_allclose(ours.coef, theirs.params, rtol=1e-6)
    assert_allclose(ours.std_error, theirs.bse, rtol=1e-6)
    assert_allclose(ours.p_value, theirs.pvalues, rtol=1e-4, atol=1e-300)
    assert_allclose(ours[["low", "high"]], theirs.conf_int(1 - found.level), rtol=1e-5)


def clustered(groups):
    return {"cov_type": "cluster", "cov_kwds": {"groups": pd.factorize(groups)[0]}, "use_t": True}


def logit(formula, table, **options):
    return smf.logit(formula, table).fit(disp=False, tol=1e-12, **options)


def command(*words, **options):
    return CliRunner().invoke(app, list(map(str, words)), catch_exceptions=False, **options)


@pytest.fixture(scope="module")
def line():
    return fitted(with_target("price"))


@pytest.fixture(scope="module")
def odds():
    return fitted(with_target("sold"))


@pytest.mark.parametrize(("errors", "theirs"), [(None, "HC3"), ("classical", "nonrobust")])
def test_least_squares(line, errors, theirs):
    found = wm.summarize(line, ALL, errors=errors, level=0.9)
    expected = smf.ols(f"price ~ {TERMS}", ALL).fit(cov_type=theirs, use_t=True)
    assert_same(found, expected)
    assert found.r2 == pytest.approx(expected.rsquared)
    assert (found.references, found.odds_ratio) == ({"area": "centre"}, None)
    assert "area = north (against centre)" in str(found)


@pytest.mark.parametrize(("errors", "theirs"), [(None, "HC0"), ("classical", "nonrobust")])
def test_odds_ratios_are_free_of_the_penalty_and_the_class_weights(errors, theirs):
    model = fitted(with_target("sold"), parameters={"C": 0.01, "class_weight": {1: 5}})
    found = wm.summarize(model, ALL, errors=errors)
    expected = logit(f"sold ~ {TERMS}", ALL, cov_type=theirs)
    assert_same(found, expected)
    size = found.to_frame().loc["size", ["odds_ratio", "odds_low", "odds_high"]]
    assert_allclose(size, np.exp([expected.params["size"], *expected.conf_int().loc["size"]]))
    assert "odds of '1' against '0'" in found.notes[2]


def test_errors_are_clustered_by_the_models_group_or_by_another(line, odds):
    model = fitted(with_target("price", "agent"), group="agent")
    expected = smf.ols(f"price ~ {TERMS}", ALL).fit(**clustered(ALL.agent))
    assert_same(found := wm.summarize(model, ALL), expected)
    assert "clustered by 'agent', in 40 groups" in str(found)
    assert_allclose(model.summary_["coefficients"]["std_error"], found.std_error)
    assert_same(wm.summarize(line, ALL, group="Agent"), expected)
    expected = logit(f"sold ~ {TERMS}", ALL, **clustered(ALL.agent))
    assert_same(wm.summarize(odds, ALL, group="agent"), expected)
    expected = smf.ols(f"price ~ {TERMS} + C(agent)", ALL).fit()
    assert_same(wm.summarize(model, ALL, group=False, errors="classical"), expected)


def test_clustering_by_a_column_of_the_model_keeps_its_fixed_effects():
    model = fitted(with_target("price", "agent"))
    found, plain = wm.summarize(model, ALL, group="agent"), wm.summarize(model, ALL)
    assert found.names == plain.names
    assert_allclose(found.coef, plain.coef)
    expected = smf.ols(f"price ~ {TERMS} + C(agent)", ALL).fit(**clustered(ALL.agent))
    errors = found.to_frame().std_error
    assert_allclose(errors[["size", "income"]], expected.bse[["size", "income"]])
    # Each agent's residuals sum to zero, so statsmodels' errors of these are far too small.
    assert errors.filter(like="agent =").isna().tolist() == [True] * 39


def test_clustering_by_another_column_does_not_bring_back_the_models_group():
    model = fitted(with_target("price", "agent"), group="agent")
    expected = smf.ols(f"price ~ {TERMS}", ALL).fit(**clustered(ALL.n))
    assert_same(wm.summarize(model, ALL, group="n"), expected)


def test_the_title_names_the_class_whose_odds_it_gives(odds):
    assert "of 'sold' ('1' against '0') on 400 rows" in wm.summarize(odds, ALL).title
    assert "('0' against '1')" in wm.summarize(odds, ALL, reference={"sold": 1}).title


def test_an_amount_that_was_found_to_mark_groups_keeps_its_effect():
    random = np.random.default_rng(0)
    volume, make = random.choice(2000, 40, replace=False) + 900, np.arange(400) // 10
    table = pd.DataFrame({"volume": volume[make], "width": random.normal(size=40)[make]})
    table[[f"x{k}" for k in range(8)]] = random.normal(size=(40, 8))[make]
    table["price"] = table.volume / 200 + random.normal(size=40)[make] + random.random(400) / 9
    found = wm.summarize(wm.fit(table, model="linear"), table)
    formula = "price ~ " + " + ".join(table.columns[:-1])
    assert_same(found, smf.ols(formula, table).fit(**clustered(table.volume)))


@pytest.mark.parametrize(("name", "values"), [("site", [*"abcdef"]), ("batch", range(6))])
def test_a_few_values_that_were_taken_for_groups_keep_their_effect(name, values):
    random = np.random.default_rng(0)
    arm = random.integers(6, size=600)
    table = pd.DataFrame({name: np.array(values)[arm], "age": random.normal(size=600) + arm / 4})
    table["gain"] = np.array([0, 6, 2, 9, 5, 12])[arm] + 9 * table.age + random.normal(size=600)
    model = wm.fit(table, model="linear")
    assert model.summary_["validation"]["detected"] == [name]
    if name == "site":
        expected = smf.ols("gain ~ C(site) + age", table).fit(cov_type="HC3", use_t=True)
    else:
        expected = smf.ols("gain ~ batch + age", table).fit(**clustered(arm))
    assert_same(found := wm.summarize(model, table), expected)
    assert_allclose(model.summary_["coefficients"]["std_error"], found.std_error)


def test_many_detected_groups_are_left_out_and_cluster_the_errors():
    table = with_target("price", "agent")
    table["price"] += 9 * table.agent.str[1:].astype(int)
    expected = smf.ols(f"price ~ {TERMS}", table).fit(**clustered(table.agent))
    assert_same(wm.summarize(fitted(table, group=None), table), expected)


def test_groups_may_be_personal_details():
    table = with_target("price", "agent").assign(agent=ALL.agent + "@example.com")
    model = fitted(table, group="agent")
    expected = smf.ols(f"price ~ {TERMS}", ALL).fit(**clustered(ALL.agent))
    assert_same(found := wm.summarize(model, table), expected)
    assert_allclose(model.summary_["coefficients"]["std_error"], found.std_error)


def test_a_date_is_a_trend_and_its_rows_may_be_correlated():
    table = with_target("price")
    table.insert(0, "day", pd.date_range("2020-03-01", periods=len(table), freq="2D"))
    mixed = table.sample(frac=1, random_state=0)
    found = wm.summarize(fitted(mixed, time="day"), mixed)
    table["day"] = (table.day - pd.Timestamp("2020-01-01")).dt.days / 365.2425
    options = {"maxlags": 5, "use_correction": True}
    model = smf.ols(f"price ~ day + {TERMS}", table)
    assert_same(found, model.fit(cov_type="HAC", cov_kwds=options, use_t=True))
    assert (found.errors, found.units[1]) == ("newey-west", "per year")


def test_weights_are_relative_unless_they_count_observations():
    table = with_target("price", "n")
    model, theirs = fitted(table, weight="n"), smf.wls(f"price ~ {TERMS}", ALL, weights=ALL.n)
    assert_same(wm.summarize(model, table, errors="classical"), theirs.fit())
    # HC3 by its definition: each row's pull on the estimate, had the row been left out.
    A = theirs.wexog
    changes = [
        np.linalg.lstsq(np.delete(A, k, 0), np.delete(theirs.wendog, k))[0] for k in range(len(A))
    ]
    errors = np.sqrt(np.square(changes - theirs.fit().params.to_numpy()).sum(axis=0))
    found = wm.summarize(model, table.assign(n=table.n * 1000)).to_frame()
    assert_allclose(found.std_error[list(map(our_name, theirs.exog_names))], errors, rtol=1e-6)

    repeated = ALL.loc[ALL.index.repeat(ALL.n)]
    expected = smf.ols(f"price ~ {TERMS}", repeated).fit(cov_type="HC3", use_t=True)
    assert_same(wm.summarize(model, table, frequency_weights=True), expected)
    found = wm.summarize(fitted(with_target("sold", "n"), weight="n"), ALL, frequency_weights=True)
    assert_same(found, logit(f"sold ~ {TERMS}", repeated, cov_type="HC0"))


@pytest.mark.parametrize("errors", ["classical", "robust", "clustered"])
def test_several_classes_against_a_chosen_one(errors):
    options = {"errors": errors, "reference": {"grade": "b", "area": "South"}, "group": "agent"}
    found = wm.summarize(fitted(with_target("grade")), ALL, **options).to_frame()
    table = ALL.assign(code=ALL.grade.map({"b": 0, "a": 1, "c": 2}))
    theirs = {"classical": {}, "robust": {"cov_type": "HC0"}, "clustered": clustered(ALL.agent)}
    formula = "code ~ size + C(area, Treatment('south')) + income"
    expected = smf.mnlogit(formula, table).fit(disp=False, tol=1e-12, **theirs[errors])
    for k, label in enumerate("ac"):
        ours = found.loc[[f"{label}: {our_name(name)}" for name in expected.params.index]]
        assert_allclose(ours.coef, expected.params[k], rtol=1e-6)
        assert_allclose(ours.std_error, expected.bse[k], rtol=1e-6)


def test_a_file_as_people_type_it_gives_effects_in_its_own_units(tmp_path):
    table = with_target("price").assign(rate=np.random.default_rng(1).integers(10, 90, 400) / 10)
    typed = table.assign(
        size=table["size"].astype(str) + " kg",
        rate=table.rate.astype(str) + "%",
        area=table.area.where(table.index % 7 > 0, table.area.str.upper()),
    )
    typed.loc[:9, "size"], typed.loc[10:14, "area"], typed.loc[15:19, "size"] = "", "", "<40 kg"
    typed["pool"] = np.where(table.index % 10 == 0, table.index.astype(str), "")
    words = np.random.default_rng(2).choice(
        ["a", "big", "old", "new", "red", "house", "with", "fine", "view"], (400, 9)
    )
    typed["remark"] = [" ".join(each) for each in words]
    typed.to_csv(path := tmp_path / "houses.csv", index=False)
    kinds = {"pool": "number", "remark": "text"}
    model = wm.fit(path, target="price", model="linear", kinds=kinds, group=False)
    found = wm.summarize(model, path, errors="classical")
    assert_same(found, smf.ols(f"price ~ {TERMS} + rate", table[20:]).fit())
    assert (found.units[1], found.units[-1]) == ("per kg", "per percentage point")
    notes = " ".join(found.notes)
    assert "Left out 20 of 400 rows, for having no exact value of 'size', 'area'" in notes
    assert "'remark' (free text); 'pool' (360 gaps" in notes


def test_a_transformed_target_still_gives_effects_in_its_units():
    table = with_target("price").assign(price=np.exp(ALL.price / 50))
    model = wm.fit(table, group=False)
    assert model.summary_["target_power"] != 1
    found = wm.summarize(model, table, errors="classical")
    assert_same(found, smf.ols(f"price ~ {TERMS}", table).fit())
    assert "transforms the target" in found.notes[-1]


def test_collinear_columns_have_no_estimates_and_the_others_keep_theirs():
    table = with_target("price")
    table.insert(0, "feet", table["size"] * 10.75)
    with pytest.warns(UserWarning, match="Collinear or constant columns: feet, size"):
        found = wm.summarize(fitted(table), table)
    assert np.isnan([found.coef[1:3], found.std_error[1:3]]).all()
    expected = smf.ols(f"price ~ {TERMS}", ALL).fit(cov_type="HC3")
    assert found.std_error[-1] == pytest.approx(expected.bse["income"])


@pytest.mark.parametrize("name", ["west", "airport"])  # the second would be the reference
def test_a_value_with_one_class_has_no_odds_ratio_and_the_others_hold(odds, name):
    table = with_target("sold")
    table.loc[:11, ["area", "sold"]] = name, 1
    with pytest.warns(UserWarning, match=f"No finite estimate exists for area = {name}:"):
        found = wm.summarize(odds, table)
    assert_same(found, logit(f"sold ~ {TERMS}", table[12:], cov_type="HC0"), whole=False)
    assert found.to_frame().loc[f"area = {name}", "coef":].isna().all()


def test_a_value_that_lacks_one_of_three_classes():
    table = with_target("grade")
    table.loc[(table.area == "north") & (table.grade == "c"), "grade"] = "b"
    with pytest.warns(UserWarning, match="No finite estimate"):
        found = wm.summarize(fitted(table), table, errors="classical")
    assert found.separated == ["c: area = north"]
    model = smf.mnlogit(f"code ~ {TERMS}", table.assign(code=pd.factorize(table.grade, True)[0]))
    expected = model.fit(disp=False, maxiter=18, warn_convergence=False)
    ours = found.to_frame().loc[["b: size", "c: size"]]
    assert_allclose(ours.coef, expected.params.loc["size"], rtol=1e-5)
    assert_allclose(ours.std_error, expected.bse.loc["size"], rtol=1e-5)


def test_a_rare_class_is_not_the_reference():
    table = with_target("grade")
    model, few = fitted(table), table[(table.grade != "a") | (table.index % 16 == 0)]
    assert wm.summarize(model, table).references["grade"] == "a"
    with warnings.catch_warnings(action="ignore"):  # some area may lack so rare a class
        assert wm.summarize(model, few).references["grade"] == few.grade.mode()[0]


def test_complete_separation_names_the_column(odds):
    with pytest.raises(ValueError, match=r"no finite odds ratios exist.*'size'"):
        wm.summarize(odds, ALL.assign(sold=(ALL["size"] > 100).astype(int)))


def test_no_error_is_given_where_the_residuals_cannot_show_it(line):
    table = ALL.copy()
    table.loc[0, "area"] = "island"
    found = wm.summarize(line, table)
    expected = smf.ols(f"price ~ {TERMS}", table[1:]).fit(cov_type="HC3", use_t=True)
    assert_same(found, expected, whole=False)
    assert np.isnan(found.to_frame().p_value["area = island"])
    assert "area = island: one row alone" in str(found)
    table.loc[table.agent == table.agent[0], "area"] = "island"
    found = wm.summarize(line, table, group="agent")
    assert np.isnan(found.std_error).sum() == 1
    assert "area = island: one group alone" in str(found)


def test_many_values_in_many_chunks(tmp_path):
    table = houses(70_000)[["size", "agent", "area", "price"]].sort_values("agent")
    model = fitted(table[::100])
    table.to_csv(tmp_path / "many.csv", index=False)
    expected = smf.ols("price ~ size + C(agent) + C(area)", table).fit(cov_type="HC3", use_t=True)
    assert_same(wm.summarize(model, tmp_path / "many.csv"), expected)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"reference": {"area": "west"}}, "no value 'west'.*'centre', 'north'"),
        ({"reference": {"size": 1}}, "'size', which is no category"),
        ({"errors": "HC9"}, "classical"),
        ({"errors": "clustered"}, "Name it with --group"),
        ({"errors": "newey-west"}, "Fit with --time"),
        ({"group": "agnet"}, "no column 'agnet'"),
        ({"group": "price"}, "is the target"),
        ({"frequency_weights": True}, "fitted with --weight"),
        ({"level": 95}, "between 0 and 1"),
        ({"X": ALL[:4]}, "only 4 rows"),
        ({"X": ALL.assign(agent="A"), "group": "agent"}, "two different values of 'agent'"),
    ],
)
def test_a_request_that_cannot_be_met_says_why(line, options, message):
    with pytest.raises(ValueError, match=message):
        wm.summarize(line, **{"X": ALL} | options)


def test_another_kind_of_model_is_refused():
    with pytest.raises(ValueError, match="--model linear or --model logistic"):
        wm.summarize(fitted(with_target("sold"), model="linear-svm"), ALL)


@pytest.mark.parametrize("errors", ["robust", "clustered"])
def test_an_estimator_has_these_errors_too(errors):
    X, Y = ALL[["size", "income"]], ALL[["price", "sold"]]
    found = wm.summarize(wm.LinearRegression().fit(X, Y), X, Y, errors=errors, group=ALL.agent)
    options = {"cov_type": "HC3"} if errors == "robust" else clustered(ALL.agent)
    expected = [sm.OLS(Y[name], sm.add_constant(X)).fit(**options).bse for name in Y]
    assert_allclose(found.std_error, np.concatenate(expected))


def test_a_saved_model_reports_its_table_but_names_no_rare_value(tmp_path):
    table = with_target("price").replace("north", "<b>north")
    table.loc[0, "area"] = "Quimby Lane"
    wm.save(fitted(table), tmp_path / "m.wm")
    with zipfile.ZipFile(tmp_path / "m.wm") as file:
        assert not any(b"Quimby" in file.read(name) for name in file.namelist())
    wm.report(model := wm.load(tmp_path / "m.wm"), tmp_path / "r.html")
    page, found = (tmp_path / "r.html").read_text(), wm.summarize(model, table)
    assert "area = Quimby Lane" in found.names
    assert f">{found.coef[1]:.6g}<" in page
    assert "area = south (against &lt;b&gt;north)" in page


def test_the_commands(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    with_target("sold").replace("north", "=north").to_csv("houses.csv", index=False)
    expected = logit(f"sold ~ {TERMS}", ALL, cov_type="HC0")
    printed = command("fit", "houses.csv", "--model", "logistic").stdout
    assert f"{np.exp(expected.params['size']):.5g}" in printed
    words = "summarize", "houses.wm", "houses.csv", "--reference", "area=centre"
    figures = json.loads(command(*words, "--json").stdout)
    assert figures["odds_ratio"][1] == pytest.approx(np.exp(expected.params["size"]))
    for _ in range(2):  # its own output may be replaced
        assert "(against centre)" in command(*words, "-o", "effects.csv").stdout
    assert_allclose(pd.read_csv("effects.csv").std_error, figures["std_error"])
    assert "is an input" in command(*words, "-o", "houses.csv").stderr
    assert "COL=VALUE" in command(*words, "--reference", "area").stderr
