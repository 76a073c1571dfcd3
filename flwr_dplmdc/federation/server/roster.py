"""Exchanges that every site answers: a missing reply is asked for again, never done without.

A site's reply depends only on the request, so repeating a request is harmless, and a study that
met faults ends in the same model as one that met none. Only a site that stays away changes it.
"""

import hashlib
from collections import Counter
from collections.abc import Mapping
from typing import Any

from flwr.app import ArrayRecord, ConfigRecord, MessageType, RecordDict
from flwr.serverapp import Grid
from flwr_gossip import RETRY, Failure, OnMissing, Replies, Roster
from flwr_gossip.records import to_record

from flwr_dplmdc.errors import StudyError
from flwr_dplmdc.federation import protocol
from flwr_dplmdc.federation.methods.interface import Arrays
from flwr_dplmdc.federation.protocol import logger
from flwr_dplmdc.summary import RoundSummary
from flwr_dplmdc.text import printable

# How often one request may meet each kind of failure. A site that raises ends the study; one
# that is silent is left behind.
MOST_FAILURES = {"late": 10, "absent": 2, "error": 3, "crashed": 3, "invalid": 3}
SILENCES = ("late", "absent")
# A slow site gets up to this many times the round's timeout.
LONGEST_EXTENSION = 4
# A SuperLink turns a killed SuperNode's successor away for about a minute.
RESTART_SECONDS = 120.0


class StudyRoster(Roster):
    """A roster that heads each request with the study's identity, repeats it, and keeps count."""

    def __init__(self, grid: Grid, sites: list[str], num_sites: int, timeout: float) -> None:
        super().__init__(grid, sites, num_sites, timeout)
        self.phase = protocol.GREET
        self.header: dict[str, str] = dict.fromkeys(protocol.SUPPLIES, "")
        self.fingerprints: Mapping[str, str] = {}
        self.rounds: list[RoundSummary] = []
        self.answered: Counter[str] = Counter()
        self.gone: dict[str, str] = {}  # site -> when and why it was left behind
        self._supplies: dict[str, tuple[ArrayRecord, set[str]]] = {}  # and who holds each
        self._bytes_counted = 0, 0

    def supply(self, kind: str, arrays: Arrays) -> None:
        """Have the sites keep these arrays. They travel with each site's next request."""
        record = to_record({protocol.supply_prefix(kind) + k: v for k, v in arrays.items()})
        digest = hashlib.sha256()
        for name, array in record.items():
            digest.update(name.encode())
            digest.update(array.data)
        self.header[kind] = digest.hexdigest()[:16] if arrays else ""
        self._supplies[kind] = record, set()

    def greet(self, content: RecordDict | None = None, allow_missing: bool = False) -> Replies:
        replies = super().greet(content, allow_missing)
        self._count(replies)
        if replies.failures and not allow_missing:
            raise self._failure(replies.failures)
        return replies

    def exchange(
        self,
        contents: Mapping[str, RecordDict],
        timeout: float,
        message_type: str = MessageType.TRAIN,
        on_missing: OnMissing = RETRY,
    ) -> Replies:
        """Return every site's reply. A site among the failures has been added to ``gone``."""
        outcome, waiting, wait = Replies(), list(contents), timeout
        failures: Counter[tuple[str, str]] = Counter()
        while waiting:
            requests = {site: self._headed(site, contents[site]) for site in waiting}
            replies = self._attempt(requests, wait, message_type, wait_for_absent=True)
            self._count(replies)
            outcome.messages |= replies.messages
            for _, holders in self._supplies.values():
                holders.update(replies.messages)
                holders.difference_update(replies.failures)
            failures.update((site, failure.kind) for site, failure in replies.failures.items())
            lost = {
                site: failure
                for site, failure in replies.failures.items()
                if failures[site, failure.kind] >= MOST_FAILURES[failure.kind]
            }
            self._leave_behind(lost)
            outcome.failures |= lost
            waiting = [site for site in replies.failures if site not in lost]
            for site in waiting:
                logger.warning("Asking site %r again: %s", site, _text(replies.failures[site]))
            wait = min(2 * wait, LONGEST_EXTENSION * timeout)
            if any(replies.failures[site].kind == "absent" for site in waiting):
                wait = max(wait, RESTART_SECONDS)
        outcome.messages = dict(sorted(outcome.messages.items()))
        return outcome

    def state(self) -> dict[str, Any]:
        """Return the counts, for a checkpoint."""
        return {
            "rounds": [vars(summary) for summary in self.rounds],
            "answered": self.answered,
            "bytes_sent": self.bytes_sent,
            "bytes_received": self.bytes_received,
            "gone": self.gone,
        }

    def restore(self, state: Mapping[str, Any]) -> None:
        self.rounds = [RoundSummary(**summary) for summary in state["rounds"]]
        self.answered.update(state["answered"])
        self.bytes_sent.update(state["bytes_sent"])
        self.bytes_received.update(state["bytes_received"])
        self.gone.update(state["gone"])
        self._bytes_counted = self.bytes_sent.total(), self.bytes_received.total()

    def _headed(self, site: str, content: RecordDict) -> RecordDict:
        header = ConfigRecord({**self.header, "fingerprint": self.fingerprints[site]})
        due = {kind: record for kind, (record, has) in self._supplies.items() if site not in has}
        return RecordDict({**content, "study": header, **due})

    def _count(self, replies: Replies) -> None:
        sent, received = self._bytes_counted
        self._bytes_counted = self.bytes_sent.total(), self.bytes_received.total()
        self.answered.update(replies.messages.keys())
        self.rounds.append(
            RoundSummary(
                number=len(self.rounds) + 1,
                phase=self.phase,
                n_sites=len(replies.messages),
                absent=list(replies.failures),
                bytes_to_sites=self._bytes_counted[0] - sent,
                bytes_from_sites=self._bytes_counted[1] - received,
            )
        )

    def _leave_behind(self, lost: Mapping[str, Failure]) -> None:
        if broken := {site: f for site, f in lost.items() if f.kind not in SILENCES}:
            raise self._failure(broken)
        for site, failure in lost.items():
            self.gone[site] = f"in round {len(self.rounds)} ({self.phase}): {_text(failure)}"
            logger.warning("Going on without site %r, lost %s", site, self.gone[site])

    def _failure(self, failures: Mapping[str, Failure]) -> StudyError:
        lines = [
            f"Site {site!r} failed in the {self.phase} phase: {_text(failure)}."
            for site, failure in failures.items()
        ]
        return StudyError("\n".join(lines))


def _text(failure: Failure) -> str:
    return printable(failure.text)
