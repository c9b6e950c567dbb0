"""The one driver for linear models: Newton's method, which is indifferent to the columns' units.

The fit ends when a dual bound proves the gap.
"""

import math
from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from typing import NamedTuple, cast

import numpy as np

from widemargin.backends.cpu.stored_design import StoredDesign
from widemargin.backends.design import Design, PartitionedDesign
from widemargin.base.partitioned import each, kept
from widemargin.native.memory import Array
from widemargin.solvers.certificate import Certificate, Reason
from widemargin.solvers.limits import Limits
from widemargin.solvers.linear.class_coordinates import class_passes
from widemargin.solvers.linear.coordinates import is_gentle, passes
from widemargin.solvers.linear.hessian import products_per_matrix
from widemargin.solvers.linear.line import LineSearch
from widemargin.solvers.linear.logistic_coordinates import has_unrelated_rows, logistic_passes
from widemargin.solvers.linear.problem import LinearProblem, Penalty
from widemargin.solvers.linear.row_space import RowSpace
from widemargin.solvers.linear.steps import TYPICAL_PRODUCTS, PathMemory, Stepper
from widemargin.solvers.losses.base import Curvature, Loss
from widemargin.solvers.losses.crammer_singer import CrammerSinger
from widemargin.solvers.losses.smoothing import Smoothing
from widemargin.solvers.losses.tube import Tube

EXACT = 1e-13  # a relative gap near rounding
_CHEAP = 30_000  # nanoseconds for a product, below which an exact finish costs little
_FEW_COEFFICIENTS = (
    200  # with a hinge for each class, it also takes dozens of Hessians of this size
)
# Newton takes over from coordinate descent once so many passes fail to halve its gain, or after 30
# times as many. With a score for each class, Newton's steps cost far more.
_PATIENCE, _CLASS_PATIENCE = 10, 160
_L1_RATIO, _MOST_STAGES = 5.0, 12
_FAR, _FAR_STEPS, _MOST_FAR_STEPS = 0.1, 3, 40
_IDLE_STEPS = 6  # without any gain, after which float64 is taken to be exhausted
_SAMPLED_ONE_IN, _ROWS_A_COLUMN = 8, 30
_WORTH_A_SAMPLE = 2e6  # nanoseconds for a product
_SAMPLE_GAP, _SAMPLE_STEPS = 1e-2, 30
_QUICK = 0.4  # the factor by which the gains of passes over unrelated rows must fall
_EXTRA_STEPS = 30  # that may be spent on going beyond tol


@dataclass(frozen=True)
class LinearSettings:
    tol: float
    limits: Limits
    report: Callable[[float], None] | None = None
    exact: bool = False  # go on from tol to near rounding, if that can be done
    least_norm: bool = False  # forgo preconditioning, so that no step leaves X's row space
    watch: Callable[[Array], bool] | None = None  # is given W before each step; True stops the fit
    path: PathMemory | None = None  # shared by the fits of a path, which all have one design


class LinearSolution(NamedTuple):
    W: Array  # for the design's columns; the last row is the intercept
    beta: Array
    certificate: Certificate


def minimise(
    problem: LinearProblem, settings: LinearSettings, start: Array | None = None
) -> LinearSolution:
    steps = 0
    for l1 in _heavier_l1(problem) if start is None else ():
        eased = replace(problem, penalty=replace(problem.penalty, l1=l1))
        start, steps = _Run(eased, settings, start, steps).warm_up()
    if start is None and (easy := _by_few_passes(problem, settings)) is not None:
        return easy
    if start is None and (space := RowSpace.of(problem)) is not None:
        found = _Run(space.problem, replace(settings, watch=None, path=None), None, steps).finish()
        start, steps = space.to_columns(found.W), found.certificate.iterations
        return _Run(problem, settings, start, steps, found.beta).finish()
    if start is None and not settings.least_norm:
        start = _sampled_start(problem, settings.limits)
    found = _Run(problem, settings, start, steps).finish()
    if (path := settings.path) and start is not None and not problem.penalty.has_kinks:
        path.move = found.W - start if found.certificate.iterations > 1 else None
    return found


