"""Fitted models as a few lines of facts, and those as the small table that a notebook shows."""

import html
import math
from collections.abc import Iterable, Mapping, Sequence
from typing import Any

from sklearn import get_config
from sklearn.base import is_regressor

from widemargin.estimators.common.scikit import BaseEstimator

Facts = list[tuple[str, str]]

_MOST_CLASSES_NAMED = 10


def rounded(value: float, digits: int = 3) -> str:
    """So many digits, or all those before the point."""
    if math.isnan(value):
        return "undefined"
    is_long = 10 ** (digits - 1) <= abs(value) < 1e15
    return f"{value:,.0f}" if is_long else f"{value + 0.0:.{digits}g}"


def settings_text(parameters: Mapping[str, Any]) -> str:
    def plain(value: Any) -> str:
        return f"{value:g}" if isinstance(value, float) else str(getattr(value, "__name__", value))

    return ", ".join(
        f"{plain(value)} kernel" if name == "kernel" else f"{name} = {plain(value)}"
        for name, value in parameters.items()
    )


def html_table(
    caption: str,
    rows: Iterable[Sequence[str]],
    heads: Sequence[str] = (),
    notes: Sequence[str] = (),
) -> str:
    """Each row starts with its name. With `heads`, the other cells are figures."""

    def text(words: str) -> str:
        # Alone in an element, a dollar sign cannot pair with another to start a formula.
        return html.escape(words).replace("$", "<span>$</span>")

    def cell(tag: str, words: str, side: str) -> str:
        return f'<{tag} style="text-align:{side}">{text(words)}</{tag}>'

    def line(cells: Sequence[str], tag: str) -> str:
        rest = (cell(tag, each, "right" if heads else "left") for each in cells[1:])
        return f"<tr>{cell('th', cells[0], 'left')}{''.join(rest)}</tr>"

    head = f"<thead>{line(heads, 'th')}</thead>" if heads else ""
    body = "".join(line(row, "td") for row in rows)
    title = f'<caption style="caption-side:top;text-align:left"><b>{text(caption)}</b></caption>'
    after = "".join(f"<p>{text(note)}</p>" for note in notes)
    table = f"<table>{title}{head}<tbody>{body}</tbody></table>"
    return f'<div class="tex2jax_ignore mathjax_ignore">{table}{after}</div>'


def fitted_facts(estimator: Any) -> Facts:
    facts = []
    if hasattr(estimator, "n_features_in_"):
        facts.append(("Features", f"{estimator.n_features_in_:,}"))
    if len(classes := getattr(estimator, "classes_", ())):
        more = f" and {len(classes) - _MOST_CLASSES_NAMED:,} more"
        names = ", ".join(map(str, classes[:_MOST_CLASSES_NAMED]))
        facts.append(("Classes", names + more * (len(classes) > _MOST_CLASSES_NAMED)))
    if hasattr(estimator, "dual_coef_"):
        count = estimator.dual_coef_.shape[getattr(estimator, "_vector_axis", 1)]
        facts.append(("Support vectors", f"{count:,}"))
    if (loss := getattr(estimator, "compression_", None)) is not None:
        change = f"changed {loss.disagreement:.1%} of the answers"
        if is_regressor(estimator):
            change = f"moved a prediction by about {rounded(loss.rms_difference)}"
        facts.append(("Compressed from", f"{loss.original_vectors:,} vectors, which {change}"))
    return facts


def certificate_facts(estimator: Any) -> Facts:
    if (proof := getattr(estimator, "certificate_", None)) is None:
        return []
    state = proof.reason if proof.converged else f"not converged ({proof.reason})"
    return [("Certificate", f"{state}, with a relative gap of {proof.gap:.2g}")]


class Displayed(BaseEstimator):
    """Once fitted, it shows its facts in a notebook, in place of scikit-learn's diagram."""

    def _own_facts(self) -> Facts:
        return []

    def _shows_facts(self) -> bool:
        is_fitted = hasattr(self, "certificate_") or hasattr(self, "dual_coef_")
        return is_fitted and get_config()["display"] == "diagram"

    def _facts_table(self) -> str:
        facts = *self._own_facts(), *fitted_facts(self), *certificate_facts(self)
        return html_table(repr(self), facts)

    @property
    def _repr_html_(self) -> Any:
        return self._facts_table if self._shows_facts() else super()._repr_html_

    def _repr_mimebundle_(self, **options: Any) -> Any:
        if not self._shows_facts():
            return super()._repr_mimebundle_(**options)
        return {"text/plain": repr(self), "text/html": self._facts_table()}
