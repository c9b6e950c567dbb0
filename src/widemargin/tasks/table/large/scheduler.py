"""The connection to a Dask cluster, and one long task on it."""

import asyncio
import concurrent.futures
import contextlib
import ctypes
import pkgutil
import threading
from collections.abc import Iterator
from typing import Any

import distributed
from distributed.comm import CommClosedError

from widemargin.backends.dask.cluster import Cluster
from widemargin.tables.cells.text import quoted, tidy

_VERSION = "widemargin:__version__"
_SECONDS_TO_ANSWER = 10
_SECONDS_FOR_WORKERS = 15  # they may have been started a moment ago
_SECONDS_BETWEEN_LOOKS = 0.2


@contextlib.contextmanager
def running_on(address: str | None) -> Iterator[Cluster]:
    """The cluster at this address; or else the current client's, or Dask's local scheduler."""
    with contextlib.ExitStack() as stack:
        if address is not None:
            stack.enter_context(_connected(address))
        cluster = stack.enter_context(Cluster().running())
        try:
            if cluster.client is not None:
                _check_workers(cluster.client)
            yield cluster
        except distributed.KilledWorker as error:
            raise ConnectionError(
                "The cluster's workers kept dying on one task, perhaps for lack of memory. "
                "Give each at least 1 GB for each of its threads."
            ) from error
        except (CommClosedError, concurrent.futures.CancelledError) as error:
            raise ConnectionError(
                f"The Dask scheduler was lost, or cancelled the work: {tidy(str(error))}"
            ) from error


def _connected(address: str) -> Any:
    usage = f"--scheduler takes an address such as tcp://10.0.0.1:8786, not {quoted(address)}."
    if not (isinstance(address, str) and address):
        raise ValueError(usage)
    try:
        # On a thread of its own, as a notebook's already has an event loop.
        with concurrent.futures.ThreadPoolExecutor(1) as pool:
            kind = pool.submit(asyncio.run, _kind_of_server(address)).result()
    except (ValueError, OverflowError) as error:
        raise ValueError(usage) from error
    except (OSError, MemoryError):  # Dask takes another protocol's first bytes for a length
        kind = None
    if kind != "Scheduler":
        raise ConnectionError(
            f"No Dask scheduler answered at {quoted(address)} within {_SECONDS_TO_ANSWER} s. "
            "Check the address, and that `dask scheduler` is running there."
        )
    return distributed.Client(address, timeout=_SECONDS_TO_ANSWER)


async def _kind_of_server(address: str) -> Any:
    """A `Client` would wait for ever on a port that accepts it and then says nothing."""
    security = distributed.Security().get_connection_args("client")
    async with (
        asyncio.timeout(_SECONDS_TO_ANSWER),
        distributed.rpc(address, connection_args=security) as server,
    ):
        return (await server.identity()).get("type")


def _check_workers(client: Any) -> None:
    if getattr(client.cluster, "_adaptive", None) is not None:
        return  # it starts workers only once it has tasks
    address = client.scheduler.address
    try:
        client.wait_for_workers(1, timeout=_SECONDS_FOR_WORKERS)
    except TimeoutError:
        raise ConnectionError(
            f"The Dask scheduler at {address} has no workers. Start one: dask worker {address}"
        ) from None
    own = pkgutil.resolve_name(_VERSION)
    versions = client.run(pkgutil.resolve_name, _VERSION, on_error="return")
    for worker, version in versions.items():
        if isinstance(version, str | ImportError) and version != own:
            has = f"widemargin {version}" if isinstance(version, str) else "no widemargin"
            raise ValueError(f"The worker at {worker} has {has}. Install {own} there.")


class _CancelledError(Exception):
    """Unwinds a task that nobody waits for."""


@contextlib.contextmanager
def cancellable() -> Iterator[int]:
    """For the body of a long task, which gets the number of its worker's threads.

    Dask lets a cancelled task run to its end. This interrupts it, as Ctrl-C would.
    """
    worker = distributed.get_worker()
    task, thread = worker.state.tasks[worker.get_current_task()], threading.get_ident()
    ended, lock = threading.Event(), threading.Lock()

    def interrupt(error: Any) -> None:
        ctypes.pythonapi.PyThreadState_SetAsyncExc(ctypes.c_ulong(thread), error)

    def watch() -> None:
        while task.state != "cancelled" and not ended.wait(_SECONDS_BETWEEN_LOOKS):
            pass
        with lock:
            if not ended.is_set():
                interrupt(ctypes.py_object(_CancelledError))

    threading.Thread(target=watch, daemon=True).start()
    try:
        yield worker.state.nthreads
    finally:
        with lock:
            ended.set()
            interrupt(None)  # withdraws one that has not yet arrived
