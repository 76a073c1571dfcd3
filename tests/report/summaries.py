"""Study summaries of any size, made up for the report's tests."""

from dataclasses import replace

import numpy as np

from flwr_dplmdc.summary import (
    CellCounts,
    ColumnSummary,
    HeldOutScore,
    RoundSummary,
    SiteSummary,
    StudySummary,
)

SCORES = [
    HeldOutScore(200, 0.97, 0.55, 120, 0.96, 0.44, 200, 0.1, 0.9, 0.7, 0.9, 0.91),
    HeldOutScore(180, 0.71, 0.68, 90, 0.6, 0.57, 180, 0.6, 0.62, -0.01, 0.05, 0.71),
    HeldOutScore(90, 0.9, 0.7, 0, None, None, 90, 0.3, 0.5, 0.1, 0.3, 0.9),
]


def make_summary(sites=("north", "south", "west"), columns=("rock", "grain", "colour"), **changes):
    rng = np.random.default_rng(0)
    n = len(sites)
    pairs = {tuple(sorted((i, (i + hop) % n))) for i in range(n) for hop in (1, n // 3)}
    summary = StudySummary(
        method="likelihood",
        seed=0,
        settings={"max_rounds": 40},
        sites=[
            SiteSummary(
                name,
                100,
                {
                    column: CellCounts(*rng.multinomial(100, [0.5, 0.3, 0.2]).tolist())
                    for q, column in enumerate(columns)
                    if n == 1 or q != i % 4
                },
                25,
                1_200_000,
                2_300_000,
            )
            for i, name in enumerate(sites)
        ],
        edges=[(sites[a], sites[b]) for a, b in sorted(pairs) if a != b],
        spectral_gap=0.25,
        columns=[
            ColumnSummary(name, ["a", "b", -1], {"map": "linear", "penalty": 0.01}, SCORES[q % 3])
            for q, name in enumerate(columns)
        ],
        rounds=[RoundSummary(1, "greet", n, [], 100, 4000)]
        + [
            RoundSummary(r, "learn", n, [], 9000, 8000, 0.4 + 2 / r, 0.7**r if n > 1 else 0.0)
            for r in range(2, 26)
        ],
        converged=True,
        notes=['The column "id" was left out, because it names rows.'],
    )
    return replace(summary, **changes)
