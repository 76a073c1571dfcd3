"""The record of every attempt at an exchange, for the summary."""

from collections import Counter
from typing import Any

from flwr_gossip import Replies, Roster

from flwr_dplmdc.summary import RoundSummary


class Traffic:
    """Listens to a roster."""

    def __init__(self, roster: Roster) -> None:
        self.phase = "greet"
        self.rounds: list[RoundSummary] = []
        self.answered: Counter[str] = Counter()
        self.bytes_to, self.bytes_from = roster.bytes_sent, roster.bytes_received
        roster.on_replies = self._count

    def _count(self, replies: Replies) -> None:
        self.answered.update(replies.messages.keys())
        self.rounds.append(
            RoundSummary(
                number=len(self.rounds) + 1,
                phase=self.phase,
                n_sites=len(replies.messages),
                absent=list(replies.failures),
                bytes_to_sites=replies.bytes_sent,
                bytes_from_sites=replies.bytes_received,
            )
        )

    def by_site(self) -> dict[str, Any]:
        return {name: getattr(self, name) for name in ("answered", "bytes_to", "bytes_from")}

    def restore(self, by_site: dict[str, Any]) -> None:
        for name, counts in by_site.items():
            getattr(self, name).update(counts)
