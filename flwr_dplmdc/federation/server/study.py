"""A study from greeting to delivery: the one driver, on every engine."""

from collections.abc import Callable, Mapping
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
from flwr.app import Array, ArrayRecord, RecordDict
from flwr.serverapp import Grid
from flwr_gossip import GossipError
from flwr_gossip.records import to_record

from flwr_dplmdc.errors import StudyError
from flwr_dplmdc.federation import protocol
from flwr_dplmdc.federation.methods.interface import Fit, Problem, load_half
from flwr_dplmdc.federation.protocol import request
from flwr_dplmdc.federation.server.checkpoint import Checkpoint
from flwr_dplmdc.federation.server.greeting import greet
from flwr_dplmdc.federation.server.network import Network, Progress
from flwr_dplmdc.federation.server.results import StudyResult
from flwr_dplmdc.federation.server.roster import StudyRoster
from flwr_dplmdc.federation.server.steps import Steps
from flwr_dplmdc.federation.settings import StudySettings
from flwr_dplmdc.learning.columns import Columns
from flwr_dplmdc.learning.predictor import Predictor
from flwr_dplmdc.learning.scaling import Scaling
from flwr_dplmdc.model import Model
from flwr_dplmdc.summary import CellCounts, ColumnSummary, SiteSummary, StudySummary
from flwr_dplmdc.tables.schema.agreement import agree_schema
from flwr_dplmdc.tables.schema.definition import Schema
from flwr_dplmdc.tables.schema.label_notes import rare_class_notes
from flwr_dplmdc.tables.schema.site_profile import SiteProfile

ModelObserver = Callable[[int, dict[str, Model]], None]  # (learning round, each site's model)


def run_study(
    grid: Grid,
    settings: StudySettings,
    checkpoint: Path | None = None,
    progress: Progress | None = None,
    observer: ModelObserver | None = None,
) -> StudyResult:
    """Run the phases greet, agree, learn and deliver.

    ``checkpoint`` is written after every round, and resumed from if it exists. The caller removes
    it once the result is safe.
    """
    try:
        return _run(grid, settings, Checkpoint(checkpoint), progress or _no_progress, observer)
    except GossipError as error:
        raise StudyError(str(error)) from error


def _run(
    grid: Grid,
    settings: StudySettings,
    journal: Checkpoint,
    progress: Progress,
    observer: ModelObserver | None,
) -> StudyResult:
    progress(protocol.GREET, 0, 1)
    roster, profiles, graph = greet(grid, settings, journal)
    agreement = agree_schema(profiles, settings.options)
    schema = agreement.schema
    about = {"method": settings.method, "seed": int(settings.seed), "study": settings.study}

    def models(predictors: Mapping[str, Predictor]) -> dict[str, Model]:
        return {site: Model(schema, each, about=about) for site, each in predictors.items()}

    steps = Steps(roster, profiles, journal)
    network = Network(steps, settings, progress)
    roster.supply(protocol.SCHEMA, {"json": np.frombuffer(schema.to_json().encode(), np.uint8)})
    sums = network.total(protocol.PREPARE)
    problem = Problem(
        Scaling.from_moments(sums),
        Columns(schema.class_counts),
        settings.seed,
        settings.for_method(),
        settings.max_rounds,
        (lambda number, predictors: observer(number, models(predictors))) if observer else None,
    )
    fit: Fit = load_half(settings.method, "server").learn(network, problem)

    progress(protocol.DELIVER, 0, 1)
    _deliver(roster, fit, {"schema": schema.to_json(), "about": about}, settings.round_timeout)
    progress(protocol.DELIVER, 1, 1)
    summary = StudySummary(
        method=settings.method,
        seed=int(settings.seed),
        settings=fit.settings,
        sites=[_site_summary(site, profile, roster) for site, profile in profiles.items()],
        edges=sorted(graph.edges),
        spectral_gap=network.spectral_gap,
        columns=_column_summaries(schema, fit),
        rounds=[replace(r, **steps.measures.get(r.number, {})) for r in roster.rounds],
        converged=bool(fit.converged),
        notes=[
            *_loss_notes(roster, profiles, fit),
            *agreement.notes,
            *rare_class_notes(schema, sums["unannounced"]),
            *fit.notes,
        ],
    )
    return StudyResult(
        Model(schema, fit.predictor, about=about), models(fit.site_predictors), summary
    )


def _deliver(roster: StudyRoster, fit: Fit, settings: dict[str, Any], timeout: float) -> None:
    config, contents = request(protocol.DELIVER, settings), {}
    # The sites' predictors share their feature maps, which are serialised once.
    serialised: dict[int, tuple[np.ndarray, Array]] = {}
    for site, predictor in fit.site_predictors.items():
        record = ArrayRecord()
        for name, values in predictor.to_arrays().items():
            if id(values) not in serialised:
                serialised[id(values)] = values, to_record({name: values})[name]
            record[name] = serialised[id(values)][1]
        contents[site] = RecordDict({"config": config, "arrays": record})
    roster.phase = protocol.DELIVER
    for kind in protocol.SUPPLIES:
        roster.supply(kind, {})
    roster.exchange(contents, timeout)


def _site_summary(site: str, profile: SiteProfile, roster: StudyRoster) -> SiteSummary:
    return SiteSummary(
        name=site,
        rows=profile.rows,
        cells={c.name: CellCounts(c.exact, c.ambiguous, c.blank) for c in profile.labels},
        rounds_answered=roster.answered[site],
        bytes_sent=roster.bytes_received[site],
        bytes_received=roster.bytes_sent[site],
    )


def _column_summaries(schema: Schema, fit: Fit) -> list[ColumnSummary]:
    chosen = fit.chosen or [{} for _ in schema.labels]
    held_out = fit.held_out or [None for _ in schema.labels]
    return [
        ColumnSummary(label.name, list(label.classes), settings, score)
        for label, settings, score in zip(schema.labels, chosen, held_out, strict=True)
    ]


def _loss_notes(roster: StudyRoster, profiles: Mapping[str, SiteProfile], fit: Fit) -> list[str]:
    n_rows = sum(profile.rows for profile in profiles.values())
    return [
        f"Site {site!r} was lost {how}. "
        + (
            "Its rows count in the model, but it may not have received its copy."
            if site in fit.site_predictors
            else f"The study went on without its {profiles[site].rows:,} of {n_rows:,} rows, "
            "and it has no model."
        )
        for site, how in roster.gone.items()
    ]


def _no_progress(phase: str, done: int, most: int) -> None:
    pass
