"""Each fit's own threads, and holds on what is process-wide, such as BLAS's threads."""

import contextlib
import functools
import itertools
import math
import os
import threading
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import Future, ThreadPoolExecutor, wait
from contextlib import AbstractContextManager
from typing import Self, TypeVar

import joblib
from threadpoolctl import ThreadpoolController

from widemargin.native.memory import Scratch

Item = TypeVar("Item")
Task = Callable[[], object]

# Costs are rough nanoseconds on one core. They only decide how work is divided.
WORTH_A_THREAD = 150_000
_HAND_OVER = 35_000  # for each thread, as they take the GIL in turn
_WORTH_STARTING = 500_000  # for each thread, while the team has started none
_LONGEST_TASK = 30_000_000  # Ctrl-C is noticed between tasks


@functools.cache
def _cores() -> int:
    return int(joblib.cpu_count())  # respects affinity and container quotas


def thread_count(n_jobs: int | None) -> int:
    """None is every core that the process may use; -1 is all, -2 all but one, and so on."""
    if n_jobs is not None:
        return min(n_jobs, 4 * _cores()) if n_jobs > 0 else max(1, _cores() + 1 + n_jobs)
    # joblib gives each worker process its share of the cores through this variable.
    share = os.environ.get("OMP_NUM_THREADS", "")
    return min(int(share), _cores()) if share.isdecimal() and int(share) > 0 else _cores()


class AbandonedError(Exception):
    """Unwinds a worker after another thread has failed or been interrupted."""


class Team:
    """The threads of one fit or prediction. They start when first needed and end with it.

    Nothing outlives the `with` block, so forks and concurrent fits share no state.
    """

    def __init__(self, size: int) -> None:
        self.size = size
        self.scratch = Scratch()
        self._executor: ThreadPoolExecutor | None = None
        self._failure: BaseException | None = None
        self._busy: set[int] = set()  # the threads that have work

    def __enter__(self) -> Self:
        self._busy.add(threading.get_ident())
        return self

    def __exit__(self, _: object, error: BaseException | None, __: object) -> None:
        self._failure = self._failure or error
        if self._executor is not None:
            self._executor.shutdown(cancel_futures=True)

    @property
    def idle(self) -> int:
        return max(self.size - len(self._busy), 0)  # two callers may have claimed the same one

    def checkpoint(self) -> None:
        """Stop this thread's work if the job has been given up."""
        if self._failure is not None:
            raise AbandonedError

    def each(self, work: Callable[[Item], object], items: Sequence[Item], limit: int = 0) -> None:
        """Call `work` on every item, on this thread and on idle ones, `limit` at a time.

        Calls may nest: threads that an outer call leaves idle help with the inner ones.
        """
        queue = iter(items)  # taking the next item is atomic
        # The caller always has the first item, so the same core meets the same data again.
        own = itertools.chain(list(itertools.islice(queue, 1)), queue)

        def drain(items: Iterator[Item]) -> None:
            self._busy.add(threading.get_ident())
            try:
                for item in items:
                    self.checkpoint()
                    work(item)
            except BaseException as error:
                self._failure = self._failure or error
                raise
            finally:
                self._busy.discard(threading.get_ident())

        wanted = min(len(items), limit or self.size) - 1
        helpers: list[Future[None]] = []
        for _ in range(min(wanted, self.idle)):
            self._executor = self._executor or ThreadPoolExecutor(self.size, "widemargin")
            helpers.append(self._executor.submit(drain, queue))
        with contextlib.suppress(AbandonedError):
            drain(own)
        if started := [helper for helper in helpers if not helper.cancel()]:
            wait(started)
        self._busy.add(threading.get_ident())
        if self._failure is not None:
            raise self._failure

    def split(self, work: Callable[[slice], object], count: int, cost: float, grain: int) -> None:
        """Cover `range(count)` with slices of whole grains, given the cost of all of it."""
        # So many make cost / threads + threads * _HAND_OVER least.
        threads = min(1 + self.idle, int(math.sqrt(cost / _HAND_OVER)))
        threads = threads if self._executor else min(threads, int(cost // _WORTH_STARTING))
        if threads <= 1 and cost <= _LONGEST_TASK:
            work(slice(0, count))
            return
        threads = max(threads, 1)
        pieces = threads * (1 + int(cost // (threads * _LONGEST_TASK)))
        step = grain * max(1, -(-count // (grain * pieces)))
        self.each(work, [slice(k, min(k + step, count)) for k in range(0, count, step)])


class SharedHold:
    """A process-wide setting that the first of overlapping holders makes and the last undoes."""

    def __init__(self, setting: Callable[[], AbstractContextManager[object]]) -> None:
        self._setting = setting
        self._reset()
        if hasattr(os, "register_at_fork"):
            os.register_at_fork(after_in_child=self._reset)

    def _reset(self) -> None:
        self._lock, self._holders, self._release = threading.Lock(), 0, contextlib.ExitStack()

    @contextlib.contextmanager
    def __call__(self) -> Iterator[None]:
        with self._lock:
            if self._holders == 0:
                self._release.enter_context(self._setting())
            self._holders += 1
        try:
            yield
        finally:
            with self._lock:
                self._holders = max(self._holders - 1, 0)  # a fork may have come between
                if self._holders == 0:
                    self._release.close()


_controller = functools.cache(ThreadpoolController)
# One BLAS thread gives the same bits on every run, and does not spin against our own threads.
single_threaded_blas = SharedHold(lambda: _controller().limit(limits=1, user_api="blas"))
