"""A site's local part, on top of a shared model, and as large as its held-out rows justify.

First come an offset for each class and the trust in the shared logits. Where the features, the
site's own among them, still tell of what is left, the learner is run on that.
"""

from dataclasses import replace

import numpy as np

from flwr_dplmdc.learning.chunks import sample_rows
from flwr_dplmdc.learning.groups import Groups
from flwr_dplmdc.learning.likelihood import offsets
from flwr_dplmdc.learning.likelihood.alone import Training, learn_alone
from flwr_dplmdc.learning.likelihood.dependence import dependence
from flwr_dplmdc.learning.likelihood.held_out import N_FOLDS, Folds
from flwr_dplmdc.learning.likelihood.loss import cell_losses
from flwr_dplmdc.learning.likelihood.quality import Tested
from flwr_dplmdc.learning.rows import LocalRows, own_scaling

# Beside the network's own variance: each (trust, variance of the offsets) that a site may take.
# No trust is above 1, which rows that the shared model has seen would ask for.
OTHER_OFFSETS = ((1, 0.1), (1, 1), (1, 10), (0.7, 1), (0.4, 1), (0, 10))
FLOOR_OFFSETS = ((1, 0.1), (1, 1), (1, 10), (1, 100))
# The held-out loss that a larger part must save, in nats over independent cells.
EVIDENCE = 4.0
# The residuals of so many rows are tested, and must follow the features by so many standard errors.
TESTED_ROWS, DEPENDENCE = 1500, 3.5


class LocalPart:
    """Fits local parts to one site's rows, and scores them on folds of its groups."""

    def __init__(self, rows: LocalRows, groups: Groups, training: Training) -> None:
        self._rows, self._groups, self._training = rows, groups, training
        self._columns, self._candidates = rows.columns, np.ascontiguousarray(rows.candidates.T)
        self._parts = Folds(N_FOLDS, N_FOLDS, training.seed % 2**64, is_alone=True).deal(groups)
        self._labelled = rows.columns.labelled(rows.candidates).T
        # A last fold trains on every row, and gives the model.
        self._trains = self._parts != np.arange(N_FOLDS + 1)[:, None]

    def fit(self, shared: Tested, variances: np.ndarray) -> Tested:
        """``variances`` are those of each column's offsets over the network's sites."""
        shifted = self._shift(shared, variances, OTHER_OFFSETS, EVIDENCE)
        n_shared = shared.predictor.n_inputs
        errors = offsets.residuals(shifted.logits, self._candidates, self._columns)[0]
        uses_own = self._follows(errors, slice(n_shared, None))
        if not (uses_own or self._follows(errors, slice(n_shared))):
            return shifted
        rows = self._rows.on_their_own(None if uses_own else n_shared, self._groups)
        settings = replace(self._training.settings, coupling=False, joint_decoding=False)
        rest = learn_alone(rows, replace(self._training, settings=settings), shifted.logits)
        is_held, summed = shifted.is_held & rest.is_held, shifted.logits + rest.logits
        costs = np.array([np.zeros(len(self._columns)), EVIDENCE + rest.n_tuned])
        losses = [self._fold_losses(logits, rest.is_held) for logits in (shifted.logits, summed)]
        is_used = self._choose(np.array(losses), costs, self._dispersion(summed)) > 0
        if not is_used[-1].any():
            return shifted
        by_class = is_used[:, self._columns.owner]
        return Tested(
            rest.predictor.rescaled(by_class[-1], 0).on_top_of(shifted.predictor),
            np.where(by_class[self._parts].T, summed, shifted.logits),
            is_held,
            shifted.n_tuned + is_used[-1] * rest.n_tuned,
        )

    def fit_floor(self, shares: Tested, variances: np.ndarray) -> Tested:
        """Return the site's own class shares. Where sites differ, they need no evidence."""
        return self._shift(shares, variances, FLOOR_OFFSETS, EVIDENCE / 2 * (variances == 0))

    def _shift(
        self,
        shared: Tested,
        variances: np.ndarray,
        others: tuple[tuple[float, float], ...],
        evidence: np.ndarray | float,
    ) -> Tested:
        columns, parts, each = self._columns, self._parts, np.arange(self._columns.n_classes)
        counted = (self._labelled[:, None] & self._trains).astype(np.float32)
        dispersion = self._dispersion(shared.logits)
        trusts, fitted, losses = np.array([1, *(trust for trust, _ in others)], np.float32), [], []
        for trust, variance in zip(trusts, [variances, *(v for _, v in others)], strict=True):
            logits = trust * shared.logits
            own = variance / dispersion
            fitted.append(offsets.fit_offsets(logits, self._candidates, counted, columns, own))
            losses.append(self._fold_losses(logits + fitted[-1][parts].T))
        costs = evidence * (np.arange(len(trusts)) > 0)[:, None]
        chosen = self._choose(np.array(losses), costs, dispersion)[:, columns.owner]
        trust, shift = (
            trusts[chosen],
            np.array(fitted)[chosen, np.arange(len(chosen))[:, None], each],
        )
        return replace(
            shared,
            predictor=shared.predictor.rescaled(trust[-1], shift[-1]),
            logits=trust[parts].T * shared.logits + shift[parts].T,
        )

    def _fold_losses(self, logits: np.ndarray, is_held: np.ndarray | bool = True) -> np.ndarray:
        """Return the (folds, columns) losses on the rows that each fold trains on."""
        losses = cell_losses(logits[None], self._candidates, self._columns)[0] * self._labelled
        return (self._trains & is_held) @ losses.T.astype(float)

    def _choose(self, losses: np.ndarray, costs: np.ndarray, dispersion: np.ndarray) -> np.ndarray:
        """Let each fold choose without its held-out rows, so that the choice is scored too."""
        return (losses / dispersion + costs[:, None]).argmin(axis=0)

    def _dispersion(self, logits: np.ndarray) -> np.ndarray:
        errors = offsets.residuals(logits, self._candidates, self._columns)[0]
        # Centred, since the site's own offset would make all its rows seem one group.
        return offsets.dispersion(self._centred(errors), self._groups, self._columns)

    def _centred(self, errors: np.ndarray) -> np.ndarray:
        labelled = self._labelled[self._columns.owner]
        mean = (errors * labelled).sum(axis=1) / np.maximum(labelled.sum(axis=1), 1)
        return ((errors - mean[:, None]) * labelled).astype(np.float32)

    def _follows(self, errors: np.ndarray, inputs: slice) -> bool:
        sample = sample_rows(len(self._rows.features), TESTED_ROWS)[0]
        features = self._rows.features[sample, inputs]
        if not features.size:
            return False
        scaling = own_scaling(features, self._rows.levels[inputs])[0]
        ranks = scaling.rank(features)
        products = ranks @ ranks.T
        if len(scaling.coded):
            indicators = scaling.indicators(features)
            products += (indicators @ indicators.T).toarray()
        scores = dependence(
            self._centred(errors)[:, sample], products, self._groups.take(sample), self._columns
        )
        return bool(scores.max() > DEPENDENCE)
