"""Ctrl-C at the worst moments. Each runs in a new process, since a failure is a crash."""

import os
import subprocess
import sys

import pytest

pytestmark = pytest.mark.skipif(os.name != "posix", reason="calls C's raise")

MODULE = """
from typing import NamedTuple
import numpy as np
from numba import types
from widemargin.native.jit import compiled

send = types.ExternalFunction("raise", types.int32(types.int32))

class Inner(NamedTuple):
    values: object
    count: int

class Outer(NamedTuple):
    inner: Inner
    share: float

@compiled
def nested(signal):
    send(signal)
    return Outer(Inner(np.ones(2), 2), 0.5)

@compiled
def array(signal):
    send(signal)
    return np.ones(2)
"""
START = """
import signal
from toy import array, nested
signal.signal(signal.SIGINT, signal.default_int_handler)
"""
WHILE_RUNNING = """
for function in array, nested:
    try:
        function(2)
        print("missed")
    except KeyboardInterrupt:
        print(function(0))
"""
WHILE_LOADING = """
from numba.core.codegen import JITCodeLibrary as Library
plain = Library._finalize_final_module

def interrupted(library):
    signal.raise_signal(signal.SIGINT)
    plain(library)
    print("whole")

array(0)
Library._finalize_final_module = interrupted
try:
    nested(0)
except KeyboardInterrupt:
    print(signal.getsignal(signal.SIGINT) is signal.default_int_handler)
"""


def test_it_is_raised_and_nothing_crashes(tmp_path):
    (tmp_path / "toy").mkdir()
    (tmp_path / "toy" / "__init__.py").write_text(MODULE)

    def run(program):
        command = [sys.executable, "-c", START + program]
        done = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True, check=True)
        return done.stdout.splitlines()

    results = ["[1. 1.]", "Outer(inner=Inner(values=array([1., 1.]), count=2), share=0.5)"]
    assert run(WHILE_RUNNING) == results  # newly compiled
    assert run(WHILE_RUNNING) == results  # from the cache
    assert run(WHILE_LOADING) == ["whole", "True"]
