"""``dplmdc evaluate``"""

import json
from dataclasses import asdict
from typing import TYPE_CHECKING, Annotated

from typer import Option

from flwr_dplmdc.cli.arguments import DataFile, ModelFile
from flwr_dplmdc.cli.terminal import show, show_table, tell_notes
from flwr_dplmdc.errors import InputError
from flwr_dplmdc.text import counted, listed, percent

if TYPE_CHECKING:
    from flwr_dplmdc.model.evaluation import Evaluation


def evaluate(
    model_file: ModelFile,
    file: DataFile,
    as_json: Annotated[bool, Option("--json", help="Print the scores as JSON.")] = False,
) -> None:
    """Score a model against a table's labels.

    Use rows that were not in training. Blank cells are left out, and ambiguous ones are scored
    apart from the exact ones.
    """
    from flwr_dplmdc.cli.inputs import read_rows
    from flwr_dplmdc.model import load_model
    from flwr_dplmdc.model.evaluation import evaluate_model

    model = load_model(model_file)
    result = evaluate_model(model, read_rows(file, model))
    if all(column.blank_cells == result.rows for column in result.columns.values()):
        raise InputError(
            f"{file} has no labels to score against. "
            f"The model's label columns are {listed(model.label_names)}."
        )
    tell_notes(
        f'"{name}" has {counted(column.unknown_class_cells, "cell")} with a class that the model '
        "does not know, and so never predicts."
        for name, column in result.columns.items()
        if column.unknown_class_cells
    )
    if as_json:
        scores = asdict(result)
        show(json.dumps(scores.pop("overall") | scores, indent=2))
    else:
        _show_scores(result)


def _show_scores(result: "Evaluation") -> None:
    show_table(
        ["column", "exact cells", "right", "floor", "ambiguous", "among candidates", "blank"],
        (
            [
                name,
                f"{column.exact_cells:,}",
                percent(column.accuracy),
                percent(column.floor),
                f"{column.ambiguous_cells:,}",
                percent(column.among_candidates),
                f"{column.blank_cells:,}",
            ]
            for name, column in result.columns.items()
        ),
        "<>>>>>>",
    )
    show()
    scores = result.overall
    cells = f"{scores.scored_cells:,} exact cells; {scores.unscored_cells:,} left out"
    rows = f"{scores.complete_rows:,} all-exact rows; {scores.incomplete_rows:,} left out"
    figures = [
        ("Hamming loss", scores.hamming_loss, cells),
        ("exact match", scores.exact_match, rows),
        ("sub-exact match", scores.sub_exact_match, rows),
    ]
    show_table(
        ["score", "value", "over"],
        ([name, "-" if value is None else f"{value:.3f}", over] for name, value, over in figures),
        "<><",
    )
