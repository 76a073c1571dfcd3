"""``dplmdc fit --engine flower``: the local engine's result, and nothing left behind."""

import os
import re
import signal
import subprocess
import sys
import sysconfig
import tempfile
import time
from contextlib import suppress
from importlib.util import find_spec
from pathlib import Path

import numpy as np
import pandas as pd
import psutil
import pytest

from flwr_dplmdc import load_model
from flwr_dplmdc.federation.engines import simulation
from flwr_dplmdc.federation.engines.launch import PrivateFlower, is_alive
from tests.federation.studies import make_rows, make_sites, probabilities

DPLMDC = Path(sysconfig.get_path("scripts")) / "dplmdc"
FIT = ["fit", "rows.csv", "--labels", "rock,wet", "--site-column", "site", "--max-rounds", "3"]
needs_ray = pytest.mark.skipif(not find_spec("ray"), reason="needs the simulation extra")
posix_only = pytest.mark.skipif(os.name != "posix", reason="needs POSIX signals")


@pytest.fixture(autouse=True)
def rows(dplmdc):
    sites = [frame.assign(site=site) for site, frame in make_sites().items()]
    pd.concat(sites).to_csv("rows.csv", index=False)


def fit_on_flower(*options, interrupt=None):
    """Run the command, interrupt it once Ray is up, and check that it leaves nothing behind."""
    with tempfile.TemporaryDirectory() as scratch, tempfile.TemporaryFile("w+") as log:
        process = subprocess.Popen(
            [DPLMDC, *FIT, "--out", "flower", "--engine", "flower", *options],
            env=os.environ | {"TMPDIR": scratch},
            stderr=log,
            # A test run that was started in the background passes on an ignored SIGINT.
            preexec_fn=lambda: signal.signal(signal.SIGINT, signal.SIG_DFL),
        )
        parent, started, names = psutil.Process(process.pid), set(), set()
        while process.poll() is None:
            with suppress(psutil.NoSuchProcess):
                started.update(children := parent.children(recursive=True))
                names.update(child.name() for child in children)
            if interrupt and "raylet" in names:
                process.send_signal(interrupt)
                process.wait()
            time.sleep(0.2)
        log.seek(0)
        messages = log.read()
        assert "raylet" in names, messages
        assert not [name for name in names if "superlink" in name]  # it would take anyone's code
        assert not list(filter(is_alive, started))
        assert not list(Path(scratch).glob("dplmdc-*"))
        return process.returncode, messages


@pytest.mark.slow
@needs_ray
@posix_only
def test_it_finds_the_local_engines_models(dplmdc):
    Path("edges.txt").write_text("east north\nnorth south\nsouth west\n")
    options = ["--topology", "edges.txt", "--seed", "3", "--ignore", "salt"]
    assert dplmdc(*FIT, *options, "--out", "local").code == 0

    code, messages = fit_on_flower(*options)

    assert code == 0, messages
    models = [path.relative_to("local") for path in Path("local").rglob("*.npz")]
    assert len(models) == 5
    for model in models:
        found, expected = (probabilities(load_model(f"{e}/{model}")) for e in ("flower", "local"))
        np.testing.assert_allclose(found, expected, atol=1e-3)


@pytest.mark.slow
@needs_ray
@posix_only
def test_a_study_that_fails_on_the_engine_exits_with_1():
    """Only the server's half of the method knows that it cannot couple so many classes."""
    rows = make_rows(900, 0).assign(site="only")
    rows["rock"], rows["wet"] = ([f"{name}{i % 150}" for i in rows.index] for name in "rw")
    rows.to_csv("rows.csv", index=False)

    code, messages = fit_on_flower("--set", "coupling=true")

    assert code == 1
    assert "Error: The coupling takes at most" in messages and "Traceback" not in messages
    assert not Path("flower").exists()


@pytest.mark.slow
@needs_ray
@posix_only
def test_ctrl_c_ends_every_process():
    assert fit_on_flower(interrupt=signal.SIGINT) == (130, "")
    assert not Path("flower").exists()


@pytest.mark.slow
@needs_ray
def test_our_own_ray_answers_no_process_that_lacks_its_token():
    start = (
        "import ray, time; ray.init(num_cpus=1, include_dashboard=False)\n"
        "print('at', ray.get_runtime_context().gcs_address, flush=True); time.sleep(600)"
    )
    ask = (
        "import ray, sys\n"
        "print('found', len(ray._raylet.GcsClient(sys.argv[1]).get_all_node_info()))"
    )
    with PrivateFlower() as flower:
        head, log = (
            flower.start(sys.executable, "-c", start, log="ray.log"),
            flower.home / "ray.log",
        )
        while head.poll() is None and not (
            found := re.search(r"^at (\S+)\n", log.read_text(), re.M)
        ):
            time.sleep(0.1)
        assert found and found[1].startswith("127.0.0.1:"), log.read_text()
        assert "found 1" in flower.follow([sys.executable, "-c", ask, found[1]])
        del flower.environment["RAY_AUTH_MODE"], flower.environment["RAY_AUTH_TOKEN"]
        refusal = " ".join(flower.follow([sys.executable, "-c", ask, found[1]]))
    assert "Authentication" in refusal and "found 1" not in refusal


@posix_only
def test_a_child_that_detaches_and_ignores_sigterm_is_ended_too():
    stubborn = (
        "import os, signal, time; signal.signal(signal.SIGTERM, signal.SIG_IGN)\n"
        "if not os.fork(): os.setsid(); print(os.getpid(), flush=True)\n"
        "time.sleep(600)"
    )
    with PrivateFlower() as flower:
        parent = flower.start(sys.executable, "-c", stubborn, log="pid")
        while parent.poll() is None and not (flower.home / "pid").read_text().endswith("\n"):
            time.sleep(0.01)
        child = psutil.Process(int((flower.home / "pid").read_text()))
    assert not is_alive(child) and not flower.home.exists()


def test_without_ray_the_remedy_is_named(dplmdc, monkeypatch):
    monkeypatch.setattr(simulation, "find_spec", lambda name: None)
    assert dplmdc(*FIT, "--out", "out", "--engine", "flower").refused("flwr[simulation]")


def test_a_wrong_graph_is_refused_before_the_engine_starts(dplmdc, monkeypatch):
    monkeypatch.setattr(simulation, "find_spec", lambda name: True)
    monkeypatch.setattr(simulation, "PrivateFlower", lambda *_: pytest.fail("started"))
    Path("edges.txt").write_text("east north\n")
    outcome = dplmdc(*FIT, "--out", "out", "--engine", "flower", "--topology", "edges.txt")
    assert outcome.refused("leaves out")
