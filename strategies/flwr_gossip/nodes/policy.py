"""What an exchange does about a missing reply: go on without it, or ask again."""

from collections.abc import Mapping
from dataclasses import dataclass, field

from flwr_gossip.nodes.in_flight import FailureKind


@dataclass(frozen=True)
class OnMissing:
    """A site is asked again until it has failed ``attempts`` times in one way; once, if unlisted.

    Each new attempt doubles the wait, up to ``longest_extension`` times the timeout. With
    ``restart_seconds``, a site that is not connected is waited for, and at least that long.
    """

    attempts: Mapping[FailureKind, int] = field(default_factory=dict)
    longest_extension: float = 1.0
    restart_seconds: float = 0.0


SKIP = OnMissing()
# A SuperLink turns a killed SuperNode's successor away for about a minute.
RETRY = OnMissing({"late": 10, "absent": 2, "error": 3, "crashed": 3}, 4.0, 120.0)
