"""The lines that svm-train prints about each problem that it solves."""

from collections.abc import Iterator

import numpy as np

from widemargin.cli.libsvm.fitting import class_labels
from widemargin.cli.libsvm.flags import Given
from widemargin.estimators.svm.pairs import Pairs
from widemargin.formats.libsvm.contents import CLASSIFIERS, LibsvmModel
from widemargin.formats.libsvm.predictor import LibsvmPredictor
from widemargin.native.memory import Array
from widemargin.solvers.certificate import Certificate
from widemargin.tables.readers.libsvm_text import LibsvmRows

_AT_BOUND = 1 - 1e-9

Problem = tuple[Array, Array | float, str | None]  # each alpha, its bound, and the type's own line


def training_log(
    given: Given, rows: LibsvmRows, contents: LibsvmModel, certificates: list[Certificate]
) -> Iterator[str]:
    classifies, has_alphas = contents.svm_type in CLASSIFIERS, not contents.has_weights
    problems = _pairs(given, rows, contents) if classifies else [_single(given, rows, contents)]
    for (alphas, bounds, extra), proof, rho in zip(
        problems, certificates, contents.rho, strict=True
    ):
        yield f"*\noptimization finished, #iter = {proof.iterations}"
        if extra and has_alphas:
            yield extra
        yield f"obj = {-proof.dual:zf}, rho = {rho:zf}"
        if has_alphas:
            yield f"nSV = {np.count_nonzero(alphas)}, nBSV = {(alphas >= bounds * _AT_BOUND).sum()}"
    if classifies and has_alphas:
        yield f"Total nSV = {contents.counts.sum()}"


def _pairs(given: Given, rows: LibsvmRows, contents: LibsvmModel) -> Iterator[Problem]:
    sizes = dict(zip(*np.unique(class_labels(rows), return_counts=True), strict=True))
    pairing = Pairs(contents.counts)
    for pair in pairing.all:
        labels, (_, signs, places) = contents.labels[list(pair)], pairing.layout(pair)
        alphas = np.abs(np.concatenate([contents.coefficients[place] for place, _ in places]))
        mean = alphas.sum() / sum(sizes[label] for label in labels)
        if contents.svm_type == "nu_svc":  # the alphas average nu C
            yield alphas, mean / given["n"], f"C = {mean / given['n']:f}"
            continue
        first, second = (given["c"] * given["w"].get(label, 1) for label in labels)
        extra = f"nu = {mean / first:f}" if first == second else None
        yield alphas, np.where(signs > 0, first, second), extra


def _single(given: Given, rows: LibsvmRows, contents: LibsvmModel) -> Problem:
    alphas = np.abs(contents.coefficients[0])
    if contents.svm_type == "one_class":
        return alphas, 1.0, None
    if contents.svm_type == "epsilon_svr":
        return alphas, given["c"], f"nu = {alphas.sum() / given['c'] / len(rows.labels):f}"
    # The best tube leaves out a share nu of the rows.
    errors = np.abs(LibsvmPredictor(contents).predict(rows) - rows.labels)
    return alphas, given["c"], f"epsilon = {np.quantile(errors, 1 - given['n']):f}"
