"""Running a study on this machine, and printing what it found."""

from collections.abc import Mapping, Sequence
from pathlib import Path

from flwr_dplmdc.cli.inputs import check_sites
from flwr_dplmdc.cli.terminal import progress_bar, show, show_table, tell_notes
from flwr_dplmdc.federation.engines.local import run_local_study
from flwr_dplmdc.federation.server.results import StudyResult
from flwr_dplmdc.federation.settings import StudySettings
from flwr_dplmdc.report.quality import FLOOR_MEANING, NO_SCORES, has_scores, verdict
from flwr_dplmdc.report.settings import chosen_table
from flwr_dplmdc.summary import ColumnSummary, StudySummary
from flwr_dplmdc.tables.schema.options import TableOptions
from flwr_dplmdc.tables.table import Table
from flwr_dplmdc.text import counted, percent, setting


def check_before_training(tables: Mapping[str, Table], options: TableOptions) -> Sequence[str]:
    """Stop on the tables' problems. Tell their notes, and return them, before the user waits."""
    found = check_sites(tables, options, len(tables))
    found.raise_problems()
    tell_notes(found.notes)
    return found.notes


def train(title: str, tables: Mapping[str, Table], settings: StudySettings) -> StudyResult:
    with progress_bar(title) as progress:
        return run_local_study(tables, settings, progress)


def show_summary(summary: StudySummary, out: Path) -> None:
    """Print the held-out quality beside its floor, the settings, and where the results are."""
    rows = counted(sum(site.rows for site in summary.sites), "row")
    show(
        f"Trained on {rows} at {counted(len(summary.sites), 'site')} "
        f"in {counted(summary.n_rounds, 'round')}"
        f"{'' if summary.converged else ', without converging'}.\n"
    )
    if has_scores(summary):
        figures = ["held out", "among candidates", "floor", "exact right", "floor"]
        show_table(["column", *figures, "verdict"], map(_quality, summary.columns), "<>>>>><")
    show(FLOOR_MEANING if has_scores(summary) else NO_SCORES)
    show(f"\nSettings: {setting({'method': summary.method, **summary.settings})}")
    names, chosen = chosen_table(summary)
    if names:
        show_table(["column", *names], chosen, "<" * (1 + len(names)))
    show(f"\nModel:  {out / 'model.npz'}\nReport: {out / 'report.html'}")


def _quality(column: ColumnSummary) -> list[str]:
    score = column.held_out
    if score is None:
        return [column.name, "0", *"----", verdict(score)]
    shares = (
        score.among_candidates,
        score.among_candidates_floor,
        score.exact_accuracy,
        score.exact_accuracy_floor,
    )
    return [column.name, f"{score.cells:,}", *map(percent, shares), verdict(score)]
