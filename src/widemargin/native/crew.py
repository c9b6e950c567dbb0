"""Threads that share passes of a microsecond, far too short for them to sleep in between.

The leader posts a job, a few numbers, and each assistant does its part of the columns. The leader
does any part that nobody has claimed, and an assistant that is kept waiting leaves. So on busy
cores the leader soon works alone, and the result never depends on who did what.
"""

import platform
from typing import Any, NamedTuple

import numpy as np
from llvmlite import ir
from numba.core import cgutils, types
from numba.extending import intrinsic

from widemargin.native.jit import brief, inlined
from widemargin.native.memory import Array
from widemargin.native.simd import ALIGNMENT, at

Job = tuple[float, float, float, float, float, float, float]  # with its number, one cache line
Answer = tuple[float, float, float]

_HAS_PAUSE = platform.machine().lower() in ("x86_64", "amd64")
_PATIENCE = 30_000 if _HAS_PAUSE else 1_500_000  # looks for a job; under a millisecond
_GRAIN = 128  # columns; whole cache lines and pairs of panels
_HEAD_START = 256  # columns that the leader does while its job travels to the others
_LINE = 16  # entries that only one part writes; processors fetch two cache lines at a time
_CLAIMED, _ANSWERED, _ANSWER = range(3)  # in an assistant's line; the first two hold jobs' numbers
_DISMISSED = -1


class Crew(NamedTuple):
    edges: Array  # where each part's columns start
    numbers: Array  # a line for each part. The leader's has the job's number and then the job.
    values: Array  # the same memory, as floats
    memory: Array  # for the passes


@brief
def new_crew(size: int, matrix: Array, rows: int) -> Crew:
    """For a matrix's columns, with memory for so many rows like its own."""
    width, edges = matrix.shape[1], np.zeros(size + 1, np.int64)
    for part in range(1, size):
        edge = _HEAD_START + (width - _HEAD_START) * part // size
        edges[part] = min(max(edge, 0), width) // _GRAIN * _GRAIN
    edges[size] = width
    board = np.zeros(size * _LINE + _LINE, np.int64)
    board = board[-np.int64(board.ctypes.data) % (8 * _LINE) // 8 :]
    memory = np.empty(rows * width + ALIGNMENT, matrix.dtype)
    memory = memory[-np.int64(memory.ctypes.data) % ALIGNMENT // memory.itemsize :]
    return Crew(edges, board, board.view(np.float64), memory)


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
def _pause(_: Any) -> Any:
    """Leave the core's resources to its other thread for a moment."""

    def generate(context: Any, builder: Any, *_: Any) -> None:
        if _HAS_PAUSE:
            kind, name = ir.FunctionType(ir.VoidType(), []), "llvm.x86.sse2.pause"
            builder.call(cgutils.get_or_insert_function(builder.module, kind, name), [])

    return types.none(), generate


@inlined
def post(crew: Crew, job: Job) -> None:
    for k, value in enumerate(job):
        crew.values[np.uint64(1 + k)] = value
    _release(crew.numbers, 0, at(crew.numbers, 0) + 1)


@inlined
def takes_over(crew: Crew, part: int) -> bool:
    """Whether the leader must do a part of the posted job, as its assistant has not come."""
    place, number = part * _LINE + _CLAIMED, at(crew.numbers, 0)
    return bool(_acquire(crew.numbers, place) != number and _advance(crew.numbers, place, number))


@inlined
def await_answer(crew: Crew, part: int) -> Answer:
    while _acquire(crew.numbers, part * _LINE + _ANSWERED) != at(crew.numbers, 0):
        _pause()
    place = part * _LINE + _ANSWER
    return at(crew.values, place), at(crew.values, place + 1), at(crew.values, place + 2)


@inlined
def dismiss(crew: Crew) -> None:
    _release(crew.numbers, 0, _DISMISSED)


@inlined
def await_job(crew: Crew, part: int) -> bool:
    """Claim this part of the next job. False if it is time to leave."""
    place = part * _LINE + _CLAIMED
    for _ in range(_PATIENCE):
        number = _acquire(crew.numbers, 0)
        if number == _DISMISSED:
            break
        if number > _acquire(crew.numbers, place) and _advance(crew.numbers, place, number):
            return True
        _pause()
    return False


@inlined
def posted_job(crew: Crew) -> Job:
    v = crew.values
    return at(v, 1), at(v, 2), at(v, 3), at(v, 4), at(v, 5), at(v, 6), at(v, 7)


@inlined
def give_answer(crew: Crew, part: int, answer: Answer) -> None:
    for k, value in enumerate(answer):
        crew.values[np.uint64(part * _LINE + _ANSWER + k)] = value
    number = _acquire(crew.numbers, part * _LINE + _CLAIMED)
    _release(crew.numbers, part * _LINE + _ANSWERED, number)
