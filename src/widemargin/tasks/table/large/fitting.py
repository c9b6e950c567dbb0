"""`fit` for a table that is never gathered: the search takes a sample, and the last fit every row.

1. A random sample gives the columns' kinds.
2. A scan of all the rows finds what the sample lacks, such as a rare class, and that is added.
3. The sample is fitted as any table is, on a worker if there is a cluster.
4. The winner is fitted again by Dask, starting from there.
"""

import copy
import functools
import warnings
from collections.abc import Callable, Mapping
from dataclasses import dataclass, replace
from typing import Any, TypeVar

import numpy as np

from widemargin.base.partitioned import each, kept, same, total
from widemargin.base.warning import catch_warnings, warn
from widemargin.estimators.common.estimator import fit_once
from widemargin.estimators.low_rank.base import Nystroem
from widemargin.estimators.ridge.base import RidgeMachine
from widemargin.estimators.svm.base import KernelMachine
from widemargin.estimators.svm.calibration import warn_of_rough_sigmoids
from widemargin.evaluation.splitters import FOLDS
from widemargin.native.jit import clock
from widemargin.native.memory import Array
from widemargin.predictors.links import powered
from widemargin.selection.examples import WholeTable
from widemargin.selection.flags import in_users_words
from widemargin.selection.request import Request
from widemargin.tables.cells.text import counted
from widemargin.tables.dataset import Dataset, Unanswered, read_for_training
from widemargin.tables.grids.options import ReadOptions
from widemargin.tables.parsing.inference import Override
from widemargin.tables.readers.folders import Folder
from widemargin.tables.readers.sources import Data
from widemargin.tasks.common.reading import Announce, silence
from widemargin.tasks.table.in_memory import fit_dataset, task_of
from widemargin.tasks.table.large.blocks import Blocks, located
from widemargin.tasks.table.large.scan import Block, Drawn, Known, Reader, TableScan, joined
from widemargin.tasks.table.large.scheduler import cancellable, running_on
from widemargin.tasks.table.parts import ModelParts
from widemargin.tasks.table.summary import fit_summary, selected
from widemargin.tasks.table.training import TrainedModel

Result = TypeVar("Result")


@dataclass(frozen=True)
class SampleFit:
    """What the caller asked for, and the steps that need the sample in one place."""

    target: str | None
    kinds: Mapping[str, Override] | None
    options: ReadOptions
    request: Request

    def _read(self, rows: Drawn) -> Dataset:
        return read_for_training(
            joined(rows),
            target=self.target,
            needs_target=self.request.task != "one-class",
            options=self.options,
            kinds=self.kinds,
            not_targets=self.request.roles,
        )

    def look(self, rows: Drawn) -> Known:
        with catch_warnings(action="ignore"):  # the search reads these rows again
            sample = self._read(rows)
        request = self.request
        has_labels = (request.task or task_of(sample, request, silence)) == "classification"
        return Known.of(sample, self.options, has_labels=has_labels)

    def search(
        self, rows: Drawn, whole: WholeTable, announce: Announce, progress: bool
    ) -> TrainedModel:
        dataset, named = self._read(rows), self.target is not None
        return fit_dataset(
            dataset, self.request, clock(), announce, named=named, progress=progress, whole=whole
        )

    def search_on_worker(
        self, rows: Drawn, whole: WholeTable
    ) -> tuple[TrainedModel, list[str], list[tuple[str, type[UserWarning]]]]:
        """With the notes and warnings, for the client to give."""
        notes: list[str] = []
        with cancellable() as threads, catch_warnings(record=True) as caught:
            warnings.simplefilter("always", UserWarning)
            job = replace(
                self, request=replace(self.request, n_jobs=self.request.n_jobs or threads)
            )
            outcome = job.search(rows, whole, notes.append, False)
        heard = [
            (str(w.message), w.category) for w in caught if issubclass(w.category, UserWarning)
        ]
        return outcome, notes, heard


