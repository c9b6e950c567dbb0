"""svm-predict."""

from pathlib import Path
from typing import BinaryIO

import numpy as np

from widemargin.cli.console import show
from widemargin.cli.libsvm.files import check_output, data_file, reading
from widemargin.cli.libsvm.flags import Given, stop
from widemargin.formats.atomic import replacing
from widemargin.formats.libsvm.contents import REGRESSORS, LibsvmModel
from widemargin.formats.libsvm.parser import parse_model
from widemargin.formats.libsvm.predictor import LibsvmPredictor
from widemargin.formats.recognising import FileKind
from widemargin.native.memory import Array


def run(given: Given, data: Path, model_file: Path, output: Path) -> None:
    kind, force = FileKind.LIBSVM_PREDICTIONS, given["force"]
    check_output(output, kind, "can't open output file", data, model_file, force=force)
    failure = "can't open model file"
    with reading(model_file, failure, malformed=f"{failure} {model_file}"):
        contents = parse_model(model_file)
    if given["b"] and not contents.probability:
        stop("Model does not support probabiliy estimates")  # spelt as scripts know it
    say = (lambda _: None) if given["q"] else show
    regresses = contents.svm_type in REGRESSORS
    if contents.probability and not given["b"]:
        say("Model supports probability estimates, but disabled in prediction.")
    if regresses and given["b"]:
        say(laplace_notice(contents))
    with reading(data, "can't open input file"), replacing(output) as stream:
        found, targets = _write(contents, data, stream, bool(given["b"]) and not regresses)
    if regresses:
        for name, score in regression_scores(found, targets).items():
            say(f"{name} = {score:g} (regression)")
    else:
        right, total = int((found == targets).sum()), len(targets)
        say(f"Accuracy = {right / total * 100:g}% ({right}/{total}) (classification)")


def laplace_notice(contents: LibsvmModel, space: str = "") -> str:
    return (
        "Prob. model for test data: target value = predicted value + z,\n"
        "z: Laplace distribution e^(-|z|/sigma)/(2sigma),"
        f"sigma={space}{contents.probability['probA'][0]:g}"
    )


def _write(
    contents: LibsvmModel, data: Path, stream: BinaryIO, probabilities: bool
) -> tuple[Array, Array]:
    """Write a line for each row, and return the predictions and the rows' own labels."""
    predictor, found, targets = LibsvmPredictor(contents), [], []
    if probabilities:
        labels = " ".join(["labels", *map(str, contents.labels)])
        stream.write(f"{labels if len(contents.labels) else 'label normal outlier'}\n".encode())
    for rows in data_file(data).chunks():
        if probabilities:
            predictions, shares = predictor.with_probabilities(rows)
            # %g would round a label of seven digits.
            np.savetxt(
                stream, np.column_stack([predictions, shares]), "%.17g" + " %g" * shares.shape[1]
            )
        else:
            np.savetxt(stream, predictions := predictor.predict(rows), "%.17g")
        found.append(predictions)
        targets.append(rows.labels)
    return np.concatenate(found), np.concatenate(targets)


def regression_scores(predictions: Array, targets: Array) -> dict[str, float]:
    """The squared correlation is NaN if either side is constant."""
    with np.errstate(all="ignore"):
        x, y = predictions - predictions.mean(), targets - targets.mean()
        fit = (x @ y) ** 2 / (x @ x) / (y @ y)
        varies = np.ptp(predictions) > 0 and np.ptp(targets) > 0
        return {
            "Mean squared error": float(np.mean((predictions - targets) ** 2)),
            "Squared correlation coefficient": fit if varies else np.nan,
        }
