"""SMO's steps.

Each moves the variable that is keenest to rise against the partner that gains most (Fan, Chen and
Lin 2005, second-order selection), in two vector passes over the block.
"""

import numpy as np

from widemargin.backends.tiles.on_demand import OnDemand, diagonal_of, slot_of
from widemargin.native.jit import compiled, helper, runtime_int
from widemargin.native.memory import Array
from widemargin.native.simd import ALIGNMENT, is_single
from widemargin.solvers.dual.smo.momentum import Trail, carry_on, note
from widemargin.solvers.dual.smo.passes import (
    BARRED,
    EARLIER,
    FALLING,
    HALF_DIAGONAL,
    HAS_ROW,
    RISING,
    SLOPE,
    WORK_ROWS,
    keenest,
    mark,
    moved,
    partner,
    row_of,
)
from widemargin.solvers.dual.state import BETA, BEYOND, ESTIMATE, GRADIENT, HIGH, LOW

LONGEST_BURST = 100_000_000  # variables visited by SMO between looks at the clock
_STEEPEST = 1e20
# Between rows that are alike, a step goes up to this share past its own minimum. As in successive
# over-relaxation, that saves steps. Any share below 1 still gains.
_OVERSHOOT, _FEW = 0.6, 32
_STEPS_PER_MOVER, _FEWEST_STEPS = 0.2, 16  # between two uses of momentum


@helper
def newton_steps(free: int, size: int) -> int:
    """How many steps on a block of this size cost as much as a Newton step on its free ones."""
    return int(float(free) ** 3 / (30 * (size + 200)))


@helper
def _turn_over(work: Array, box: Array, k: int, jump: float, unit: float) -> None:
    """Hold a variable at zero to the other side, where its gradient is larger by `jump`."""
    low, high, beyond = box[LOW, k], box[HIGH, k], box[BEYOND, k]
    box[LOW, k], box[HIGH, k], box[BEYOND, k] = min(beyond, 0.0), max(beyond, 0.0), low + high
    box[GRADIENT, k] += jump
    for row in SLOPE, EARLIER:
        work[row, k] += max(-_STEEPEST, min(jump / unit, _STEEPEST))


@compiled
def smo(
    K: Array,
    box: Array,
    epsilon: float,
    groups: int,
    unit: float,
    aim: float,
    limit: int,
    lazy: OnDemand | None,
) -> tuple[int, bool]:
    """Step until the box's violation is at most `aim`, or `limit` times.

    Returns the number of steps and whether the aim was met. Changes the box's variables but not
    its gradient: a copy is kept in K's precision, in units of `unit`, and ends as the `ESTIMATE`.
    `lazy` computes the rows of K that are not there yet, and the steps end when it has no room.
    """
    size, width, kink = box.shape[1], K.shape[1], min(2 * epsilon / unit, 4 * _STEEPEST)
    memory = np.empty(WORK_ROWS * width + ALIGNMENT, K.dtype)
    first = -np.int64(memory.ctypes.data) % ALIGNMENT // memory.itemsize
    work = memory[first : first + WORK_ROWS * width].reshape(WORK_ROWS, width)
    trail = Trail(np.zeros(size + 1, np.int64), np.full(size, np.nan), np.empty(size))
    flat, spread, overshoot = 1e-30, 0.0, _OVERSHOOT if size > _FEW else 0.0
    for k in range(width):
        work[SLOPE, k], work[HALF_DIAGONAL, k] = 0.0, diagonal_of(K, lazy, min(k, size - 1)) / 2
        work[RISING, k] = work[RISING + 2, k] = -BARRED
        work[FALLING, k] = work[FALLING + 2, k] = BARRED
        if k < size:
            work[SLOPE, k] = max(-_STEEPEST, min(box[GRADIENT, k] / unit, _STEEPEST))
            mark(work, box, k, kink)
        work[EARLIER, k], work[HAS_ROW, k] = work[SLOPE, k], slot_of(lazy, min(k, size - 1)) >= 0
        spread = max(spread, abs(work[HALF_DIAGONAL, k] - work[HALF_DIAGONAL, 0]))
    # The entries of a constant diagonal may differ by a hundred roundings.
    varies = int(spread > (1e-5 if is_single(K) else 2e-14) * abs(work[HALF_DIAGONAL, 0]))
    # The first pass takes a step of zero, which needs a row of finite values.
    steps = settled = group = runtime_int(0)
    step = level = 0.0
    last, period = 0, _FEWEST_STEPS if size > _FEW else limit + 1
    a = b = max(row_of(lazy, work, steps, group, level), 0)
    while settled < groups:
        group = (group + 1) % groups
        i, top = keenest(K, work, a, b, step / unit, group)
        step = 0.0
        if steps - last >= period:
            carry_on(K, lazy, work, box, trail, steps - last, unit, kink)
            last, period = steps, max(_FEWEST_STEPS, int(_STEPS_PER_MOVER * trail.movers[-1]))
            continue
        if not (top >= -BARRED / 2 and 0 <= i < size):  # the second only after an overflow
            settled += 1
            continue
        a = row_of(lazy, work, i, group, level)
        if a < 0:
            break
        # Curvature below the rounding of K says nothing, and may be negative.
        floor = max(flat, abs(K[a, i]) * (1e-7 if is_single(K) else 4e-16))
        j, violation = partner(K, work, a, work[HALF_DIAGONAL, i], top, group, floor / 2, varies)
        if violation * unit <= aim:
            settled += 1
            continue
        gap = top - (work[SLOPE, j] + work[FALLING + 2 * group, j])
        level = top - violation / 2
        b = row_of(lazy, work, j, group, level)
        if steps == limit or b < 0:
            break
        if box[BETA, i] >= box[HIGH, i]:
            _turn_over(work, box, i, -2 * epsilon, unit)
        if box[BETA, j] <= box[LOW, j]:
            _turn_over(work, box, j, 2 * epsilon, unit)
        both = np.float64(K[a, i]) + K[b, j]
        alike = min(max(2.0 * K[a, j] / (both + flat), 0.0), 1.0)
        step = (1 + overshoot * alike * alike) * gap * unit / max(both - 2.0 * K[a, j], floor)
        step = min(step, box[HIGH, i] - box[BETA, i], box[BETA, j] - box[LOW, j])
        note(trail, box, i)
        note(trail, box, j)
        box[BETA, i] = moved(box[BETA, i], step, box[HIGH, i])
        box[BETA, j] = moved(box[BETA, j], -step, box[LOW, j])
        mark(work, box, i, kink)
        mark(work, box, j, kink)
        steps, settled = steps + 1, 0
    for k in range(size):
        box[ESTIMATE, k] = work[SLOPE, k] * unit
    return steps, settled >= groups
