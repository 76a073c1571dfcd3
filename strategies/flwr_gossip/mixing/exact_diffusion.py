"""Exact diffusion (Yuan, Ying, Zhao and Sayed 2017, arXiv:1702.05122)."""

import numpy as np

from flwr_gossip.mixing.correction import Correction, Mix, State


class ExactDiffusion(Correction):
    """Remove the drift of plain gossip on unlike data: x <- ½(I + W)(ψ + x - ψ_previous).

    Plain gossip with a fixed step stalls where each site's pull towards its own optimum balances
    its neighbours'. The offset x - ψ_previous learns that pull and cancels it. The offsets sum to
    zero, so at rest the sites agree and their updates average to zero: FedAvg's fixed point.
    """

    balanced = ("offset",)

    def update(self, state: State, replies: np.ndarray, mix: Mix) -> State:
        corrected = replies + state["offset"]
        model = (corrected + mix(corrected)) / 2
        return {"model": model, "offset": model - replies}
