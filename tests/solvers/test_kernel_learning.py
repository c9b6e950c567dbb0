"""The learner's gradient against its loss written out plainly, and what it learns."""

import numpy as np
import pytest
from scipy.special import log_ndtr

from widemargin.solvers.kernel_learning.bins import BINS, bins_of
from widemargin.solvers.kernel_learning.learner import Learner, Schedule
from widemargin.solvers.kernel_learning.objectives import Numbers, TwoClasses
from widemargin.solvers.kernel_learning.parameters import TERMS


def learner_of(numbers, codes, objective, blocks=None, steps=60):
    bins = [bins_of(x) for x in numbers]
    positions = np.float32([*(b.positions(x) for b, x in zip(bins, numbers, strict=True)), *codes])
    lengths = np.array([b.lengths for b in bins])
    return Learner(positions, lengths, objective, Schedule(steps, 256, 0.25), blocks)


def plain_matrix(kernel, positions):
    K = 1.0
    for t, term in enumerate(TERMS):
        heights = np.pad(kernel.lengths[t], [(0, 0), (1, 0)]).cumsum(axis=1)
        warped = map(np.interp, positions, [np.arange(BINS + 1)] * len(heights), heights)
        apart = [abs(z[:, None] - z) for z in warped]
        for code, distance in zip(positions[len(heights) :], kernel.distances[t], strict=True):
            apart.append(distance * (code[:, None] != code))
        K = K + kernel.amplitudes[t] * np.exp(-sum(d**term.kind.inner for d in apart))
    return K


@pytest.mark.parametrize("is_blocked", [False, True])
@pytest.mark.parametrize("are_classes", [False, True])
def test_the_gradient_is_that_of_refitting_without_each_block(is_blocked, are_classes):
    random, rows = np.random.default_rng(0), np.arange(37)
    numbers, codes = random.normal(size=(2, 37)), random.integers(4, size=(1, 37))
    y, weights = numbers[0] + codes[0] + random.normal(size=37), random.uniform(0.5, 1.5, 37)
    objective = TwoClasses(1 * (y > 1), weights) if are_classes else Numbers(y[:, None], weights)
    objective.update = lambda *_: None  # the stand-ins for the labels must hold still
    blocks = rows % 6 if is_blocked else rows
    learner = learner_of(numbers, codes, objective, blocks if is_blocked else None)
    theta = learner._theta = random.normal(0, 0.3, len(learner._theta))

    def loss(theta):
        kernel, t = learner._parameters.kernel(theta), objective.targets[:, 0].astype(float)
        K = plain_matrix(kernel, learner.positions)
        C = K + np.diag(np.full(37, 2.0) if are_classes else kernel.ridge / weights)
        means, variances = np.zeros((2, 37))
        for block in set(blocks):
            own, rest = blocks == block, blocks != block
            pull = np.linalg.solve(C[rest][:, rest], K[rest][:, own])
            means[own] = t[rest] @ pull
            variances[own] = K.diagonal()[own] - (K[rest][:, own] * pull).sum(axis=0)
        if are_classes:
            judged = -weights @ log_ndtr(np.sign(t) * means / np.sqrt(1 + variances))
        else:
            judged = weights.sum() / 2 * np.log(weights @ (means - t) ** 2)
        evidence = (t @ np.linalg.solve(C, t) + np.linalg.slogdet(C)[1]) / 2
        return objective.blend * judged + (1 - objective.blend) * evidence

    places = np.r_[:20, 30:160:13, -4:0]
    steps = 1e-5 * np.eye(len(theta))[places]
    wanted = [(loss(theta + step) - loss(theta - step)) / 2e-5 for step in steps]
    found = learner._gradient(learner.kernel, rows)[places]
    np.testing.assert_allclose(found, wanted, atol=2e-3 * np.abs(wanted).max())


