"""Values keep their meaning, in training and in later files."""

import datetime as dt
import zipfile

import numpy as np
import pandas as pd
import pytest
from reading import cells, read

import widemargin as wm
from widemargin.base.plain_data import from_data, to_data
from widemargin.features.features import Features
from widemargin.tables.dataset import read_chunks
from widemargin.tables.parsing.schema import Schema
from widemargin.tasks.table.task_guess import has_classes

pytestmark = pytest.mark.filterwarnings("ignore:.*(almost perfectly|no better than the baseline)")

ROWS = 240
NOW = dt.date.today().year


def draw(values, rows=ROWS, seed=0):
    return np.random.default_rng(seed).choice(np.array(list(values), object), rows)


def noise(rows=ROWS, seed=1):
    return np.random.default_rng(seed).normal(size=rows)


@pytest.fixture(params=["file", "frame"])
def source(request, write):
    def source(columns, name="data.csv"):
        frame = pd.DataFrame(columns)
        return frame if request.param == "frame" else write(frame.to_csv(index=False), name)

    return source


def column_of(values, name="c", **options):
    table = {name: list(values), "z": noise(len(values), 2), "y": noise(len(values))}
    return read(table, "y", **options).inputs[name]


def later(dataset, columns, **more):
    schema = from_data(Schema, to_data(dataset.schema))
    return next(read_chunks(columns, schema, columns=list(columns), **more))


def reloaded(model, folder):
    wm.save(model, folder / "model.wm")
    return wm.load(folder / "model.wm")


@pytest.mark.parametrize(
    "effects",
    [
        {"2.1": 0, "2.10": 9, "2.2": 4},
        {"3.5": 0, "3.50": 9, "4.1": 4},
        {"03": 0, "3": 9, "04": 4, "4": 1},
        {"008.4": 0, "038.9": 9, "250.01": 4},
        {"mS": 0, "MS": 9, "S": 4},
        {"BB": 0, "Bb": 9, "bb": 4},
        {"g": 0, "G": 9, "h": 4},
        {"Turkey": 0, "turkey": 9, "Chile": 4},
        {"NA": 0, "": 9, "EMEA": 4, "LATAM": 2},
        {"N/A": 0, "": 9, "good": 4},
    ],
    ids=" ".join,
)
def test_categories_that_differ_stay_apart(source, tmp_path, effects):
    values = draw(effects)
    y = np.array([effects[value] for value in values]) + 0.1 * noise()
    model = wm.fit(source({"c": values, "z": noise(seed=2), "y": y}), model="linear")
    found = reloaded(model, tmp_path).predict(source({"c": list(effects), "z": 0}, "new.csv"))
    np.testing.assert_allclose(found, list(effects.values()), atol=0.1)


@pytest.mark.parametrize(
    ("values", "features"),
    [
        (["Male", "male", "Female"], 2),
        (["M", "m", "F", "f"], 2),
        (["PhD", "PHD", "phd", "BSc"], 2),
        (["True", "False", "1", "0", "TRUE"], 2),
        (["red", "blue", "NA", ""], 3),
        (["1", "1.0", "+1", "2", "3+"], 3),
        (["1.5", "1.50", "2.5", "2.50", "3.25"], 1),
    ],
    ids=str,
)
def test_spellings_of_one_value_meet(values, features):
    dataset = read({"c": draw(values), "y": noise()})
    assert Features.learn(dataset.inputs).width == features


def test_two_styles_from_two_sources_meet_though_their_rows_differ():
    sexes = [*draw(["Male", "Female"]), *draw(["male", "female"])]
    dataset = read({"sex": sexes, "y": np.append(noise(), 5 + noise())})
    assert Features.learn(dataset.inputs).width == 2


@pytest.mark.parametrize(
    "labels",
    [
        ["7.1", "7.10", "7.2"],
        ["3.9", "3.10", "3.11"],
        ["2.1", "2.10", "2.1.4"],
        ["05", "5", "6"],
        ["001.1", "020.5", "300.4"],
        ["e", "E", "f"],
        ["TT", "Tt", "tt"],
    ],
    ids=str,
)
def test_labels_come_back_as_typed(source, labels):
    which = np.arange(90) % 3
    table = source({"x": which + 0.05 * noise(90), "y": np.array(labels)[which]})
    model = wm.fit(table, model="logistic")
    assert model.predict(table).tolist() == np.array(labels)[which].tolist()
    assert model.evaluate(table)["accuracy"] == 1


