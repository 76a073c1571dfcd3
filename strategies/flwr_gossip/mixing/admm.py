"""Decentralised consensus ADMM that needs only one hop of Metropolis mixing a round."""

from functools import lru_cache

import numpy as np

from flwr_gossip.mixing.correction import Correction, Mix, State

_POWER_STEPS = 24
# Power iteration approaches an eigenvalue from below.
_SAFETY = 1.05


class ConsensusADMM(Correction):
    """Minimise Σ f_j(x) with clients that solve a proximal problem.

    Site j gets the centre v_j under the plain keys, and its neighbourhood's combination x̄_j under
    "mixed/<key>" as a warm start. It answers x_j = argmin f_j(x) + ½‖x - v_j‖²_M under the plain
    keys, with one metric M for all sites. With L = (I - W) / ‖I - W‖ and the ``relaxation`` γ,

        s <- s + γ L (2x - r),    r <- r + γ (x - r),    v = r - s,

    which is Chambolle and Pock's form of the method. It converges on convex f_j for γ in (0, 2),
    and often fastest near 1.6, as long as the scaled duals s sum to zero.

    Only 2x - r is mixed. W r obeys r's own recurrence, so a site can follow it, and x̄ = W x comes
    from the two. When W changes, the error in W r fades by 1 - γ/2 a round, and touches only x̄.
    """

    balanced = ("dual",)
    # f_j is a sum over the site's rows, so its size is already counted.
    allows_weighting = False

    def __init__(self, relaxation: float = 1.0) -> None:
        if not 0 < relaxation < 2:
            raise ValueError(f"relaxation lies between 0 and 2, not {relaxation!r}.")
        self.relaxation = relaxation

    def begin(self, models: np.ndarray) -> State:
        return {**super().begin(models), "relaxed": models.copy()}

    def outgoing(self, state: State) -> dict[str, np.ndarray]:
        return {"": state["relaxed"] - state["dual"], "mixed/": state["model"]}

    def share(self, state: State, reply: np.ndarray) -> np.ndarray:
        return 2 * reply - state["relaxed"]

    def combine(
        self, state: State, reply: np.ndarray, mixed: np.ndarray, disagreement_norm: float = 1.0
    ) -> State:
        relaxed = state["relaxed"]
        mixed_relaxed = state.get("mixed_relaxed", relaxed)
        # In place where it can be: these are a round's largest arrays.
        model = mixed + mixed_relaxed
        model /= 2
        dual = self.share(state, reply)
        dual -= mixed
        dual *= self.relaxation / disagreement_norm
        dual += state["dual"]
        return {
            "model": model,
            "dual": dual,
            "relaxed": self._relax(relaxed, reply),
            "mixed_relaxed": self._relax(mixed_relaxed, model),
        }

    def _relax(self, start: np.ndarray, end: np.ndarray) -> np.ndarray:
        step = end - start
        step *= self.relaxation
        step += start
        return step

    def update(self, state: State, replies: np.ndarray, mix: Mix) -> State:
        # The server holds every r, so it can mix them with this very round's weights.
        state = {**state, "mixed_relaxed": mix(state["relaxed"])}
        norm = disagreement_norm(mix, len(replies))
        state = self.combine(state, replies, mix(self.share(state, replies)), norm)
        del state["mixed_relaxed"]
        return state


@lru_cache(maxsize=1)  # all the arrays of a round share its mix
def disagreement_norm(mix: Mix, n_sites: int) -> float:
    """Estimate ‖I - W‖ for this round's weights, which change with who replied."""
    probes = np.random.default_rng(0).standard_normal((n_sites, 4))
    for _ in range(_POWER_STEPS):
        before, probes = probes, probes - mix(probes)
    norm = np.linalg.norm(probes) / (np.linalg.norm(before) + 1e-300)
    return max(_SAFETY * float(norm), 1.0)
