"""The package's exceptions and its log. Bad settings and graphs are plain ValueErrors."""

import logging
from collections.abc import Iterable

# A child of Flower's logger, so that `flwr run --stream` and a SuperNode's log show it.
logger = logging.getLogger("flwr.gossip")


class GossipError(RuntimeError):
    """The run cannot go on: sites are missing, too few reply, or the graph has split."""


class PublicError(Exception):
    """Raised by a client to let its text reach the server, which no other exception's does."""


class StateLost(Exception):
    """Raised at a site in a secure run, when something that it was to keep is gone."""


def listing(names: Iterable[object], most: int = 10) -> str:
    """Quote names for a message, without printing a thousand of them."""
    quoted = [repr(name) for name in names]
    rest = f" and {len(quoted) - most} more" if len(quoted) > most else ""
    return ", ".join(quoted[:most]) + rest
