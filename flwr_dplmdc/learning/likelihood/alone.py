"""The learner on one site's rows, with no message: its rounds and its tuner, in a plain loop."""

from dataclasses import dataclass, field

import numpy as np

from flwr_dplmdc.learning.likelihood import sums
from flwr_dplmdc.learning.likelihood.local_round import (
    held_out_logits,
    run_round,
    stacked_predictor,
)
from flwr_dplmdc.learning.likelihood.planning import make_plan
from flwr_dplmdc.learning.likelihood.quality import Tested
from flwr_dplmdc.learning.likelihood.settings import LikelihoodSettings
from flwr_dplmdc.learning.likelihood.site_rows import SiteRows
from flwr_dplmdc.learning.likelihood.tuner import DEFAULT_ROUNDS, Tuner
from flwr_dplmdc.learning.rows import Rows


@dataclass(frozen=True)
class Training:
    """What the user has set."""

    settings: LikelihoodSettings = field(default_factory=LikelihoodSettings)
    seed: int = 0
    most_rounds: int = DEFAULT_ROUNDS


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
    design, tuner = plan.design, Tuner(plan, is_linked=False)
    site_rows, weights = SiteRows(design, rows, base), design.zeros(plan.penalties)
    for number in range(training.most_rounds):
        if places := tuner.drop_idle_members():
            weights = {name: weights[name][kept] for name, kept in places.items()}
        weights, scores = run_round(site_rows, weights, weights, tuner.ask(1))
        tuner.observe(scores | sizes, number)
        if tuner.has_settled():
            break
    config = tuner.config(1)
    return Tested(
        stacked_predictor(design, weights, config),
        held_out_logits(site_rows, weights, config),
        site_rows.parts < design.folds.n_folds,
        tuner.n_tuned,
    )
