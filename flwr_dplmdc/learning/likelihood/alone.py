"""The learner on one site's rows, with no message: its rounds and its schedule, in a plain loop."""

from dataclasses import dataclass, field, replace
from itertools import count

import numpy as np

from flwr_dplmdc.learning.likelihood import sums
from flwr_dplmdc.learning.likelihood.planning import make_plan
from flwr_dplmdc.learning.likelihood.quality import Tested
from flwr_dplmdc.learning.likelihood.schedule import Schedule
from flwr_dplmdc.learning.likelihood.settings import LikelihoodSettings
from flwr_dplmdc.learning.likelihood.site_learner import SiteLearner
from flwr_dplmdc.learning.rows import Rows


@dataclass(frozen=True)
class Training:
    """What the user has set."""

    settings: LikelihoodSettings = field(default_factory=LikelihoodSettings)
    seed: int = 0
    max_rounds: int | None = None


def learn_alone(rows: Rows, training: Training, base: np.ndarray | None = None) -> Tested:
    """With ``base``, (all classes, rows) logits, learn only what those leave."""
    sizes = {"n_rows": np.array(len(rows.features)), "n_sites": np.array(1)}
    plan = make_plan(
        lambda arrays: sums.describe(rows, arrays, 1) | sizes,
        lambda arrays: sums.measure_maps(rows, arrays, 1) | sizes,
        rows.scaling,
        rows.histogram,
        rows.columns,
        training.settings,
        training.seed,
    )
    schedule = Schedule(plan, 1, False, training.max_rounds)
    learner, weights = SiteLearner(plan.design, rows, base), plan.design.zeros(plan.penalties)
    for number in count():
        if not (asked := schedule.next_round(1)):
            break
        total = dict(sizes)
        if asked.keep:
            weights = {name: weights[name][kept] for name, kept in asked.keep.items()}
        if asked.questions is not None:
            trees = schedule.batches, asked.questions
            total |= learner.grow(weights, asked.config, *trees, not asked.improves)
        if asked.improves:
            weights, scores = learner.improve(weights, weights, asked.config)
            total |= scores
        schedule.observe(total, number)
    tested = learner.tested(weights, schedule.final_config(1), schedule.batches, rows.features)
    return replace(tested, n_tuned=schedule.n_tuned)
