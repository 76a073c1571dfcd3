"""The tasks of ``method="paper"``, and what each releases."""

from dataclasses import dataclass

from flwr_dplmdc.federation.protocol import NoSettings, Release, Task, To
from flwr_dplmdc.federation.tasks import BLURRED, FINISH_RELEASES, SKETCHES


@dataclass(frozen=True)
class Recovery:
    trust: float  # β


@dataclass(frozen=True)
class Descent:
    gammas: dict[str, float]
    step: float
    subspace_size: int


CENTRE = Task(
    "centre", NoSettings, (Release(("waves",), To.TOTAL, "its Fourier features' sums", BLURRED),)
)
CURVATURE = Task(
    "curvature",
    NoSettings,
    (Release(("spread",), To.TOTAL, "their products' largest eigenvalue", BLURRED),),
)
RECOVER = Task(
    "recover",
    Recovery,
    (Release(("A", "B"), To.NEIGHBOURS, "its factors of the anchors' labels", BLURRED), SKETCHES),
)
DESCEND = Task(
    "descend",
    Descent,
    (
        Release(("Z", "w"), To.NEIGHBOURS, "the anchors' labels and its weights", BLURRED),
        Release(("objective",), To.TOTAL, "its share of the objective", BLURRED),
        SKETCHES,
    ),
)
FINISH = Task("finish", NoSettings, FINISH_RELEASES)
TASKS = (CENTRE, CURVATURE, RECOVER, DESCEND, FINISH)
