"""Runs the manual's examples and fills in their output: python docs/write_outputs.py [PAGE ...]

A page's `python` and `sh` blocks run in order, and a `text` block is not run. An `output` block
gets all that the example before it printed. `output 3 Accuracy` gets three lines of that, from the
first that starts with "Accuracy", and `output 3` gets the first three.
"""

import contextlib
import io
import re
import runpy
import shlex
import shutil
import subprocess
import sys
import tempfile
from pathlib import Path

import matplotlib.pyplot as plt
from typer.testing import CliRunner

from widemargin.cli.app import app

ROOT = Path(__file__).resolve().parents[1]
BLOCK = re.compile(r"^```(\w*) ?(\d*) ?([^\n]*)\n(.*?)^```$", re.DOTALL | re.MULTILINE)
INSTALLING = "python3 -m venv ", "pip install "  # the only lines that are not run
SAMPLES = "python examples/samples.py build"


def run_line(line):
    """Runs a line of a shell block, and returns what it printed."""
    program, *words = shlex.split(line, comments=True)
    if program == "python":
        return subprocess.check_output([sys.executable, *words], text=True)
    assert program == "widemargin", line
    redirected = words[-2:-1] == [">"]
    result = CliRunner().invoke(app, words[:-2] if redirected else words, catch_exceptions=False)
    assert result.exit_code == 0, result.output
    # Real rows do stray from the training rows' range, and the commands must say so.
    said = [each for each in result.stderr.lower().splitlines() if "outside the range" not in each]
    assert not any("warning" in each for each in said), (line, said)
    if redirected:
        Path(words[-1]).write_bytes(result.stdout_bytes)
    return "" if redirected else result.stdout


def excerpt(printed, count, start):
    lines = [line.rstrip() + "\n" for line in printed.splitlines()]
    starts = [place for place, line in enumerate(lines) if line.lstrip().startswith(start)]
    assert starts, f"No line starts with {start!r} in:\n{printed}"
    return "".join(lines[starts[0] :][: int(count or len(lines))])


def with_outputs(text):
    """Runs a page in the current folder, which must be empty, and returns it with fresh output."""
    shutil.copytree(ROOT / "examples", "examples")
    if "build/" in text and f"\n{SAMPLES}\n" not in text:
        runpy.run_path("examples/samples.py")["main"](Path("build"))
    plt.switch_backend("agg")
    names, printed = {}, []

    def run(block):
        language, count, start, code = block.groups()
        assert language in {"python", "sh", "text", "output"}, language
        if language == "python":
            with contextlib.redirect_stdout(io.StringIO()) as stream:
                exec(compile(code, "<example>", "exec"), names)
            printed.append(stream.getvalue())
        elif language == "sh":
            lines = [line for line in code.splitlines() if not line.startswith(INSTALLING)]
            printed.append("".join(map(run_line, lines)))
        elif language == "output":
            return f"{block[0].splitlines()[0]}\n{excerpt(printed[-1], count, start)}```"
        return block[0]

    try:
        return BLOCK.sub(run, text)
    finally:
        plt.close("all")


if __name__ == "__main__":
    pages = [Path(name).resolve() for name in sys.argv[1:]]
    for page in pages or [ROOT / "README.md", *sorted(ROOT.glob("docs/*.md"))]:
        if "```output" in (text := page.read_text(encoding="utf-8")):
            print(page.name, flush=True)
            with tempfile.TemporaryDirectory() as folder, contextlib.chdir(folder):
                page.write_text(with_outputs(text), encoding="utf-8")
