"""Exact diffusion (Yuan, Ying, Zhao and Sayed 2017, arXiv:1702.05122)."""

import numpy as np

from flwr_gossip.mixing.correction import Correction, State


class ExactDiffusion(Correction):
    """Remove the drift of plain gossip on unlike data: x <- ½(I + W)(ψ + x - ψ_previous).

    Plain gossip with a fixed step stalls where each site's pull towards its own optimum balances
    its neighbours'. The offset x - ψ_previous learns that pull and cancels it. The offsets sum to
    zero, so at rest the sites agree and their updates average to zero: FedAvg's fixed point.
    """

    balanced = ("offset",)

    def share(self, state: State, reply: np.ndarray) -> np.ndarray:
        return reply + state["offset"]

    def combine(
        self, state: State, reply: np.ndarray, mixed: np.ndarray, disagreement_norm: float = 1.0
    ) -> State:
        model = (self.share(state, reply) + mixed) / 2
        return {"model": model, "offset": model - reply}