def fit_large(
    table: Data, job: SampleFit, scheduler: str | None, announce: Announce, *, progress: bool
) -> ModelParts:
    table, job = located(table), replace(job, request=replace(job.request, is_frugal=True))
    for note in table.notes if isinstance(table, Folder) else ():
        announce(note)
    with running_on(scheduler) as cluster:
        blocks = Blocks.of(table, cluster)
        lots = blocks.lots()
        sample, scan, reader = kept(blocks.rows(lots)), TableScan(Unanswered()), None
        if job.request.task != "one-class":
            known = _with_sample(blocks, sample, job.look)
            (scan, answered), reader = total(_scan, blocks.parts, known), known.reader
            assert reader.schema.target is not None
            scan.unanswered.report(reader.schema.target.name, blocks.name)
        if len(sought := np.setdiff1d(scan.sought(len(lots) // 4), lots)):
            sample = each(list.__add__, sample, blocks.rows(sought))
        whole = WholeTable(len(blocks) - scan.unanswered.left_out, sought, scan.labels)
        trained = _search(blocks, sample, job, whole, announce, progress)
        model = trained.parts
        if not trained.is_draft:
            return model
        del sample
        assert reader is not None
        assert model.features is not None
        if isinstance(table, Folder) and not model.features.is_sparse:
            narrower = Blocks.of(table, cluster, model.features.width)
            if not np.array_equal(narrower.heights, blocks.heights):
                blocks, answered = narrower, narrower.heights.tolist()
                if scan.unanswered.left_out:
                    answered = total(_answered, blocks.parts, reader)
        announce(
            f"Fitting all {whole.rows:,} rows where they lie, in {counted(len(answered), 'block')}."
        )
        return _finished(trained, blocks, reader, np.array(answered), whole, job.request, progress)


def _scan(block: Block, known: Known) -> tuple[TableScan, list[int]]:
    scan = TableScan.of(block, known)
    return scan, [scan.unanswered.rows - scan.unanswered.left_out]


def _answered(block: Block, reader: Reader) -> list[int]:
    return [len(reader.read(block, ())[0])]


def _with_sample(blocks: Blocks, sample: Any, work: Callable[[Drawn], Result]) -> Result:
    """On a worker; or without a cluster on this thread, which is the one that Ctrl-C reaches."""
    is_local = blocks.cluster.client is None
    found: Result = work(total(same, sample)) if is_local else total(same, sample, then=work)
    return found


def _search(
    blocks: Blocks,
    sample: Any,
    job: SampleFit,
    whole: WholeTable,
    announce: Announce,
    progress: bool,
) -> TrainedModel:
    if blocks.cluster.client is None:
        return job.search(total(same, sample), whole, announce, progress)
    announce("Choosing the model on a worker.")
    search = functools.partial(job.search_on_worker, whole=whole)
    outcome, notes, heard = _with_sample(blocks, sample, search)
    for note in notes:
        announce(note)
    for message, category in heard:
        warn(message, category)
    return outcome


def _finished(
    trained: TrainedModel,
    blocks: Blocks,
    reader: Reader,
    heights: Array,
    whole: WholeTable,
    request: Request,
    progress: bool,
) -> ModelParts:
    """The draft's estimator, fitted to every row."""
    draft, unit = trained.parts, trained.mean_weight
    assert draft.features is not None
    assert draft.schema is not None
    last, classes = draft.estimator, getattr(draft.estimator, "classes_", None)
    reader = replace(reader, schema=draft.schema)
    X, y = blocks.arrays(reader, draft.features, trained.crossed, classes, heights)
    y, weights = powered(y, draft.summary["target_power"]), None
    if request.weight:
        weights = blocks.weights(reader, request.weight, heights) / unit
    estimator = copy.copy(last)
    is_exact = isinstance(last, KernelMachine) and not isinstance(last, Nystroem | RidgeMachine)
    # An exact SVM of every row was either planned for, or asked for and may never end.
    limit = request.time_limit if request.is_one_svm else None
    settings: dict[str, Any] = {"warm_start": True, "verbose": progress, "n_jobs": request.n_jobs}
    settings |= {"time_limit": limit} | ({"probability": False} if is_exact else {})
    if classes is not None and isinstance(last.class_weight, dict):  # y has places, not labels
        settings["class_weight"] = dict(enumerate(last.class_weight_.tolist()))
    before = last.get_params()
    settings = {name: value for name, value in settings.items() if name in before}
    with in_users_words(None):
        warnings.filterwarnings("ignore", "Too few rows to cross-validate")
        fit_once(estimator.set_params(**settings), X, y, weights)
    estimator.set_params(**{name: before[name] for name in settings})
    if classes is not None:
        estimator.classes_ = classes
        if is_exact:
            estimator._calibrate(last._sigmoids)
        elif isinstance(estimator, Nystroem):
            warn_of_rough_sigmoids(classes[whole.sizes(classes) < FOLDS], out_of_time=False)
    figures = draft.summary | fit_summary(estimator)
    figures["selected"] = selected(estimator, draft.schema, draft.features)
    if estimator.certificate_.reason == "time_limit":
        message = f"--time-limit {limit:g} stopped the last fit short of the optimum."
        figures |= {"timed_out": True, "warnings": [*figures["warnings"], message]}
        warn(message)
    return replace(draft, estimator=estimator, summary=figures)