def _by_few_passes(problem: LinearProblem, settings: LinearSettings) -> LinearSolution | None:
    """On nearly orthogonal rows, coordinate descent reads X fewer times than anything else."""
    if settings.exact or settings.limits.reached(0) or not has_unrelated_rows(problem):
        return None
    design, loss = cast(StoredDesign, problem.design), problem.loss
    # Only rows about their mean are orthogonal.
    mean = design.transposed_times(loss.weights)[:-1, 0] * (design.intercept / loss.total_weight)
    run = _Run(replace(problem, design=design.shifted(mean)), settings, None, 0)
    run.follow(
        logistic_passes(run.problem),
        lambda gains: not gains[-1] < gains[0] * _QUICK ** (len(gains) - 2),
    )
    if run.gap() > run.aim:
        return None
    found = run.finish()
    found.W[-1] -= mean @ found.W[:-1]
    return found


def _sampled_start(problem: LinearProblem, limits: Limits) -> Array | None:
    """On very tall data, the solution for a small share of the rows saves most of the steps."""
    design, loss = problem.design, problem.loss
    count = design.height // _SAMPLED_ONE_IN
    if count < _ROWS_A_COLUMN * design.width * loss.outputs or not problem.penalty.l2:
        return None
    if design.product_cost(loss.outputs) < _WORTH_A_SAMPLE:
        return None
    limits = Limits(min(limits.max_iter, _SAMPLE_STEPS))
    start = each(_solve_sample, design, loss, problem.penalty, loss.total_weight, count, limits)
    if isinstance(design, PartitionedDesign):
        start = design.runner.on_block(start, int(design.heights.argmax()))
    return cast(Array | None, start)


def _solve_sample(
    design: Design, loss: Loss, penalty: Penalty, weight: float, count: int, limits: Limits
) -> Array | None:
    rows = np.flatnonzero(np.random.default_rng(0).random(design.height) < count / design.height)
    loss = loss.take_rows(rows)
    if not (share := loss.total_weight / weight):
        return None
    penalty = replace(penalty, l2=penalty.l2 * share, l1=penalty.l1 * share)
    sample = LinearProblem(design.take_rows(rows), loss, penalty)
    return minimise(sample, LinearSettings(_SAMPLE_GAP, limits)).W


def _heavier_l1(problem: LinearProblem) -> Array:
    """A path down to a light L1 penalty, along which few columns are ever in use."""
    design, loss, l1 = problem.design, problem.loss, problem.penalty.l1
    if not l1:
        return np.empty(0)
    beta = loss.balanced(loss.beta(loss.zeros()))
    heaviest = np.abs(design.transposed_times(beta)[:-1]).max()
    stages = min(math.log(max(heaviest / l1, 1), _L1_RATIO), _MOST_STAGES)
    return np.geomspace(max(heaviest, l1), l1, int(stages) + 2)[1:-1]


class _Step(NamedTuple):
    length: float
    decrease: float  # that the quadratic model promised
    slack: float  # that smoothing leaves of the gap
    change: Array  # in f, of the whole step
    predicted: Callable[[], Array]  # beta after the whole step, by the model


