"""How an estimator declares its parameters, and inherits them with their documentation."""

import inspect
import re
from dataclasses import Field, field, make_dataclass
from typing import Any, TypeVar, dataclass_transform

Class = TypeVar("Class", bound=type)

_HEADING = re.compile(r"\n+(Parameters|Attributes)\n-+\n")
_ENTRY = re.compile(r"^(\S.*?)(?: : .*)?$(?:\n .*)*", re.MULTILINE)  # names, a type, and a meaning


@dataclass_transform(eq_default=False, kw_only_default=True, field_specifiers=(field,))
def with_parameters(cls: Class) -> Class:
    """Give a class the `__init__` of a keyword-only dataclass, and its bases' documentation.

    The class's own parameters come first, then those of its decorated bases. The sections
    Parameters and Attributes of its docstring gain the bases' entries for any names that they lack.

    It does not become a dataclass, because Dask hashes and copies those by their fields alone, and
    would take two fitted models with equal parameters for one.
    """
    own = {}
    for name, kind in inspect.get_annotations(cls).items():
        if not name.startswith("_"):
            given = vars(cls)[name]
            given = given if isinstance(given, Field) else field(default=given)
            own[name] = name, kind, given
            setattr(cls, name, given.default)
    summary, *sections = _HEADING.split(inspect.cleandoc(cls.__doc__ or ""))
    cls._declared = own, dict(zip(sections[::2], sections[1::2], strict=True))  # type: ignore[attr-defined]

    declared = [vars(base)["_declared"] for base in cls.__mro__ if "_declared" in vars(base)]
    fields: dict[str, Any] = {}
    for each, _ in declared:
        fields |= {name: entry for name, entry in each.items() if name not in fields}
    made = make_dataclass(cls.__name__, fields.values(), eq=False, repr=False, kw_only=True)
    cls.__init__ = vars(made)["__init__"]  # type: ignore[misc]

    fixed = {name for name, _, given in fields.values() if not given.init}
    for title in "Parameters", "Attributes":
        if entries := _first_entries([texts.get(title, "") for _, texts in declared], fixed):
            summary += "\n".join(["\n", title, "-" * len(title), *entries])
    cls.__doc__ = summary
    return cls


def _first_entries(sections: list[str], left_out: set[str]) -> list[str]:
    """The entries that describe some name for the first time."""
    entries, seen = [], set(left_out)
    for entry in _ENTRY.finditer("\n".join(sections)):
        if not seen.issuperset(names := entry[1].split(", ")):
            entries.append(entry[0])
            seen.update(names)
    return entries
