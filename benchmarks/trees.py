"""`wm.fit` beside boosted trees, all at their defaults. Needs Linux, catboost and lightgbm.

    python benchmarks/trees.py [tables | large | million | predict | TABLE ...]

The loss is the log loss or the root mean squared error, on rows that no fit saw: a random 30%, or
the latest 30% of a dated table. The trees are told which columns are categories, and get a date as
its day, month and weekday. Each fit has a process of its own, and compiling is not timed.
"""

import multiprocessing
import sys
import warnings
from concurrent.futures import ProcessPoolExecutor
from functools import partial
from typing import NamedTuple

import numpy as np
import pandas as pd
from measure import best_time, geometric_mean, header, row
from reading import peak_megabytes
from workloads import DATA

import widemargin as wm
from widemargin.native.jit import clock

_MOST_TRAINING, _MOST_TEST = 10_000, 8000
_GIVEAWAYS = "UDI", "Product ID", "TWF", "HDF", "PWF", "OSF", "RNF"


class Table(NamedTuple):
    target: str
    file: str = ""  # by default, its own name in the folder "tables"
    date: str = ""


CLASSES = {
    "adult": Table("income", "classification/adult_train.csv.xz"),
    "amazon_access": Table("ACTION"),
    "bank_marketing": Table("deposit"),
    "dry_bean": Table("Class"),
    "german_credit": Table("class"),
    "letter": Table("lettr", "classification/letter.csv.xz"),
    "machine_failures": Table("Machine failure"),
    "online_shoppers": Table("Revenue"),
    "segment": Table("class"),
    "spambase": Table("type", "text/spambase.csv.xz"),
    "telco_churn": Table("Churn"),
    "yeast": Table("class"),
}
TABLES = CLASSES | {
    "abalone": Table("rings", "regression/abalone.csv"),
    "ames_housing": Table("SalePrice"),
    "bike_hourly": Table("cnt", date="dteday"),
    "california": Table("median_house_value", "regression/california_housing.csv.xz"),
    "concrete": Table("strength"),
    "cpu_act": Table("usr", "regression/cpu_act.csv.xz"),
    "diamonds": Table("price", "regression/diamonds.csv.xz"),
    "insurance": Table("charges"),
    "melbourne_housing": Table("Price", date="Date"),
    "used_cars": Table("selling_price"),
    "wine_white": Table("quality"),
}
LARGE = "adult", "amazon_access", "bank_marketing", "california", "diamonds"


class Job(NamedTuple):
    X: pd.DataFrame
    y: pd.Series
    new: pd.DataFrame
    truth: pd.Series
    are_classes: bool


def public(name, most):
    table = TABLES[name]
    frame = pd.read_csv(DATA / (table.file or f"tables/{name}.csv.xz"), skipinitialspace=True)
    frame = frame.drop(columns=list(_GIVEAWAYS), errors="ignore")
    if name == "amazon_access":  # its numbers are codes
        frame = frame.apply(lambda c: c if c.name == table.target else "c" + c.astype(str))
    frame = frame.drop_duplicates().sample(frac=1, random_state=0)
    if table.date:
        frame[table.date] = pd.to_datetime(frame[table.date], dayfirst=name == "melbourne_housing")
        frame = frame.sort_values(table.date, kind="stable")
    cut, y = int(0.7 * len(frame)), frame.pop(table.target)
    train, test = slice(max(cut - most, 0), cut), slice(cut, cut + _MOST_TEST)
    return Job(frame.iloc[train], y.iloc[train], frame.iloc[test], y.iloc[test], name in CLASSES)


def generated(rows, numbers, are_classes):
    """Thresholds, curves and interactions, among some numbers and six categories of any size."""
    random, size = np.random.default_rng(0), rows + 30_000
    x, levels = random.normal(size=(numbers, size)), [4, 12, 30, 50, 1000, 20_000]
    codes = [(random.random(size) ** 1.5 * count).astype(int) for count in levels]
    effects = [random.normal(size=count)[code] for count, code in zip(levels, codes, strict=True)]
    f = x[0] * x[1] + np.sin(2 * x[2]) + 1.5 * (x[3] > 0.5) * (x[4] < 0) + 0.5 * abs(x[5])
    f += 0.7 * effects[0] * x[6] + 0.4 * effects[3] * x[7] + 0.6 * effects[4] + 0.3 * effects[5]
    f += 0.6 * random.normal(size=levels[:2])[codes[0], codes[1]]
    y = pd.Series(
        f + random.logistic(size=size) > 2 if are_classes else f + random.normal(size=size)
    )
    frame = pd.DataFrame(
        dict(zip([f"{chr(97 + k)}_value" for k in range(numbers)], x, strict=True))
    )
    for place, (count, code) in enumerate(zip(levels, codes, strict=True)):
        frame[f"kind_{place}"] = pd.Categorical.from_codes(code, [f"k{k}" for k in range(count)])
    return Job(frame[:rows], y[:rows], frame[rows:], y[rows:], are_classes)


