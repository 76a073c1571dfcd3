"""The tasks of ``method="likelihood"``, and what each releases."""

from dataclasses import dataclass

from flwr_dplmdc.federation.protocol import COARSE_TOTAL, NoSettings, Release, Task, To
from flwr_dplmdc.federation.tasks import BLURRED, FINISH_RELEASES, SKETCHES, THINNED
from flwr_dplmdc.learning.likelihood.boosting.questions import BINS, LEAVES
from flwr_dplmdc.learning.likelihood.local_round import RoundConfig
from flwr_dplmdc.learning.likelihood.quality import SUMS
from flwr_dplmdc.learning.noise import PRODUCT_NOISE, RESIDUAL_NOISE, RESIDUAL_STEP

_NOISY = f"{BLURRED}, and {PRODUCT_NOISE} of a row's squared length on each product"


@dataclass(frozen=True)
class Among:
    n_sites: int  # who share the noise


@dataclass(frozen=True)
class Ending(RoundConfig):
    """The last round's config, and what a site needs to go on by itself."""

    class_shares: list[float]
    settings: dict  # LikelihoodSettings
    seed: int
    max_rounds: int | None
    is_linked: bool


MEAN = "mean"  # among the shared arrays, the mean of sites that did not gossip
_WEIGHTS = ("linear", "kernel", "steps", "ridges", "levels", "coupling")
DESCRIBE = Task(
    "describe",
    Among,
    (
        Release(("products",), To.TOTAL, "the sums of the features' products", _NOISY),
        Release(
            ("*excess", "by_chance"),
            To.TOTAL,
            "a χ² statistic for each feature and each two, over the classes with `min-count` rows",
            BLURRED,
        ),
        Release(
            ("levels", "min_count"),
            To.TOTAL,
            "how many rows hold each category of a column that has many, and its `min-count`",
            THINNED,
        ),
        Release(("cells",), To.TOTAL, "each label column's number of labelled cells"),
        Release(("repeats",), To.TOTAL, "how many rows repeat an identifier or another row"),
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
        Release(_WEIGHTS, To.NEIGHBOURS, "its weights", BLURRED),
        Release(
            ("cells", "*loss", "slope", "curvature", "joint_wins_and_losses"),
            To.TOTAL,
            "losses on held-out cells",
            BLURRED,
        ),
        Release(
            ("confidences", "residuals", "squares", "newcomer_*"),
            To.TOTAL,
            "each class's expected and unexplained count, and their squares summed over classes",
            f"{BLURRED}, with {THINNED}",
        ),
        Release(("*answers",), To.TOTAL, "its model's answers at 32 made-up points", BLURRED),
        SKETCHES,
    ),
)
_TREES = (
    Release(
        (BINS, LEAVES),
        To.TOTAL,
        "the sums of its residuals in the growing trees' leaves, by bins of some features",
        f"{BLURRED}, each residual rounded at random to {RESIDUAL_STEP}, and {RESIDUAL_NOISE} of "
        "the largest residual on each sum",
        COARSE_TOTAL,
    ),
    Release(
        ("trees_*",),
        To.TOTAL,
        "losses on held-out cells with the trees, and each class's squared residuals",
        BLURRED,
    ),
)
GROW = Task("grow trees", RoundConfig, (*_TREES, SKETCHES))
IMPROVE_AND_GROW = Task("improve and grow trees", RoundConfig, (*IMPROVE.releases, *_TREES))
AVERAGE = Task(
    "average",
    NoSettings,
    (Release(_WEIGHTS, To.TOTAL, 'its weights, under the topology "none" alone', BLURRED),),
)
FINISH = Task(
    "finish",
    Ending,
    (
        *FINISH_RELEASES,
        Release(
            (*SUMS, "shared_hits"),
            To.TOTAL,
            "losses and right answers on held-out cells, of its own model and the shared one",
        ),
        Release(
            ("confusion_*", "calibration_*", "coverage"),
            To.TOTAL,
            "its held-out cells, counted by true and predicted class and by their probabilities",
        ),
    ),
)
TASKS = (DESCRIBE, MEASURE_MAPS, IMPROVE, IMPROVE_AND_GROW, GROW, AVERAGE, FINISH)