@pytest.mark.parametrize("trained", [(False, True), (0, 1), ("no", "yes"), ("FALSE", "TRUE")])
def test_flags_meet_in_any_spelling(source, trained):
    flags = noise(60) > 0

    def table(pair):
        values = [pair[flag] for flag in flags.tolist()]
        return source({"flag": values, "z": noise(60, 2), "y": values})

    model = wm.fit(table(trained), model="logistic")
    wanted = model.predict_proba(table(trained))
    for pair in (False, True), (0, 1), (0.0, 1.0), ("No", "Yes"):
        np.testing.assert_allclose(model.predict_proba(table(pair)), wanted)
        assert model.evaluate(table(pair))["accuracy"] == 1


def test_true_is_no_number_in_a_column_that_was_no_flag():
    with pytest.raises(ValueError, match="'True' is not a finite number"):
        later(read({"c": [1, 2, 1], "y": [0, 1, 0]}), {"c": ["True"]})


def scattered(values, rows=600):
    """Each value has a centre of its own, in no order."""
    which = np.arange(rows) % len(values)
    return 3 * noise(len(values), 5)[which] + noise(rows), np.array(values)[which]


def rising(values, rows=600):
    which = np.arange(rows) % len(values)
    return which + noise(rows), np.array(values)[which]


def counts():
    x = noise(600)
    return x, np.round(np.exp(2 + 0.3 * x + 0.15 * noise(600, 3))).astype(int).clip(0, 24)


@pytest.mark.parametrize(
    ("name", "columns", "are_classes"),
    [
        ("y", rising(range(10)), True),
        ("y", rising([1, 2, 3]), True),
        ("income", rising([1, 2, 3]), True),
        ("price_range", rising(range(4)), True),
        ("y", rising([1, 2, 3, 4, 99]), True),
        ("y", scattered(range(1, 27)), True),
        ("y", scattered([200, 301, 404, 418, 500, 503]), True),
        ("y", (np.arange(600) % 15 + 0.05 * noise(600), np.arange(600) % 15), True),
        ("product_code", scattered(range(100, 140)), True),
        ("y", rising([15, 20, 35, 50, 75, 90]), False),
        ("y", rising(range(18, 40)), False),
        ("y", rising(range(21)), False),
        ("y", scattered(range(95, 600, 25)), False),
        ("y", counts(), False),
        ("y", (noise(600, 9), counts()[1]), False),
        ("rent", scattered([450, 600, 975]), False),
        ("num_visits", rising(range(6)), False),
        ("driving_range", rising(range(200, 260)), False),
    ],
)
def test_whole_numbers_are_classes_or_amounts(name, columns, are_classes):
    assert has_classes(read({"x": columns[0], name: columns[1]})) is are_classes


@pytest.mark.parametrize(
    ("name", "is_ordered", "kind"),
    [
        ("ZipCode", True, "category"),
        ("area_code", True, "category"),
        ("c", False, "category"),
        ("c", True, "number"),
        ("salary", False, "number"),
        ("lines_of_code", True, "number"),
    ],
)
def test_numeric_codes_are_categories(source, name, is_ordered, kind):
    codes, which = np.sort(draw(range(10_000, 99_999), 30)).astype(int), np.arange(ROWS) % 30
    y = (which if is_ordered else 10 * noise(30, 3)[which]) + noise()
    assert read(source({name: codes[which], "y": y})).inputs[name].kind == kind


@pytest.mark.parametrize(
    ("name", "typed", "seconds"),
    [
        ("c", ["26:00:01", "3:10:00"], [93_601, 11_400]),
        ("c", ["58:30", "1:02:10", "-0:05"], [3510, 3730, -5]),
        ("c", ["1:02.5", "58.25", "1:10.0"], [62.5, 58.25, 70]),
        ("call_duration", ["03:15", "12:00"], [195, 720]),
        ("c", ["1h 30m", "45m", "2h"], [5400, 2700, 7200]),
        ("c", ["90 min", "2 hours", "1 day"], [5400, 7200, 86_400]),
        ("c", ["PT1H5M", "PT20S", "P1DT1S"], [3900, 20, 86_401]),
        ("c", ["2 days 03:00:00", "-1 days +23:00:00", "1 day, 0:00:01"], [183_600, -3600, 86_401]),
    ],
    ids=str,
)
def test_durations_are_seconds(name, typed, seconds):
    dataset = read({name: typed, "y": noise(len(typed))})
    assert cells(dataset.inputs[name]) == seconds
    assert cells(later(dataset, {name: ["0:07"]}).inputs[name]) == [7]
    answers = read({"x": noise(len(typed)), name: typed})
    assert answers.target.numbers().tolist() == seconds


