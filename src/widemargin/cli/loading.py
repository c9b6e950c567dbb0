"""A saved model of any kind, made ready for a data file."""

from pathlib import Path

from widemargin.formats.model_file.saving import load
from widemargin.selection.flags import check_flag
from widemargin.tasks.detection.detectors import Detector
from widemargin.tasks.table.parts import ModelParts
from widemargin.tasks.unwrapping import estimators_in, unwrap


def load_model(model_file: Path, jobs: int | None) -> ModelParts | Detector:
    check_flag("n_jobs", jobs)
    saved = load(model_file)
    for estimator in estimators_in(saved):
        estimator.set_params(n_jobs=jobs, verbose=False)
    return saved if isinstance(saved, Detector) else unwrap(saved, "This").reading_files()
