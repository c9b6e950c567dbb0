"""The problems that are timed: public data sets, and generated ones of other shapes.

docs/performance.md credits the public sets and says where their files go.
"""

import gzip
import lzma
import os
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from sklearn import datasets
from sklearn.feature_extraction.text import TfidfTransformer
from sklearn.preprocessing import MinMaxScaler, minmax_scale, scale

DATA = Path(os.environ.get("WIDEMARGIN_DATA", Path(__file__).parents[2] / "shared" / "data"))
FASHION = Path(os.environ.get("FASHION_MNIST", "/usr/share/datasets/fashion-mnist"))


class Workload(NamedTuple):
    estimator: str
    parameters: dict[str, Any]
    X: Any
    y: Any
    held_out: Any
    truth: Any = None  # the targets of the held-out rows


def _shuffled(estimator, parameters, X, y, rows, held_out=None):
    """The first `rows` of a seeded shuffle train; the next ones are predicted."""
    train, test = np.split(np.random.default_rng(0).permutation(len(y)), [rows])
    test = test[:held_out]
    return Workload(estimator, parameters, X[train], y[train], X[test], y[test])


def _csv(name, target):
    frame = pd.read_csv(DATA / name).dropna()
    X = np.ascontiguousarray(frame.drop(columns=target).select_dtypes("number"), float)
    y = frame[target]
    return X, y.to_numpy() if y.dtype.kind in "if" else y.astype("category").cat.codes.to_numpy()


def _libsvm(name, width=None):
    with lzma.open(DATA / name) as file:
        X, y = datasets.load_svmlight_file(file, n_features=width)
    X.indices, X.indptr = X.indices.astype(np.int32), X.indptr.astype(np.int32)  # for the peers
    return X, y


def _images(pixels, labels):
    X = np.frombuffer(pixels[16:], np.uint8).reshape(-1, 28 * 28) / 255
    return X, np.frombuffer(labels[8:], np.uint8)


def _mnist():
    pixels = lzma.decompress((DATA / "handwriting/mnist-t10k-images-idx3-ubyte.xz").read_bytes())
    return _images(pixels, (DATA / "handwriting/mnist-t10k-labels-idx1-ubyte").read_bytes())


def _reviews():
    counts, y = _libsvm("text/movie_reviews_counts.libsvm.xz")
    return TfidfTransformer(sublinear_tf=True).fit_transform(counts), y


def _scaled_table(estimator, parameters, name, target, rows, held_out=None):
    X, y = _csv(name, target)
    y = scale(y) if estimator == "SVR" else y
    return _shuffled(estimator, parameters, scale(X), y, rows, held_out)


def a9a():
    (X, y), (T, t) = (_libsvm(f"classification/{name}.xz", 123) for name in ("a9a", "a9a.t"))
    return Workload("SVC", {"C": 1, "gamma": 0.05}, X.toarray(), y, T.toarray(), t)


def letter():
    parameters = {"C": 10, "gamma": 0.2}
    return _scaled_table("SVC", parameters, "classification/letter.csv.xz", "lettr", 15_000)


def shuttle():
    parameters = {"C": 100, "gamma": 0.5}
    return _scaled_table("SVC", parameters, "classification/shuttle.csv.xz", "Class", 43_500)


def mnist():
    return _shuffled("SVC", {"C": 10, "gamma": 0.02}, *_mnist(), 8000)


def skin():
    parameters = {"C": 10, "gamma": 1.0}
    return _scaled_table("SVC", parameters, "classification/skin.csv.xz", "skin", 200_000)


def phishing_poly():
    X, y = _libsvm("classification/phishing.xz")
    parameters = {"C": 10, "kernel": "poly", "degree": 3, "gamma": 1.0, "coef0": 1.0}
    return _shuffled("SVC", parameters, X.toarray(), y, 9000)


def reviews_rbf():
    return _shuffled("SVC", {"C": 10, "gamma": 0.5}, *_reviews(), 1600)