def test_times_of_day_and_other_units_are_no_durations():
    assert column_of([f"{hour}:15" for hour in range(24)], "start").kind == "date"
    assert cells(column_of(["5 m", "12 m"])) == [5, 12]


@pytest.mark.parametrize(
    ("name", "first", "last"),
    [
        ("dob", NOW - 85, NOW - 1),
        ("BirthDate", NOW - 108, NOW - 65),
        ("hired", NOW - 70, NOW - 20),
        ("built", NOW - 76, NOW - 70),
        ("ordered", NOW - 4, NOW),
        ("c", NOW + 1, NOW + 9),
        ("c", NOW - 10, NOW + 25),
        ("maturity", NOW + 15, NOW + 40),
    ],
)
def test_two_digit_years_get_their_century(name, first, last):
    days = [dt.date(year, 1, 13) for year in range(first, last + 1)]
    dataset = read({name: [f"{day:%d/%m/%y}" for day in days], "y": noise(len(days))})
    assert dataset.inputs[name].values.astype("M8[D]").tolist() == days
    in_full = read({name: list(map(str, days)), "y": noise(len(days))})
    for trained in dataset, in_full:
        for day in days[0], days[-1]:
            found = later(trained, {name: [f"{day:%d-%b-%y}"]}).inputs[name]
            assert found.values.astype("M8[D]").tolist() == [day]


@pytest.mark.parametrize("mark", ".,")
def test_whole_numbers_below_a_thousand_show_what_the_mark_is(mark):
    values = [815, 1204, 377, 12_650, 960, 3001]
    dataset = read({"c": [f"{v:,}".replace(",", mark) for v in values], "y": noise(6)})
    assert cells(dataset.inputs["c"]) == values
    assert cells(later(dataset, {"c": [f"4{mark}100"]}).inputs["c"]) == [4100]


def test_a_mark_that_may_part_thousands_is_not_guessed_at():
    with pytest.raises(ValueError, match=r"'1\.204' could have .* --decimal"):
        column_of(["815", "1.204"])
    assert cells(column_of(["815", "1.204"], decimal=".")) == [815, 1.204]
    assert cells(column_of(["815", "1.204", "2.5"])) == [815, 1.204, 2.5]
    assert cells(column_of(["0", "1.204", "2", "3.125"])) == [0, 1.204, 2, 3.125]


AGES, ANSWERS = list(range(18, 90)), [1, 2, 3, 4, 5] * 8


@pytest.mark.parametrize(
    ("name", "values", "codes", "are_gaps"),
    [
        ("c", AGES, [999] * 3, True),
        ("c", AGES, [-999], True),
        ("c", AGES, [-1] * 3, True),
        ("c", [*AGES, 97, 98, 99], [999] * 3, True),
        ("c", ANSWERS, [97, 98, 99, 99], True),
        ("c", ANSWERS, [-9, -9, 99, 99, 99], True),
        ("c", range(-20, 40), [-99.9] * 2, True),
        ("c", range(600, 2000, 20), [-200] * 5, True),
        ("c", range(1990, 2020), [9999] * 2, True),
        ("c", AGES, [99] * 5, False),
        ("c", range(0, 900, 7), [999] * 5, False),
        ("c", range(300), [-1] * 50, False),
        ("c", [0, 1] * 20, [-1] * 20, False),
        ("c", [0, 100, 200] * 9, [-100] * 9, False),
        ("c", [49, 99, 149, 199] * 9, [999] * 9, False),
        ("price", range(100, 400, 7), [999] * 5, False),
        ("profit", range(5, 300, 7), [-100] * 9, False),
    ],
    ids=lambda value: str(value)[:24],
)
def test_a_code_far_outside_the_range_is_a_gap(name, values, codes, are_gaps):
    typed = [*values, *codes]
    wanted = [*values, *[None] * len(codes)] if are_gaps else typed
    assert cells(column_of(typed, name)) == wanted
    assert cells(column_of(typed, name, gap_codes=False)) == typed


@pytest.mark.filterwarnings("ignore:.*left out .* for having no 'y'")
def test_a_model_remembers_its_gap_codes(source, tmp_path):
    x = 20 + noise()
    table = pd.DataFrame({"x": x, "z": noise(seed=2), "y": 2 * x})
    table.loc[::10, "x"], table.loc[::7, "y"] = np.nan, np.nan
    clean = wm.fit(table, model="linear")
    model = reloaded(wm.fit(source(table.fillna(-999)), model="linear"), tmp_path)
    np.testing.assert_allclose(model.predict(table[:1].fillna(-999)), clean.predict(table[:1]))
    assert model.evaluate(table.fillna(-999))["r2"] == pytest.approx(clean.evaluate(table)["r2"])


