"""The server's half of ``method="likelihood"``: agree on a design, then gossip until settled."""

from __future__ import annotations

from collections import Counter
from functools import partial
from typing import TYPE_CHECKING, Any

import numpy as np
from flwr_gossip import ConsensusADMM
from flwr_gossip.secure.fixed_point import FixedPoint

from flwr_dplmdc.errors import InputError
from flwr_dplmdc.federation.methods.interface import Arrays, Fit, Problem, mean_predictor
from flwr_dplmdc.federation.methods.likelihood import tasks
from flwr_dplmdc.federation.methods.likelihood.settings import LikelihoodSettings
from flwr_dplmdc.learning.features import FeatureMap, maps_to_arrays
from flwr_dplmdc.learning.likelihood.basis import Eigenbasis, kernel_whitening
from flwr_dplmdc.learning.likelihood.design import COUPLING, Design
from flwr_dplmdc.learning.likelihood.held_out import Folds
from flwr_dplmdc.learning.likelihood.label_correlation import candidate_weights, sharpness
from flwr_dplmdc.learning.likelihood.local_round import RoundConfig, data_metric, stacked_predictor
from flwr_dplmdc.learning.likelihood.maps import FeatureDistribution, draw_sketch, principal_axes
from flwr_dplmdc.learning.likelihood.relevance import feature_weights
from flwr_dplmdc.learning.likelihood.tuner import Tuner
from flwr_dplmdc.summary import HeldOutScore

if TYPE_CHECKING:
    from flwr_dplmdc.federation.server.network import Network
    from flwr_dplmdc.federation.server.strategy import Scores

# On a sum of losses and features of total variance 1, a penalty is a prior's precision, so the
# same ones serve any number of rows.
PENALTIES = (1.0, 0.1, 0.01, 0.001)
# With this many cells in every class the penalty hardly matters, and trying four only costs time.
AMPLE_CELLS, AMPLE_PENALTY = 10_000, 0.01
COUPLING_PENALTIES = (20.0, 3.0)
MOST_COUPLED_CLASSES = 256
SETTINGS = LikelihoodSettings
DEFAULT_ROUNDS = 45
RELAXATION = 1.7
# Weights are float32, on features of total variance 1: steps of 6e-5, for values up to 65,000.
WEIGHTS = FixedPoint(32, 14)


def learn(network: Network, problem: Problem) -> Fit:
    settings: LikelihoodSettings = problem.settings
    penalties = _penalties(problem)
    design, n_cells, correlation_strengths = _agree(network, problem)
    if settings.penalty is None and _has_ample_cells(design, n_cells, settings.map_size):
        penalties |= {name: [AMPLE_PENALTY] for name in settings.views}
    tuner = Tuner(design, penalties, settings.coupling, settings.joint_decoding)
    most_rounds, is_linked = problem.max_rounds or DEFAULT_ROUNDS, network.has_edges
    gossip = network.gossip(
        design.zeros(penalties), most_rounds, ConsensusADMM(RELAXATION), WEIGHTS
    )

    def config() -> RoundConfig:
        n_sites = len(network.rows)
        sharers = n_sites if is_linked else 1
        return RoundConfig(
            {name: [each / sharers for each in own] for name, own in tuner.penalties.items()},
            tuner.shares.tolist(),
            tuner.coupling_choice,
            (data_metric(n_cells) / n_sites).tolist(),
            tuner.is_coupled,
            tuner.is_joint,
        )

    asked, last = [], None
    while gossip.n_rounds < most_rounds and not tuner.has_settled(is_linked):
        places = tuner.drop_idle_members()
        asked.append((tuner.members, tuner.shares))
        if scores := gossip.round(tasks.IMPROVE, config(), keep=places):
            tuner.observe(scores.total, *asked[scores.round])
            last = _reported(scores)

    final = config()
    total, scores = gossip.finish(tasks.FINISH, final)
    last = _reported(scores) if scores else last
    return Fit(
        mean_predictor(stacked_predictor(design, design.zeros(tuner.penalties), final), total),
        int(total["n_sites"]),
        converged=tuner.has_settled(is_linked),
        settings={
            "map_size": settings.map_size,
            "bandwidth": settings.bandwidth,
            "folds": design.folds.n_folds,
            "coupling": tuner.is_coupled,
            "joint_decoding": tuner.is_joint,
        },
        chosen=[_chosen(tuner, q, strength) for q, strength in enumerate(correlation_strengths)],
        held_out=[_held_out(last, q, tuner.is_joint) for q in range(len(n_cells))] if last else (),
    )


def _reported(scores: Scores) -> Arrays:
    scores.report_loss(scores.total["loss"].sum() / max(scores.total["cells"].sum(), 1))
    return scores.total


