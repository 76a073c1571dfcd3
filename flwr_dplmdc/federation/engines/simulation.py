"""A study on Flower's simulation engine, on tables that are all at hand."""

import tempfile
from collections.abc import Mapping
from dataclasses import replace
from importlib.util import find_spec
from pathlib import Path

from flwr_gossip.topology import Topology

from flwr_dplmdc.errors import InputError, StudyError
from flwr_dplmdc.federation.client.site import MIN_COUNT, MIN_ROWS, Site
from flwr_dplmdc.federation.client.sources import TableSource
from flwr_dplmdc.federation.engines.app_folder import write_app
from flwr_dplmdc.federation.engines.handover import (
    FOLDER_KEY,
    OUTCOME,
    SETTINGS,
    Handover,
    read_progress,
)
from flwr_dplmdc.federation.engines.launch import simulate
from flwr_dplmdc.federation.server.greeting import blaming_the_topology
from flwr_dplmdc.federation.server.network import Progress
from flwr_dplmdc.federation.server.results import StudyResult
from flwr_dplmdc.federation.settings import StudySettings
from flwr_dplmdc.tables.table import Table

COMPONENTS = {
    "serverapp": "flwr_dplmdc.federation.engines.simulation_app:server_app",
    "clientapp": "flwr_dplmdc.federation.engines.simulation_app:client_app",
}


def run_simulated_study(
    tables: Mapping[str, Table],
    settings: StudySettings,
    progress: Progress | None = None,
    min_rows: int = MIN_ROWS,
    min_count: int = MIN_COUNT,
) -> StudyResult:
    """Run a study with one simulated node for each table, on a SuperLink of its own."""
    if not find_spec("ray"):
        raise InputError(
            "Flower's simulation engine needs Ray. Install it with: pip install 'flwr[simulation]'"
        )
    with blaming_the_topology():
        # Checked before the engine's slow start. An edge-list file may be named by a relative path.
        topology = Topology(settings.topology, settings.seed)
        schedule = topology.lay(tables)
    if topology.sites:
        settings = replace(settings, topology=schedule)
    # Simulated nodes appear one by one, so "whoever is connected" could miss some.
    settings = replace(settings, num_sites=len(tables))

    def follow(line: str) -> None:
        if progress and (step := read_progress(line)):
            progress(*step)

    with tempfile.TemporaryDirectory(prefix="dplmdc-") as name:
        handover = Handover(Path(name))
        handover.put(SETTINGS, settings)
        for node, (site, table) in enumerate(tables.items()):
            handover.put(node, Site(site, TableSource(table), None, min_rows, min_count))
        write_app(handover.folder / "app", COMPONENTS)
        simulate(handover.folder / "app", {FOLDER_KEY: name}, len(tables), follow)
        outcome = handover.get(OUTCOME)
    if isinstance(outcome, str):
        raise StudyError(outcome)
    return outcome
