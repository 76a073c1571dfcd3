"""A site's half of ``method="paper"``: the local steps of Algorithms 1 and 2."""

from functools import cached_property

import numpy as np

from flwr_dplmdc.federation.methods.interface import Arrays, Reply, SiteFit
from flwr_dplmdc.federation.methods.paper import tasks
from flwr_dplmdc.federation.protocol import NoSettings
from flwr_dplmdc.learning.chunks import row_chunks
from flwr_dplmdc.learning.paper import coding, induction, recovery
from flwr_dplmdc.learning.paper.basis import FourierBasis
from flwr_dplmdc.learning.predictor import Predictor
from flwr_dplmdc.learning.rows import LocalRows, Rows

# Gradient descent diverges beyond 2 / curvature, and the curvature is an estimate from below.
LONGEST_STABLE_STEP = 1.8


class Learner:
    """What follows from the rows and the basis alone is computed when first needed."""

    def __init__(self, rows: Rows, shared: Arrays, additions: list[Arrays]) -> None:
        self._rows, self._basis = rows, FourierBasis.from_arrays(shared)
        self._codes = coding.encode(rows.candidates, rows.columns)
        self._known = coding.informative(rows.candidates, rows.columns)

    def sum_waves(self, arrays: Arrays, settings: NoSettings) -> Reply:
        total = np.zeros(len(self._basis.centre))
        for chunk in row_chunks(len(self._codes)):
            total += self._basis.waves(self._rows.features[chunk]).sum(axis=0, dtype=float)
        return {"waves": total}

    def measure_spread(self, arrays: Arrays, settings: NoSettings) -> Reply:
        return {"spread": np.array(self._spread)}

    def recover_labels(self, arrays: Arrays, settings: tasks.Recovery) -> Reply:
        # The votes of one or two rows would be little else than their labels.
        held = self._known.sum(axis=0) >= self._rows.min_count
        left, right = recovery.complete(arrays["A"], arrays["B"], self._votes, held, settings.trust)
        return {"A": left, "B": right}

    def descend(self, arrays: Arrays, settings: tasks.Descent) -> Reply:
        if "w" not in arrays:  # the first step after label recovery
            shape = len(self._basis.centre) + 1, self._codes.shape[1]
            arrays = {"Z": arrays["A"] @ arrays["B"], "w": np.zeros(shape, np.float32)}
        prior, gammas = recovery.interpolate(self._similarity, arrays["Z"]), settings.gammas
        objective = induction.Objective(
            self._features,
            self._codes,
            self._known,
            prior,
            subspace_size=settings.subspace_size,
            **gammas,
        )
        value, gradient = objective.value_and_gradient(arrays["w"])
        step = min(settings.step, LONGEST_STABLE_STEP / induction.curvature(self._spread, **gammas))
        return {"Z": arrays["Z"], "w": arrays["w"] - step * gradient, "objective": np.array(value)}

    def predictor(self, weights: Arrays, settings: object) -> Predictor:
        return self._basis.predictor(weights["w"], self._rows.columns)

    def finish(
        self, weights: Arrays, settings: object, local: LocalRows, tries_alone: bool
    ) -> SiteFit:
        """As published, a site has no local part and holds no cells out."""
        predictor = self.predictor(weights, settings)
        return SiteFit(predictor, predictor.learnt())

    @cached_property
    def _features(self) -> np.ndarray:
        return self._basis.features(self._rows.features)

    @cached_property
    def _spread(self) -> float:
        return induction.feature_spread(self._features)

    @cached_property
    def _similarity(self) -> np.ndarray:
        return self._basis.similarity(self._rows.features)

    @cached_property
    def _votes(self) -> np.ndarray:
        return recovery.vote(self._similarity, self._codes, self._known)


HANDLERS = {
    tasks.CENTRE: Learner.sum_waves,
    tasks.CURVATURE: Learner.measure_spread,
    tasks.RECOVER: Learner.recover_labels,
    tasks.DESCEND: Learner.descend,
}
FINISH = tasks.FINISH
