"""A search's candidates as the tables that users read."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from widemargin.estimators.tuning.stage import Stage
from widemargin.estimators.tuning.trials import Trial


def parameter_columns(params: Sequence[dict[str, Any]]) -> dict[str, Any]:
    """A "param_" column for each name, masked where a candidate lacks it."""
    columns = {}
    for name in dict.fromkeys(name for each in params for name in each):
        given = {k: each[name] for k, each in enumerate(params) if name in each}
        numeric = all(isinstance(value, int | float | np.number) for value in given.values())
        dtype = np.array([*given.values()]).dtype if numeric else np.dtype(object)
        column = columns[f"param_{name}"] = np.ma.array(np.zeros(len(params), dtype), mask=True)
        for k, value in given.items():
            column[k] = value
    return columns


def cv_results(candidates: Sequence[Trial]) -> dict[str, Any]:
    """As in `GridSearchCV`, but for the times: shared work belongs to no one candidate."""
    params, scores = [each.params for each in candidates], np.array([c.scores for c in candidates])
    merits = [candidate.sort_key()[:2] for candidate in candidates]
    ranks: dict[tuple[float, ...], int] = {}
    for rank, merit in enumerate(sorted(merits), 1):
        ranks.setdefault(merit, rank)
    with np.errstate(invalid="ignore"):  # a score may be infinite
        deviations = scores.std(axis=1)
    return {
        **parameter_columns(params),
        "params": params,
        **{f"split{k}_test_score": column.copy() for k, column in enumerate(scores.T)},
        "mean_test_score": np.array([candidate.score for candidate in candidates]),
        "std_test_score": deviations,
        "rank_test_score": np.array([ranks[merit] for merit in merits], np.int32),
    }


def screening_results(stages: Sequence[Stage]) -> dict[str, Any]:
    entries = [(len(stage.rows), candidate) for stage in stages for candidate in stage.candidates]
    params = [candidate.params for _, candidate in entries]
    return {
        **parameter_columns(params),
        "params": params,
        "n_rows": np.array([rows for rows, _ in entries], np.int64),
        "mean_test_score": np.array([candidate.score for _, candidate in entries], np.float64),
    }
