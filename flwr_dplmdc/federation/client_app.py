"""The Flower ClientApp. Its node config says which site it is: see ``node``."""

from flwr_dplmdc.federation import bundle  # noqa: F401

# isort: split
from flwr_gossip import numpy_client_app

from flwr_dplmdc.federation.client.node import client_for, site_name

app = numpy_client_app(client_for, site_name=site_name)
