"""The Flower NumPyClient through which a site answers."""

import json
from typing import Any

import numpy as np
from flwr.app import RecordDict
from flwr.client import NumPyClient
from flwr_gossip import PublicError
from flwr_gossip.numpy_client import ARRAY_NAMES

from flwr_dplmdc.federation.client.site import Site
from flwr_dplmdc.federation.protocol import CENSUS
from flwr_dplmdc.tables.errors import TableError


class SiteClient(NumPyClient):
    """Answer every phase of a study through ``fit``; the config names the task."""

    def __init__(self, site: Site, state: RecordDict, n_simulated: int = 0) -> None:
        self._site = site
        self._state = state
        self._n_simulated = n_simulated

    def fit(
        self, parameters: list[np.ndarray], config: dict[str, Any]
    ) -> tuple[list[np.ndarray], int, dict[str, Any]]:
        if config["task"] == CENSUS:
            return [], 1, {CENSUS: self._n_simulated}
        arrays = dict(zip(json.loads(config[ARRAY_NAMES]), parameters, strict=True))
        try:
            reply, metrics = self._site.answer(config, arrays, self._state)
        except TableError as error:
            raise PublicError(error.public) from error
        # Sites mix with equal weight: each one's objective already counts its rows.
        return list(reply.values()), 1, {**metrics, ARRAY_NAMES: json.dumps(list(reply))}
