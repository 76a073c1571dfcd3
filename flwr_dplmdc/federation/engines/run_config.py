"""The Flower app's run config, read and checked before the study begins."""

import json
import re
import tempfile
from collections.abc import Mapping
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import pandas as pd
from flwr.app import RecordDict
from flwr.serverapp import Grid
from flwr_gossip import GossipError
from flwr_gossip.records import metrics_in

from flwr_dplmdc import demo
from flwr_dplmdc.atomic import require_unused
from flwr_dplmdc.errors import InputError, StudyError
from flwr_dplmdc.federation import protocol
from flwr_dplmdc.federation.client.sources import site_files
from flwr_dplmdc.federation.methods.interface import DEFAULT_METHOD
from flwr_dplmdc.federation.protocol import request
from flwr_dplmdc.federation.server.roster import StudyRoster
from flwr_dplmdc.federation.settings import StudySettings
from flwr_dplmdc.tables.schema.options import TableOptions, load_declarations

# As in pyproject.toml, where Flower needs every key listed.
DEFAULTS: dict[str, Any] = {
    "labels": "",
    "out": "",
    "method": "",
    "method-settings": "",
    "topology": "",
    "seed": 0,
    "schema": "",
    "ignore": "",
    "max-rounds": 0,
    "round-timeout": StudySettings.round_timeout,
    "sites": "",
    "num-sites": 0,
    "study": "",
    "simulation-data": "",
}


@dataclass(frozen=True, eq=False)
class Plan:
    settings: StudySettings
    out: Path
    demo_held_out: pd.DataFrame | None = None

    @property
    def checkpoint(self) -> Path:
        """Beside ``out``, which appears whole or not at all."""
        return self.out.with_name(f"{self.out.name}.{self.settings.study}.checkpoint.npz")


def plan_run(grid: Grid, run_config: Mapping[str, Any]) -> Plan:
    config = DEFAULTS | dict(run_config)
    out, folder = _path(config, "out"), _path(config, "simulation-data")
    settings, held_out = _settings(config, out), None
    if out:
        require_unused(out)
    files = _simulation_files(folder) if folder else []
    n_simulated = _census(grid, settings) if files or not settings.options.labels else 0
    if n_simulated and files:
        if n_simulated != len(files):
            raise InputError(
                f"{folder} holds {len(files)} site files, but the simulation has {n_simulated} "
                f"nodes. Run again with --federation-config 'num-supernodes={len(files)}'."
            )
    elif n_simulated:
        settings = replace(settings, options=TableOptions(demo.LABELS, (demo.ID_COLUMN,)))
        held_out = demo.make_demo(settings.seed, n_simulated).held_out
        out = out or Path(tempfile.mkdtemp(prefix="dplmdc-demo-"), "results")
    if n_simulated and not settings.sites:
        # Simulated nodes appear one by one, so "whoever is connected" could miss some.
        settings = replace(settings, num_sites=settings.num_sites or n_simulated)
    if out is None:
        raise InputError("Set out in the run config: the absolute path of a new folder.")
    return Plan(settings, out, held_out)


def _settings(config: Mapping[str, Any], out: Path | None) -> StudySettings:
    schema = _path(config, "schema")
    declared = load_declarations(schema) if schema else {}
    folder_name = re.sub(r"[^A-Za-z0-9_.-]+", "-", out.name if out else "").lstrip("_.-")[:64]
    return StudySettings(
        TableOptions(_names(config["labels"]), _names(config["ignore"]), declared),
        method=config["method"] or DEFAULT_METHOD,
        topology=config["topology"] or None,
        seed=config["seed"],
        max_rounds=config["max-rounds"] or None,
        round_timeout=config["round-timeout"],
        method_settings=_method_settings(config["method-settings"]),
        study=str(config["study"] or folder_name or StudySettings.study),
        sites=_names(config["sites"]),
        num_sites=config["num-sites"],
    )


def _names(text: object) -> list[str]:
    return [name.strip() for name in str(text).split(",") if name.strip()]


def _method_settings(text: object) -> dict[str, Any]:
    try:
        return dict(json.loads(str(text or "{}")))
    except (ValueError, TypeError):
        raise InputError(f"method-settings must be a JSON object, not {text!r}.") from None


def _path(config: Mapping[str, Any], key: str) -> Path | None:
    if not config[key]:
        return None
    path = Path(str(config[key]))
    if not path.is_absolute():
        raise InputError(
            f"{key} must be an absolute path, since the app runs in the SuperLink's folder: {path}"
        )
    return path


def _simulation_files(folder: Path) -> list[Path]:
    files = site_files(folder) if folder.is_dir() else []
    if not files:
        raise InputError(f"simulation-data must be a folder of site files: {folder}")
    return files


def _census(grid: Grid, settings: StudySettings) -> int:
    """Return how many nodes the simulation has, or 0 if the nodes have data of their own."""
    roster = StudyRoster(grid, [], 0, settings.round_timeout)
    try:
        replies = roster.greet(RecordDict({"config": request(protocol.CENSUS)}))
    except GossipError as error:
        raise StudyError(str(error)) from error
    counts: Any = [metrics_in(reply)[protocol.CENSUS] for reply in replies.contents.values()]
    return max(counts)
