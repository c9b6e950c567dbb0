"""`widemargin evaluate`."""

from widemargin.cli.console import note, show, show_json
from widemargin.cli.importing import lasting_imports
from widemargin.cli.options import Data, Jobs, Json, ModelFile, TargetColumn
from widemargin.tables.grids.options import ReadOptions


def evaluate(
    model: ModelFile,
    data: Data,
    target: TargetColumn = None,
    jobs: Jobs = None,
    as_json: Json = False,
    *,
    options: ReadOptions,
) -> None:
    """Score a model on a file that has the answers."""
    with lasting_imports():
        from widemargin.cli.files import load_model
        from widemargin.cli.tables import score_lines
        from widemargin.tasks.table.parts import ModelParts

    fitted = load_model(model, jobs)
    if not isinstance(fitted, ModelParts):
        raise ValueError(
            f"{model} finds outliers, and has no answers to be scored against. "
            "Apply it with predict, or with outliers --using."
        )
    figures = fitted.evaluate(data, target, options, note)
    if as_json:
        show_json(figures)
    else:
        show("\n".join(score_lines(figures, fitted.summary)))
