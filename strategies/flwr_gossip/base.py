"""What the Message API strategy and the legacy one share: settings, rounds and checkpoints."""

import random
from collections.abc import Callable, Iterable, Mapping
from os import PathLike
from pathlib import Path
from typing import Any

import networkx as nx
import numpy as np
from flwr.app import ArrayRecord

from flwr_gossip.checkpoint import Checkpoint
from flwr_gossip.errors import GossipError, listing, logger
from flwr_gossip.mixing import snapshot
from flwr_gossip.mixing.correction import Correction
from flwr_gossip.mixing.layout import InvalidReply, layout_of
from flwr_gossip.mixing.mixer import Mixer, MixingOptions
from flwr_gossip.mixing.site_models import SiteModels
from flwr_gossip.nodes.in_flight import Failure, describe_failures
from flwr_gossip.records import Arrays, to_record
from flwr_gossip.rounds import Round
from flwr_gossip.topology import Topology, TopologyLike

DEFAULT_CONNECT_TIMEOUT = 300.0
# A run fails after this many rounds in a row without a quorum.
_PATIENCE = 5

CENTRAL_DP_REFUSAL = (
    "GossipStrategy sends each site its own model, so a change to the average reaches no site. "
    "Flower's central differential privacy wrappers would therefore add no noise, and are refused, "
    "as is any wrapper or subclass that changes the average. Use LocalDpMod at the sites."
)


