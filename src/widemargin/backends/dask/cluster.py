"""Runs spread values on Dask: on the current client's cluster, or else on the local scheduler.

A whole expression becomes one task for each block. Tasks are pure, and nothing is scattered, so
the scheduler can always compute again what a lost worker held.
"""

import contextlib
import functools
import uuid
import weakref
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

import dask
import dask.array
import dask.threaded
from dask.base import get_scheduler, normalize_token
from dask.task_spec import Alias, DataNode, Task, TaskRef

from widemargin.backends.dask.row_order import check_order
from widemargin.base.partitioned import Combine, Partitioned, same
from widemargin.native.memory import Array
from widemargin.native.threads import single_threaded_blas

_BRANCHES = 8  # of the tree in which results are combined
_SMALL_BYTES = 256 << 20
_SHARE_OF_WORKERS = 0.3  # of their memory; Dask starts to spill at 0.6


def is_array(collection: Any) -> bool:
    return isinstance(collection, dask.array.Array)


def delayed_blocks(collection: Any, *, to_outlive: bool = False) -> list[Any]:
    """An array or a frame, in blocks of whole rows, which may have `to_outlive` it."""
    if not is_array(collection):
        return list(collection.to_delayed())
    whole = collection.rechunk(dict.fromkeys(range(1, collection.ndim), -1))
    # An optimised graph lets go of a persisted array's blocks.
    return list(whole.to_delayed(optimize_graph=not to_outlive).ravel())


class BlockSource(NamedTuple):
    """The key of each block in a Dask graph."""

    graph: Mapping[Any, Any]
    keys: Sequence[Any]

    @classmethod
    def of_collection(cls, collection: Any) -> "BlockSource":
        blocks, graph = delayed_blocks(collection), dict[Any, Any]()
        for shared in {id(block.dask): block.dask for block in blocks}.values():
            graph.update(shared)
        check_order(graph)
        return cls(graph, [block.key for block in blocks])

    @classmethod
    def of_values(cls, values: Sequence[Any]) -> "BlockSource":
        keys = _new_keys("values", len(values))
        return cls({key: DataNode(key, v) for key, v in zip(keys, values, strict=True)}, keys)

    def take(self, numbers: Sequence[int]) -> "BlockSource":
        return self._replace(keys=[self.keys[number] for number in numbers])

    def argument(self, number: int) -> Any:
        """What stands for a block in a task.

        A block that needs only reading is read inside that task. So it never waits in a worker's
        memory, and never travels.
        """
        node = self.graph.get(self.keys[number])  # a persisted block is not in the graph
        is_read = isinstance(node, Task) and not node.dependencies
        return node if is_read else TaskRef(self.keys[number])

    def regrouped(
        self, join: Callable[..., Any], pieces: list[list[tuple[int, slice]]]
    ) -> "BlockSource":
        """New blocks, each `join(slices, *blocks)` of the old ones that its pieces name."""
        keys, graph = _new_keys("regroup", len(pieces)), dict(self.graph)
        for key, group in zip(keys, pieces, strict=True):
            joined = functools.partial(join, [part for _, part in group])
            graph[key] = Task(key, joined, *(TaskRef(self.keys[old]) for old, _ in group))
        return BlockSource(graph, keys)


def _new_keys(name: str, count: int) -> list[Any]:
    name = f"widemargin-{name}-{uuid.uuid4().hex}"
    return [(name, number) for number in range(count)]


class _FreshTasks(dict[Any, Any]):
    """Its keys are new, so a client need not hash all its data to give it a name."""


normalize_token.register(_FreshTasks, lambda _: uuid.uuid4().hex)


class _Result(NamedTuple):
    step: int


@dataclass
class _Program:
    """An expression without its data. A step that has no function reads one of the inputs."""

    steps: list[tuple[Callable[..., Any] | None, tuple[Any, ...]]]

    def add(self, value: Any, sources: list[BlockSource], done: dict[int, _Result]) -> Any:
        """What stands for a value in later steps. Its data is listed in `sources`."""
        if not isinstance(value, BlockSource | Partitioned):
            return value
        if id(value) not in done:
            if isinstance(value, BlockSource):
                self.steps.append((None, (len(sources),)))
                sources.append(value)
            else:
                arguments = tuple(self.add(each, sources, done) for each in value.arguments)
                self.steps.append((value.function, arguments))
            done[id(value)] = _Result(len(self.steps) - 1)
        return done[id(value)]

    def run(self, *inputs: Any) -> Any:
        results: list[Any] = []
        with single_threaded_blas():
            for function, arguments in self.steps:
                given = [results[a.step] if isinstance(a, _Result) else a for a in arguments]
                results.append(inputs[given[0]] if function is None else function(*given))
        return results[-1]


