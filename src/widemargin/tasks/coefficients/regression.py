"""The coefficient table of a table model.

The model itself is made to predict: it is penalised, and its features are scaled, tamed and filled
in. So its own coefficients have no standard errors, and the same columns are fitted again here,
as they are and without a penalty.
"""

import warnings
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field, replace
from typing import Any, Literal

import numpy as np
import scipy.sparse as sp
from sklearn.exceptions import ConvergenceWarning

from widemargin.base.validation import canonical
from widemargin.base.warning import catch_warnings
from widemargin.estimators.common.estimator import fit_once
from widemargin.estimators.linear.logistic import LogisticRegression
from widemargin.estimators.linear.regression import LinearRegression
from widemargin.features.categories import CategoryTransform
from widemargin.native.memory import Array
from widemargin.native.rows import Matrix, dense, is_sparse
from widemargin.selection.examples import weights_of
from widemargin.solvers.least_squares.solver import MOST_COLUMNS
from widemargin.solvers.linear.hessian import LARGEST_MATRIX
from widemargin.tables.cells.names import is_owner
from widemargin.tables.cells.text import counted, listed, quoted, tidy
from widemargin.tables.parsing.columns import Column, Table
from widemargin.tables.targets import places_among
from widemargin.tasks.coefficients import terms
from widemargin.tasks.coefficients.estimates import summary_of
from widemargin.tasks.coefficients.sandwich import Errors, Sampling
from widemargin.tasks.coefficients.summary import Summary
from widemargin.tasks.coefficients.terms import Terms
from widemargin.tasks.table.parts import ModelParts

_LEAST_COMPLETE = 0.5  # share of the rows
_RARE_CLASS = 0.1  # of the commonest class
_FEWEST_GROUPS = 10  # of a detected column; fewer values may be the arms of a trial, or a scale
_MOST_STEPS = 300
_GROUPS = "the groups"


class TooLargeError(ValueError):
    """The table would have more coefficients than its limit."""


@dataclass(frozen=True, kw_only=True)
class Choices:
    """The options of `summarize`."""

    level: float = 0.95
    errors: Errors | None = None
    group: str | Literal[False] | None = None
    reference: Mapping[str, Any] = field(default_factory=dict)
    frequency_weights: bool = False


