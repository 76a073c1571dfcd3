"""The Flower app that ``simulation`` runs: the usual study, on the sites that were handed over."""

from functools import cache
from pathlib import Path

from flwr.app import Context
from flwr.serverapp import Grid, ServerApp
from flwr_gossip import numpy_client_app

from flwr_dplmdc.errors import DPLMDCError
from flwr_dplmdc.federation.client.numpy_client import SiteClient
from flwr_dplmdc.federation.client.site import Site
from flwr_dplmdc.federation.engines.handover import (
    FOLDER_KEY,
    OUTCOME,
    SETTINGS,
    Handover,
    print_progress,
)


def _handover(context: Context) -> Handover:
    return Handover(Path(str(context.run_config[FOLDER_KEY])))


# The engine's workers live for the whole run, so a cached site keeps its encoded rows.
@cache
def _load_site(handover: Handover, node: int) -> Site:
    return handover.get(node)


def _site(context: Context) -> Site:
    return _load_site(_handover(context), int(context.node_config["partition-id"]))


client_app = numpy_client_app(
    lambda context: SiteClient(_site(context), context.state),
    site_name=lambda context: _site(context).name,
)
server_app = ServerApp()


@server_app.main()
def main(grid: Grid, context: Context) -> None:
    from flwr_dplmdc.federation.server.study import run_study

    handover = _handover(context)
    try:
        handover.put(OUTCOME, run_study(grid, handover.get(SETTINGS), progress=print_progress))
    except DPLMDCError as error:
        handover.put(OUTCOME, str(error))
