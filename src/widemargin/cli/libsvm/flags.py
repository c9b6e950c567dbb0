"""LIBSVM's command lines: options, known by their first letter, and then the names of files."""

import math
from collections import deque
from pathlib import Path
from typing import Any, NamedTuple, NoReturn

import typer

from widemargin.cli.console import note, show
from widemargin.tables.cells.text import decimal, listed, quoted

Given = dict[str, Any]  # each flag's value, under its letter, and "force"


class Flag(NamedTuple):
    values: str  # their names in the usage
    kind: type  # of each value
    default: Any
    meaning: str


def stop(*lines: str) -> NoReturn:
    """End as LIBSVM's tools do, with words that a script may look for."""
    note("\n".join(lines))
    raise typer.Exit(1)


class Tool(NamedTuple):
    name: str
    purpose: str
    files: tuple[str, ...]  # those in brackets may be left out
    flags: dict[str, Flag]

    def parse(self, arguments: list[str]) -> tuple[Given, list[Path]]:
        if "--help" in arguments:
            self.show_usage(0)
        words = deque(word for word in arguments if word != "--force")
        given = {key: flag.default for key, flag in self.flags.items()}
        given["force"] = "--force" in arguments
        while words and words[0].startswith("-") and words[0] != "-":
            option = words.popleft()
            if (flag := self.flags.get(letter := option[1])) is None:
                self.refuse(f"Unknown option: -{letter}")
            if len(words) < len(flag.values.split()):
                self.refuse(f"{option} needs a value")
            values = [self._value(option, words.popleft(), flag.kind) for _ in flag.values.split()]
            if letter == "w":
                label = self._value("-w", option[2:], int)
                given["w"] = given["w"] | {label: given["w"].get(label, 1) * values[0]}
            else:
                given[letter] = values[0] if len(values) == 1 else tuple(values) or True
        files, count = list(words), len(self.files)
        if len(files) < sum(not name.startswith("[") for name in self.files):
            self.show_usage(1)
        if len(files) > count:
            fault = f"Options come before the names of files, so {listed(files[count:])} is"
            if count == 1:
                self.refuse(f"{fault} one too many")
            note(f"WARNING: {fault} ignored.")
        return given, [Path(name) for name in files[:count]]

    def _value(self, option: str, word: str, kind: type) -> Any:
        if kind is Path:
            return Path(word)
        number = math.inf if (option, word) == ("-c", "inf") else decimal(word.strip())
        if not (number.is_integer() if kind is int else math.isfinite(number) or word == "inf"):
            wanted = "a whole number" if kind is int else "a number"
            stop(f"ERROR: {option} takes {wanted}, not {quoted(word)}")
        return kind(number)

    def refuse(self, fault: str) -> NoReturn:
        note(fault)
        self.show_usage(1)

    def show_usage(self, status: int) -> NoReturn:
        show(f"Usage: widemargin libsvm {self.name} [options] {' '.join(self.files)}\noptions:")
        for letter, flag in self.flags.items():
            default = f" (default {flag.default:g})" if type(flag.default) in (int, float) else ""
            words = f"-{letter}{'LABEL' * (letter == 'w')} {flag.values}"
            show(f"{words:<18}{flag.meaning}{default}")
        show(f"{'--force':<18}overwrite any file, even an input")
        raise typer.Exit(status)


_QUIET = Flag("", bool, False, "print nothing but errors")
_NEXT = "\n" + " " * 18

TRAIN = Tool(
    "train",
    "Like svm-train: fit an SVM and write a LIBSVM model file.",
    ("training_file", "[model_file]"),
    {
        "s": Flag("type", int, 0, "0 C-SVC, 1 nu-SVC, 2 one-class, 3 epsilon-SVR, 4 nu-SVR"),
        "t": Flag(
            "kernel",
            int,
            2,
            f"0 linear, 1 (gamma u.v + coef0)^degree, 2 exp(-gamma |u - v|^2),{_NEXT}"
            "3 tanh(gamma u.v + coef0), 4 precomputed",
        ),
        "d": Flag("degree", int, 3, "of the polynomial kernel"),
        "g": Flag("gamma", float, 0.0, "of kernels 1 to 3; 0 is 1 / the largest index"),
        "r": Flag("coef0", float, 0.0, "of kernels 1 and 3"),
        "c": Flag("cost", float, 1.0, "C, of types 0, 3 and 4"),
        "n": Flag("nu", float, 0.5, "of types 1, 2 and 4"),
        "p": Flag("epsilon", float, 0.1, "half the width of epsilon-SVR's tube"),
        "m": Flag("megabytes", float, 100.0, "for kernel values"),
        "e": Flag("tolerance", float, 0.001, "the largest violation of optimality"),
        "h": Flag("0|1", int, 1, "shrinking, which has no effect"),
        "b": Flag("0|1", int, 0, "also fit probabilities"),
        "w": Flag("weight", float, {}, "multiply the C of a class, as in -w-1 5"),
        "v": Flag("folds", int, None, "cross-validate, and write no model"),
        "q": _QUIET._replace(meaning="print nothing but errors and the result of -v"),
    },
)
PREDICT = Tool(
    "predict",
    "Like svm-predict: apply a LIBSVM model file.",
    ("test_file", "model_file", "output_file"),
    {"b": Flag("0|1", int, 0, "also write probabilities"), "q": _QUIET},
)
SCALE = Tool(
    "scale",
    "Like svm-scale: bring each feature into a range.",
    ("data_file",),
    {
        "l": Flag("lower", float, -1.0, "what each feature's least value becomes"),
        "u": Flag("upper", float, 1.0, "what its greatest becomes"),
        "y": Flag("lower upper", float, None, "scale the labels too"),
        "s": Flag("file", Path, None, "save the ranges"),
        "r": Flag("file", Path, None, "use ranges that were saved"),
    },
)