class TableRegression:
    """Decides what is estimated, from which rows, and says so in its notes."""

    def __init__(self, parts: ModelParts, choices: Choices) -> None:
        assert parts.schema is not None
        assert parts.features is not None
        self._parts, self._choices, self._features = parts, choices, parts.features
        validation = parts.summary.get("validation") or {}
        group = validation.get("group") if choices.group is None else choices.group or None
        self.weight, self.time = validation.get("weight"), validation.get("time")
        self._choose_errors(group)
        if choices.frequency_weights and not self.weight:
            raise ValueError("--frequency-weights needs a model that was fitted with --weight.")
        # To cluster by another column changes the errors, and never the estimates.
        self._own_group = None if choices.group is False else validation.get("group")
        is_found = self._own_group in validation.get("detected", ())
        self.inputs: list[str] = []
        self._left_out: dict[str, str] = {}  # each column's reason
        details = {each.column: each.detail for each in parts.features.decisions}
        for column in parts.schema.columns:
            # A date that does not help to predict later rows may still explain these.
            is_used = column.name in parts.features.slices or column.kind == "date"
            if column.name == self._own_group and not (is_used and is_found):
                self._left_out[column.name] = _GROUPS
            elif column.left_out or not is_used:
                self._left_out[column.name] = column.left_out or details[column.name]
            elif column.kind == "text":
                self._left_out[column.name] = "free text"
            else:
                self.inputs.append(column.name)

    def _choose_errors(self, group: str | None) -> None:
        self._errors: Errors = self._choices.errors or (
            "clustered" if group else "newey-west" if self.time else "robust"
        )
        # The column whose values put the rows in blocks.
        self.blocks: str | None = {"clustered": group, "newey-west": self.time}.get(self._errors)
        if self.blocks is None and self._errors in ("clustered", "newey-west"):
            cure = "Name it with --group" if self._errors == "clustered" else "Fit with --time"
            raise ValueError(f"The errors {self._errors!r} need a column to go by. {cure}.")

    def _settle_detected(self, column: Column) -> None:
        """A column that was only found to mark groups may still have an effect of its own."""
        is_number = column.kind == "number"
        if is_number and (column.type.unit or not is_owner(column.name)):
            return  # an amount, such as an engine's size
        if len(terms.values_of(column.take(~column.gaps))[1]) >= _FEWEST_GROUPS:
            self.inputs.remove(column.name)
            self._left_out[column.name] = _GROUPS
        elif not (is_number or self._choices.group or self._choices.errors):
            self._choose_errors(None)  # each value's own coefficient takes up what its rows share

    def estimate(
        self, table: Table, y: Array, *, most: int = LARGEST_MATRIX, is_kept: bool = False
    ) -> Summary:
        """`y` has numbers, or places among the model's classes.

        A table that `is_kept` in the model names only the values that the model itself holds.
        """
        if self._own_group in self.inputs:
            self._settle_detected(table[self._own_group])
        weights = np.ones(len(y))
        if self.weight:
            weights = weights_of(table[self.weight], table.places)
        rows, gaps = self._complete(table, weights > 0)
        table, y, weights = table.take(rows), y[rows], weights[rows]
        is_logistic = self._parts.predictor.task == "classification"
        y, outputs, meaning = self._classes(y) if is_logistic else self._numbers(y)
        found = dict(self._terms(table, y if is_logistic else None, is_kept=is_kept))
        sampling = self._sampling(table, weights)
        self._check_size(found, len(outputs) - is_logistic, sampling.rows, most)

        names = [name for each in found.values() for name in each.names]
        X, model = _side_by_side(list(found.values())), _fitted_by(is_logistic=is_logistic)
        with catch_warnings():
            warnings.simplefilter("ignore", ConvergenceWarning)
            model.set_params(n_jobs=1 if is_kept else self._parts.predictor.n_jobs)
            proof = fit_once(model, X, y, sampling.weights).certificate_
        if not (proof.converged or proof.reason == "separated"):
            raise ValueError(f"The fit without a penalty did not converge ({proof.reason}).")
        if proof.reason == "separated" and (model.predict(X) == y).all():
            raise _separation(found, y)
        Y, compared = (y, outputs[1:]) if is_logistic else (y[:, None], outputs)
        summary = summary_of(model, X, Y, sampling, self._choices.level, names, compared)
        if len(summary.separated) == len(summary.names):
            raise _separation(found, y)

        references = {name: t.reference for name, t in found.items() if t.reference is not None}
        units = ["", *(each.unit for each in found.values() for _ in each.names)]
        is_known = np.tile(
            [n not in summary.collinear for n in ("intercept", *names)], len(compared)
        )
        notes = [meaning, *(each.note for each in found.values()), gaps, *self._notes()]
        subject = quoted(self._target)
        if is_logistic:  # every odds ratio is inverted for a reader who expects the other class
            subject += f" ({_comparison(outputs)})"
        return replace(
            summary,
            coef=np.where(is_known, summary.coef, np.nan),
            units=units * len(compared),
            references=references | ({self._target: outputs[0]} if is_logistic else {}),
            title=summary.title.replace(" on ", f" of {subject} on ", 1),
            notes=[*summary.notes, *filter(None, notes)],
        )

    @property
    def _target(self) -> str:
        assert self._parts.target is not None
        return self._parts.target.name

    def _complete(self, table: Table, rows: Array) -> tuple[Array, str]:
        """The rows that have every value. To fill gaps would bias estimates and shrink errors."""
        if not rows.any():
            raise ValueError(f"Every weight in column {quoted(str(self.weight))} is 0.")
        names = dict.fromkeys([*self.inputs, *filter(None, [self.blocks])])
        gaps = {name: terms.unknown(table[name]) & rows for name in names}
        kept, causes = rows, []
        for name in sorted(gaps, key=lambda name: (name != self.blocks, gaps[name].sum())):
            if (kept & ~gaps[name]).sum() >= _LEAST_COMPLETE * rows.sum():
                kept = kept & ~gaps[name]
                causes += [name] * bool(gaps[name].any())
            elif name == self.blocks:
                raise ValueError(f"Column {quoted(name)} has no value in most rows.")
            else:
                self.inputs.remove(name)
                self._left_out[name] = f"{gaps[name].sum():,} gaps, which would cost too many rows"
        lost = f"Left out {rows.sum() - kept.sum():,} of {counted(rows.sum(), 'row')}"
        return kept, f"{lost}, for having no exact value of {listed(causes[::-1])}." * bool(causes)

    def _numbers(self, y: Array) -> tuple[Array, list[str], str]:
        assert self._parts.target is not None
        y, unit = terms.in_own_units(y, self._parts.target)
        meaning = (
            f"A coefficient is the difference in the mean of {quoted(self._target)}"
            f"{unit and f' (unit: {unit})'} for one unit more, or against the reference, with the "
            "other columns held equal."
        )
        return y, [self._target], meaning

    def _classes(self, y: Array) -> tuple[Array, list[str], str]:
        """Numbered anew, with the reference first."""
        classes, labels = self._parts.predictor.classes, self._parts.labels
        order = [k for k in self._parts.order.tolist() if (y == k).any()]
        if len(order) < 2:
            raise ValueError(f"The rows used have only one class of {quoted(self._target)}.")
        if (wanted := self._choices.reference.get(self._target)) is not None:
            [first] = places_among(classes, [tidy(str(wanted))])
            if first not in order:
                raise ValueError(
                    f"The rows used have no class {quoted(str(wanted))}, so that cannot be the "
                    f"reference. They have {listed(labels[order])}."
                )
        else:  # every comparison with a rare class would be vague
            counts = np.bincount(y)
            is_rare = len(order) > 2 and counts[order[0]] < _RARE_CLASS * counts.max()
            first = int(counts.argmax()) if is_rare else order[0]
        order.sort(key=lambda k: k != first)
        places = np.zeros(len(classes), np.intp)
        places[order], names = np.arange(len(order)), [str(labels[k]) for k in order]
        meaning = (
            f"An odds ratio multiplies the odds of {_comparison(names)} for one "
            "unit more, or against the reference, with the other columns held equal. The interval "
            "is the odds ratio's, and the coefficient is its logarithm. The intercept's row has "
            "the odds themselves."
        )
        return places[y], names, meaning

    def _terms(
        self, table: Table, classes: Array | None, *, is_kept: bool
    ) -> Iterator[tuple[str, Terms]]:
        columns = {name: terms.as_modelled(table[name]) for name in self.inputs}
        allowed = [name for name, column in columns.items() if column.kind == "category"]
        allowed += [self._target] * (classes is not None)
        for name in self._choices.reference.keys() - set(allowed):
            raise ValueError(
                f"A reference was given for {quoted(name)}, which is no category of this "
                f"regression. Its categories are: {listed(allowed) or 'none'}."
            )
        for name, column in columns.items():
            if column.kind == "category":
                shown = self._held_values(column) if is_kept else None
                wanted = self._choices.reference.get(name)
                found = terms.category_terms(column, wanted, classes, shown)
            else:
                found = (terms.date_terms if column.kind == "date" else terms.number_terms)(column)
            if found.names and (column.values != column.values[0]).any():
                yield name, found
            else:
                self._left_out[name] = "constant in the rows used"

    def _held_values(self, column: Column) -> Array | None:
        for each in self._features.transforms:
            if each.column == column.name and isinstance(each, CategoryTransform):
                return np.asarray(each.lookup(column) >= 0)
        return None

    def _sampling(self, table: Table, weights: Array) -> Sampling:
        blocks = terms.values_of(table[self.blocks])[0] if self.blocks else None
        if not self._choices.frequency_weights:
            weights, copies = weights / weights.mean(), np.ones(len(weights))
        elif (weights % 1).any():
            row, fault = int(np.argmax(weights % 1 > 0)), "is no whole number, as a frequency is"
            raise table.places.error(row, str(self.weight), weights[row], fault)
        else:
            copies = weights
        return Sampling(self._errors, weights, copies, blocks, quoted(self.blocks or ""))

    def _check_size(self, found: Mapping[str, Terms], outputs: int, rows: float, most: int) -> None:
        if not found:
            raise ValueError(f"No column is left for a coefficient table. {self._omissions()}")
        width = sum(len(each.names) for each in found.values())
        size, most = (width + 1) * outputs, min(most, (MOST_COLUMNS + 1) * outputs)
        if size > most or size >= rows:
            name = max(found, key=lambda name: len(found[name].names))
            count = len(found[name].names)
            limit = f"the limit is {most:,}" if size > most else f"there are only {rows:,.10g} rows"
            cause = f" Column {quoted(name)} alone has {count + 1:,} values." * (count > 1)
            raise (TooLargeError if size > most else ValueError)(
                f"The table would have {size:,} coefficients, and {limit}.{cause} "
                "Leave columns out of the fit with --ignore."
            )

    def _omissions(self) -> str:
        alike: dict[str, list[str]] = {}
        for name, reason in self._left_out.items():
            if name != self.weight:
                alike.setdefault(reason, []).append(name)
        told = "; ".join(f"{listed(names)} ({reason})" for reason, names in alike.items())
        return told and f"Columns left out: {told}."

    def _notes(self) -> Iterator[str]:
        yield self._omissions()
        if self._choices.frequency_weights:
            yield f"Each row counts as {quoted(str(self.weight))} observations."
        elif self.weight:
            yield (
                f"Rows are weighted by {quoted(self.weight)}, and each is one observation. If the "
                "weights count identical observations, give --frequency-weights."
            )
        bent = ", and transforms the target" * (self._parts.summary.get("target_power", 1) != 1)
        yield (
            "This is a separate fit, with no penalty, to the columns as they are. The model that "
            f"predicts prepares them in its own way{bent}, so its answers can differ."
        )


