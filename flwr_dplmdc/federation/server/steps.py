"""A study's steps in order: replayed from the journal while it lasts, then taken and recorded."""

from collections.abc import Callable, Iterable, Mapping
from typing import Any

from flwr_gossip import GossipStrategy

from flwr_dplmdc.errors import StudyError
from flwr_dplmdc.federation.methods.interface import Arrays
from flwr_dplmdc.federation.server.checkpoint import Checkpoint, Entry
from flwr_dplmdc.federation.server.roster import StudyRoster
from flwr_dplmdc.tables.schema.site_profile import SiteProfile


class Steps:
    """``rows`` and ``n_rounds`` are as of the last step, whether it was replayed or taken."""

    def __init__(
        self, roster: StudyRoster, profiles: Mapping[str, SiteProfile], journal: Checkpoint
    ) -> None:
        self.roster = roster
        self.profiles = profiles
        self.rows = {site: profile.rows for site, profile in sorted(profiles.items())}
        self.n_rounds = 0
        self.measures: dict[int, dict[str, Any]] = {}  # round -> its loss and consensus distance
        self.strategy: GossipStrategy | None = None  # the latest, whose state is checkpointed
        self._journal = journal

    def take(self, name: str, run: Callable[[], Arrays]) -> Arrays:
        entry = self._replay(name) if self._journal.is_replaying else self._record(name, run)
        self.n_rounds = entry.n_rounds
        for site in entry.gone:
            self.rows.pop(site, None)
        return entry.arrays

    def _replay(self, name: str) -> Entry:
        entry = self._journal.replay(name)
        if self.strategy and not self._journal.is_replaying:
            self.strategy.restore(self._journal.strategy_state)
        return entry

    def _record(self, name: str, run: Callable[[], Arrays]) -> Entry:
        roster, journal = self.roster, self._journal
        self._remove_lost_sites()  # a new strategy starts with every site
        entry = Entry(name, run(), len(roster.rounds), list(roster.gone))
        if any(site in self.rows for site in entry.gone):
            self._require_enough_data()
            self._remove_lost_sites()
        if journal.path:
            journal.notes["attendance"] = roster.state()
            journal.strategy_state = self.strategy.state() if self.strategy else {}
            journal.append(entry)
        return entry

    def _remove_lost_sites(self) -> None:
        for site in self.roster.gone:
            if self.strategy and site in self.strategy.sites:
                self.strategy.remove_site(site)

    def _require_enough_data(self) -> None:
        """Fail rather than end in a model that has lost most of its rows, or a label column."""
        gone, everyone = self.roster.gone, list(self.profiles.values())
        left = [profile for site, profile in self.profiles.items() if site not in gone]
        if 2 * sum(p.rows for p in left) <= sum(p.rows for p in everyone):
            problem = "the others hold no more than half of the rows"
        elif unlabelled := _labelled_columns(everyone) - _labelled_columns(left):
            problem = f"no other site labels {', '.join(map(repr, sorted(unlabelled)))}"
        else:
            return
        losses = " ".join(f"Site {site!r} was lost {how}." for site, how in gone.items())
        raise StudyError(f"{losses} The study cannot go on, since {problem}.")


def _labelled_columns(profiles: Iterable[SiteProfile]) -> set[str]:
    return {c.name for profile in profiles for c in profile.labels if c.exact + c.ambiguous}
