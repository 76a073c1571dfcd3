"""A site's half of ``method="likelihood"``: sums, a proximal step a round, and its local part."""

from dataclasses import replace
from functools import cached_property

import numpy as np
from flwr_gossip.npz import group

from flwr_dplmdc.federation.methods.interface import Arrays, Reply, SiteFit, own_weights
from flwr_dplmdc.federation.methods.likelihood import tasks
from flwr_dplmdc.learning.likelihood import sums
from flwr_dplmdc.learning.likelihood.boosting.questions import BINS, LEAVES, Question
from flwr_dplmdc.learning.likelihood.design import Design
from flwr_dplmdc.learning.likelihood.diagnostics import diagnose, held_out_coverage, site_extras
from flwr_dplmdc.learning.likelihood.held_out import scored_rows
from flwr_dplmdc.learning.likelihood.local_round import RoundConfig
from flwr_dplmdc.learning.likelihood.newcomer import Calibration
from flwr_dplmdc.learning.likelihood.quality import (
    Tested,
    compare,
    constant_predictor,
    held_out_scores,
)
from flwr_dplmdc.learning.likelihood.settings import LikelihoodSettings
from flwr_dplmdc.learning.likelihood.site_learner import SiteLearner, boosted_predictor
from flwr_dplmdc.learning.predictor import Predictor
from flwr_dplmdc.learning.rows import LocalRows, Rows
from flwr_dplmdc.learning.trees import Trees


class Learner:
    def __init__(self, rows: Rows, shared: Arrays, additions: list[Arrays]) -> None:
        self._rows, self._shared, self._additions = rows, shared, additions
        self._read_batches: list[Trees] = []

    def describe(self, arrays: Arrays, among: tasks.Among) -> Reply:
        return {**sums.describe(self._rows, arrays, among.n_sites)}

    def measure_maps(self, arrays: Arrays, among: tasks.Among) -> Reply:
        return {**sums.measure_maps(self._rows, arrays, among.n_sites)}

    def improve(self, arrays: Arrays, config: RoundConfig) -> Reply:
        """Score the neighbourhood's models on held-out rows, and solve the proximal problems."""
        replies, scores = self._learner.improve(arrays, own_weights(arrays), config)
        return {**replies, **scores}

    def grow(self, arrays: Arrays, config: RoundConfig, is_stack_final: bool = True) -> Reply:
        """Sum the residuals in the growing trees, and score the finished ones."""
        asked = {n: Question.from_arrays(own) for n in (BINS, LEAVES) if (own := group(n, arrays))}
        weights = own_weights(arrays)
        return {**self._learner.grow(weights, config, self._batches, asked, is_stack_final)}

    def improve_and_grow(self, arrays: Arrays, config: RoundConfig) -> Reply:
        return self.grow(arrays, config, is_stack_final=False) | self.improve(arrays, config)

    def average(self, arrays: Arrays, settings: object) -> Reply:
        return {**own_weights(arrays)}

    def predictor(self, weights: Arrays, config: RoundConfig) -> Predictor:
        return boosted_predictor(self._learner.design, weights, config, self._batches)

    def finish(
        self, weights: Arrays, config: tasks.Ending, whole: LocalRows, tries_alone: bool
    ) -> SiteFit:
        """Add the local part, and score the result on the site's true rows."""
        from flwr_dplmdc.learning.likelihood.adaptation import LocalPart
        from flwr_dplmdc.learning.likelihood.alone import Training, learn_alone

        training = Training(LikelihoodSettings(**config.settings), config.seed, config.max_rounds)
        places = scored_rows(self._rows.groups, whole.columns.n_classes, config.seed)
        local, groups = whole.take(places), self._rows.groups.take(places)
        variances = np.array(config.site_variances)
        weights = group(tasks.MEAN, self._shared) or weights
        shared = self._learner.tested(
            weights, config, self._batches, whole.features, scores_seen=config.is_linked
        )
        shares = np.log(np.array(config.class_shares, np.float32))
        floor = Tested.untuned(
            constant_predictor(shared.predictor, shares),
            np.broadcast_to(shares[:, None], shared.logits.shape),
        )
        own = scored = shared
        if config.is_linked:
            part = LocalPart(local, groups, training)
            own = scored = part.fit(shared, variances)
            floor = part.fit_floor(floor, variances)
        elif config.n_sites > 1:
            own = learn_alone(whole.on_their_own(), training)
        newcomer = Calibration(*map(np.array, config.calibration))
        unadapted = replace(shared, logits=newcomer.logits(shared.logits, local.columns))
        if training.settings.class_weight:
            own, scored = own.balanced(), scored.balanced()
            unadapted = replace(unadapted, predictor=shared.predictor.balanced(np.exp(shares)))
        released = shared.predictor.learnt() | compare(scored, floor, local.candidates, groups)
        released |= diagnose(scored, local.candidates)
        released["shared_hits"] = compare(unadapted, floor, local.candidates, groups)["hits"]
        released["coverage"] = held_out_coverage(unadapted, local.candidates).round(1)
        fit = SiteFit(own.predictor, released, (), *site_extras(own, local))
        if not (tries_alone and config.is_linked):
            return fit
        alone = learn_alone(whole.on_their_own(groups=self._rows.groups), training)
        alone = alone.balanced() if training.settings.class_weight else alone
        comparison = compare(own, alone, local.candidates, groups)
        return replace(fit, against_alone=held_out_scores(comparison))

    @property
    def _batches(self) -> list[Trees]:
        self._read_batches += map(Trees.from_arrays, self._additions[len(self._read_batches) :])
        return self._read_batches

    @cached_property
    def _learner(self) -> SiteLearner:
        return SiteLearner(Design.from_arrays(self._shared, self._rows.columns), self._rows)


HANDLERS = {
    tasks.DESCRIBE: Learner.describe,
    tasks.MEASURE_MAPS: Learner.measure_maps,
    tasks.IMPROVE: Learner.improve,
    tasks.IMPROVE_AND_GROW: Learner.improve_and_grow,
    tasks.GROW: Learner.grow,
    tasks.AVERAGE: Learner.average,
}
FINISH = tasks.FINISH