def _comparison(classes: list[str]) -> str:
    event = "each class" if classes[2:] else quoted(classes[1])
    return f"{event} against {quoted(classes[0])}"


def _fitted_by(*, is_logistic: bool) -> Any:
    if is_logistic:
        return LogisticRegression(C=np.inf, tol=1e-10, max_iter=_MOST_STEPS)
    return LinearRegression()


def _side_by_side(found: list[Terms]) -> Matrix:
    blocks = [each.X for each in found]
    if 4 * len(blocks) < sum(block.shape[1] for block in blocks):
        return canonical(sp.hstack([sp.csr_array(block) for block in blocks], format="csr"))
    return np.ascontiguousarray(np.hstack([dense(block) for block in blocks]))


def _separation(found: Mapping[str, Terms], y: Array) -> ValueError:
    def separates(X: Matrix) -> bool:
        if is_sparse(X):
            values = X @ np.arange(1, X.shape[1] + 1)
            return not np.isin(values[y == 0], values[y > 0]).any()
        return bool(X[y == 0].max() <= X[y > 0].min() or X[y == 0].min() >= X[y > 0].max())

    alone = [name for name, each in found.items() if separates(each.X)]
    cause = f" Each of these does so alone: {listed(alone)}." if alone else ""
    other = ", or make another class the reference" * bool(y.max() > 1)
    what = "the reference class from the others" if other else "the classes apart"
    return ValueError(
        f"The columns tell {what} without error (separation), so no finite odds ratios exist."
        f"{cause} Leave columns out of the fit with --ignore{other}."
    )
