"""The sites, as a method's server half sees them: sums over all of them, and gossip rounds."""

from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any

import numpy as np
from flwr.app import RecordDict
from flwr_gossip import GossipStrategy
from flwr_gossip.mixing.correction import Correction
from flwr_gossip.records import from_record, to_record

from flwr_dplmdc.errors import InputError, StudyError
from flwr_dplmdc.federation import protocol
from flwr_dplmdc.federation.methods.interface import Arrays
from flwr_dplmdc.federation.protocol import request, unpack_scores
from flwr_dplmdc.federation.server.greeting import blaming_the_topology
from flwr_dplmdc.federation.server.steps import Steps
from flwr_dplmdc.federation.settings import StudySettings

Progress = Callable[[str, int, int], None]  # (phase, round, most rounds)
Settings = Mapping[str, Any] | None
_DISTANCE = "consensus distance"


@dataclass(frozen=True, eq=False)
class Outcome:
    """A gossip round: the sites' scores, summed, and their spread relative to their mean."""

    scores: Arrays
    consensus_distance: float


class Network:
    """Every step is answered by all the sites in ``rows``, and is kept in the journal."""

    def __init__(self, steps: Steps, settings: StudySettings, progress: Progress) -> None:
        self._steps = steps
        self._roster = steps.roster
        self._settings = settings
        self._progress = progress

    @property
    def rows(self) -> Mapping[str, int]:
        """The number of rows at each site that is still in the study."""
        return self._steps.rows

    @property
    def has_edges(self) -> bool:
        return self._layout.graph.number_of_edges() > 0

    @cached_property
    def spectral_gap(self) -> float:
        """The gap of the graph as first laid."""
        return self._layout.spectral_gap

    def share(self, arrays: Arrays) -> None:
        """Replace the ``shared`` arrays that every task is given. This takes no round."""
        self._roster.supply(protocol.SHARED, arrays)

    def total(self, task: str, arrays: Arrays | None = None, settings: Settings = None) -> Arrays:
        """Run a task at every site, and add up the arrays that it returns."""

        def ask() -> Arrays:
            content = RecordDict({"config": request(task, settings)})
            content["arrays"] = to_record(arrays or {})
            contents = dict.fromkeys(self.rows, content)
            replies: Any = self._roster.exchange(contents, self._settings.round_timeout).contents
            return _add_up((site, from_record(reply["arrays"])) for site, reply in replies.items())

        self._roster.phase = "agree"
        self._progress("agree", 0, 1)
        return self._steps.take(task, ask)

    def gossip(
        self, phase: str, initial: Arrays, most_rounds: int, correction: Correction | None = None
    ) -> "Gossip":
        """Give every site the ``initial`` arrays. This ends any earlier gossip."""
        topology = self._layout.options.topology
        if correction and (topology.is_directed or topology.is_varying):
            raise InputError(
                f"The method {self._settings.method!r} needs one undirected graph as its "
                "topology, such as 'ring'."
            )
        strategy = self._steps.strategy = self._new_strategy(initial, correction)
        timeout = self._settings.round_timeout
        return Gossip(self._steps, strategy, phase, most_rounds, timeout, self._progress)

    @cached_property
    def _layout(self) -> GossipStrategy:
        return self._new_strategy({"nothing": np.zeros(1)}, None)

    def _new_strategy(self, initial: Arrays, correction: Correction | None) -> GossipStrategy:
        with blaming_the_topology():
            # Unweighted, since a site's objective is a sum over its rows, which counts its size.
            strategy = GossipStrategy(
                self._settings.topology,
                seed=self._settings.seed,
                weighted_by_key=None,
                correction=correction,
                quorum=0,
            )
        strategy.begin(self._roster, initial, sites=list(self._steps.profiles))
        return strategy


@dataclass(eq=False)
class Gossip:
    """Each site's arrays, which move only by neighbourhood mixing."""

    _steps: Steps
    _own_strategy: GossipStrategy
    _phase: str
    _most_rounds: int
    _timeout: float
    _progress: Progress
    n_rounds: int = 0
    _measures: dict[str, float] = field(default_factory=dict)

    def round(self, task: str, settings: Settings = None) -> Outcome:
        """Run a task on each site's arrays, and mix the replies."""
        steps, strategy = self._steps, self._strategy

        def exchange_and_mix() -> Arrays:
            done = strategy.step(request(task, settings), self._timeout)
            for site, failure in done.failures.items():
                if site not in steps.roster.gone:
                    raise StudyError(f"Site {site!r} sent an unusable reply: {failure.text}.")
            replies: Any = done.contents.items()
            totals = _add_up((site, unpack_scores(own.get("config", {}))) for site, own in replies)
            return totals | {_DISTANCE: np.array(done.relative_distance)}

        steps.roster.phase = self._phase
        scores = steps.take(task, exchange_and_mix)
        distance = float(scores.pop(_DISTANCE))
        self._measures = steps.measures[steps.n_rounds] = {"consensus_distance": distance}
        self.n_rounds += 1
        self._progress(self._phase, self.n_rounds, self._most_rounds)
        return Outcome(scores, distance)

    def report_loss(self, loss: float) -> None:
        """Put the last round's loss on the report's learning curve."""
        self._measures["loss"] = float(loss)

    def transform(self, function: Callable[[Arrays], Arrays]) -> None:
        """Apply a function to each site's arrays. Under a correction it must be linear."""
        self._strategy.transform(function)

    def site_arrays(self) -> dict[str, Arrays]:
        """Return each site's arrays after the last mix. This takes no round."""
        strategy, sites = self._strategy, list(self._steps.rows)

        def gather() -> Arrays:
            records = strategy.site_arrays
            each = [from_record(records[site]) for site in sites]
            return {name: np.stack([arrays[name] for arrays in each]) for name in each[0]}

        stacks = self._steps.take("site arrays", gather)
        return {site: {k: stack[i] for k, stack in stacks.items()} for i, site in enumerate(sites)}

    @property
    def _strategy(self) -> GossipStrategy:
        assert self._own_strategy is self._steps.strategy, "only the latest gossip is checkpointed"
        return self._own_strategy


def _add_up(replies: Iterable[tuple[str, Arrays]]) -> Arrays:
    """Sum in the order of the sites' names, so that the order of arrival changes no bit."""
    total: Arrays | None = None
    for site, arrays in replies:
        if total is None:
            total = {k: np.zeros(v.shape, np.result_type(v, np.int64)) for k, v in arrays.items()}
        if {k: v.shape for k, v in arrays.items()} != {k: v.shape for k, v in total.items()}:
            raise StudyError(f"Site {site!r} sent sums of other names or shapes than the others'.")
        for name, values in arrays.items():
            if not np.isfinite(values).all():
                raise StudyError(f"Site {site!r} sent values that are not finite in {name!r}.")
            total[name] += values
    return total or {}
