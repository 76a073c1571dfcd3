"""The least that a deployed round can cost: Flower's FedAvg, and clients that echo 10 kB.

As a program, it joins the host of the invite that it is given.
"""

import logging
import sys
import time
from pathlib import Path

import numpy as np
from flwr.app import ArrayRecord, Context, Message, MetricRecord, RecordDict
from flwr.clientapp import ClientApp
from flwr.serverapp import Grid, ServerApp
from flwr.serverapp.strategy import FedAvg

client_app = ClientApp()
server_app = ServerApp()


@client_app.train()
def echo(message: Message, context: Context) -> Message:
    # New bytes each round, since a SuperLink does not carry an array that it already holds.
    arrays = ArrayRecord([np.random.default_rng().random(1250)])
    content = RecordDict({"arrays": arrays, "metrics": MetricRecord({"num-examples": 1})})
    return Message(content, reply_to=message)


def round_seconds(grid: Grid, n_sites: int, n_rounds: int) -> float:
    """Return the mean round but for the first, which also waits for the nodes."""
    logging.getLogger("flwr").setLevel(logging.ERROR)
    ends: list[float] = []
    strategy = FedAvg(fraction_evaluate=0, min_train_nodes=n_sites, min_available_nodes=n_sites)
    initial = ArrayRecord([np.zeros(1250)])
    strategy.start(
        grid, initial, n_rounds + 1, evaluate_fn=lambda *_: ends.append(time.monotonic())
    )
    return float(np.diff(ends[1:]).mean())


@server_app.main()
def main(grid: Grid, context: Context) -> None:
    config = context.run_config
    print("seconds:", round_seconds(grid, int(config["sites"]), int(config["rounds"])), flush=True)


if __name__ == "__main__":
    from flwr_gossip import Invite, join

    join(client_app, Invite.read(Path(sys.argv[1])))
