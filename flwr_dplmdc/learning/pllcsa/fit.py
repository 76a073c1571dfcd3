"""From pooled rows to a predictor, one label column at a time."""

from dataclasses import replace

import numpy as np
from scipy.spatial.distance import pdist

from flwr_dplmdc.errors import InputError
from flwr_dplmdc.learning.columns import Columns
from flwr_dplmdc.learning.features import FeatureMap, gaussian_map
from flwr_dplmdc.learning.pllcsa.centres import synthetic_centres
from flwr_dplmdc.learning.pllcsa.confidences import disambiguate
from flwr_dplmdc.learning.pllcsa.ranks import MIN_GROUP_ROWS, distinct_rows, grouped_ranks
from flwr_dplmdc.learning.pllcsa.ridge import KernelRidge
from flwr_dplmdc.learning.pllcsa.settings import PLLCSASettings
from flwr_dplmdc.learning.predictor import Predictor
from flwr_dplmdc.learning.scaling import Scaling, moments

# The search for neighbours compares every pair of rows.
MAX_ROWS = 50_000
# The copy learns scores that the full penalty has already smoothed.
COPY_RIDGE_SHARE = 0.03
# Rare classes that hold at most this share of a column's rows cost little to leave out.
MAX_DROPPED_SHARE = 0.01
# Ranks lie within ±√3, so this step leaves only the lower, middle or upper third.
RARE_RANK_STEP = 1.2
# Exact weights are equations that a small table's rows can be solved from.
SCORE_STEP = 0.01


def fit_pllcsa(
    features: np.ndarray,
    candidates: np.ndarray,
    columns: Columns,
    settings: PLLCSASettings,
    rng: np.random.Generator | np.random.RandomState,
) -> Predictor:
    """Fit on (rows, all classes) ``candidates``.

    A kernel model centred on the rows disambiguates the labels. The one that is returned copies
    its scores on synthetic centres, and holds no row.
    """
    if len(features) > MAX_ROWS:
        raise InputError(
            f"PL-LCSA takes at most {MAX_ROWS:,} rows, not {len(features):,}. "
            "Take a sample, or use DPLMDCClassifier."
        )
    exact = Scaling.from_moments(moments(features))
    inputs = exact.with_ranks(exact.histogram(features)).rank(features).astype(float)

    # A cell that rules out no class says nothing, and would make all classes look correlated.
    informative = columns.labelled(candidates)
    labelled = [
        (classes, rows)
        for classes, rows in zip(columns.slices, informative.T, strict=True)
        if rows.any()
    ]
    eligible = np.flatnonzero(informative.any(axis=1)) if labelled else np.arange(1)
    # Copies of one row must not pass for a group of rows.
    sample = eligible[distinct_rows(inputs[eligible])]
    if len(sample) > settings.max_centres:
        sample = rng.choice(sample, settings.max_centres, replace=False)

    width = _width(inputs[sample])
    kernel, centre_kernel = _kernel(inputs[sample], width)
    confidences, scores = np.zeros((2, *candidates.shape))
    members = np.zeros(candidates.shape, dtype=bool)
    weights = np.zeros((len(sample), columns.n_classes))
    for classes, rows in labelled:
        model = KernelRidge(kernel(inputs[rows]), centre_kernel, settings.ridge)
        found = disambiguate(inputs[rows], candidates[rows, classes], model.fitted, settings)
        confidences[rows, classes], scores[rows, classes] = found, model.fitted(found)
        weights[:, classes] = model.solve(found)[0]
        members[rows, classes.start + found.argmax(axis=1)] = True
        del model  # it holds a (rows, centres) array

    scaling = grouped_ranks(features)
    grouped = scaling.rank(features).astype(float)
    # A rare class's scores point at its rows, so those are left out, or else blurred.
    rare_members = members & (members.sum(axis=0) < MIN_GROUP_ROWS)
    if (rare := rare_members.any(axis=1)).any():
        labelled = [
            (classes, _without_few(rows, rare_members[:, classes].any(axis=1)))
            for classes, rows in labelled
        ]
        for ranks in (inputs, grouped):
            ranks[rare] = RARE_RANK_STEP * np.rint(ranks[rare] / RARE_RANK_STEP)
        width = _width(inputs[sample])
        kernel, centre_kernel = _kernel(inputs[sample], width)
        for classes, rows in labelled:
            model = KernelRidge(kernel(inputs[rows]), centre_kernel, settings.ridge)
            scores[rows, classes] = model.fitted(confidences[rows, classes])
            weights[:, classes] = model.solve(confidences[rows, classes])[0]
            del model

    # The exact width would be an equation in the rows.
    width = float(f"{width:.2g}")
    centres = synthetic_centres(grouped[sample], weights, members[sample], width, rng)
    kernel, centre_kernel = _kernel(centres, width)
    intercept = columns.normalise(np.ones(columns.n_classes))
    for classes, rows in labelled:
        weights[:, classes], intercept[classes] = _rounded_copy(
            kernel(grouped[rows]), centre_kernel, scores[rows, classes], settings.ridge
        )
    return Predictor(scaling, (kernel,), (weights,), intercept, columns, "simplex")


def _without_few(rows: np.ndarray, unwanted: np.ndarray) -> np.ndarray:
    return rows & ~unwanted if unwanted.sum() <= MAX_DROPPED_SHARE * rows.sum() else rows


def _width(rows: np.ndarray) -> float:
    distances = pdist(rows)
    return float(distances.mean()) if distances.any() else 1.0


def _rounded_copy(
    kernel: np.ndarray, centre_kernel: np.ndarray, scores: np.ndarray, ridge: float
) -> tuple[np.ndarray, np.ndarray]:
    """Fit ``scores``, and round the weights and the intercept to about ``SCORE_STEP``."""
    weights = KernelRidge(kernel, centre_kernel, COPY_RIDGE_SHARE * ridge).solve(scores)[0]
    # The errors add up like a random walk, and the intercept takes their common part.
    step = SCORE_STEP / np.sqrt(len(weights))
    weights = step * np.rint(weights / step)
    intercept = scores.mean(axis=0) - kernel.mean(axis=0) @ weights
    return weights, SCORE_STEP * np.rint(intercept / SCORE_STEP)


def _kernel(centres: np.ndarray, width: float) -> tuple[FeatureMap, np.ndarray]:
    """Return the Gaussian map, and its values at its own centres."""
    kernel = gaussian_map("rank", centres, width)
    # The weights of a wide kernel nearly cancel, which would magnify float32's rounding.
    kernel = replace(kernel, projection=centres.T, offset=kernel.offset.astype(float))
    return kernel, kernel(centres)
