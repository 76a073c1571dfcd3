"""A site's half of ``method="likelihood"``: sums, a proximal step a round, and its local part."""

from dataclasses import replace
from functools import cached_property

import numpy as np
from flwr_gossip.npz import group

from flwr_dplmdc.federation.methods.interface import Arrays, Reply, SiteFit, own_weights
from flwr_dplmdc.federation.methods.likelihood import tasks
from flwr_dplmdc.learning.likelihood import sums
from flwr_dplmdc.learning.likelihood.design import Design
from flwr_dplmdc.learning.likelihood.local_round import RoundConfig, run_round, stacked_predictor
from flwr_dplmdc.learning.likelihood.newcomer import Calibration
from flwr_dplmdc.learning.likelihood.quality import (
    Tested,
    compare,
    constant_predictor,
    held_out_scores,
)
from flwr_dplmdc.learning.likelihood.settings import LikelihoodSettings
from flwr_dplmdc.learning.likelihood.site_rows import SiteRows
from flwr_dplmdc.learning.predictor import Predictor
from flwr_dplmdc.learning.rows import LocalRows, Rows


class Learner:
    def __init__(self, rows: Rows, shared: Arrays) -> None:
        self._rows, self._shared = rows, shared

    def describe(self, arrays: Arrays, among: tasks.Among) -> Reply:
        return {**sums.describe(self._rows, arrays, among.n_sites)}

    def measure_maps(self, arrays: Arrays, among: tasks.Among) -> Reply:
        return {**sums.measure_maps(self._rows, arrays, among.n_sites)}

    def improve(self, arrays: Arrays, config: RoundConfig) -> Reply:
        """Score the neighbourhood's models on held-out rows, and solve the proximal problems."""
        replies, scores = run_round(self._site_rows, arrays, own_weights(arrays), config)
        return {**replies, **scores}

    def average(self, arrays: Arrays, settings: object) -> Reply:
        return {**own_weights(arrays)}

    def predictor(self, weights: Arrays, config: RoundConfig) -> Predictor:
        return stacked_predictor(self._design, weights, config)

    def finish(
        self, weights: Arrays, config: tasks.Ending, local: LocalRows, tries_alone: bool
    ) -> SiteFit:
        """Add the local part, and score the result on the site's true rows."""
        from flwr_dplmdc.learning.likelihood.adaptation import LocalPart
        from flwr_dplmdc.learning.likelihood.alone import Training, learn_alone

        self.__dict__.pop("_site_rows", None)  # its memory is needed for the local part
        training = Training(LikelihoodSettings(**config.settings), config.seed, config.most_rounds)
        groups, variances = self._rows.groups, np.array(config.site_variances)
        shared = self._tested(group(tasks.MEAN, self._shared) or weights, config, local)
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
            own = learn_alone(local.on_their_own(), training)
        released = shared.predictor.learnt() | compare(scored, floor, local.candidates, groups)
        newcomer = Calibration(*map(np.array, config.calibration))
        unadapted = replace(scored, logits=newcomer.logits(shared.logits, local.columns))
        released["shared_hits"] = compare(unadapted, floor, local.candidates, groups)["hits"]
        if not (tries_alone and config.is_linked):
            return SiteFit(own.predictor, released)
        alone = learn_alone(local.on_their_own(groups=groups), training)
        comparison = compare(own, alone, local.candidates, groups)
        return SiteFit(own.predictor, released, held_out_scores(comparison))

    def _tested(self, weights: Arrays, config: RoundConfig, local: LocalRows) -> Tested:
        folds, predictor = self._design.folds, self.predictor(weights, config)
        features, parts = local.features[:, : predictor.n_inputs], folds.deal(self._rows.groups)
        logits = np.empty((predictor.columns.n_classes, len(features)), np.float32)
        for fold in range(folds.n_folds):
            rows = slice(None) if folds.n_folds == 1 else parts == fold
            one = self.predictor({n: own[:, :, [fold]] for n, own in weights.items()}, config)
            logits[:, rows] = one.scores(features[rows]).T
        return Tested(predictor, logits, parts < folds.n_folds, np.zeros(len(predictor.columns)))

    @cached_property
    def _design(self) -> Design:
        return Design.from_arrays(self._shared, self._rows.columns)

    @cached_property
    def _site_rows(self) -> SiteRows:
        return SiteRows(self._design, self._rows)


HANDLERS = {
    tasks.DESCRIBE: Learner.describe,
    tasks.MEASURE_MAPS: Learner.measure_maps,
    tasks.IMPROVE: Learner.improve,
    tasks.AVERAGE: Learner.average,
}
FINISH = tasks.FINISH
