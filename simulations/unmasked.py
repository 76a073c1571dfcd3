"""A study without its masks, for which users have no setting."""

from collections.abc import Iterator
from contextlib import contextmanager
from unittest.mock import patch

import numpy as np
from flwr_gossip.secure import masks, server


@contextmanager
def without_masks() -> Iterator[None]:
    """The sites still send fixed-point values, and the server adds them up."""

    def unchanged(ring: np.ndarray, *_: object) -> np.ndarray:
        return ring

    with (
        patch.object(masks.SiteMasks, "added_to", staticmethod(unchanged)),
        patch.object(server, "with_masks", unchanged),
    ):
        yield
