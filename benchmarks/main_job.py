"""The main job on raw public files, with defaults only. Needs Linux.

    python benchmarks/main_job.py [ROW ...]

Each row runs in a process of its own, and is skipped if its files are absent. Seconds are those of
the slowest call, with reading and without compiling. The status is 1 if a score is under its bar.
"""

import json
import lzma
import multiprocessing
import sys
import tempfile
import warnings
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path

import numpy as np
import pandas as pd
from measure import header, row
from reading import peak_megabytes
from sklearn.metrics import roc_auc_score
from sklearn.model_selection import KFold, StratifiedKFold
from workloads import DATA

import widemargin as wm
from widemargin.native.jit import clock

_NAB = "nyc_taxi", "machine_temperature_system_failure", "ec2_request_latency_system_failure"
_seconds, _remarks = [], []


def timed(call, *arguments, **options):
    started = clock()
    result = call(*arguments, **options)
    _seconds.append(clock() - started)
    return result


def fit_and_score(training, test, target=None):
    model = timed(wm.fit, training, target=target)
    _remarks.append(model.summary_["model"] + " (cut short)" * model.summary_["timed_out"])
    figures = model.evaluate(test)
    return figures["accuracy"] if "accuracy" in figures else figures["r2"]


def over_splits(head, records, splits, target=None):
    """Deals a file's records to two files as they are, so that the product does the parsing."""
    scores = []
    with tempfile.TemporaryDirectory() as folder:
        paths = Path(folder, "training"), Path(folder, "test")
        for split in splits:
            for path, rows in zip(paths, split, strict=True):
                path.write_bytes(head + b"".join(records[k] for k in rows))
            scores.append(fit_and_score(*paths, target))
    return float(np.mean(scores))


def lines_of(name):
    content = (DATA / name).read_bytes()
    content = lzma.decompress(content) if name.endswith(".xz") else content
    return [line + b"\n" for line in content.rstrip(b"\n").split(b"\n")]


def a_fifth(records):
    return [next(KFold(5, shuffle=True, random_state=0).split(records))]


def five_folds(labels):
    return StratifiedKFold(5, shuffle=True, random_state=0).split(labels, labels)


def pair(folder, name, target=None):
    paths = (DATA / folder / f"{name}_{part}.csv.xz" for part in ("train", "test"))
    return fit_and_score(*paths, target)


def california():
    head, *records = lines_of("regression/california_housing.csv.xz")
    return over_splits(head, records, a_fifth(records), "median_house_value")


def sms():
    records = lines_of("text/SMSSpamCollection.tsv.xz")
    return over_splits(b"", records, five_folds([line.startswith(b"spam") for line in records]))


def reviews():
    table = pd.read_csv(DATA / "text/movie_reviews.csv.xz")
    records = [table[k : k + 1].to_csv(index=False, header=False).encode() for k in table.index]
    return over_splits(table[:0].to_csv(index=False).encode(), records, a_fifth(records), "label")


def mnist():
    images = lzma.decompress((DATA / "handwriting/mnist-t10k-images-idx3-ubyte.xz").read_bytes())
    table = pd.DataFrame(np.frombuffer(images, np.uint8, offset=16).reshape(-1, 784))
    labels = np.fromfile(DATA / "handwriting/mnist-t10k-labels-idx1-ubyte", np.uint8, offset=8)
    text = table.add_prefix("pixel").assign(digit=labels).to_csv(index=False)
    head, *records = text.encode().splitlines(keepends=True)
    return over_splits(head, records, a_fifth(records))


def wdbc():
    head, *records = lines_of("cancer/wdbc.csv")
    labels = [line.split(b",")[1].decode() for line in records]
    return over_splits(head, records, five_folds(labels), "diagnosis")


def outlier_auc(name, label):
    path = DATA / "outliers" / name
    truth = pd.read_csv(path, quotechar="'")[label] == 1
    return roc_auc_score(truth, timed(wm.outliers, path, kinds={label: "ignore"}).scores)


def nab():
    windows, hits, inside = json.loads((DATA / "outliers/nab_windows.json").read_text()), 0, []
    for name in _NAB:
        path = next((DATA / "outliers").glob(f"{name}.csv*"))
        times = pd.to_datetime(pd.read_csv(path).timestamp)
        flagged = times[timed(wm.outliers, path, time="timestamp").flags]
        within = np.array([flagged.between(start, end) for start, end in windows[name]])
        hits, inside = hits + within.any(axis=1).sum(), [*inside, within.any(axis=0).mean()]
    _remarks.append("flags inside a window: " + ", ".join(f"{share:.0%}" for share in inside))
    return int(hits) if min(inside) >= 1 / 3 else 0


def taxi():
    path = DATA / "outliers/nyc_taxi.csv.xz"
    errors = timed(wm.forecast, path, target="value", time="timestamp", horizon=48).errors
    _remarks.append(", ".join(f"{name} {error:,.0f}" for name, error in errors.items()))
    return min(errors["naive"], errors["seasonal_naive"]) / errors["svr"]


# For each row: what is scored, its bar, and how.
ROWS = {
    "adult": ("Accuracy", 0.855, lambda: pair("classification", "adult")),
    "california": ("R²", 0.77, california),
    "sms": ("Accuracy", 0.985, sms),
    "reviews": ("Accuracy", 0.86, reviews),
    "mnist": ("Accuracy", 0.965, mnist),
    "wdbc": ("Accuracy", 0.965, wdbc),
    "khan": ("Accuracy", 0.9, lambda: pair("cancer", "khan", "tumour")),
    "mammography": ("AUC", 0.87, lambda: outlier_auc("mammography.csv.xz", "class")),
    "creditcard": ("AUC", 0.95, lambda: outlier_auc("creditcard_sample.csv.xz", "Class")),
    "nab": ("Windows of 12, if a third of the flags are inside one", 10, nab),
    "taxi": ("The better naive error over ours", 1, taxi),
}


def run(name):
    warnings.simplefilter("ignore")
    score = ROWS[name][2]()
    return score, max(_seconds), peak_megabytes(), ", ".join(dict.fromkeys(_remarks))


def main(names):
    if unknown := sorted(set(names) - set(ROWS)):
        sys.exit(f"There is no row {unknown[0]}. There are {', '.join(ROWS)}.")
    header("Data", "Measure", "Bar", "Score", "Seconds", "Peak, MB", "Remarks")
    met = True
    with ProcessPoolExecutor(
        1, multiprocessing.get_context("spawn"), max_tasks_per_child=1
    ) as pool:
        for name in names or ROWS:
            measure, bar, _ = ROWS[name]
            try:
                score, seconds, memory, remarks = pool.submit(run, name).result()
            except FileNotFoundError:
                row(name, measure, bar, "-", "-", "-", "skipped: its files are absent")
                continue
            row(name, measure, bar, f"{score:.4g}", seconds, f"{memory:.0f}", remarks)
            met &= score >= bar
    return 0 if met else 1


if __name__ == "__main__":
    sys.exit(main(sys.argv[1:]))
