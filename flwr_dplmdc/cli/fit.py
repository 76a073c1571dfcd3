"""``dplmdc fit``"""

import json
from pathlib import Path
from typing import Annotated, Any

from typer import BadParameter, Option

from flwr_dplmdc.atomic import require_unused
from flwr_dplmdc.cli.arguments import (
    Engine,
    Ignore,
    Labels,
    SchemaFile,
    Seed,
    SiteColumn,
    SiteFiles,
)
from flwr_dplmdc.cli.terminal import progress_bar, tell_notes
from flwr_dplmdc.federation.methods import DEFAULT_METHOD, METHODS


def fit(
    files: SiteFiles,
    out: Annotated[Path, Option(metavar="DIR", help="A new folder for the models and report.")],
    labels: Labels = None,
    site_column: SiteColumn = None,
    ignore: Ignore = None,
    schema: SchemaFile = None,
    method: Annotated[
        str, Option(metavar="NAME", help=f"The learner: {' or '.join(METHODS)}.")
    ] = DEFAULT_METHOD,
    pins: Annotated[
        list[str] | None,
        Option("--set", metavar="NAME=VALUE", help="Pin one of the method's settings. Repeatable."),
    ] = None,
    topology: Annotated[
        str | None,
        Option(
            metavar="NAME|FILE",
            help="Who gossips with whom: a name such as ring, complete or none, or an edge-list "
            "file.",
            show_default="a sparse, well-connected graph",
        ),
    ] = None,
    max_rounds: Annotated[
        int | None, Option(metavar="N", min=1, help="The most learning rounds.")
    ] = None,
    seed: Seed = 0,
    engine: Annotated[
        Engine, Option(help="Run in this process, or on Flower's simulation engine.")
    ] = Engine.LOCAL,
) -> None:
    """Train a model at every site, and write a report.

    Each SITE_FILE (CSV, xlsx, Parquet, ARFF or .mat) is one site, named by its stem.
    """
    require_unused(out)
    method_settings = dict(map(_pinned_setting, pins or ()))

    from flwr_dplmdc.cli.inputs import read_sites, table_options
    from flwr_dplmdc.cli.study import check_before_training, show_summary, train
    from flwr_dplmdc.federation.server.results import write_results
    from flwr_dplmdc.federation.settings import StudySettings
    from flwr_dplmdc.tables.schema.label_notes import RARE_CLASS_HINT, SPELLING_HINT

    settings = StudySettings(
        options=table_options(labels, ignore, schema),
        method=method,
        topology=topology,
        seed=seed,
        max_rounds=max_rounds,
        method_settings=method_settings,
    )
    tables = read_sites(files, site_column)
    told = check_before_training(tables, settings.options)
    if engine is Engine.LOCAL:
        result = train("Training", tables, settings)
    else:
        from flwr_dplmdc.federation.engines.simulation import run_simulated_study

        with progress_bar("Training") as progress:
            result = run_simulated_study(files, site_column, list(tables), settings, progress)
    write_results(result, out)
    # The check has told of these too, and with their places.
    hints = (RARE_CLASS_HINT, SPELLING_HINT)
    tell_notes(n for n in result.summary.notes if n not in told and not n.endswith(hints))
    show_summary(result.summary, out)


def _pinned_setting(argument: str) -> tuple[str, Any]:
    name, equals, text = argument.partition("=")
    if not equals:
        raise BadParameter(f"{argument!r} is not NAME=VALUE.", param_hint="'--set'")
    try:
        value = json.loads(text.lower() if text in ("True", "False") else text)
    except ValueError:
        value = text
    return name.strip().replace("-", "_"), value
