"""The record of a round."""

from dataclasses import dataclass, field

from flwr.app import MetricRecord, RecordDict

from flwr_gossip.nodes.in_flight import Failure
from flwr_gossip.records import metrics_in


@dataclass(frozen=True)
class Round:
    """What one round did. ``took_part`` is empty if too few sites replied for the quorum.

    ``consensus_distance`` is the sites' root-mean-square distance from their mean after mixing,
    and ``relative_distance`` is that over the mean's norm. ``contents`` holds the replies that
    were mixed, and is left out of a strategy's ``history``.
    """

    number: int
    took_part: tuple[str, ...]
    failures: dict[str, Failure]
    consensus_distance: float
    relative_distance: float
    bytes_sent: int
    bytes_received: int
    contents: dict[str, RecordDict] = field(default_factory=dict, repr=False, compare=False)

    @property
    def metrics(self) -> dict[str, MetricRecord]:
        """Each site's MetricRecord."""
        return {site: metrics_in(content) for site, content in self.contents.items()}
