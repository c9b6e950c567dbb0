"""The candidates by name, and which of them suit a request."""

import math

from widemargin.base.messages import flag_of
from widemargin.base.warning import warn
from widemargin.kernels.registry import KERNELS
from widemargin.selection.candidates.candidate import Candidate
from widemargin.selection.candidates.learnt_kernel import LearntKernel
from widemargin.selection.candidates.linear import LeastSquares, LinearSvm, Logistic
from widemargin.selection.candidates.sparse import Sparse
from widemargin.selection.candidates.svm import Svm
from widemargin.selection.flags import check_choice
from widemargin.selection.request import SHAPING, Request

# From the simplest, which wins a tie.
CANDIDATES: dict[str, type[Candidate]] = {
    kind.name: kind for kind in (Logistic, LeastSquares, LinearSvm, Sparse, Svm, LearntKernel)
}
_FOREIGN = {
    "classification": ("epsilon",),
    "regression": ("class_weight",),
    "one-class": ("C", "epsilon", "class_weight"),
}


def check_model(name: str) -> None:
    check_choice("--model", name, ("auto", *CANDIDATES))


def candidates_for(request: Request, task: str) -> list[type[Candidate]]:
    """Raises ValueError if the request does not suit the task."""
    given, suited = request.parameters, [kind for kind in CANDIDATES.values() if task in kind.tasks]
    model = "svm" if request.model == "auto" and given.keys() & set(SHAPING) else request.model
    if model != "auto" and CANDIDATES[model] not in suited:
        tasks = CANDIDATES[model].tasks
        raise ValueError(
            f"--model {model} does not do {task}. Choose {' or '.join(k.name for k in suited)}"
            + (f", or pass --task {tasks[0]}." if len(tasks) == 1 else ".")
        )
    replaced = ("C" if task == "classification" else "epsilon") if "nu" in given else None
    for name in given:
        if name in _FOREIGN[task]:
            raise ValueError(f"{flag_of(name)} does not apply to --task {task}.")
        if model != "auto" and name not in CANDIDATES[model].parameters:
            raise ValueError(f"{flag_of(name)} does not apply to --model {model}.")
        if name == replaced:
            raise ValueError(f"{flag_of(name)} does not apply with --nu, which takes its place.")
        if name in {"gamma", "coef0", "degree"} - set(KERNELS[request.kernel].parameters):
            warn(f"{flag_of(name)} has no effect on the {request.kernel} kernel.")
    if given.get("C") == math.inf and (task == "regression" or model == "linear-svm"):
        raise ValueError(
            "-C inf is the hard margin, for classification with --model svm. "
            "--kernel linear makes it linear."
        )
    return suited if model == "auto" else [CANDIDATES[model]]
