"""One site's rows as the learner sees them. Nothing here changes from round to round."""

import numpy as np

from flwr_dplmdc.learning.likelihood.design import Design
from flwr_dplmdc.learning.likelihood.proximal import TrainingLabels
from flwr_dplmdc.learning.likelihood.sums import counted_cells
from flwr_dplmdc.learning.rows import Rows

N_PROBES = 32


class SiteRows:
    def __init__(self, design: Design, rows: Rows, base: np.ndarray | None = None) -> None:
        """``base`` holds (all classes, rows) logits, to which the models add theirs."""
        columns, n_folds, candidates = design.columns, design.folds.n_folds, rows.candidates
        self.design, self.candidates, self.groups, self.base = design, candidates, rows.groups, base
        self.features = design.features(rows.features)
        self.sums_of_squares = {
            name: np.einsum("nd,nd->d", values, values) for name, values in self.features.items()
        }

        self.parts = parts = design.folds.deal(rows.groups)
        self.held_rows = np.concatenate([np.flatnonzero(parts == f) for f in range(n_folds)])
        self.held_features = {name: own[self.held_rows] for name, own in self.features.items()}
        self.held_candidates = candidates[self.held_rows]
        self._fold_ends = np.bincount(parts, minlength=n_folds)[: n_folds - 1].cumsum()

        counted = columns.labelled(candidates).T[:, None] & (parts != np.arange(n_folds)[:, None])
        weighted = np.ascontiguousarray((candidates * design.candidate_weights).T)
        sharpness = design.sharpness if (design.sharpness != 1).any() else None
        self.cells = TrainingLabels(
            columns, weighted, np.ascontiguousarray(counted, np.float32), sharpness
        )

        self.counted = counted_cells(rows)

        # The same at every site, so that the sites' models can be compared by their answers.
        rng = np.random.default_rng(design.folds.seed)
        self.probes = {name: basis.draw(N_PROBES, rng) for name, basis in design.bases.items()}

    def by_fold(self, held_values: np.ndarray) -> list[np.ndarray]:
        return np.split(held_values, self._fold_ends)

    def held_out_logits(self, weights: np.ndarray, held_features: np.ndarray) -> np.ndarray:
        """Return (penalties, all classes, held-out rows), each row by the fold that left it out."""
        by_fold = enumerate(self.by_fold(held_features))
        return np.concatenate([weights[:, :, fold] @ rows.T for fold, rows in by_fold], axis=2)