def _combined(combine: Combine, then: Callable[[Any], Any], *values: Any) -> Any:
    with single_threaded_blas():
        return then(functools.reduce(combine, values))


class Cluster:
    """The runner of one fit."""

    def __init__(self) -> None:
        self._get: Any = get_scheduler() or dask.threaded.get
        self.client = getattr(self._get, "__self__", None)
        self._futures: weakref.WeakSet[Any] = weakref.WeakSet()

    @contextlib.contextmanager
    def running(self) -> Iterator["Cluster"]:
        """However this block ends, the cluster drops the work and the results of this runner."""
        # Support vectors travel inside the graph, so that they survive the loss of a worker.
        with dask.config.set({"distributed.admin.large-graph-warning-threshold": "1TB"}):
            try:
                yield self
            finally:
                for future in list(self._futures):
                    future.release()

    def room(self) -> float:
        """The bytes of rows that may be kept, and not read again at each pass."""
        if self.client is None:
            return _SMALL_BYTES
        workers = self.client.scheduler_info(n_workers=-1)["workers"].values()
        limits = [worker["memory_limit"] for worker in workers]
        return _SHARE_OF_WORKERS * sum(limits) if all(limits) and limits else _SMALL_BYTES

    def spread(self, source: BlockSource) -> Partitioned:
        return Partitioned(self, same, source)

    def _tasks(self, parts: Partitioned) -> tuple[dict[Any, Any], list[Any]]:
        program, graph = _Program([]), _FreshTasks()
        sources: list[BlockSource] = []
        program.add(parts, sources, {})
        keys = _new_keys("block", len(sources[0].keys))
        shared = BlockSource.of_values([program])
        for number, key in enumerate(keys):
            inputs = shared.argument(0), *(source.argument(number) for source in sources)
            graph[key] = Task(key, _Program.run, *inputs)
        for source in *sources, shared:
            graph.update(source.graph)
        return graph, keys

    def total(self, parts: Partitioned, combine: Combine, then: Callable[[Any], Any]) -> Any:
        graph, keys = self._tasks(parts)
        while True:
            groups = [keys[k : k + _BRANCHES] for k in range(0, len(keys), _BRANCHES)]
            keys = _new_keys("total", len(groups))
            merge = functools.partial(_combined, combine, then if len(keys) == 1 else same)
            for key, group in zip(keys, groups, strict=True):
                graph[key] = Task(key, merge, *map(TaskRef, group))
            if len(keys) == 1:
                return self._value(graph, keys[0])

    def on_block(self, parts: Partitioned, number: int) -> Any:
        graph, keys = self._tasks(parts)
        return self._value(graph, keys[number])

    def _value(self, graph: dict[Any, Any], key: Any) -> Any:
        if self.client is None:
            return self._get(graph, [key])[0]
        # A blocking `get` would leave a traceback on the screen after Ctrl-C.
        [future] = self._get(graph, [key], sync=False)
        try:
            return future.result()
        finally:
            future.release()

    def array(self, parts: Partitioned, heights: Array, like: Any) -> Any:
        """A Dask array of these blocks, which are `like` one with no rows."""
        graph, keys = self._tasks(parts)
        name, across = _new_keys("array", 1)[0][0], like.shape[1:]
        for number, key in enumerate(keys):
            alias = name, number, *(0 for _ in across)
            graph[alias] = Alias(alias, key)
        chunks = tuple(heights.tolist()), *((width,) for width in across)
        return dask.array.Array(graph, name, chunks, meta=like)

    def keep(self, parts: Partitioned) -> Partitioned:
        graph, keys = self._tasks(parts)
        if self.client is None:
            return self.spread(BlockSource.of_values(self._get(graph, keys)))
        futures = self._get(graph, keys, sync=False)
        self._futures.update(futures)
        return self.spread(BlockSource(dict(zip(keys, futures, strict=True)), keys))