def california():
    file = "regression/california_housing.csv.xz", "median_house_value"
    return _scaled_table("SVR", {"C": 10, "gamma": 0.5}, *file, 16_000)


def cover_outliers():
    file = "outliers/forest_cover.csv.xz", "outlier"
    return _scaled_table("OneClassSVM", {"nu": 0.05, "gamma": 0.1}, *file, 60_000, 20_000)


def fashion():
    def part(name):
        files = f"{name}-images-idx3-ubyte.gz", f"{name}-labels-idx1-ubyte.gz"
        return _images(*(gzip.decompress((FASHION / file).read_bytes()) for file in files))

    return Workload("SVC", {"C": 10, "gamma": 0.01}, *part("train"), part("t10k")[0])


def beans():
    return _scaled_table("SVC", {"C": 10, "gamma": 0.1}, "tables/dry_bean.csv.xz", "Class", 10_000)


def spam():
    return _scaled_table("SVC", {"C": 10, "gamma": 0.02}, "text/spambase.csv.xz", "type", 3600)


def shoppers():
    file = "tables/online_shoppers.csv.xz", "Revenue"
    return _scaled_table("SVC", {"C": 10, "gamma": 0.1}, *file, 10_000)


def splice():
    file = "classification/dna.csv.xz", "Class"
    return _scaled_table("SVC", {"C": 3, "gamma": 0.003}, *file, 2500)


def wine():
    return _scaled_table("SVR", {"C": 3, "gamma": 0.2}, "tables/wine_white.csv.xz", "quality", 4000)


def computers():
    parameters = {"C": 10, "gamma": 0.03, "epsilon": 0.05}
    return _scaled_table("SVR", parameters, "regression/cpu_act.csv.xz", "usr", 7000)


def a9a_hinge():
    X, y = _libsvm("classification/a9a.xz", 123)
    return Workload("LinearSVC", {"C": 1, "loss": "hinge"}, X, (y > 0).astype(int), None)


def shuttle_raw_hinge():
    X, y = _csv("classification/shuttle.csv.xz", "Class")
    commonest = (y == np.bincount(y).argmax()).astype(int)
    return _shuffled("LinearSVC", {"C": 1, "loss": "hinge"}, X, commonest, 43_500)


def reviews_linear():
    X, y = _reviews()
    return _shuffled("LinearSVC", {"C": 1}, X, (y > 0).astype(int), 1600)


def a9a_logistic():
    return a9a_hinge()._replace(estimator="LogisticRegression", parameters={"C": 1})


def cover_raw_logistic():
    X, y = _csv("outliers/forest_cover.csv.xz", "outlier")
    return _shuffled("LogisticRegression", {"C": 1}, X, y, 250_000)


def mnist_logistic():
    return _shuffled("LogisticRegression", {"C": 0.1}, *_mnist(), 8000)


def mnist_crammer_singer():
    """LIBLINEAR penalises an intercept, so only without one are the two objectives the same."""
    parameters = {"C": 1, "multi_class": "crammer_singer", "fit_intercept": False}
    return _shuffled("LinearSVC", parameters, *_mnist(), 8000)


def tall_least_squares():
    rng = np.random.default_rng(0)
    X = rng.standard_normal((1_000_000, 100))
    y = X @ rng.standard_normal(100) + rng.standard_normal(len(X))
    return Workload("LinearRegression", {}, X, y, None)


def khan_lasso():
    X, y = _csv("cancer/khan_train.csv.xz", "tumour")
    return Workload("Lasso", {}, scale(X), y - y.mean(), None)


def reviews_lasso():
    X, y = _reviews()
    return Workload("Lasso", {}, X, y - y.mean(), None)


def noisy_board(rows):
    """The squares of a 4 x 4 board, with one label in ten turned over: 90% is the ceiling."""
    rng = np.random.default_rng(0)
    X = rng.uniform(0, 4, (rows + 50_000, 2))
    y = (X.astype(int).sum(axis=1) % 2 == 1) != (rng.random(len(X)) < 0.1)
    parameters = {"C": 1, "gamma": 4.0, "n_components": 300}
    return Workload("NystroemSVC", parameters, X[:rows], y[:rows], X[rows:], y[rows:])