def test_it_finds_a_threshold_and_drops_noise():
    random = np.random.default_rng(1)
    numbers, codes = random.uniform(size=(5, 1500)), random.integers(6, size=(2, 1500))
    y = 2.0 * (numbers[0] > 0.7) + (codes[0] == 3) + random.normal(0, 0.2, 1500)
    learner = learner_of(numbers, codes, Numbers(y[:, None], np.ones(1500)))
    while not learner.is_done:
        learner.step()
    kernel = learner.result()
    effects = kernel.effects(learner.positions).sum(axis=0)
    assert effects[[0, 5]].sum() > 0.98 * effects.sum()
    knots = bins_of(numbers[0]).knots
    steepest = (kernel.amplitudes @ kernel.lengths[:, 0]).argmax()
    assert abs(knots[steepest : steepest + 2].mean() - 0.7) < 0.05


def test_a_rare_class_is_learnt_from_the_rows_near_its_boundary():
    """One feature tells a rare row from nearly any random one. Only near rows show the others."""
    random = np.random.default_rng(0)
    numbers = random.normal(size=(6, 12_000))
    y = 1 * (numbers[0] + 0.15 * numbers[1] > 2.4)
    learner = learner_of(numbers, [], TwoClasses(y, np.ones(len(y))))
    while not learner.is_done:
        learner.step()
    margins = np.abs(numbers[0] + 0.15 * numbers[1] - 2.4)
    batch = learner._batch(learner.kernel)
    assert (margins[batch][y[batch] == 0] < 0.4).mean() > 0.2  # of all common rows, 1.5% are
    effects = learner.result().effects(learner.positions).sum(axis=0)
    assert effects[1] > 15 * effects[2:].max()


def test_classes_that_overlap_are_learnt_from_rows_at_random():
    random = np.random.default_rng(0)
    numbers = random.normal(size=(6, 3000))
    objective = TwoClasses(1 * (numbers[0] + random.logistic(size=3000) > 2), np.ones(3000))
    learner = learner_of(numbers, [], objective, steps=20)
    while not learner.is_done:
        learner.step()
    assert np.array_equal(learner._chances, objective.chances(256))


def test_offsets_favour_the_class_that_focusing_favours():
    means = np.repeat([-2.5, -1.0, 0.0, 1.5], 2)
    objective = TwoClasses(np.tile([0, 1], 4), np.ones(8))
    chances = objective.focused(0.4, means)
    assert chances.mean() == pytest.approx(0.4, abs=1e-3)
    assert (np.diff(chances[::2]) >= 0).all()
    assert (np.diff(chances[1::2]) <= 0).all()
    assert np.array_equal(np.sign(objective._offsets[::2]), np.sign(chances[1::2] - chances[::2]))


def test_no_knot_is_the_value_of_a_single_row():
    x = np.append(np.random.default_rng(2).lognormal(size=300), np.zeros(40))
    assert set(bins_of(x, fewest=5).knots) & set(x) == {0}


def test_small_batches_at_first_learn_as_good_a_kernel():
    random = np.random.default_rng(2)
    numbers = random.uniform(-2, 2, (6, 1600))
    y = np.sin(2 * numbers[0]) * numbers[1] + (numbers[2] > 1) + random.normal(0, 0.3, 1600)
    bins = [bins_of(x[:600]) for x in numbers]
    positions = np.float32([b.positions(x) for b, x in zip(bins, numbers, strict=True)])
    lengths, errors = np.array([b.lengths for b in bins]), []
    whole, rough = Schedule(60, 480, 0.2), Schedule(60, 480, 0.2, rough_steps=36)
    for schedule in whole, rough:
        learner = Learner(
            positions[:, :600], lengths, Numbers(y[:600, None], np.ones(600)), schedule
        )
        while not learner.is_done:
            learner.step()
        K = (kernel := learner.result()).matrix(positions).astype(float)
        alpha = np.linalg.solve(K[:600, :600] + kernel.ridge * np.eye(600), y[:600])
        errors.append(np.std(K[600:, :600] @ alpha - y[600:]))
    assert errors[1] < 1.03 * errors[0] < 0.4
    assert rough.cost(600, 6) < 0.6 * whole.cost(600, 6)
