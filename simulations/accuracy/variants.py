"""The default learner with one part taken out or exchanged.

A part that no user should turn off has no setting, so it is patched out here.
"""

from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, contextmanager
from functools import partial
from typing import Any
from unittest.mock import patch

import numpy as np
from flwr_gossip import ConsensusADMM, Correction

from flwr_dplmdc.federation.methods.likelihood import server as likelihood_server
from flwr_dplmdc.learning.likelihood import label_correlation, local_round, relevance, stacking
from flwr_dplmdc.learning.likelihood.proximal import CrossEntropy, Quadratic
from flwr_dplmdc.learning.likelihood.tuner import Tuner

SETTINGS: dict[str, dict[str, Any]] = {
    "linear map alone": {"feature_map": "linear"},
    "kernel map alone": {"feature_map": "kernel"},
    "step map alone": {"feature_map": "steps"},
    "ridge map alone": {"feature_map": "ridges"},
    "no ridges": {"feature_map": "linear,kernel,steps"},
    "no trees": {"trees": False},
    "no ranks": {"scaling": "standard"},
    "one penalty, 0.1": {"penalty": 0.1},
    "no label correlation": {"label_correlation": 0},
    "no coupling": {"coupling": False},
    "always joint decoding": {"joint_decoding": True},
}
# Diffusion's step, over the mean site's largest curvature in ADMM's metric. It is the best of
# 0.15, 0.5 and 1.5 on a seed that is not reported.
DIFFUSION_STEP = 1.5


def _best_member(shares: np.ndarray, total: dict[str, np.ndarray], _: np.ndarray) -> np.ndarray:
    return np.eye(shares.shape[1])[total["member_loss"].reshape(shares.shape).argmin(axis=1)]


def _gradient_step(
    loss: CrossEntropy, quadratic: Quadratic, start: np.ndarray, curvature: np.ndarray, *_: object
) -> np.ndarray:
    """One step size for all features but the intercept, which is large by design."""
    metric = quadratic.metric
    steps = DIFFUSION_STEP / np.maximum(metric, metric[..., :-1].max(axis=(1, 3), keepdims=True))
    return start - np.isfinite(curvature) * steps * (loss(start)[1] + quadratic.ridge * start)


@contextmanager
def _diffusion() -> Iterator[None]:
    """Adapt, then combine: the same objective and stack, without the solver or its stop."""
    with (
        patch.object(likelihood_server, "ConsensusADMM", lambda _: Correction()),
        patch.object(local_round, "solve", _gradient_step),
        patch.object(Tuner, "has_settled", return_value=False),
    ):
        yield


PATCHES: dict[str, Callable[[], AbstractContextManager[Any]]] = {
    "best member, no stack": partial(patch.object, stacking, "update", _best_member),
    "no sharpening": partial(patch.object, label_correlation, "SHARPENING", 0.0),
    "no relevance weights": partial(patch.object, relevance, "FLOOR", 1.0),
    "no over-relaxation": partial(
        patch.object, likelihood_server, "ConsensusADMM", lambda _: ConsensusADMM()
    ),
    "diffusion": _diffusion,
}
