"""Writes the manual's tables of names and flags from the code: python docs/write_tables.py

A table follows a comment that names it, such as <!--flags:fit--> or <!--api:plots-->. To change an
entry, edit the flag's help or the first sentence of the docstring.
"""

import inspect
import operator
import re
from collections import defaultdict
from pathlib import Path

import typer
from sklearn.base import BaseEstimator

import widemargin as wm
from widemargin.cli.app import app
from widemargin.tables.grids.options import ReadOptions

TABLE = re.compile(r"^<!--(api|flags):(\w+)-->\n(?:\|.*\n)*", re.MULTILINE)
SHARED_FROM = 3  # commands


def table(header, rows):
    lines = ["| " + " | ".join(cell.replace("|", r"\|") for cell in row) + " |" for row in rows]
    return "\n".join([f"| {' | '.join(header)} |", "|" + "---|" * len(header), *lines]) + "\n"


def is_estimator(thing):
    return inspect.isclass(thing) and issubclass(thing, BaseEstimator)


def entry(name):
    thing = operator.attrgetter(name)(wm)
    purpose = re.split(r"(?<=\.) ", " ".join(inspect.getdoc(thing).split()))[0]
    if inspect.isfunction(thing) or is_estimator(thing):
        parameters = inspect.signature(thing).parameters.values()
        plain = [each.replace(annotation=each.empty) for each in parameters if each.name != "self"]
        name += str(inspect.Signature(plain)).replace("'", '"')
    return f"`{name}`", purpose


def api(part):
    methods = [name for name, _ in inspect.getmembers(wm.Model, inspect.isfunction)]
    names = {
        "tables": ["Model", *(f"Model.{name}" for name in methods if not name.startswith("_"))],
        "functions": [name for name in wm.__all__ if inspect.isfunction(getattr(wm, name))],
        "plots": ["plot", *(f"plot.{name}" for name in wm.plot.__all__)],
    }
    others = set(wm.__all__).difference(*names.values())
    return table(["Name", "Purpose"], map(entry, (names | {"estimators": sorted(others)})[part]))


def flag(command, option):
    names = ", ".join(f"`{name}`" for name in [*option.opts, *option.secondary_opts])
    meaning = option.help
    if option.metavar:
        names = f"{names[:-1]} {option.metavar}`"
    elif choices := re.search(
        r"[\w|-]+\|[\w-]+", option.get_help_record(typer.Context(command))[0]
    ):
        listed = ", ".join(f"`{choice}`" for choice in choices[0].split("|"))
        meaning = re.sub(r"(?= \[default|$)", f" One of {listed}.", meaning, count=1)
    if option.default not in (None, False):
        meaning += f" [default: {getattr(option.default, 'value', option.default)}]"
    return names, re.sub(r"\[default(.*)\]", r"Default\1.", meaning)


def flags(part):
    """Of one command, or those that several share: "reading" a file, or otherwise "shared"."""
    commands = typer.main.get_command(app).commands
    users, own, reading = defaultdict(list), defaultdict(list), {}
    for name, command in commands.items():
        for option in command.params:
            if option.param_type_name == "option":
                users[row := flag(command, option)].append(name)
                own[name].append(row)
                if option.name in inspect.signature(ReadOptions).parameters:
                    reading[row] = None
    if part != "shared":
        rows = [row for row in own[part] if len(users[row]) < SHARED_FROM]
        return table(["Flag", "Meaning"], reading if part == "reading" else rows)

    def said(names):
        others = [name for name in own if name not in names]
        return "all but " + ", ".join(others) if len(others) < SHARED_FROM else ", ".join(names)

    shared = [row for row in users if len(users[row]) >= SHARED_FROM and row not in reading]
    return table(["Flag", "Meaning", "Commands"], [(*row, said(users[row])) for row in shared])


def with_tables(text):
    makers = {"api": api, "flags": flags}
    return TABLE.sub(lambda old: f"<!--{old[1]}:{old[2]}-->\n{makers[old[1]](old[2])}", text)


if __name__ == "__main__":
    for page in Path(__file__).parent.glob("*.md"):
        page.write_text(with_tables(page.read_text(encoding="utf-8")), encoding="utf-8")