def _penalties(problem: Problem) -> dict[str, list[float]]:
    settings, columns = problem.settings, problem.columns
    tried = PENALTIES if settings.penalty is None else [float(settings.penalty)]
    penalties = {name: list(tried) for name in settings.views}
    if columns.n_classes > MOST_COUPLED_CLASSES:
        if settings.coupling or settings.joint_decoding:
            raise InputError(
                f"The coupling takes at most {MOST_COUPLED_CLASSES} classes in all columns "
                f"together, and there are {columns.n_classes}."
            )
    elif len(columns) > 1 and settings.coupling is not False:
        penalties[COUPLING] = list(COUPLING_PENALTIES)
    return penalties


def _has_ample_cells(design: Design, n_cells: np.ndarray, map_size: int) -> bool:
    rarest = (design.class_shares * n_cells[design.columns.owner]).min()
    return bool(rarest >= AMPLE_CELLS * max(1, map_size / LikelihoodSettings.map_size))


def _agree(network: Network, problem: Problem) -> tuple[Design, np.ndarray, list[float]]:
    """Return the design, and each column's labelled cells and strength of label correlation."""
    settings, columns = problem.settings, problem.columns
    rng = np.random.default_rng(problem.seed)
    sketch = draw_sketch(len(problem.scaling.mean), rng)
    sums = network.total(tasks.DESCRIBE, tasks.Among(len(network.rows)), {"sketch": sketch})
    scaling, axes = problem.scaling, principal_axes(sums["products"] / sums["n_rows"], sketch)
    relevance = feature_weights(sums["excess"], float(sums["excess_variance"]))
    maps = _draw_maps(FeatureDistribution(scaling, problem.shares, relevance, *axes), settings, rng)
    bases = _measure_maps(network, maps, problem)

    pairs = [sums[f"pairs_{q}"] for q in range(len(columns))]
    weighted = [candidate_weights(own, settings.label_correlation) for own in pairs]
    strengths = [strength for _, strength in weighted]
    class_counts = np.concatenate([own.diagonal() for own in pairs])
    design = Design(
        scaling,
        columns,
        maps,
        bases,
        Folds.for_cells(sums["cells"], columns.n_classes, problem.seed),
        columns.normalise(class_counts + 1).astype(np.float32),
        np.concatenate([weights for weights, _ in weighted]).astype(np.float32),
        sharpness(strengths)[columns.owner],
    )
    network.share(design.to_arrays())
    return design, sums["cells"], strengths


def _measure_maps(
    network: Network, maps: dict[str, FeatureMap], problem: Problem
) -> dict[str, Eigenbasis]:
    arrays = maps_to_arrays(list(maps.values()), problem.scaling)
    for i, own in enumerate(maps.values()):
        if own.activation == "gaussian":
            arrays[f"whitening_{i}"] = kernel_whitening(own)
    total = network.total(tasks.MEASURE_MAPS, tasks.Among(len(network.rows)), arrays)
    return {
        name: Eigenbasis.from_sums(
            total[f"sum_{i}"],
            total[f"products_{i}"],
            int(total["n_rows"]),
            float(np.sqrt(total[f"noise_{i}"])),
            arrays.get(f"whitening_{i}"),
        )
        for i, name in enumerate(maps)
    }


def _draw_maps(
    distribution: FeatureDistribution, settings: LikelihoodSettings, rng: np.random.Generator
) -> dict[str, FeatureMap]:
    size = settings.map_size
    makers: dict[str, Any] = {
        "linear": distribution.linear_map,
        "kernel": partial(
            distribution.kernel_map, size=size, bandwidth=settings.bandwidth, rng=rng
        ),
        "steps": partial(distribution.step_map, size=size, rng=rng),
    }
    return {name: makers[name](view) for name, view in settings.views.items()}


def _chosen(tuner: Tuner, column: int, correlation_strength: float) -> dict[str, Any]:
    """Describe a column's stack by its maps' shares, and by its penalties' geometric mean."""
    shares = tuner.shares[column] + 1e-12
    shares /= shares.sum()
    by_map: Counter[str] = Counter()
    for (name, _), share in zip(tuner.members, shares, strict=True):
        by_map[name] += share
    used = [(name, share) for name, share in by_map.most_common() if share >= 0.005]
    penalty = np.exp(shares @ np.log([penalty for _, penalty in tuner.members]))
    return {
        "feature_map": ", ".join(f"{name} {share:.0%}" for name, share in used),
        "scaling": ", ".join(dict.fromkeys(tuner.design.maps[name].view for name, _ in used)),
        "penalty": float(f"{penalty:.2g}"),
        "label_correlation": round(correlation_strength, 2),
    }


def _held_out(scores: Arrays, column: int, is_joint: bool) -> HeldOutScore | None:
    cells, exact = int(scores["cells"][column]), int(scores["exact"][column])
    if not cells:
        return None

    def share(name: str, n_cells: int) -> float:
        return float(scores[name][column] / n_cells)

    decoding = "joint_" if is_joint else ""
    return HeldOutScore(
        cells,
        share(f"{decoding}hits", cells),
        share("floor_hits", cells),
        exact,
        share(f"{decoding}exact_hits", exact) if exact else None,
        share("floor_exact_hits", exact) if exact else None,
    )
