"""Fits many classes by pairs, with shared kernel values. `predictors.pairs` has the layout."""

import itertools
from collections.abc import Callable
from dataclasses import replace

import numpy as np

from widemargin.backends.cpu.cache import share_budget
from widemargin.backends.precision import Grams
from widemargin.estimators.common.labels import Labels
from widemargin.estimators.svm.calibration import Calibrator
from widemargin.estimators.svm.results import Machine, SolvedMachines, Subproblem
from widemargin.estimators.svm.training import KernelFit
from widemargin.native.duplicates import Merged
from widemargin.native.memory import Array
from widemargin.solvers.certificate import Certificate
from widemargin.solvers.dual.easy_pairs import Soft, solve_easy_pairs

_WORTH_THREADS = 400  # rows in a typical pair; smaller ones would only contend for the GIL


Place = tuple[tuple[int, slice], slice]  # where a class is in `dual_coef_`, and in its pair


class Pairs:
    """The pairs of classes, for rows that are in order of class."""

    def __init__(self, sizes: Array) -> None:
        self.sizes, self.edges = sizes, [0, *itertools.accumulate(sizes.tolist())]
        self.all = list(itertools.combinations(range(len(sizes)), 2))

    @property
    def largest(self) -> int:
        return int(np.sort(self.sizes)[-2:].sum())

    def layout(self, pair: tuple[int, int]) -> tuple[Array, Array, list[Place]]:
        """A pair's rows, their signs, and the place of each of its classes."""
        (a, b), cut, edges = pair, int(self.sizes[pair[0]]), self.edges
        rows = np.concatenate([np.arange(edges[k], edges[k + 1]) for k in pair])
        signs = np.ones(len(rows))
        signs[cut:] = -1
        first, second = (b - 1, slice(edges[a], edges[a + 1])), (a, slice(edges[b], edges[b + 1]))
        return rows, signs, [(first, slice(cut)), (second, slice(cut, None))]


def fit_pairs(
    training: KernelFit,
    merged: Merged,
    grams: Grams,
    labels: Labels,
    guess: Array | None,
    soft: Soft | None,
    solve_pair: Callable[[Subproblem], Machine],
    then: Calibrator | None = None,
) -> SolvedMachines:
    """Solve every pair, and `then` calibrate it. `merged` has the distinct rows in order of class.

    If `solve_pair` fits the margin that `soft` describes, easy pairs can take a shorter way.
    """
    codes, class_weights = labels.codes, labels.totals * labels.multipliers
    pairing = Pairs(np.bincount(codes[merged.first]))
    sizes, edges, pairs = pairing.sizes, pairing.edges, pairing.all
    team, visits = training.team, (len(sizes) - 1) * edges[-1]
    at_once = min(team.size, len(pairs)) if visits > _WORTH_THREADS * len(pairs) else 1
    at_once, cache_bytes, blocks = share_budget(grams.fast, sizes, at_once, training.cache_bytes)
    beta, caps = np.zeros((2, len(sizes) - 1, edges[-1]))
    results: dict[tuple[int, int], Machine] = {}

    def done(rows: int) -> None:
        if then is None and (report := training.bar.part(rows / visits)) is not None:
            report(1.0)

    # On a working set, nu is a share of more rows than these.
    if soft is not None and guess is None and not (soft.nu and training.whole):
        data = grams, np.array(edges), merged.weights
        easy = solve_easy_pairs(*data, soft, training.settings(None), (beta, caps), done)
        results = {pair: Machine(beta, caps, *found) for pair, found in easy.items()}

    def work(pair: tuple[int, int]) -> None:
        if pair in results and then is not None and then.has_given_up:
            return
        rows, signs, places = pairing.layout(pair)

        def own(laid_out: Array) -> Array:
            return np.concatenate([laid_out[place] for place, _ in places])

        shared = tuple(blocks[k] for k in pair) if blocks else ()
        settings = training.settings(report := training.bar.part(len(rows) / visits))
        settings = replace(settings, cache_bytes=cache_bytes, blocks=shared)
        start = None if guess is None else own(guess)
        names = tuple(labels.classes[list(pair)].tolist())
        data, picked = (grams.restrict(rows), rows) if len(pairs) > 1 else (grams, slice(None))
        whole = training.whole and float(class_weights[list(pair)].sum())
        weights, first = merged.weights[picked], merged.first[picked]
        task = Subproblem(signs, weights, data, settings, start, first, names, whole)
        if pair in results:
            fit = results[pair]._replace(beta=own(beta), caps=own(caps))
            if report is not None:
                report(1.0)
        else:
            fit = solve_pair(task)
            for place, part in places:
                beta[place], caps[place] = fit.beta[part], fit.caps[part]
            results[pair] = fit._replace(beta=beta, caps=caps)  # frees its own
        if then is not None and not then.has_given_up:
            then.calibrate(task, fit)

    # The largest go first, so that no long one is left to run alone at the end.
    left = [pair for pair in pairs if then is not None or pair not in results]
    team.each(work, sorted(left, key=lambda pair: -sizes[pair[0]] - sizes[pair[1]]), at_once)
    support, dual_coef = merged.share_out(beta, caps)
    order = np.argsort(codes[support], kind="stable")
    machines = [results[pair] for pair in pairs]
    with np.errstate(divide="ignore", invalid="ignore"):
        margins = 2 / np.sqrt([machine.squared_norm for machine in machines])
    return SolvedMachines(
        support[order],
        dual_coef.take(order, axis=1),
        np.array([machine.intercept for machine in machines]),
        np.bincount(codes[support], minlength=len(sizes)),
        Certificate._of_all([machine.certificate for machine in machines]),
        grams.centre,
        margins,
        {k: machine.w for k, machine in enumerate(machines) if machine.w is not None},
    )
