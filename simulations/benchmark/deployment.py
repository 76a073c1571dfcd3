"""Default studies on Flower's real programs: a deployment, and the simulation engine.

All the sites share this machine's cores. A quick run takes minutes too, with few rounds and sites.
"""

import json
import time
from collections.abc import Iterator
from dataclasses import dataclass
from importlib.util import find_spec
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np

from flwr_dplmdc.federation.engines.app_folder import write_app
from flwr_dplmdc.federation.engines.launch import HOST, Config, PrivateFlower, free_port
from simulations.benchmark import trivial_app
from simulations.benchmark.command_line import LABELS, write_rows
from simulations.benchmark.single_module_app import write_module_app
from simulations.benchmark.timing import Figure

N_FEATURES = 10
DEPLOYED_SITES, DEPLOYED_ROWS = 3, 1000
SIMULATED_ROWS = 10_000  # in all


@dataclass(frozen=True)
class Timing:
    """Seconds from submitting a run to its end, and for the mean learning round."""

    whole: float
    round: float


def measure(data: Path | None, quick: bool) -> Iterator[Figure]:
    max_rounds = 3 if quick else 0
    with TemporaryDirectory() as scratch:
        app = Path(scratch, "app")
        write_app(app)
        yield from _deployed(app, Path(scratch, "deployed"), max_rounds)
        if find_spec("ray"):
            for n_sites in (4,) if quick else (20, 100):
                yield from _simulated(app, Path(scratch, str(n_sites)), n_sites, max_rounds)


def _deployed(app: Path, folder: Path, max_rounds: int) -> Iterator[Figure]:
    files = _write_sites(folder, DEPLOYED_SITES, DEPLOYED_ROWS)
    trivial = write_module_app(
        trivial_app, folder, {"sites": len(files), "rounds": max_rounds or 16}
    )
    with PrivateFlower() as flower:
        flower.start_superlink()
        for file in files:
            flower.start(
                *("flower-supernode", "--insecure", "--superlink", f"{HOST}:{flower.port}"),
                *("--host", HOST, "--port", free_port()),
                *("--node-config", f"data='{file}' state-dir='{folder / file.stem}'"),
                log=f"{file.stem}.log",
            )
        least = _timed(flower, trivial, {})
        study = _timed(flower, app, _config(folder, max_rounds) | {"num-sites": len(files)})
    size = _size(len(files), DEPLOYED_ROWS)
    yield Figure(f"deployed round, {size}", study.round, "s", least.round, "a trivial client")
    yield Figure(f"deployed study of {_n_rounds(folder)} rounds, {size}", study.whole)


def _simulated(app: Path, folder: Path, n_sites: int, max_rounds: int) -> Iterator[Figure]:
    n_rows = SIMULATED_ROWS // n_sites
    _write_sites(folder, n_sites, n_rows)
    config = _config(folder, max_rounds) | {"simulation-data": str(folder / "sites")}
    with PrivateFlower() as flower:
        flower.start_superlink("--simulation")
        study = _timed(flower, app, config, f"num-supernodes={n_sites} client-resources-num-cpus=1")
    size = _size(n_sites, n_rows)
    yield Figure(f"flwr run, simulated round, {size}", study.round)
    yield Figure(f"flwr run, simulated study of {_n_rounds(folder)} rounds, {size}", study.whole)


def _timed(flower: PrivateFlower, app: Path, config: Config, federation: str = "") -> Timing:
    """The first learning round is left out of the mean, since it carries the feature maps."""
    ends = []

    def note_round(line: str) -> None:
        if "learn: round" in line:
            ends.append(time.perf_counter())

    start = time.perf_counter()
    flower.wait(flower.submit(app, config, federation), note_round)
    return Timing(time.perf_counter() - start, float(np.diff(ends).mean()))


def _write_sites(folder: Path, n_sites: int, n_rows: int) -> list[Path]:
    sites = folder / "sites"
    sites.mkdir(parents=True)
    return [write_rows(sites / f"s{i}.csv", n_rows, N_FEATURES, i) for i in range(n_sites)]


def _config(folder: Path, max_rounds: int) -> dict[str, str | int]:
    return {"labels": ",".join(LABELS), "out": str(folder / "out"), "max-rounds": max_rounds}


def _n_rounds(folder: Path) -> int:
    return json.loads((folder / "out" / "summary.json").read_text())["n_rounds"]


def _size(n_sites: int, n_rows: int) -> str:
    return f"{n_sites} sites of {n_rows:,} x {N_FEATURES}"