def noisy_moons():
    X, y = datasets.make_moons(25_000, noise=0.3, random_state=0)
    return _shuffled("SVC", {"C": 1000, "gamma": 5.0}, X, y, 20_000)


def nu_classes():
    X, y = datasets.make_classification(12_000, 300, n_informative=40, n_classes=4, random_state=0)
    return _shuffled("NuSVC", {"nu": 0.3, "gamma": 1 / 300}, scale(X), y, 10_000)


def nu_friedman():
    X, y = datasets.make_friedman1(12_000, 10, noise=1, random_state=0)
    return _shuffled("NuSVR", {"C": 3, "nu": 0.4, "gamma": 0.1}, scale(X), scale(y), 8000)


LIBSVM_GRID = {"C": 2.0 ** np.arange(-5, 16, 2), "gamma": 2.0 ** np.arange(-15, 4, 2)}


def _guide():
    X, y = datasets.load_svmlight_file(str(DATA / "classification/svmguide1"))
    return X.toarray(), y


def guide_search():
    X, y = _guide()
    return Workload("TunedSVC", LIBSVM_GRID, minmax_scale(X, (-1, 1)), y, None)


def mnist_search():
    grid = {"C": [0.1, 1, 10, 100, 1000], "gamma": [0.005, 0.01, 0.02, 0.04]}
    return _shuffled("TunedSVC", grid, *_mnist(), 3000)


def beans_search():
    grid, work = {"C": [0.1, 1, 10, 100, 1000], "gamma": [0.003, 0.01, 0.03, 0.1, 0.3]}, beans()
    return Workload("TunedSVC", grid, work.X[:5000], work.y[:5000], None)


def svmguide1():
    (X, y), (T, t) = _guide(), _libsvm("classification/svmguide1.t.xz")
    scaler = MinMaxScaler((-1, 1)).fit(X)
    return Workload("TunedSVC", {}, scaler.transform(X), y, scaler.transform(T.toarray()), t)


def dna():
    return _shuffled("TunedSVC", {}, *_csv("classification/dna.csv.xz", "Class"), 2000)


def spambase():
    return _scaled_table("TunedSVC", {}, "text/spambase.csv.xz", "type", 3000)


def phishing():
    X, y = _libsvm("classification/phishing.xz")
    return _shuffled("TunedSVC", {}, minmax_scale(X.toarray()), y, 8000)


def digits():
    return _shuffled("SVC", {"C": 10}, *datasets.load_digits(return_X_y=True), 1347)


def abalone():
    return _scaled_table("TunedSVR", {}, "regression/abalone.csv", "rings", 3000)


def california_prices():
    file = "regression/california_housing.csv.xz", "median_house_value"
    return _scaled_table("TunedSVR", {}, *file, 16_000)


SEARCH = [guide_search, mnist_search, beans_search]
AUTOMATIC = [svmguide1, dna, spambase, phishing]
PROBABILITIES = [digits, letter, a9a]
INTERVALS = [abalone, california_prices]
EXPLAINED = [california, a9a, phishing_poly, mnist, reviews_rbf]
COMPRESSED = [a9a, california, mnist]
PUBLIC = [a9a, letter, shuttle, mnist, skin, phishing_poly, reviews_rbf, california, cover_outliers]
EVERYDAY = [beans, spam, shoppers, splice, wine, computers]
LINEAR = [a9a_hinge, shuttle_raw_hinge, reviews_linear, a9a_logistic, cover_raw_logistic]
LINEAR += [mnist_logistic, mnist_crammer_singer, tall_least_squares]
LASSO = [khan_lasso, reviews_lasso]
GENERATED = [noisy_moons, nu_classes, nu_friedman]
