"""Which files of a folder are for training or for testing, and which class each is in."""

import re
from collections import defaultdict
from collections.abc import Collection, Iterable
from pathlib import Path
from typing import Literal, NamedTuple

from widemargin.base.warning import warn
from widemargin.tables.cells.text import counted, listed, quoted
from widemargin.tables.files.listing import Listing, name_of

Use = Literal["train", "test"]
CLASS, SUBFOLDER = "class", "subfolder"  # the names of the first and second level of folders

# The first group is for training, and the others for testing, in the order of preference.
_PART = re.compile(
    r"(?i)(train)(?:ing)?|(test)(?:ing)?|(t10k)|(val)(?:id(?:ation)?)?|(dev|eval|hold[-_]?out)"
    r"|(predict(?:ion)?|unlabell?ed)"
)
_MOST_PARTS = 5
_OF_A_MAILDIR = {"cur", "new", "tmp"}

Folders = dict[Path, tuple[str, ...]]  # for each file, those that lead to it


class Labelled(NamedTuple):
    paths: list[Path]
    labels: list[str]
    groups: list[str]  # the other folders on each file's path, such as a patient's or a writer's


def part_for(names: Collection[str], use: Use) -> str | None:
    """If the names are such as seg_train and seg_test, the one for this use."""
    roles = defaultdict(list)
    for name in names:
        if found := _PART.search(name):
            rest = re.sub(r"[\W\d_]", "", name[: found.start()] + name[found.end() :]).lower()
            roles[rest].append((found.lastindex, name))
    for own in map(sorted, roles.values()):
        tests = [name for role, name in own if role != 1]
        if len(own) - len(tests) == 1 and tests and len(names) <= _MOST_PARTS:
            return own[0][1] if use == "train" else tests[0]
    return None


def part_note(part: str, names: Iterable[str], use: Use) -> str:
    note = f"Used {quoted(part)}, and left out {listed(name for name in names if name != part)}."
    return note + " To score the model on the test part, use evaluate." * (use == "train")


def labelled(listing: Listing, use: Use, target: str, notes: list[str]) -> Labelled:
    """`target` says which level of folders names the classes. May add to `notes`."""
    root, noun = listing.root, "images" if listing.kind == "image" else "text files"
    if target not in (CLASS, SUBFOLDER):
        raise ValueError(
            f"The classes in {root} are the names of its folders. --target can only be {CLASS}, "
            f"for the first level of them, or {SUBFOLDER}, for the second."
        )
    depth, level = len(root.parts), int(target == SUBFOLDER)
    folders = _without_wrappers({path: path.parts[depth:-1] for path in listing.paths})
    for place in 0, 1:  # train and test may lie above the classes, or in each
        names = _names(folders, place)
        if part := part_for(names, use):
            notes.append(part_note(part, names, use))
            own = {p: f for p, f in folders.items() if f[place : place + 1] == (part,)}
            folders = _without_wrappers({p: f[:place] + f[place + 1 :] for p, f in own.items()})
            break
    loose = [path.name for path, own in folders.items() if len(own) <= level]
    folders = {path: own for path, own in folders.items() if len(own) > level}
    if len(loose) > len(folders) or len(_names(folders, level)) < 1 + (use == "train"):
        raise ValueError(
            " ".join([*notes, f"{root} has {noun}, but not a folder of them for each class."])
            + " Put each file in a folder that is named after its class, such as cat or dog."
        )
    if loose:
        warn(
            f"{root}: left out {counted(len(loose), 'file')} in no class's folder: {listed(loose)}."
        )
    if use == "train" and not level:
        _warn_if_crossed(root, folders)
    labels = [name_of(own[level]) for own in folders.values()]
    groups = [_group(own, level) for own in folders.values()]
    return Labelled(list(folders), labels, groups)


def _group(folders: tuple[str, ...], level: int) -> str:
    """One patient may have a folder in several classes."""
    return name_of("/".join(folders[:level] + folders[level + 1 :]))


def _names(folders: Folders, level: int) -> list[str]:
    return list(dict.fromkeys(own[level] for own in folders.values() if len(own) > level))


def _without_wrappers(folders: Folders) -> Folders:
    """An unpacked archive often has all its classes in one more folder."""
    while len(_names(folders, 0)) == 1:
        deeper = sum(len(own) > 1 for own in folders.values())
        if 2 * deeper <= len(folders) or set(_names(folders, 1)) <= _OF_A_MAILDIR:
            break
        folders = {path: own[1:] for path, own in folders.items()}
    return folders


def _warn_if_crossed(root: Path, folders: Folders) -> None:
    """Years or writers may lie above the classes just as well as within them."""
    pairs = {own[:2] for own in folders.values()}
    outer, inner = _names(folders, 0), _names(folders, 1)
    is_crossed = all(len(pair) == 2 for pair in pairs) and len(pairs) == len(outer) * len(inner)
    if is_crossed and len(inner) > 1 and not set(inner) <= _OF_A_MAILDIR:
        warn(
            f"{root}: the classes are taken to be {listed(outer)}, but each has the folders "
            f"{listed(inner)}. If those are the classes, pass --target {SUBFOLDER}."
        )
