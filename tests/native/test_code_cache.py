"""The compile cache, seen from new processes that import a small package of compiled code."""

import os
import subprocess
import sys

import pytest
from numba.core.codegen import get_host_cpu_features

from widemargin.native.processors import FAMILIES, portable_targets

CALLEE = """
from widemargin.native.jit import helper

@helper
def shift(x):
    return x + {}
"""
CALLER = """
from toy.parts import (
    callee,
)
from widemargin.native.jit import compiled

@compiled
def shifted_half(x):
    return callee.shift(x / 2)
"""
# Prints the result for each argument, and then how many of the calls had to compile.
PROGRAM = """
{first}
from toy.caller import shifted_half
{before}
print(*(shifted_half(x) for x in {arguments}), shifted_half.stats.cache_misses.total())
"""


@pytest.fixture
def toy(tmp_path):
    (tmp_path / "toy" / "parts").mkdir(parents=True)
    (tmp_path / "toy" / "__init__.py").touch()
    (tmp_path / "toy" / "parts" / "__init__.py").touch()
    (tmp_path / "toy" / "caller.py").write_text(CALLER)
    set_shift(tmp_path, 1)
    return tmp_path


def set_shift(toy, shift):
    (toy / "toy" / "parts" / "callee.py").write_text(CALLEE.format(shift))


def start(toy, arguments="[4]", before="", first="", **variables):
    program = PROGRAM.format(first=first, arguments=arguments, before=before)
    environment = os.environ | {"NUMBA_CACHE_DIR": str(toy / "cache")} | variables
    options = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "text": True}
    return subprocess.Popen(
        [sys.executable, "-B", "-c", program], cwd=toy, env=environment, **options
    )


def finish(process):
    output = process.communicate()[0]
    assert process.returncode == 0
    return output.split()


def run(toy, *arguments, **more):
    return finish(start(toy, *arguments, **more))


def test_a_second_process_compiles_nothing_until_a_callee_is_edited(toy):
    assert run(toy) == ["3.0", "1"]
    assert run(toy) == ["3.0", "0"]
    set_shift(toy, 7)
    assert run(toy) == ["9.0", "1"]
    assert run(toy) == ["9.0", "0"]
    assert len(list(toy.glob("cache/*/*"))) == 1


def test_a_failed_write_leaves_no_stale_code(toy):
    pytest.importorskip("resource")
    run(toy)
    set_shift(toy, 7)
    # There is room for a key, but not for machine code.
    full_disk = "import resource; resource.setrlimit(resource.RLIMIT_FSIZE, (2000, 2000))"
    assert run(toy, before=full_disk) == ["9.0", "1"]
    assert not list(toy.glob("cache/*/*.tmp"))
    assert run(toy) == ["9.0", "1"]


def test_damaged_code_is_compiled_again(toy):
    run(toy)
    [entry] = toy.glob("cache/*/*")
    content = bytearray(entry.read_bytes())
    content[len(content) // 2] ^= 1
    entry.write_bytes(content)
    assert run(toy) == ["3.0", "1"]


def test_first_runs_that_overlap_keep_each_others_code(toy):
    """Both have compiled, for different types, before either puts its file in place."""
    pause = (
        "import sys; sys.addaudithook("
        "lambda event, _: event == 'os.rename' and (print(flush=True), sys.stdin.read()))"
    )
    processes = [start(toy, arguments, pause) for arguments in ("[4]", "[4j]")]
    assert [process.stdout.readline() for process in processes] == ["\n", "\n"]
    assert [finish(process) for process in processes] == [["3.0", "1"], ["(1+2j)", "1"]]
    assert run(toy, "[4j, 4]") == ["(1+2j)", "3.0", "0"]


FROM_WHEEL = "from widemargin.native import code_cache as c; c.PRECOMPILED = c.Path('wheel')"


def precompile(toy, **processor):
    finish(start(toy, **processor))
    (toy / "wheel").mkdir()
    for entry in toy.glob("cache/*/*"):
        entry.rename(toy / "wheel" / entry.name)


def test_precompiled_code_is_used_only_for_the_same_source_and_compiler(toy):
    precompile(toy)
    assert run(toy, before=FROM_WHEEL) == ["3.0", "0"]
    assert not list(toy.glob("cache/*/*"))
    assert run(toy, before=FROM_WHEEL, NUMBA_BOUNDSCHECK="1") == ["3.0", "1"]
    set_shift(toy, 7)
    assert run(toy, before=FROM_WHEEL) == ["9.0", "1"]
    assert run(toy, before=FROM_WHEEL) == ["9.0", "0"]


def test_precompiled_code_needs_no_writable_folder(toy):
    precompile(toy)
    read_only = "from numba.core import caching; caching.CacheImpl._locator_classes = []"
    assert run(toy, "[4, 4j]", FROM_WHEEL, first=read_only) == ["3.0", "(1+2j)", "1"]
    assert not list(toy.glob("cache/*/*"))


def test_code_for_a_family_serves_only_its_members(toy):
    name, features = "x86-64-v3", FAMILIES["x86-64-v3"]
    if not set(features.split(",")) <= set(get_host_cpu_features().split(",")):
        pytest.skip("This processor cannot run that code.")
    precompile(toy, NUMBA_CPU_NAME=name, NUMBA_CPU_FEATURES=features)
    member = {"NUMBA_CPU_NAME": "haswell", "NUMBA_CPU_FEATURES": f"{features},+aes"}
    assert run(toy, before=FROM_WHEEL, **member) == ["3.0", "0"]
    older = {
        "NUMBA_CPU_NAME": "sandybridge",
        "NUMBA_CPU_FEATURES": features.replace("+fma", "-fma"),
    }
    assert run(toy, before=FROM_WHEEL, **older) == ["3.0", "1"]


def test_a_family_with_narrower_registers_is_not_used():
    v3, v4 = FAMILIES["x86-64-v3"], FAMILIES["x86-64-v4"]
    assert portable_targets(f"{v4},+avx512bf16") == [("x86-64-v4", v4)]
    assert portable_targets(f"{v3},-avx512f") == [("x86-64-v3", v3)]
    assert portable_targets(f"{v3},+avx512f") == portable_targets("+neon") == []
