"""How much the trees count beside the stack, and whether more of them pay, from held-out cells."""

from collections.abc import Mapping

import numpy as np

from flwr_dplmdc.learning.likelihood import stacking

# The held-out loss that trees must save in a column, in nats: to go on at first, and to be kept.
PROMISE, EVIDENCE = 2.0, 4.0
# Wald's statistic understates a gain that makes the cells certain, so this much counts as it is.
CLEAR_GAIN = 20.0
FEW_BATCHES, FIRST_BATCHES = 3, 10
# They go on while PATIENCE rounds of them lower the loss by this much a cell.
PATIENCE, LEAST_FALL = 20, 0.001


class Judge:
    """A column's logits are a combination of two members: the stack, and the sum of the trees."""

    def __init__(self, n_columns: int) -> None:
        self.shares = np.tile([1.0, 0.0], (n_columns, 1))
        self._asked: dict[int, tuple[np.ndarray, int]] = {}
        self._gains = np.zeros(n_columns)
        self._losses: list[np.ndarray] = []

    @property
    def final_shares(self) -> np.ndarray:
        return np.where(self._gains[:, None] > EVIDENCE, self.shares, [1.0, 0.0])

    @property
    def trust(self) -> np.ndarray:
        """The trees' share in each column, once there are enough of them to tell."""
        return np.where(len(self._losses) > FEW_BATCHES, self.shares[:, 1], 1.0)

    @property
    def shows_promise(self) -> bool:
        return bool((self._gains > PROMISE).any())

    @property
    def has_had_enough(self) -> bool:
        if len(self._losses) >= FIRST_BATCHES and not self.shows_promise:
            return True
        if len(self._losses) <= PATIENCE:
            return False
        falls = np.min(self._losses[:-PATIENCE], axis=0) - np.min(self._losses, axis=0)
        return bool((falls[self._gains > PROMISE] < LEAST_FALL).all())

    def ask(self, round_number: int, n_batches: int) -> np.ndarray:
        self._asked[round_number] = self.shares, n_batches
        return self.shares

    def observe(self, total: Mapping[str, np.ndarray], round_number: int) -> None:
        shares, n_batches = self._asked.pop(round_number)
        if not n_batches:
            return
        scores = {
            name.removeprefix("trees_"): own for name, own in total.items() if "trees_" in name
        }
        self.shares = stacking.update(shares, scores, scores["cells"])
        # The new shares are scored only two rounds on, so their loss is read off the parabola.
        step = self.shares - shares
        bend = (scores["curvature"] @ step[:, :, None])[:, :, 0] / 2
        loss = scores["loss"] + np.vecdot(step, scores["slope"] + bend)
        # What a new share for the stack would save by itself is not the trees' gain.
        (of_stack, between), (_, of_trees) = scores["curvature"].transpose(1, 2, 0)
        by_wald = self.shares[:, 1] ** 2 * (of_trees - between**2 / np.maximum(of_stack, 1e-9)) / 2
        saved = scores["member_loss"][:, 0] - loss
        self._gains = np.where(saved > CLEAR_GAIN, saved, np.minimum(saved, by_wald))
        self._losses.append(loss / np.maximum(scores["cells"], 1))
