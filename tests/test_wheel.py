"""The build backend, and what an installed wheel brings."""

import base64
import csv
import hashlib
import os
import runpy
import subprocess
import sys
import types
import zipfile
from pathlib import Path

import pytest

import widemargin

PROJECT = Path(__file__).parents[1]
WHEEL, RECORD = "toy-1-py3-none-any.whl", "toy-1.dist-info/RECORD"
JOBS = """
import os, sys, pathlib, toy
assert "NUMBA_OPT" not in os.environ
folder = pathlib.Path(os.environ["NUMBA_CACHE_DIR"], "some_folder")
folder.mkdir(parents=True, exist_ok=True)
(folder / f"{sys.argv[1]}.nbc").write_text(toy.CODE)
"""


@pytest.fixture
def backend(tmp_path, monkeypatch):
    """The backend's names, over a setuptools that builds a wheel of one module."""

    def build_wheel(folder, *_):
        with zipfile.ZipFile(Path(folder, WHEEL), "w") as archive:
            archive.writestr("toy.py", "CODE = 'machine code'")
            archive.writestr(RECORD, f"toy.py,,\n{RECORD},,\n")
        return WHEEL

    hooks = types.ModuleType("setuptools.build_meta")
    hooks.build_wheel, hooks.get_requires_for_build_wheel = build_wheel, lambda _: []
    hooks.get_requires_for_build_editable = hooks.build_editable = object()
    monkeypatch.setitem(sys.modules, "setuptools", types.SimpleNamespace(build_meta=hooks))
    monkeypatch.setitem(sys.modules, "setuptools.build_meta", hooks)
    monkeypatch.delenv("WIDEMARGIN_PRECOMPILE", raising=False)
    monkeypatch.setenv("NUMBA_OPT", "0")
    monkeypatch.chdir(PROJECT)
    (tmp_path / "backend.py").write_bytes((PROJECT / "wheel_build" / "backend.py").read_bytes())
    (tmp_path / "jobs.py").write_text(JOBS)
    return types.SimpleNamespace(**runpy.run_path(str(tmp_path / "backend.py")))


def precompiled(backend, folder):
    """Build, check the wheel's RECORD, and give the added files by name."""
    with zipfile.ZipFile(folder / backend.build_wheel(str(folder))) as archive:
        files = {name: archive.read(name) for name in archive.namelist()}
    listed = {name: rest for name, *rest in csv.reader(files[RECORD].decode().splitlines())}
    assert listed.keys() == files.keys() >= {"toy.py"}
    added = {name: files[name] for name in files.keys() - {"toy.py", RECORD}}
    for name, content in added.items():
        digest = base64.urlsafe_b64encode(hashlib.sha256(content).digest()).decode().rstrip("=")
        assert listed[name] == [f"sha256={digest}", str(len(content))]
    return {name.removeprefix("widemargin/native/precompiled/"): added[name] for name in added}


@pytest.mark.parametrize(
    ("wanted", "names"), [("", ["host"]), ("none", []), ("x86-64-v3, host", ["x86-64-v3", "host"])]
)
def test_a_wheel_gets_code_for_each_processor(backend, tmp_path, monkeypatch, wanted, names):
    monkeypatch.setenv("WIDEMARGIN_PRECOMPILE", wanted)
    assert precompiled(backend, tmp_path) == {f"{name}.nbc": b"machine code" for name in names}
    needed = " ".join(backend.get_requires_for_build_wheel())
    assert ("numba" in needed) == bool(names)
    assert "matplotlib" not in needed


def test_jobs_that_fail_stop_only_a_build_that_named_its_processors(backend, tmp_path, monkeypatch):
    (tmp_path / "jobs.py").write_text("import a_missing_library")
    assert precompiled(backend, tmp_path) == {}
    (tmp_path / "jobs.py").write_text(JOBS + "os._exit(9)")
    assert precompiled(backend, tmp_path) == {"host.nbc": b"machine code"}
    monkeypatch.setenv("WIDEMARGIN_PRECOMPILE", "host")
    with pytest.raises(subprocess.CalledProcessError):
        backend.build_wheel(str(tmp_path))


def test_an_editable_build_is_left_to_setuptools(backend):
    own = backend.build_meta.build_editable
    assert backend.build_editable is backend.get_requires_for_build_editable is own


@pytest.mark.skipif(
    Path(widemargin.__file__).is_relative_to(PROJECT / "src"), reason="`make newest` runs this"
)
def test_the_first_commands_of_an_installed_wheel_compile_nothing(tmp_path):
    """If this fails, add what is missing to `wheel_build/jobs.py`."""
    penguins = PROJECT / "examples" / "penguins.csv"
    (tmp_path / "rows").write_text("".join(f"{k % 2} 1:{k % 7} 2:{k % 5}\n" for k in range(70)))
    for words in (
        ["fit", penguins, "--target", "species"],
        ["predict", "penguins.wm", penguins],
        ["libsvm", "train", "rows"],
        ["libsvm", "predict", "rows", "rows.model", "out"],
    ):
        environment = os.environ | {"NUMBA_CACHE_DIR": str(tmp_path / "cache")}
        command = [sys.executable, "-m", "widemargin", *words]
        subprocess.run(command, check=True, cwd=tmp_path, env=environment)
    assert [path.name for path in tmp_path.rglob("*.nbc")] == []
