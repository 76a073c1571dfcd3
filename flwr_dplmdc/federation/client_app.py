"""The Flower ClientApp. Its node config says which site it is: see ``client.node``."""

from flwr_dplmdc.federation import bundle  # noqa: F401

# isort: split
from flwr_dplmdc.federation.client.node import site_name, site_of
from flwr_dplmdc.federation.client.numpy_client import site_app

app = site_app(site_of, site_name)