class GossipBase:
    """Gossip's settings and state. A subclass also inherits one of Flower's two FedAvg classes.

    Parameters
    ----------
    topology : a name such as "ring" or "random-regular:4", a networkx graph on the sites' names,
        a list of such graphs to use in turn, or an edge-list file. None is a sparse expander.
    weights : "metropolis", "lazy", or a symmetric stochastic matrix over the sorted sites.
    hops : how many times the replies are mixed in a round.
    chebyshev : whether to combine the hops by Chebyshev acceleration.
    correction : ``ExactDiffusion()`` or ``ConsensusADMM()``. None is plain gossip.
    trim : how many wild neighbours a site must withstand, by a trimmed mean. 0 turns it off.
    quorum : the share of the sites asked that must reply for a round to be mixed.
    sites : the names to wait for. By default the graph's nodes, or whoever connects.
    connect_timeout : how many seconds to wait for them.
    checkpoint : a file that is written after every round, and resumed from if it exists.
    seed : for random graphs and for sampling.
    weighted : whether sites count by their numbers of examples.
    secure : whether models stay at the sites and travel only in masked sums.
    """

    def __init__(
        self,
        topology: TopologyLike = None,
        *,
        weights: str | np.ndarray = "metropolis",
        hops: int = 1,
        chebyshev: bool = False,
        correction: Correction | None = None,
        trim: int = 0,
        quorum: float = 0.5,
        sites: Iterable[str] | None = None,
        connect_timeout: float | None = None,
        checkpoint: str | PathLike[str] | None = None,
        seed: int = 0,
        weighted: bool = True,
        secure: bool = False,
        **fedavg_options: Any,
    ) -> None:
        super().__init__(**fedavg_options)
        self.options = MixingOptions(
            Topology(topology, seed), weights, hops, chebyshev, trim, correction, weighted, secure
        )
        if secure and checkpoint is not None:
            raise ValueError(
                "secure=True cannot be combined with checkpoint: the models are at the sites, "
                "and Flower does not keep a site's state from one run to the next."
            )
        if not 0 <= quorum <= 1:
            raise ValueError(f"quorum is a share of the sites, from 0 to 1, not {quorum}.")
        if connect_timeout is not None and not connect_timeout > 0:
            raise ValueError(f"connect_timeout must be positive, not {connect_timeout}.")
        if isinstance(sites, str):
            raise ValueError("sites is a list of names, not one string.")
        self.expected_sites = self.options.topology.sites if sites is None else tuple(sites)
        if self.expected_sites is not None:
            Mixer(self.options, self.expected_sites)
        self.quorum = quorum
        self.connect_timeout = connect_timeout
        self.checkpoint = None if checkpoint is None else Path(checkpoint)
        self.seed = seed
        self.history: list[Round] = []
        self._network: SiteModels | None = None

    @property
    def network(self) -> SiteModels:
        if self._network is None:
            raise GossipError("The strategy has no sites yet: it has not been started.")
        return self._network

    @property
    def sites(self) -> tuple[str, ...]:
        return self.network.sites

    @property
    def site_arrays(self) -> dict[str, ArrayRecord]:
        """Each site's model after the last mix."""
        self._require_models("site_arrays")
        return {s: to_record(arrays) for s, arrays in self.network.models(self.sites).items()}

    @property
    def average(self) -> ArrayRecord:
        """The network's average model."""
        return to_record(self.network.average())

    @property
    def graph(self) -> nx.Graph:
        """The graph on the sites' names; for a list of graphs, their union."""
        return self.network.mixer.graph

    @property
    def spectral_gap(self) -> float:
        """1 - |λ₂| of one hop's weights: the share of the slowest disagreement that it removes."""
        return self.network.spectral_gap

    def transform(self, function: Callable[[Arrays], Arrays]) -> None:
        """Apply a linear map to every site's arrays and correction state. Shapes may change."""
        self.network.transform(function)

    def remove_site(self, name: str) -> None:
        """Drop a site for good. Raises GossipError, naming the parts, if the graph splits."""
        self.network.remove_site(name)

    def state(self) -> Arrays:
        """Return all that is needed to continue, as plain arrays."""
        self._require_models("state")
        return snapshot.take(self.network)

    def restore(self, state: Mapping[str, np.ndarray]) -> None:
        """Continue from an earlier ``state()`` of the same method, with its sites and shapes."""
        self._require_models("restore")
        self._network = snapshot.restore(self.options, state)

    def _require_models(self, member: str) -> None:
        if self.options.secure:
            raise GossipError(
                f"With secure=True the server holds no site's model, so {member} cannot work. "
                "A site reads its own with site_model(context)."
            )

    def _lay_out(self, starts: Mapping[str, Arrays]) -> None:
        self._network, self.history = SiteModels.starting_from(self.options, starts), []

    def _load(self) -> Checkpoint | None:
        if self.checkpoint is None or not self.checkpoint.exists():
            return None
        return Checkpoint.load(self.checkpoint)

    def _resume(self, saved: Checkpoint, initial: Arrays | None) -> None:
        """Continue from the checkpoint, if it holds a model like the initial one."""
        try:
            self.restore(saved.state)
            if initial is not None and layout_of(initial) != self.network.layout:
                raise ValueError("It holds a model with other names, shapes or types.")
            if self.expected_sites and set(self.expected_sites) != set(
                self.network.mixer.laid_over
            ):
                raise ValueError(f"Its sites are {listing(self.sites)}.")
        except ValueError as error:
            raise ValueError(f"Cannot resume from {self.checkpoint}. {error}") from None
        self.history = saved.history
        logger.info("Resuming from %s after round %d", self.checkpoint, self.network.n_rounds)

    @property
    def _admits_latecomers(self) -> bool:
        return self.expected_sites is None and isinstance(self.options.weights, str)

    def _admit(self, names: Iterable[str]) -> bool:
        """Give sites that connected late a place, and return whether the topology had room."""
        if late := sorted(set(names) - set(self.network.mixer.laid_over)):
            try:
                self.network.add_sites(late)
            except ValueError as error:
                logger.warning("%s connected late and cannot join. %s", listing(late), error)
                return False
            logger.info("%s joined, starting from the network's average", listing(late))
        return True

    def _sample(self, purpose: str, number: int, fraction: float, least: int) -> list[str]:
        size = min(len(self.sites), max(int(len(self.sites) * fraction), least)) if fraction else 0
        return sorted(random.Random(f"{self.seed} {purpose} {number}").sample(self.sites, size))

    def _mix(
        self,
        replies: Mapping[str, tuple[Arrays, object]],
        failures: Mapping[str, Failure],
        traffic: Callable[[], tuple[int, int]],
    ) -> Round:
        """Check the sites' arrays and counts, mix the sound ones, and record the round.

        ``traffic`` gives the bytes sent and received once the mix is done.
        """
        checked, failed = {}, dict(failures)
        for site in sorted(replies):
            try:
                checked[site] = self.network.check(*replies[site])
            except InvalidReply as error:
                failed[site] = Failure("invalid", str(error))
        if len(checked) / max(1, len(checked) + len(failed)) < self.quorum:
            checked = {}
        if dropped := self.network.advance(checked, failed):
            checked, failed = {}, failed | dropped
        self.history.append(
            Round(
                self.network.n_rounds,
                # Sharing one tuple keeps the history of a large network small.
                self.sites if len(checked) == len(self.sites) else tuple(checked),
                dict(sorted(failed.items())),
                *self.network.consensus_distance(),
                *traffic(),
            )
        )
        return self.history[-1]

    def _report(self, outcome: Round) -> None:
        logger.info(
            "Round %d: %d of %d sites mixed, consensus distance %.3g",
            outcome.number,
            len(outcome.took_part),
            len(self.sites),
            outcome.consensus_distance,
        )
        if outcome.failures:
            logger.warning(
                "Set aside in round %d: %s", outcome.number, describe_failures(outcome.failures)
            )

    def _require_progress(self, is_last: bool = False) -> None:
        """Raise GossipError if going on could only give a wrong or untrained model."""
        recent = self.history if is_last else self.history[-_PATIENCE:]
        is_stuck = not any(outcome.took_part for outcome in recent)
        if recent and recent[-1].failures and is_stuck and (is_last or len(recent) == _PATIENCE):
            raise GossipError(
                f"Too few sites replied for the quorum of {self.quorum:.0%}, in the last "
                f"{len(recent)} rounds. {describe_failures(recent[-1].failures)}"
            )
        if stale := self.network.stale_sites:
            self.network.require_connected_without(stale)
