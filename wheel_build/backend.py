"""The build backend: setuptools', with compiled code added to each wheel that is not editable.

WIDEMARGIN_PRECOMPILE names the processors to compile for: `host`, which is the default, families
of `native/processors.py` with commas between them, or `none`.
"""

import base64
import hashlib
import os
import re
import subprocess
import sys
import tempfile
import tomllib
import zipfile
from pathlib import Path

from setuptools import build_meta
from setuptools.build_meta import *  # noqa: F403  (the hooks that need no change)

_JOBS = Path(__file__).with_name("jobs.py")
_FOLDER = "widemargin/native/precompiled"
_VARIABLE = "WIDEMARGIN_PRECOMPILE"
# The jobs import none of these, and each would be installed twice.
_NOT_NEEDED = {"chardet", "clevercsv", "jinja2", "matplotlib", "rich", "typer", "xlsxwriter"}


def _processors():
    wanted = os.environ.get(_VARIABLE) or "host"
    return [] if wanted == "none" else [name.strip() for name in wanted.split(",")]


def get_requires_for_build_wheel(config_settings=None):
    project = tomllib.loads(Path("pyproject.toml").read_text("utf-8"))["project"]
    needed = [x for x in project["dependencies"] if re.match(r"[\w-]+", x)[0] not in _NOT_NEEDED]
    return build_meta.get_requires_for_build_wheel(config_settings) + needed * bool(_processors())


def build_wheel(wheel_directory, config_settings=None, metadata_directory=None):
    name = build_meta.build_wheel(wheel_directory, config_settings, metadata_directory)
    if _processors():
        _precompile(Path(wheel_directory, name).resolve())
    return name


def _precompile(wheel):
    with tempfile.TemporaryDirectory(ignore_cleanup_errors=True) as folder:
        package, cache = Path(folder, "package"), Path(folder, "cache")
        try:
            # Code is keyed on its source, so the jobs run on the wheel's own files.
            with zipfile.ZipFile(wheel) as archive:
                archive.extractall(package)
            for processor in _processors():
                command = [sys.executable, _JOBS, processor]
                subprocess.run(command, check=True, cwd=folder, env=_environment(package, cache))
        except (OSError, subprocess.CalledProcessError) as error:
            if os.environ.get(_VARIABLE):
                raise  # whoever names the processors must not get a wheel without them
            print(f"What was not precompiled will compile on first use: {error}", file=sys.stderr)
        _add(wheel, {f"{_FOLDER}/{x.name}": x.read_bytes() for x in sorted(cache.rglob("*.nbc"))})


def _environment(package, cache):
    """Numba's settings for debugging must not shape code that stays installed."""
    kept = {k: v for k, v in os.environ.items() if not re.match("NUMBA_(?!CPU_)", k)}
    path = os.pathsep.join(filter(None, [str(package), kept.get("PYTHONPATH")]))
    return kept | {"PYTHONPATH": path, "NUMBA_CACHE_DIR": str(cache), "OMP_NUM_THREADS": "1"}


def _add(wheel, files):
    """Write the wheel again with these files, and list them in its RECORD."""
    with zipfile.ZipFile(wheel) as archive:
        members = [(member, archive.read(member)) for member in archive.infolist()]
    with zipfile.ZipFile(wheel, "w", zipfile.ZIP_DEFLATED) as archive:
        lines = ""
        for name, content in files.items():
            member = zipfile.ZipInfo(name)
            member.external_attr = 0o100644 << 16  # a regular file that anyone can read
            archive.writestr(member, content, zipfile.ZIP_DEFLATED)
            digest = base64.urlsafe_b64encode(hashlib.sha256(content).digest()).rstrip(b"=")
            lines += f"{name},sha256={digest.decode()},{len(content)}\n"
        for member, content in members:
            is_record = member.filename.endswith(".dist-info/RECORD")
            archive.writestr(member, lines.encode() + content if is_record else content)
