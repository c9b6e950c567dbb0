"""What the certificates of a report's estimators prove, and what they do not."""

from collections.abc import Sequence
from typing import Any

from widemargin.estimators.svm.base import SharedVectors
from widemargin.insight.reports.page import Block, Card, Section, TextTable
from widemargin.solvers.certificate import Certificate, Reason

_SHORTFALLS: dict[Reason, str] = {
    "approximate": "it learnt in batches, and a sample stood for the earlier rows",
    "max_iter": "it reached its limit on steps",
    "time_limit": "it ran out of time",
    "callback": "a callback stopped it",
    "precision": "the computer's rounding hides any further progress",
    "stalled": "it ceased to make progress",
    "separated": "the classes can be split perfectly, so its weights could grow for ever",
    "diverged": "its steps were too long, and overshot",
}


_SMALL_GAP = 0.01


def _is_proven(proof: Certificate) -> bool:
    """A kernel fit can meet `tol` with a wide gap, if C is huge or the target is tiny."""
    return proof.reason == "optimal" and proof.gap <= _SMALL_GAP


def _whole(estimators: Sequence[Any]) -> Certificate | None:
    proofs = [proof for each in estimators if (proof := getattr(each, "certificate_", None))]
    return Certificate._of_all(proofs) if proofs else None


def _gap(proof: Certificate) -> str:
    if proof.gap <= 1e-6:
        return f"one part in a {'million' if proof.gap > 1e-9 else 'billion'}"
    return f"{100 * proof.gap:.2g}%" if proof.gap < 0.1 else f"{proof.gap:.0%}"


def proof_card(estimators: Sequence[Any]) -> list[Card]:
    if (proof := _whole(estimators)) is None:
        return []
    if _is_proven(proof):
        return [Card("Finished", "Training", "as its certificate proves")]
    if proof.converged:
        return [Card("Settled", "Training", "a better fit may exist")]
    return [Card("Cut short", "Training", "it is short of its optimum")]


def proof_cautions(estimators: Sequence[Any]) -> list[str]:
    if (proof := _whole(estimators)) is None or proof.converged:
        return []
    return [f"Training stopped short of the optimum, because {_SHORTFALLS[proof.reason]}."]


def proof_section(estimators: Sequence[Any]) -> Section:
    title = "What the certificate proves"
    if (proof := _whole(estimators)) is None:
        is_copy = any(hasattr(each, "compression_") for each in estimators)
        why = "it was compressed after its training" if is_copy else "its file holds none"
        return Section(title, [f"This model has no certificate, since {why}."])
    aim = (
        "Training looks for the model with the lowest cost, which weighs its errors on the "
        "training rows and, for most models, its complexity. "
    )
    bound = (
        "The certificate is a floor that no model with these settings can get under. It shows "
        f"that no more than {_gap(proof)} of this model's cost could still be saved."
    )
    if _is_proven(proof):
        claim = f"{bound} So training for longer would gain next to nothing."
    elif proof.reason == "optimal":
        claim = f"It was as precise as it was asked to be. {bound} A smaller tol would narrow that."
    elif proof.converged:
        claim = "No small change improves this model, but with this kernel a better one may exist."
    else:
        claim = f"It stopped short, because {_SHORTFALLS[proof.reason]}."
        claim += f" {bound}" * (proof.reason not in ("separated", "approximate"))
    limits = (
        "That is a fact about the arithmetic. It does not prove that these are the best settings, "
        "that the data are right, or that the model will do well on new rows."
    )
    if any(isinstance(each, SharedVectors) for each in estimators):
        limits += (
            " Nor does it cover what this model loses by using fewer vectors than an exact SVM."
        )
    facts = [
        ("Cost (primal objective)", f"{proof.primal:.7g}"),
        ("Floor (dual objective)", f"{proof.dual:.7g}"),
        ("Relative gap", f"{proof.gap:.2g}"),
        ("Largest violation", f"{proof.violation:.2g}"),
        ("Steps", f"{proof.iterations:,}"),
        ("Outcome", proof.reason),
    ]
    blocks: list[Block] = [aim + claim, limits, TextTable(facts, caption="For the specialist")]
    return Section(title, blocks)
