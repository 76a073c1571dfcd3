"""The tasks of ``method="likelihood"``, and what each releases."""

from dataclasses import dataclass

from flwr_dplmdc.federation.protocol import Release, Task, To
from flwr_dplmdc.federation.tasks import BLURRED, FINISH_RELEASES, SKETCHES, THINNED
from flwr_dplmdc.learning.likelihood.local_round import RoundConfig
from flwr_dplmdc.learning.noise import PRODUCT_NOISE

_NOISY = f"{BLURRED}, and {PRODUCT_NOISE} of a row's squared length on each product"


@dataclass(frozen=True)
class Among:
    n_sites: int  # who share the noise


DESCRIBE = Task(
    "describe",
    Among,
    (
        Release(("products",), To.TOTAL, "the sums of the features' products", _NOISY),
        Release(
            ("excess", "excess_variance"),
            To.TOTAL,
            "one χ² statistic for each feature, over the classes with `min-count` rows",
            BLURRED,
        ),
        Release(("cells",), To.TOTAL, "each label column's number of labelled cells"),
        Release(
            ("pairs_*",),
            To.TOTAL,
            "how often each two classes are candidates together",
            THINNED,
        ),
    ),
)
MEASURE_MAPS = Task(
    "measure maps",
    Among,
    (
        Release(
            ("sum_*", "products_*", "noise_*"),
            To.TOTAL,
            "the sums of each feature map's values and products",
            _NOISY,
        ),
    ),
)
IMPROVE = Task(
    "improve",
    RoundConfig,
    (
        Release(("linear", "kernel", "steps", "coupling"), To.NEIGHBOURS, "its weights", BLURRED),
        Release(
            ("cells", "exact", "*hits", "*loss", "slope", "curvature", "joint_wins_and_losses"),
            To.TOTAL,
            "losses and counts of right answers on held-out cells",
            BLURRED,
        ),
        Release(("*answers",), To.TOTAL, "its model's answers at 32 made-up points", BLURRED),
        SKETCHES,
    ),
)
FINISH = Task("finish", RoundConfig, FINISH_RELEASES)
TASKS = (DESCRIBE, MEASURE_MAPS, IMPROVE, FINISH)
