"""The Flower NumPyClient of a site, through which everything leaves it.

Each array and text of a reply must be declared by its task, and is addressed as declared. Behind
this client, ``gossip_mod`` lets arrays out only in masked sums.
"""

import json
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
from flwr.app import Context, RecordDict
from flwr.client import NumPyClient
from flwr.clientapp import ClientApp
from flwr.clientapp.typing import Mod
from flwr_gossip import PublicError, numpy_client_app
from flwr_gossip.numpy_client import ARRAY_NAMES
from flwr_gossip.secure.site import SitePolicy

from flwr_dplmdc.federation import tasks
from flwr_dplmdc.federation.client.handlers import answer
from flwr_dplmdc.federation.client.site import Site, Workspace
from flwr_dplmdc.federation.methods.interface import Reply
from flwr_dplmdc.federation.protocol import Task, To, read_header
from flwr_dplmdc.tables.errors import TableError


class SiteClient(NumPyClient):
    """Answer every phase of a study through ``fit``; the config names the task."""

    def __init__(self, site: Site) -> None:
        self._site = site

    def fit(
        self, parameters: list[np.ndarray], config: dict[str, Any]
    ) -> tuple[list[np.ndarray], int, dict[str, Any]]:
        given = dict(zip(json.loads(config[ARRAY_NAMES]), parameters, strict=True))
        try:
            task, reply = self._answer(config, given)
        except TableError as error:
            raise PublicError(error.public) from error
        arrays, texts = {}, {}
        for name, value in reply.items():
            release = task.release_of(name)
            if isinstance(value, str) != (release.to is To.SERVER):
                raise TypeError(f"{name!r}: texts go to the server, and arrays into sums.")
            if isinstance(value, str):
                texts[name] = value
            else:
                arrays[f"{release.label}/{name}" if release.to is To.TOTAL else name] = value
        # Sites mix with equal weight: each one's objective already counts its rows.
        return list(arrays.values()), 1, {**texts, ARRAY_NAMES: json.dumps(list(arrays))}

    def _answer(self, config: dict[str, Any], arrays: dict[str, np.ndarray]) -> tuple[Task, Reply]:
        work = Workspace(self._site, read_header(config["header"]))
        if config["task"] == tasks.CENSUS.name:
            node = self._site.simulated
            return tasks.CENSUS, {
                "counts": json.dumps([node.n_nodes, node.n_sites] if node else [0, 0])
            }
        if config["task"] == tasks.CLOSE.name:
            work.clear()
            return tasks.CLOSE, {}
        return answer(work, config["task"], config["settings"], arrays)


def site_app(
    site_of: Callable[[Context], Site],
    site_name: Callable[[Context], str],
    mods: Sequence[Mod] = (),
) -> ClientApp:
    """Return the ClientApp of the sites that ``site_of`` finds for Flower's nodes."""

    def policy(content: RecordDict, context: Context) -> SitePolicy:
        header = read_header(str(content["config"]["header"]))
        return Workspace(site_of(context), header).policy

    return numpy_client_app(lambda context: SiteClient(site_of(context)), mods, site_name, policy)
