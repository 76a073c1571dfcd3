"""A deployed site starts a process for each message, so a learning round must start quickly."""

import pickle
import shutil
import subprocess
import sys

import pytest

from tests.federation.studies import config_of

HEAVY = {"pandas", "sklearn", "networkx", "matplotlib", "pyarrow"}
ANSWER = """
import pickle, sys
from flwr.supercore.task_identity import TaskIdentity
from flwr_dplmdc.federation.client_app import app

TaskIdentity.task_id = TaskIdentity.run_id = TaskIdentity.node_id = 1
for message, context in pickle.load(sys.stdin.buffer):
    assert app(message, context).has_content()
print(*sys.modules)
"""


class Enough(Exception):
    pass


def test_no_round_between_encoding_and_delivery_imports_a_heavy_library(study):
    requests, state, saved = [], study.state("west"), study.folder / "saved"

    def record(message, context, deliver):
        task = config_of(message).get("task")
        if task == "finish":
            raise Enough
        if context.node_config["site"] == "west" and (requests or task == "moments"):
            if not requests:
                shutil.copytree(state, saved)
            requests.append((message, context))
        return deliver(message, context)

    with pytest.raises(Enough):
        study.run(record, max_rounds=2)
    shutil.copytree(saved, state, dirs_exist_ok=True)
    answered = subprocess.run(
        [sys.executable, "-c", ANSWER], input=pickle.dumps(requests), capture_output=True
    )

    assert answered.returncode == 0, answered.stderr.decode()
    modules = set(answered.stdout.decode().split())
    assert f"flwr_dplmdc.federation.methods.{study.settings.method}.client" in modules
    assert not modules & HEAVY
