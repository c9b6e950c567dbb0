"""Columns that may name who or what a row belongs to. A colour or a district does not."""

from collections.abc import Iterator

import numpy as np

from widemargin.evaluation.repeats import observations
from widemargin.native.memory import Array
from widemargin.tables.cells import names
from widemargin.tables.parsing.columns import Column
from widemargin.tables.parsing.kinds import IDENTIFIER, PERSONAL

_FEWEST_GROUPS, _FEWEST_KEYS = 5, 10  # values of a named column, and of one known by its targets
_FEWEST_UNNAMED = 8  # values; few trials have so many arms
_MOST_LEVELS = 16  # of a factor, all of which later rows will have
_MARKED, _OWN_TRAIT = 0.05, 0.9  # shares of variance, of the other columns and of any one
_IN_COMPANY = 0.1  # share of the rows that must have another of their group
_LARGEST_GROUP = 0.5  # share of the rows
_UNEVEN = 5  # times the median size; subjects who drop out at a steady rate give 3
_GLIMPSE, _MOST_EXAMINED = 3000, 200  # rows and columns, in looking for a number that is a key
_ORDERED = 0.6  # of the steps in the target that chance gives between neighbouring values

_is_vague = names.Hint(r"^(group( ?(id|no|nr|num|number|code|key|name))?|pid)$")
_is_size = names.Hint(r"^(engine|lot)$")
_is_factor = names.Hint(
    r"(arm|treatment|condition|dose|variant|plan|tier|band|level|grade|stage|size|category|type"
    r"|kind|status|priority|reason|method|mode|channel|source|segment|role|department|dept|region"
    r"|country|state|season|quarter|product|brand|colou?r)( ?(id|no|code|key|name))?$"
)


def codes_of(column: Column) -> Array:
    """Spellings of one value share a code, and each gap is a group of its own."""
    values = column.values
    if levels := column.levels:
        places: dict[object, int] = {}
        keys = map(column.type.identity, levels)
        values = np.array([places.setdefault(key, len(places)) for key in keys])[values]
    codes = np.unique(values, return_inverse=True)[1]
    codes[column.gaps] = codes.max() + 1 + np.arange(column.gaps.sum())
    return np.asarray(np.unique(codes, return_inverse=True)[1])


def possible_groups(columns: list[Column], y: Array) -> Iterator[tuple[Column, Array]]:
    """With their codes, and first those whose names say so."""
    for place, column in sorted(enumerate(columns), key=lambda e: not names.is_owner(e[1].name)):
        is_number, is_private = (
            column.kind == "number",
            column.type.left_out in (IDENTIFIER, PERSONAL),
        )
        is_named = names.is_owner(column.name) or is_private
        if column.kind in ("date", "text", "image") or names.is_postcode(column.name):
            continue
        if is_number:
            glimpse = column.values[:_GLIMPSE]
            if place >= _MOST_EXAMINED or np.nansum(glimpse % 1):
                continue
            if not (is_named or place == 0 or _has_one_target(glimpse, y[:_GLIMPSE])):
                continue
        sizes = np.bincount(codes := codes_of(column))
        count = np.count_nonzero(sizes > 1)
        # A file of measurements lists each subject's rows together, and a like number for each.
        is_listed = np.count_nonzero(np.diff(codes)) < len(sizes)
        is_uneven = not is_listed and sizes[codes].mean() > _UNEVEN * np.median(sizes)
        if is_number and (column.type.unit or (_is_size(column.name) and is_uneven)):
            is_named = False
        if count < (_FEWEST_GROUPS if is_named else _FEWEST_UNNAMED):
            continue
        if sizes[sizes > 1].sum() < _IN_COMPANY * len(codes):
            continue
        if not is_named and sizes.max() > _LARGEST_GROUP * len(codes):  # such as an amount of 0
            continue
        if is_number:
            is_code = is_listed and not (names.is_time(column.name) or names.is_amount(column.name))
        elif not (levels := column.levels[:200]):  # it is ignored, so its texts were not kept
            is_code = place == 0
        else:
            is_code = np.mean([any(map(str.isdigit, k)) and " " not in k for k in levels]) > 0.9
            # Numbers of which a few are common and most are rare stand for kinds, such as jobs.
            is_code &= not (is_uneven and all(map(str.isdigit, levels)))
        is_measurement = is_number and _follows_order(codes, y)
        is_suspect = is_named or is_code
        if is_suspect and count <= _MOST_LEVELS and not is_private:
            if _says_factor(column):
                is_suspect = False
            elif not is_named or _is_vague(column.name):
                is_code |= is_number or {*map(len, column.levels)} == {1}
                is_many = count >= _FEWEST_UNNAMED and (is_named or is_listed or place == 0)
                others = [c for c in columns if c is not column]
                is_suspect = not is_measurement and (is_many or (is_code and _marks(codes, others)))
        may_be_key = not is_measurement and (is_named or count >= _FEWEST_KEYS)
        if is_suspect or (may_be_key and _has_one_target(codes, y)):
            yield column, codes


def _says_factor(column: Column) -> bool:
    """By its name, as `plan_id` and `age` do, or by all its values, as `arm_3` does."""
    is_key = names.is_owner(column.name)
    is_scale = not is_key and (names.is_amount(column.name) or names.is_calendar(column.name))
    by_values = bool(column.levels) and all(map(_is_factor, column.levels))
    return is_scale or by_values or _is_factor(column.name)


def _marks(codes: Array, others: list[Column]) -> bool:
    """Whether rows of one code are alike in the other columns.

    A subject has traits, such as a voice or an age. A treatment is given whatever those are.
    """
    codes, shares = codes[:_GLIMPSE], []
    for other in others[:_MOST_EXAMINED]:
        if other.kind in ("number", "category") and not other.type.left_out:
            ranks = np.unique(other.values[:_GLIMPSE], return_inverse=True)[1]
            shares += [_means(codes, ranks)[codes].var() / ranks.var()] if ranks.any() else []
    least = _MARKED + 2 * len(np.unique(codes)) / len(codes)  # beyond chance
    return bool(shares and (np.mean(shares) > least or max(shares) > _OWN_TRAIT))


def _means(codes: Array, values: Array) -> Array:
    return np.asarray(np.bincount(codes, values) / np.maximum(np.bincount(codes), 1))


def _follows_order(codes: Array, y: Array) -> bool:
    """Whether neighbouring values have like targets, which those of a key do not."""
    own = _means(codes, y)
    # By chance a step is the mean difference of all pairs, which sorting gives in one sum.
    count = len(own)
    by_chance = 2 * np.sort(own) @ (2 * np.arange(count) - count + 1) / count
    return bool(np.abs(np.diff(own)).sum() < _ORDERED * by_chance)


def _has_one_target(values: Array, y: Array) -> bool:
    """Whether rows of one value nearly always have one target, and not by chance."""
    codes = np.unique(values, return_inverse=True)[1]
    found, by_chance = (
        len(observations(codes, each)[0]) - codes.max() - 1
        for each in (y, np.random.default_rng(0).permutation(y))
    )
    return bool(found < 0.2 * by_chance)
