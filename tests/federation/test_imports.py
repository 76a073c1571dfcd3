"""A deployed site starts a process for each message, so a learning round must start quickly."""

import pickle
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
    requests = []

    def record(message, context, deliver):
        task = config_of(message)["task"]
        if task == "deliver":
            raise Enough
        if task not in ("greet", "prepare") and context.node_config["site"] == "west":
            requests.append((message, context))
        return deliver(message, context)

    with pytest.raises(Enough):
        study.run(record, max_rounds=2)
    answered = subprocess.run(
        [sys.executable, "-c", ANSWER], input=pickle.dumps(requests), capture_output=True
    )

    assert answered.returncode == 0, answered.stderr.decode()
    modules = set(answered.stdout.decode().split())
    assert f"flwr_dplmdc.federation.methods.{study.settings.method}.client" in modules
    assert not modules & HEAVY
