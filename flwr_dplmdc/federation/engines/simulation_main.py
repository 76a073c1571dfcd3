"""Runs the Flower app on Flower's simulation engine, without a SuperLink that others could reach.

Its arguments are the run config's file, the number of nodes, and the file for a failure's message.
"""

import json
import sys
from pathlib import Path

from flwr.app import Context, Message
from flwr.clientapp import ClientApp
from flwr.serverapp import Grid, ServerApp
from flwr.simulation import run_simulation

from flwr_dplmdc.errors import DPLMDCError
from flwr_dplmdc.federation import server_app


def main(config_file: str, n_nodes: str, failure_file: str) -> None:
    run_config = json.loads(Path(config_file).read_bytes())
    server, client = ServerApp(), ClientApp()

    def configured(context: Context) -> Context:
        """This engine has no run config of its own."""
        node = context.node_id, context.node_config, context.state
        return Context(context.run_id, *node, run_config)

    @server.main()
    def run(grid: Grid, context: Context) -> None:
        try:
            server_app.app(grid, configured(context))
        except DPLMDCError as error:
            Path(failure_file).write_text(str(error), encoding="utf-8", errors="replace")

    @client.train()
    def train(message: Message, context: Context) -> Message:
        from flwr_dplmdc.federation.client_app import app  # in Ray's worker

        return app(message, configured(context))

    resources = {"client_resources": {"num_cpus": 1}}
    run_simulation(server, client, int(n_nodes), backend_config=resources)  # type: ignore[arg-type]


if __name__ == "__main__":
    main(*sys.argv[1:])