def _for_trees(frame):
    for name in frame.select_dtypes("datetime"):
        when = frame[name].dt
        parts = {"day": (frame[name] - pd.Timestamp(0)).dt.days, "month": when.month}
        frame = frame.drop(columns=name).join(
            pd.DataFrame(parts | {"weekday": when.day_of_week}).add_prefix("_")
        )
    frame = frame.set_axis([f"c{place}" for place in range(frame.shape[1])], axis=1)
    words = frame.select_dtypes(exclude=["number", "bool", "category"])
    return frame.assign(**{name: words[name].fillna("").astype("category") for name in words})


def widemargin(job):
    task = "classification" if job.are_classes else "regression"
    return wm.fit(job.X.assign(_target=job.y), target="_target", task=task), job.new


def catboost(job):
    from catboost import CatBoostClassifier, CatBoostRegressor

    X, kind = _for_trees(job.X), CatBoostClassifier if job.are_classes else CatBoostRegressor
    model = kind(verbose=False, allow_writing_files=False)
    return model.fit(X, job.y, list(X.select_dtypes("category"))), _for_trees(job.new)


def lightgbm(job):
    from lightgbm import LGBMClassifier, LGBMRegressor

    model = (LGBMClassifier if job.are_classes else LGBMRegressor)(verbose=-1)
    return model.fit(_for_trees(job.X), job.y), _for_trees(job.new)


def _measure(contender, make):
    """The loss, the seconds and the peak megabytes."""
    warnings.simplefilter("ignore")
    job, started = make(), clock()
    model, new = contender(job)
    seconds, truth = clock() - started, job.truth.to_numpy()
    if job.are_classes:
        own = model.predict_proba(new) * (truth.astype(str)[:, None] == model.classes_.astype(str))
        loss = -np.log(np.maximum(own.sum(axis=1), 1e-6)).mean()
    else:
        loss = np.sqrt(np.mean((model.predict(new) - truth) ** 2))
    return float(loss), seconds, peak_megabytes()


def measured(contender, make):
    with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as pool:
        return pool.submit(_measure, contender, make).result()


def compare(names, most=_MOST_TRAINING):
    header(
        "Table", "Loss", "Over CatBoost's", "Over LightGBM's", "Seconds", "CatBoost's", "Peak, MB"
    )
    records = []
    for name in names:
        ours, cat, light = (
            measured(c, partial(public, name, most)) for c in (widemargin, catboost, lightgbm)
        )
        records.append([ours[0] / cat[0], ours[0] / light[0], ours[1], cat[1]])
        ratios = (f"{ratio:.3f}" for ratio in records[-1][:2])
        row(name, f"{ours[0]:.5g}", *ratios, ours[1], cat[1], f"{ours[2]:.0f}")
    *ratios, seconds, theirs = np.transpose(records)
    means = (f"{geometric_mean(each):.3f}" for each in ratios)
    row("Geometric mean, or total", "", *means, float(seconds.sum()), float(theirs.sum()), "")


def million():
    header("A million rows", "Loss", "Over LightGBM's", "Seconds", "LightGBM's", "Peak, MB")
    for name, are_classes in ("Numbers", False), ("Two classes", True):
        make = partial(generated, 1_000_000, 14, are_classes)
        ours, light = measured(widemargin, make), measured(lightgbm, make)
        row(
            name, f"{ours[0]:.5g}", f"{ours[0] / light[0]:.3f}", ours[1], light[1], f"{ours[2]:.0f}"
        )


def predict():
    warnings.simplefilter("ignore")
    model, new = widemargin(generated(10_000, 24, are_classes=False))
    seconds, _ = best_time(lambda: model.predict(new))
    header("Model of 10,000 rows and 30 columns", "Vectors", "Rows predicted a second")
    row(model.summary_["model"], model.summary_["support_vectors"], f"{len(new) / seconds:,.0f}")


SECTIONS = {
    "tables": partial(compare, TABLES),
    "large": partial(compare, LARGE, sys.maxsize),
    "million": million,
    "predict": predict,
}

if __name__ == "__main__":
    words = sys.argv[1:] or list(SECTIONS)
    if unknown := sorted(set(words) - {*SECTIONS, *TABLES}):
        sys.exit(f"Unknown: {', '.join(unknown)}. Choose from {', '.join([*SECTIONS, *TABLES])}.")
    if chosen := [word for word in words if word in TABLES]:
        compare(chosen)
    for word in words:
        SECTIONS.get(word, lambda: None)()
