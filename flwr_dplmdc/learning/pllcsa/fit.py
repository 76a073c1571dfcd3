"""From pooled rows to a predictor, one label column at a time."""

from dataclasses import replace

import numpy as np
from scipy.spatial.distance import pdist

from flwr_dplmdc.errors import InputError
from flwr_dplmdc.learning.columns import Columns
from flwr_dplmdc.learning.features import gaussian_map
from flwr_dplmdc.learning.pllcsa.confidences import disambiguate
from flwr_dplmdc.learning.pllcsa.ridge import KernelRidge
from flwr_dplmdc.learning.pllcsa.settings import PLLCSASettings
from flwr_dplmdc.learning.predictor import Predictor
from flwr_dplmdc.learning.scaling import Scaling, moments

# The search for neighbours compares every pair of rows.
MAX_ROWS = 50_000


def fit_pllcsa(
    features: np.ndarray,
    candidates: np.ndarray,
    columns: Columns,
    settings: PLLCSASettings,
    rng: np.random.Generator | np.random.RandomState,
) -> Predictor:
    """Fit on (rows, all classes) ``candidates``. ``rng`` only picks centres from a long table."""
    if len(features) > MAX_ROWS:
        raise InputError(
            f"PL-LCSA takes at most {MAX_ROWS:,} rows, not {len(features):,}. "
            "Take a sample, or use DPLMDCClassifier."
        )
    scaling = Scaling.from_moments(moments(features))
    scaling = scaling.with_ranks(scaling.histogram(features))
    inputs = scaling.rank(features).astype(float)

    # A cell that rules out no class says nothing, and would make all classes look correlated.
    informative = columns.labelled(candidates)
    eligible = np.flatnonzero(informative.any(axis=1)) if informative.any() else np.arange(1)
    if len(eligible) > settings.max_centres:
        eligible = rng.choice(eligible, settings.max_centres, replace=False)
    centres = inputs[eligible]
    distances = pdist(centres)
    kernel = gaussian_map("rank", centres, distances.mean() if distances.any() else 1.0)
    # The weights of a wide kernel nearly cancel, which would magnify float32's rounding.
    kernel = replace(kernel, projection=centres.T, offset=kernel.offset.astype(float))
    centre_kernel = kernel(centres)

    weights = np.zeros((len(centres), columns.n_classes))
    intercept = columns.normalise(np.ones(columns.n_classes))
    for classes, rows in zip(columns.slices, informative.T, strict=True):
        if rows.any():
            model = KernelRidge(kernel(inputs[rows]), centre_kernel, settings.ridge)
            known = candidates[rows, classes]
            confidences = disambiguate(inputs[rows], known, model.fitted, settings)
            weights[:, classes], intercept[classes] = model.solve(confidences)
    return Predictor(scaling, (kernel,), (weights,), intercept, columns, "simplex")
