"""The demo's three studies, and the table that compares them."""

from collections.abc import Iterable
from dataclasses import replace
from pathlib import Path

import numpy as np

from flwr_dplmdc.atomic import atomic_folder
from flwr_dplmdc.cli.demo_files import write_demo_files
from flwr_dplmdc.cli.inputs import read_sites
from flwr_dplmdc.cli.study import train
from flwr_dplmdc.cli.terminal import show, show_table, tell
from flwr_dplmdc.demo import AMBIGUOUS_SHARE, BLANK_SHARE, ID_COLUMN, LABELS, make_demo
from flwr_dplmdc.federation.server.results import write_results
from flwr_dplmdc.federation.settings import StudySettings
from flwr_dplmdc.model import Model
from flwr_dplmdc.model.evaluation import evaluate_model
from flwr_dplmdc.tables.reading import Table, read_table, table_from_arrays
from flwr_dplmdc.tables.schema.options import TableOptions
from flwr_dplmdc.text import percent


def run_demo(out: Path, seed: int) -> None:
    demo = make_demo(seed)
    rows = demo.pooled()
    tell(
        f"{len(demo.sites)} sites hold {len(rows)} Palmer penguins. Each site lacks one of the "
        f"label columns {', '.join(LABELS)}.\nOf its other labels, about {AMBIGUOUS_SHARE:.0%} "
        f"are ambiguous, such as Adelie|Gentoo, and {BLANK_SHARE:.0%} are blank.\n"
    )
    settings = StudySettings(TableOptions(LABELS, ignore=[ID_COLUMN]), seed=seed)
    with atomic_folder(out) as folder:
        write_demo_files(demo, folder)
        sites = read_sites(sorted(folder.glob("sites/*.csv")), None, TableOptions())
        held_out = read_table(folder / "held-out.csv")
        pooled = {"pooled": table_from_arrays(rows.drop(columns=[*LABELS]), rows[[*LABELS]])}
        studies = {
            "each site alone": train("Sites alone", sites, replace(settings, topology="none")),
            "gossip": train("Gossip", sites, settings),
            "all rows pooled": train("Pooled", pooled, settings),
        }
        write_results(studies["gossip"], folder / "results")

    show(f"Right on {len(held_out)} held-out penguins, as a mean over the sites' own models:\n")
    show_table(
        ["", *LABELS, "all three"],
        ([name, *_scores(study.site_models.values(), held_out)] for name, study in studies.items()),
        "<>>>>",
    )
    show(f"\nSite files: {out / 'sites'}\nReport:     {out / 'results' / 'report.html'}")


def _scores(models: Iterable[Model], held_out: Table) -> list[str]:
    results = [evaluate_model(model, [held_out]) for model in models]
    shares = [[*(r.columns[n].accuracy for n in LABELS), r.overall.exact_match] for r in results]
    return [percent(share) for share in np.array(shares).mean(axis=0)]
