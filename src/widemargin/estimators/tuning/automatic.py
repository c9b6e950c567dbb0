"""The search without a grid: screen widely on few rows, then climb on ever more of them.

Its work is planned from sizes and counts of steps, never from the clock, so the same data gives
the same choice unless the deadline cuts in.
"""

import math

import numpy as np

from widemargin.base.progress import Meter
from widemargin.estimators.tuning.space import STEP, LatticePoint, SearchSpace
from widemargin.estimators.tuning.stage import SearchContext, Stage
from widemargin.estimators.tuning.trials import Trial
from widemargin.evaluation.splitters import Fold

_FIRST_ROWS, _FIRST_ROWS_PER_CLASS, _GROWTH = 1000, 150, 4
_PROMOTED = 3  # paths along C that go on to the next stage
_DIGITS = 13  # of a score; the later ones are the rounding of its mean
_NOISE, _NOTABLE = 0.25, 0.005  # a gain must pass this of the folds' deviation, or of the score
_SLACK = 10  # errors of this many tol change hardly a prediction
_FEWEST_STEPS, _STEPS_PER_ROW = 20_000, 50  # a solve that needs more is dropped as too slow


def _sizes(context: SearchContext, most_rows: float) -> list[int]:
    classes, last = context.data.classes, int(min(len(context.data.y), most_rows))
    size = max(_FIRST_ROWS, 0 if classes is None else _FIRST_ROWS_PER_CLASS * len(classes))
    sizes = []
    while 2 * size <= last:
        sizes.append(size)
        size *= _GROWTH
    return [*sizes, last]


def choose(
    context: SearchContext,
    space: SearchSpace,
    folds: list[Fold],
    *,
    seed: int,
    most_rows: float,
    meter: Meter,
) -> list[Stage]:
    """The stages that were run, from the smallest."""
    stages: list[Stage] = []
    sizes, points = _sizes(context, most_rows), space.first()
    for size in sizes:
        rows, usable = context.data.subsample(folds, size, seed)
        if not usable and size == sizes[-1]:
            rows, usable = context.data.subsample(folds, len(context.data.y), seed)
        if not usable:
            continue
        stage = Stage(
            context,
            rows,
            usable,
            built_in=space.built_in,
            patience=max(_FEWEST_STEPS, _STEPS_PER_ROW * len(rows)),
            slack=_SLACK * max(1.0, space.y_scale),
        )
        stages.append(stage)
        tried = _climb(stage, space, points, meter.part(size / sum(sizes)))
        leader = stage.leader if size == sizes[-1] and not stage.out_of_time else None
        if leader is not None and (last := _between_gammas(tried, leader)):
            stage.run(_trials(space, last), Meter(None))
        stage.close()
        if stage.out_of_time:
            break
        if stage.leader is not None:
            points = [near for point in _promoted(tried) for near in space.along(point)]
    return stages


def _trials(space: SearchSpace, points: list[LatticePoint]) -> list[Trial]:
    return [Trial(space.params(point), point.precedence, _DIGITS) for point in points]


def _between_gammas(tried: dict[LatticePoint, Trial], leader: Trial) -> list[LatticePoint]:
    """The point halfway from the leader to a neighbour in gamma, if it is likely to be better.

    A parabola through the three losses is least nearer to that point than to the leader just when
    one neighbour trails by over three times as much as the other.
    """
    best = next(point for point in tried if tried[point] is leader)

    def drop(step: int) -> float:
        place = best.family, best.gamma + step
        losses = (trial.sort_key()[1] for point, trial in tried.items() if point[:2] == place)
        return float(min(losses, default=math.inf) - leader.sort_key()[1])

    below, above = drop(-STEP), drop(STEP)
    if not (math.isfinite(below + above) and max(below, above) > 3 * min(below, above)):
        return []
    return [best._replace(gamma=best.gamma + (STEP if above < below else -STEP) // 2)]


def _climb(
    stage: Stage, space: SearchSpace, points: list[LatticePoint], meter: Meter
) -> dict[LatticePoint, Trial]:
    """Try the points, and then the leader's neighbours for as long as that gains enough."""
    tried: dict[LatticePoint, Trial] = {}
    left, best_loss = 1.0, math.inf
    while new := [point for point in points if point not in tried]:
        tried |= dict(zip(new, _trials(space, new), strict=True))
        left /= 2  # the number of rounds is unknown, so each counts for half of what remains
        stage.run([tried[point] for point in new], meter.part(left))
        if stage.leader is None or stage.out_of_time:
            break
        # To follow ties would lead to the very edge of what works, such as a vanishing C.
        loss, spread = stage.leader.sort_key()[1], stage.leader.scores.std()
        if loss >= best_loss - min(_NOISE * spread, _NOTABLE * abs(loss)):
            break
        best_loss = loss
        points = space.around(next(point for point in tried if tried[point] is stage.leader))
    meter.advance(left)
    return tried


def _promoted(tried: dict[LatticePoint, Trial]) -> list[LatticePoint]:
    """The best point of each of the best paths, and of any simpler kernel that may be as good."""
    ranked = sorted(tried, key=lambda point: tried[point].sort_key())
    best = tried[ranked[0]]
    paths: dict[tuple[int, ...], LatticePoint] = {}
    for point in ranked:
        behind = best.scores - tried[point].scores
        # A subsample cannot tell apart what is within two standard errors, fold by fold.
        if not np.isfinite(behind).all() or behind.mean() > 2 * behind.std() / math.sqrt(
            max(len(behind) - 1, 1)
        ):
            continue
        simpler = all(point.family < other.family for other in paths.values())
        if len(paths) < _PROMOTED or simpler:
            paths.setdefault(point[:-1], point)
    return list(paths.values()) or ranked[:1]
