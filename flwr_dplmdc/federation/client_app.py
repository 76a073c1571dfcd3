"""The Flower ClientApp. Its node config says which site it is: see ``client.node``."""

from flwr_dplmdc.federation import bundle  # noqa: F401

# isort: split
from flwr.app import Context, Message
from flwr.clientapp.typing import ClientAppCallable

from flwr_dplmdc.federation.client.node import site_name, site_of
from flwr_dplmdc.federation.client.numpy_client import site_app
from flwr_dplmdc.federation.engines.threads import blas_limits


def _one_thread(message: Message, context: Context, call_next: ClientAppCallable) -> Message:
    """The number of threads changes a sum's last digits, and through them the model."""
    with blas_limits():
        return call_next(message, context)


app = site_app(site_of, site_name, mods=[_one_thread])
