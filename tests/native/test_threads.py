import threading

import joblib
import pytest
from threadpoolctl import threadpool_info

from widemargin.native.threads import Team, single_threaded_blas, thread_count


def test_nested_work_covers_everything_once():
    seen = []

    def outer(item):
        team.split(lambda part: seen.extend((item, k) for k in range(1000)[part]), 1000, 1e9, 7)

    with Team(3) as team:
        team.each(outer, range(4))
    assert sorted(seen) == [(item, k) for item in range(4) for k in range(1000)]


def test_a_workers_error_reaches_the_caller_and_no_thread_survives():
    before, both = threading.active_count(), threading.Barrier(2, timeout=30)

    def work(_):
        both.wait()
        if threading.current_thread() is not threading.main_thread():
            raise KeyError("from the worker")

    with pytest.raises(KeyError, match="from the worker"), Team(2) as team:
        team.each(work, range(2))
    assert threading.active_count() == before


def test_the_caller_has_the_first_item():
    both, seen = threading.Barrier(2, timeout=30), {}

    def work(item):
        both.wait()
        seen[item] = threading.current_thread()

    with Team(2) as team:
        for _ in range(20):
            team.each(work, range(2))
            assert seen[0] is threading.current_thread() is not seen[1]


def test_thread_counts(monkeypatch):
    monkeypatch.delenv("OMP_NUM_THREADS", raising=False)
    assert thread_count(None) == thread_count(-1) == joblib.cpu_count()
    assert thread_count(2) == 2
    assert thread_count(-10_000) == 1


def test_joblib_workers_share_the_cores(monkeypatch):
    monkeypatch.delenv("OMP_NUM_THREADS", raising=False)
    counts = joblib.Parallel(2)(joblib.delayed(thread_count)(None) for _ in range(2))
    assert counts == [max(1, joblib.cpu_count() // 2)] * 2


def test_overlapping_holds_on_blas_restore_its_threads():
    def counts():
        return [pool["num_threads"] for pool in threadpool_info() if pool["user_api"] == "blas"]

    before = counts()
    with single_threaded_blas():
        with single_threaded_blas():
            pass
        assert set(counts()) <= {1}
    assert counts() == before
