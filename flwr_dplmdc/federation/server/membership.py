"""Who is in a study, and whether it can go on without those who have left."""

from collections import Counter
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field

import networkx as nx
from flwr_gossip.topology import describe_parts

from flwr_dplmdc.errors import StudyError
from flwr_dplmdc.tables.schema.site_profile import SiteProfile

MOST_STATE_LOSSES = 10


@dataclass(eq=False)
class Membership:
    profiles: dict[str, SiteProfile]  # of every site that was greeted, sorted by name
    graph: nx.Graph
    gone: dict[str, str] = field(default_factory=dict)  # site -> when and why it was left behind
    state_losses: Counter[str] = field(default_factory=Counter)

    @property
    def rows(self) -> dict[str, int]:
        """The number of rows at each site that is still in the study."""
        return {site: own.rows for site, own in self.profiles.items() if site not in self.gone}

    def require_enough(self, leaving: Mapping[str, str]) -> None:
        """Fail rather than end in a model that has lost most of its rows, or a label column."""
        gone, everyone = self.gone | dict(leaving), list(self.profiles.values())
        left = {site: profile for site, profile in self.profiles.items() if site not in gone}
        if 2 * sum(p.rows for p in left.values()) <= sum(p.rows for p in everyone):
            problem = "the others hold no more than half of the rows"
        elif len(left) == 1:
            problem = "one site is left, and a total would be that site's own"
        elif unlabelled := _labelled_columns(everyone) - _labelled_columns(left.values()):
            problem = f"no other site labels {', '.join(map(repr, sorted(unlabelled)))}"
        elif self.graph.edges and (parts := describe_parts(self.graph.subgraph(left))):
            problem = f"the graph splits: {parts}"
        else:
            return
        raise cannot_go_on(gone, problem)

    def require_lasting_state(self, lost: Iterable[str]) -> None:
        for site in lost:
            if self.state_losses[site] >= MOST_STATE_LOSSES:
                raise StudyError(
                    f"Site {site!r} keeps losing its working state. Its state-dir must last "
                    "from one message to the next, and serve one study of a name at a time."
                )


def cannot_go_on(gone: Mapping[str, str], problem: str) -> StudyError:
    losses = " ".join(f"Site {site!r} was lost {how}." for site, how in gone.items())
    return StudyError(f"{losses} The study cannot go on, since {problem}.")


def _labelled_columns(profiles: Iterable[SiteProfile]) -> set[str]:
    return {c.name for profile in profiles for c in profile.labels if c.exact + c.ambiguous}