def test_a_doubtful_code_in_the_target_is_refused():
    y = [*range(0, 900, 9), -200, -200]
    with pytest.raises(ValueError, match=r"'-200' recurs .* --no-gap-codes or --missing=-200"):
        read({"x": noise(len(y)), "y": y})


@pytest.mark.parametrize(
    ("usual", "other", "number"),
    [
        ("{}", "<5", 5),
        ("{}", ">= 100", 100),
        ("{}", "ND", None),
        ("{} mg", "trace", None),
        ("{} mpg", "31 km/kg", 31),
        ("{} kg", "31.5 lb", 31.5),
        ("${}", "€31", 31),
    ],
)
@pytest.mark.parametrize("share", [0.05, 0.6])
def test_another_spelling_keeps_its_number_and_its_mark(source, usual, other, number, share):
    x, is_other = (20 + 3 * noise()).round(1), np.arange(ROWS) < share * ROWS
    typed = np.where(is_other, other, [usual.format(value) for value in x])
    table = source({"c": typed, "z": noise(seed=2), "y": np.where(is_other, 4.5, x)})
    assert cells(read(table).inputs["c"])[0] == number
    model = wm.fit(table, model="linear")
    new = {"c": [other, usual.format(22)], "z": [0, 0]}
    np.testing.assert_allclose(model.predict(new), [4.5, 22], atol=1e-6)
    assert list(wm.explain(model, new).feature_names) == ["c", "z"]


def test_a_later_file_may_bring_a_sign_but_not_a_unit():
    model = wm.fit({"c": [f"{n} kg" for n in range(30)], "y": 2.5 * np.arange(30)}, model="linear")
    with pytest.warns(UserWarning, match="never saw, in 1 row: '<'"):
        assert model.predict({"c": "<4 kg"}) == pytest.approx(10)
    with pytest.raises(ValueError, match="'4 lb' is not a finite number in 'kg'"):
        model.predict({"c": "4 lb"})


def test_seats_are_no_numbers():
    assert column_of(draw(f"{n}{s}" for n in range(1, 30) for s in "ABC")).kind == "category"


def card(number):
    digits = f"4{number:014}"
    total = sum(sum(divmod(int(d) * (2 - k % 2), 10)) for k, d in enumerate(digits))
    return f"{digits}{-total % 10}"


@pytest.mark.parametrize(
    ("name", "spell"),
    [
        ("c", "ann{}@mail.example.org".format),
        ("c", "Ann Lee <ann{}@example.org>".format),
        ("c", "(415) 555-01{}".format),
        ("c", "+44 20 7946 00{}".format),
        ("c", "192.0.2.{}".format),
        ("c", "2001:db8::{}".format),
        ("c", "078-05-11{}".format),
        ("c", "DE893704004405320130{}".format),
        ("c", card),
        ("phone", "07700900{}".format),
        ("account_no", "31926{}8".format),
        ("customer_name", "Ann Lee{}".format),
    ],
)
def test_personal_details_are_left_out(source, name, spell):
    table = {name: draw(map(spell, range(10, 40))), "z": noise(seed=2), "y": noise()}
    assert Features.learn(read(source(table)).inputs).columns == ["z"]


@pytest.mark.parametrize(
    ("name", "values"),
    [("phone", ["yes", "no"]), ("version", ["10.0.1.2", "11.2.0.4"]), ("mobile_users", [3e6, 4e7])],
)
def test_a_personal_name_or_shape_alone_leaves_nothing_out(name, values):
    assert not column_of(draw(values), name).type.left_out


def test_stray_addresses_are_not_saved(tmp_path):
    contacts = draw(["post", "post", "none", "visit", "quentin@example.org", "+1 415 555 0100"])
    notes = [f"ask quentin@example.org about {word} {k}" for k, word in enumerate(contacts)]
    model = wm.fit({"how": contacts, "note": notes, "y": noise()}, model="linear")
    wm.save(model, tmp_path / "model.wm")
    with zipfile.ZipFile(tmp_path / "model.wm") as archive:
        content = b"".join(map(archive.read, archive.namelist()))
    assert b"visit" in content
    assert b"quentin" not in content
    assert b"555 0100" not in content