class _Run:
    def __init__(
        self,
        problem: LinearProblem,
        settings: LinearSettings,
        start: Array | None,
        steps: int,
        beta: Array | None = None,
    ) -> None:
        """`beta`, if known, belongs to `start`."""
        self.problem, self.settings, self.steps, self.far_steps = problem, settings, steps, 0
        design, loss = problem.design, problem.loss
        self.W = np.zeros((design.width, loss.outputs))
        self.f = loss.zeros()
        self.primal = problem.primal(self.W, self.f)
        self.best, self.dual, self.violation, self.proof = (self.primal, self.W), 0.0, 1.0, self.f
        self.unpenalised = not (problem.penalty.l2 or problem.penalty.l1)
        # A perfect fit has no relative gap. A huge C must not make the penalty pass for nothing.
        cost = 1.0 if self.unpenalised else max(loss.total_weight / design.height, 1.0)
        self.negligible = 1e-24 * self.primal / cost
        cheap = design.product_cost(loss.outputs) < _CHEAP
        cheap &= not isinstance(loss, CrammerSinger) or self.W.size <= _FEW_COEFFICIENTS
        exact = settings.exact or self.unpenalised or cheap
        self.aim = min(settings.tol, EXACT) if exact else settings.tol
        self.stepper = Stepper(
            problem, self._out_of_time, settings.path, least_norm=settings.least_norm
        )
        if start is not None:
            self._adopt(start)
            if settings.path and settings.path.move is not None:
                self._adopt(start + settings.path.move)  # separable classes give W like log C
        if beta is None:
            beta = self._by_coordinates()
        else:
            self._bound(beta)
        self.smoothing = Smoothing(loss, self.f, beta)
        self.beta = self.smoothing.loss.beta(self.f)

    def _adopt(self, W: Array) -> None:
        f = self.problem.design.times(W)
        if (primal := self.problem.primal(W, f)) < self.primal:
            self.W, self.f, self.primal, self.best = W, f, primal, (primal, W)

    def _by_coordinates(self) -> Array | None:
        """Where that suits the problem, start by dual coordinate descent. Returns its beta."""
        design, loss, penalty = self.problem.design, self.problem.loss, self.problem.penalty
        if not (isinstance(loss, Tube | CrammerSinger) and isinstance(design, StoredDesign)):
            return None
        if penalty.has_kinks or not penalty.l2:
            return None
        wide = products_per_matrix(design, loss.outputs) > TYPICAL_PRODUCTS
        if not (wide or (self.aim > EXACT and is_gentle(self.problem))):
            return None
        if self._out_of_time():
            return None
        is_tube = isinstance(loss, Tube)
        patience = _PATIENCE if is_tube else _CLASS_PATIENCE

        def is_slow(gains: list[float]) -> bool:
            crawls = len(gains) > patience + 1 and gains[-1] > 0.5 * gains[-patience]
            return crawls or len(gains) >= 30 * patience

        W, beta = self.follow((passes if is_tube else class_passes)(self.problem), is_slow)
        if self.gap() > self.aim:
            self._adopt(W)
            self._bound(beta)
        return beta

    def follow(
        self, sweeps: Iterator[tuple[Array, Array, float]], is_slow: Callable[[list[float]], bool]
    ) -> tuple[Array, Array]:
        """Take passes until they prove the gap, or are too slow. Returns the last W and beta."""
        gains, due = [], self.aim
        for W, beta, gain in sweeps:
            gains.append(gain)
            if is_slow(gains) or self._out_of_time():
                break
            # What is left to gain is a few times what the next pass would gain at this rate.
            left = 4 * gain * min(gain / (gains[-2:][0] + 1e-300), 1) / (sum(gains) + 1e-300)
            if left <= due:
                self._adopt(W.copy())
                self._bound(beta.copy())
                if self.gap() <= self.aim:
                    break
                # The gap shrinks at least as fast as the root of the gain.
                due = left * min(0.5, self.aim / self.gap())
        self.steps += 1
        return W.copy(), beta.copy()

    def _out_of_time(self) -> bool:
        self.problem.design.team.checkpoint()
        return self.settings.limits.reached(self.steps) is not None

    def gap(self) -> float:
        primal = self.best[0]
        return max(primal - self.dual, 0.0) / primal if primal > self.negligible else 0.0

    def warm_up(self) -> tuple[Array, int]:
        """A few steps, enough for a start on the next problem."""
        for _ in range(3):
            if self._out_of_time() or self._step(0.1).decrease < 0.05 * self.primal:
                break
        return self.W, self.steps

    def finish(self) -> LinearSolution:
        reason = self._iterate()
        if self.far_steps >= _FAR_STEPS:  # whatever limit came first
            reason = "separated"
        if reason != "separated":
            if self.gap() > self.settings.tol or self.dual == 0:
                self._bound(self.beta)
            reason = "optimal" if self.gap() <= self.settings.tol else reason
        if self.settings.report is not None:
            self.settings.report(1.0)
        primal, W = self.best
        proof = Certificate._of_one(
            primal, min(self.dual, primal), self.violation, self.steps, reason
        )
        return LinearSolution(W, self.proof, replace(proof, gap=self.gap()))

    def _iterate(self) -> Reason:
        idle, extra, left, tol = 0, 0, float(self.gap() > self.aim), self.settings.tol
        # A gap near rounding leaves half the coefficients' digits open, and one more step the rest.
        while self.gap() > self.aim or (self.aim <= EXACT and self.dual and left > 1e-10):
            if reason := self.settings.limits.reached(self.steps):
                return reason
            if self.settings.watch and self.settings.watch(self.W):
                return "callback"
            before = self.best[0] - self.dual
            # With no penalty, only an exact step yields a beta that bounds anything.
            close = self.unpenalised and left < 1e-3
            step = self._step(1e-8 if close else max(min(0.1, 0.3 * 0.8**self.steps), 1e-6))
            near = step.decrease <= 30 * tol * (self.primal + self.problem.loss.total_weight)
            travelling = near and self.problem.loss.margin_range(step.change)[1] > _FAR
            if self.unpenalised and self._is_separated(step, travelling):
                return "separated"
            slack = step.slack
            left = max(step.decrease + slack, 1e-300) / max(self.primal, 1e-300)
            if left <= 30 * tol and not (travelling and self.unpenalised):
                self._bound(step.predicted())
            slack *= 3 * slack > self.aim * self.primal  # less is not worth a new round
            if self.smoothing.advance(self.beta, step.length, step.decrease, slack):
                self.beta = self.smoothing.loss.beta(self.f)
            gained = before - (self.best[0] - self.dual) > 1e-15 * self.primal
            idle = 0 if gained or travelling else idle + (step.decrease <= 1e-10 * self.primal)
            extra += self.gap() <= tol
            if idle > _IDLE_STEPS or extra > _EXTRA_STEPS:
                return "precision"
            if self.settings.report is not None:
                self.settings.report(min(0.99, math.log(left) / math.log(min(tol, 0.5))))
        return "optimal"

    def _step(self, accuracy: float) -> _Step:
        design, penalty, W, beta = self.problem.design, self.problem.penalty, self.W, self.beta
        loss = self.smoothing.loss
        step, gradient, curvature = self.stepper.step(W, loss, beta, accuracy)
        change, decrease = design.times(step), -float(np.vdot(gradient, step))
        if penalty.l1:
            decrease -= penalty.l1 * float((np.abs(W + step) - np.abs(W))[:-1].sum())
        line = LineSearch(loss, penalty, W, self.f, step, change, decrease)
        length, f, self.beta = line.backtrack() if penalty.has_kinks else line.minimum(self.primal)
        self.W, self.f = W + length * step, kept(f)
        self.steps += 1
        value, slack = self.smoothing.measure(self.f, self.beta)
        self.primal = value + penalty.value(self.W)
        # Near the optimum, the later point is the better even if rounding hides the gain.
        if self.primal <= self.best[0] * (1 + 1e-14):
            self.best = self.primal, self.W
        return _Step(
            length, decrease, slack, change, lambda: beta - each(Curvature.times, curvature, change)
        )

    def _bound(self, beta: Array) -> None:
        dual, violation = self.problem.dual(self.W, beta)
        if dual >= self.dual * (1 - 1e-14):
            self.dual, self.violation, self.proof = dual, violation, beta

    def _is_separated(self, step: _Step, travelling: bool) -> bool:
        """Whether no row is left on the wrong side, or steps have gone far for no gain.

        A step that moves no margin far predicts a beta that proves a finite optimum exists. One
        outlying value also makes steps go far for a while, but then the gains come back.
        """
        # The fit goes on until it has little to gain, so that its probabilities make sense.
        little = step.decrease <= self.settings.tol * self.problem.loss.total_weight
        if travelling and little and self.problem.loss.margin_range(self.f)[0] >= 0:
            return True
        if step.decrease > 1e-8 * self.primal:
            self.far_steps = 0
        elif self.far_steps >= _FAR_STEPS:
            self.far_steps += 1
            spent = step.decrease <= 1e-26 * self.primal or self.far_steps > _MOST_FAR_STEPS
            return spent or not travelling
        else:
            self.far_steps = (self.far_steps + 1) * travelling
        return False
