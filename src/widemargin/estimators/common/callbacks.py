"""scikit-learn's callbacks. Every fit is a task, and a solver may add one for each of its steps."""

from collections.abc import Callable
from typing import Any

from widemargin.estimators.common.scikit import Watched
from widemargin.native.memory import Array

__all__ = ["CALLBACK_STATE", "Watched", "watched_fit", "watched_steps"]

# The attributes that hold an estimator's callbacks, which have no business on a Dask worker.
CALLBACK_STATE = (
    *("_skl_callbacks", "_skl_callbacks_to_teardown", "_callback_fit_ctx", "_parent_callback_ctx"),
    "_fit_task",
)


def watched_fit(
    estimator: Any,
    fit: Callable[[], object],
    X: Any,
    y: Any,
    weights: Any,
    steps: int = 0,
    name: str = "fit",
) -> None:
    """Run `fit` between the hooks of any callbacks. It may report up to so many `steps`."""
    if not hasattr(estimator, "_skl_callbacks"):
        fit()
        return
    from sklearn.callback import with_callbacks  # new in 1.9, as callbacks are

    metadata = None if weights is None else {"sample_weight": weights}
    given = {"estimator": estimator, "X": X, "y": y, "metadata": metadata}

    def run(_: Any) -> None:
        task = estimator._init_callback_context(task_name=name, max_subtasks=steps)
        task.call_on_fit_task_begin(**given)
        estimator._fit_task = task, given
        try:
            fit()
        finally:
            del estimator._fit_task
        task.call_on_fit_task_end(**given, reconstruction_attributes={})

    with_callbacks(run)(estimator)


class _StepWatcher:
    """Called with the coefficients before each step. It returns whether a callback says to stop."""

    def __init__(self, task: Any, given: Any, attributes: Callable[[Array], Any]) -> None:
        self._task, self._given, self._attributes = task, given, attributes
        self._step: Any = None

    def __call__(self, W: Array) -> bool:
        if self.end(W):
            return True
        self._step = self._task.subcontext(task_name="step")
        self._step.call_on_fit_task_begin(**self._arguments(W))
        return False

    def end(self, W: Array) -> bool:
        step, self._step = self._step, None
        return step is not None and bool(step.call_on_fit_task_end(**self._arguments(W)))

    def _arguments(self, W: Array) -> dict[str, Any]:
        return {**self._given, "reconstruction_attributes": lambda: self._attributes(W)}


def watched_steps(estimator: Any, attributes: Callable[[Array], Any]) -> _StepWatcher | None:
    """None if no callback watches. `attributes` gives the fitted ones for a solver's values."""
    task = vars(estimator).get("_fit_task")
    return None if task is None else _StepWatcher(task[0], task[1], attributes)
