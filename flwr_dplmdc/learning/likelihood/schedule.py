"""What each learning round asks of the sites, and when learning ends.

Trees begin to grow while the stack still learns, and go on after it only if they pay.
"""

from collections.abc import Mapping
from dataclasses import dataclass, replace

import numpy as np

from flwr_dplmdc.learning.likelihood.boosting.grower import Grower
from flwr_dplmdc.learning.likelihood.boosting.judge import Judge
from flwr_dplmdc.learning.likelihood.boosting.questions import Question
from flwr_dplmdc.learning.likelihood.local_round import RoundConfig
from flwr_dplmdc.learning.likelihood.planning import Plan
from flwr_dplmdc.learning.likelihood.tuner import Tuner
from flwr_dplmdc.learning.trees import Trees

STACK_ROUNDS, ALL_ROUNDS = 45, 98
FIRST_TREE_ROUND = 2
# The rounds that trees get, after the stack has settled, to show any promise.
GRACE = 6


@dataclass(frozen=True, eq=False)
class Round:
    config: RoundConfig
    improves: bool  # the stack learns; otherwise it is final
    keep: dict[str, list[int]] | None  # the members that stay, if some go
    questions: dict[str, Question] | None  # None if there are no trees to score either


class Schedule:
    def __init__(self, plan: Plan, n_sites: int, is_linked: bool, max_rounds: int | None) -> None:
        self.tuner, self._judge = Tuner(plan, is_linked), Judge(len(plan.design.columns))
        self.batches: list[Trees] = []  # the finished trees, as they came
        self._stack_rounds = max_rounds or STACK_ROUNDS
        # Unlinked sites share no model, and grow their own trees at the end.
        has_trees = len(plan.design.tree_outputs) > 0 and (is_linked or n_sites == 1)
        self.most_rounds = max_rounds or (ALL_ROUNDS if has_trees else STACK_ROUNDS)
        # A total over several sites opens only with the next round's replies.
        self._delay = 1 + (n_sites > 1)
        self._grower = Grower(plan, self._delay) if has_trees else None
        self._n_rounds = 0
        self._stack_end: int | None = None

    @property
    def tree_shares(self) -> np.ndarray:
        return self._judge.final_shares

    @property
    def n_tuned(self) -> np.ndarray:
        """How many numbers each column has fitted to its held-out cells."""
        return self.tuner.n_tuned + 2 * (self.tree_shares[:, 1] > 0)

    def next_round(self, n_sites: int) -> Round | None:
        number, tuner, judge = self._n_rounds, self.tuner, self._judge
        if self._stack_end is None and (tuner.has_settled() or number >= self._stack_rounds):
            self._stack_end = number
        is_overdue = self._stack_end is not None and number >= self._stack_end + GRACE
        if judge.has_had_enough or (is_overdue and not judge.shows_promise):
            self._grower = None
        improves = self._stack_end is None
        if number >= self.most_rounds or not (improves or self._grower):
            return None
        self._n_rounds += 1
        keep = tuner.drop_idle_members() if improves else None
        config = tuner.ask(n_sites) if improves else tuner.config(n_sites)
        if not self._grower or number < FIRST_TREE_ROUND:
            return Round(config, improves, keep, None)
        shares = judge.ask(number, len(self.batches)).tolist()
        questions = self._grower.ask(number, self.most_rounds - number - self._delay)
        return Round(replace(config, tree_shares=shares), improves, keep, questions)

    def observe(self, total: Mapping[str, np.ndarray], round_number: int) -> Trees | None:
        """Take in a round's totals, counted from 0. Return any trees that they finish."""
        if self._stack_end is None:
            self.tuner.observe(total, round_number)
        if not (self._grower and "trees_loss" in total):
            return None
        self._judge.observe(total, round_number)
        if batch := self._grower.observe(total, round_number, self._judge.trust):
            self.batches.append(batch)
        return batch

    def final_config(self, n_sites: int) -> RoundConfig:
        return replace(self.tuner.config(n_sites), tree_shares=self.tree_shares.tolist())
