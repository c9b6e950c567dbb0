"""The models that commands load and save, and their reports."""

from pathlib import Path
from typing import Any

from widemargin.cli.console import note
from widemargin.formats.model_file.saving import load, save
from widemargin.selection.flags import check_flag
from widemargin.tasks.detection.detectors import Detector
from widemargin.tasks.table.parts import ModelParts
from widemargin.tasks.unwrapping import estimators_in, unwrap


def load_for_run(model_file: Path, jobs: int | None) -> Any:
    """With this run's threads, and no progress bar."""
    check_flag("n_jobs", jobs)
    saved = load(model_file)
    for estimator in estimators_in(saved):
        estimator.set_params(n_jobs=jobs, verbose=False)
    return saved


def load_model(model_file: Path, jobs: int | None) -> ModelParts | Detector:
    """Of any kind but a forecaster, made ready for a data file."""
    saved = load_for_run(model_file, jobs)
    return saved if isinstance(saved, Detector) else unwrap(saved, "This").reading_files()


def save_model(result: Any, path: Path | None) -> None:
    if path is not None:
        save(result, path)
        note(f"Saved the model to {path}")


def save_report(result: Any, path: Path | None, data: Path) -> None:
    if path is None:
        return
    from widemargin.insight.reports.writing import page_of, write_page

    write_page(page_of(result), path, source="" if str(data) == "-" else data.name)
    note(f"Wrote the report to {path}")
