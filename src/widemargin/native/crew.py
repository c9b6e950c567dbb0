"""Threads that share jobs of some microseconds, far too short for them to sleep in between.

The leader posts a job, and each assistant does its part. The leader does any part that nobody has
claimed, and an assistant that is kept waiting leaves. So on busy cores the leader soon works alone.

They communicate through a *board* of integers. Each thread has a line of it, and the leader's holds
the job.
"""

import platform
from collections.abc import Callable
from typing import Any, TypeVar

import numpy as np
from llvmlite import ir
from numba.core import cgutils, types
from numba.extending import intrinsic

from widemargin.native.jit import inlined
from widemargin.native.memory import Array, aligned_zeros
from widemargin.native.simd import at
from widemargin.native.threads import Team

Result = TypeVar("Result")

_HAS_PAUSE = platform.machine().lower() in ("x86_64", "amd64")
_PATIENCE = 30_000 if _HAS_PAUSE else 1_500_000  # looks for a job; under a millisecond
_LINE = 16  # entries; processors fetch two cache lines at a time
_POSTED, JOB = 0, 1  # in the leader's line: the number of the job, and then what it is
_CLAIMED, _DONE = range(2)  # in an assistant's line: the numbers of jobs
_DISMISSED = -1


def with_crew(
    lead: Callable[[Array], Result], assist: Callable[[Array, int], None], size: int, team: Team
) -> Result:
    """Call `lead(board)`, and `assist(board, part)` on as many idle threads as make this size."""
    size, found = min(size, 1 + team.idle), list[Result]()
    board = aligned_zeros(size, _LINE).view(np.int64)

    def work(part: int) -> None:
        if part:
            assist(board, part)
        else:  # if this raises, the assistants leave when their patience runs out
            found.append(lead(board))
            board[0, _POSTED] = _DISMISSED

    team.each(work, range(size))
    return found[0]


def _pointer(context: Any, builder: Any, signature: Any, values: Any) -> Any:
    array = context.make_array(signature.args[0])(context, builder, values[0])
    return builder.gep(array.data, [values[1]])


@intrinsic  # type: ignore[untyped-decorator]
def _acquire(_: Any, array: Any, position: Any) -> Any:
    """An entry, and with it all that was written before it was released."""

    def generate(context: Any, builder: Any, *call: Any) -> Any:
        return builder.load_atomic(_pointer(context, builder, *call), "acquire", 8)

    return types.int64(array, types.intp), generate


@intrinsic  # type: ignore[untyped-decorator]
def _release(_: Any, array: Any, position: Any, value: Any) -> Any:
    def generate(context: Any, builder: Any, signature: Any, values: Any) -> None:
        builder.store_atomic(values[2], _pointer(context, builder, signature, values), "release", 8)

    return types.none(array, types.intp, types.int64), generate


@intrinsic  # type: ignore[untyped-decorator]
def _advance(_: Any, array: Any, position: Any, value: Any) -> Any:
    """Whether it was this thread that raised an entry to `value`, from one less."""

    def generate(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        pointer, new = _pointer(context, builder, signature, values), values[2]
        swap = builder.cmpxchg(pointer, builder.sub(new, new.type(1)), new, "acq_rel", "acquire")
        return builder.extract_value(swap, 1)

    return types.boolean(array, types.intp, types.int64), generate


@intrinsic  # type: ignore[untyped-decorator]
def touch(_: Any, array: Any, position: Any) -> Any:
    """Have the system supply an entry's memory. It loses nothing that another thread writes."""

    def generate(context: Any, builder: Any, *call: Any) -> None:
        byte = builder.bitcast(_pointer(context, builder, *call), cgutils.voidptr_t)
        zero = byte.type.pointee(0)
        builder.cmpxchg(byte, zero, zero, "monotonic", "monotonic")

    return types.none(array, types.intp), generate


@intrinsic  # type: ignore[untyped-decorator]
def _pause(_: Any) -> Any:
    """Leave the core's resources to its other thread for a moment."""

    def generate(context: Any, builder: Any, *_: Any) -> None:
        if _HAS_PAUSE:
            kind, name = ir.FunctionType(ir.VoidType(), []), "llvm.x86.sse2.pause"
            builder.call(cgutils.get_or_insert_function(builder.module, kind, name), [])

    return types.none(), generate


@inlined
def post(board: Array, job: tuple[int, ...]) -> None:
    for k, value in enumerate(job):
        board[0, JOB + k] = value
    _release(board, _POSTED, at(board, _POSTED) + 1)


@inlined
def is_left(board: Array, part: int) -> bool:
    """Whether the leader must do this part of the posted job. If not, it has been done."""
    line, number = part * _LINE, at(board, _POSTED)
    if _acquire(board, line + _CLAIMED) != number and _advance(board, line + _CLAIMED, number):
        return True
    while _acquire(board, line + _DONE) != number:
        _pause()
    return False


@inlined
def next_job(board: Array, part: int) -> bool:
    """Claim this part of the next job. False if it is time to leave."""
    line = part * _LINE
    for _ in range(_PATIENCE):
        number = _acquire(board, _POSTED)
        if number == _DISMISSED:
            break
        if number > _acquire(board, line + _CLAIMED) and _advance(board, line + _CLAIMED, number):
            return True
        _pause()
    return False


@inlined
def report_done(board: Array, part: int) -> None:
    _release(board, part * _LINE + _DONE, _acquire(board, part * _LINE + _CLAIMED))
