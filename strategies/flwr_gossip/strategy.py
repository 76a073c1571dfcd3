"""Gossip as a Message API strategy."""

from collections.abc import Callable, Iterable, Mapping
from dataclasses import replace
from typing import Any, cast

import numpy as np
from flwr.app import ArrayRecord, ConfigRecord, Message, MessageType, MetricRecord, RecordDict
from flwr.serverapp import Grid
from flwr.serverapp.strategy import FedAvg, Result

from flwr_gossip import half_precision
from flwr_gossip.base import CENTRAL_DP_REFUSAL, DEFAULT_CONNECT_TIMEOUT, GossipBase
from flwr_gossip.checkpoint import Checkpoint
from flwr_gossip.errors import GossipError, listing, logger
from flwr_gossip.metrics import aggregate_metrics
from flwr_gossip.nodes.in_flight import Failure, describe_failures
from flwr_gossip.nodes.roster import Replies, Roster
from flwr_gossip.records import Arrays, from_record, metrics_in, to_record
from flwr_gossip.rounds import Round
from flwr_gossip.secure.models import SecureModels
from flwr_gossip.secure.server import MaskedSums
from flwr_gossip.topology import TopologyLike

InitialArrays = ArrayRecord | Mapping[str, np.ndarray] | Mapping[str, ArrayRecord]
_METRIC_KINDS = (
    "train_metrics_clientapp",
    "evaluate_metrics_clientapp",
    "evaluate_metrics_serverapp",
)
# The gap takes a dense eigendecomposition, which only a user who asks for it should wait for.
_MOST_SITES_FOR_LOGGED_GAP = 500


class GossipStrategy(GossipBase, FedAvg):
    """Keep a model for each site, and replace it each round by a combination of its neighbours'.

    It takes FedAvg's arguments and hooks, the gossip settings of ``GossipBase``, and:

    weighted_by_key : the metric that gives a site's number of examples. None counts sites alike.
    half_precision : whether arrays travel as 16-bit floats. The sites need ``gossip_mod``.
    secure : whether each site keeps its own model, and arrays travel only in masked sums. The
        server then learns the average and the metrics. The sites need ``gossip_mod``.

    ``start`` runs everything. To drive the rounds yourself, call ``begin`` and then ``step``.
    """

    def __init__(
        self,
        topology: TopologyLike = None,
        *,
        weighted_by_key: str | None = "num-examples",
        half_precision: bool = False,
        secure: bool = False,
        **settings: Any,
    ) -> None:
        weighted = weighted_by_key is not None
        key = weighted_by_key or "num-examples"
        super().__init__(
            topology, weighted=weighted, weighted_by_key=key, secure=secure, **settings
        )
        if secure and half_precision:
            raise ValueError(
                "secure=True cannot be combined with half_precision: masked values are integers "
                "that cannot be rounded."
            )
        self.half_precision = half_precision
        self._offered: ArrayRecord | None = None
        self._result: Result | None = None

    def start(
        self,
        grid: Grid,
        initial_arrays: InitialArrays,
        num_rounds: int = 3,
        timeout: float = 3600,
        train_config: ConfigRecord | None = None,
        evaluate_config: ConfigRecord | None = None,
        evaluate_fn: Callable[[int, ArrayRecord], MetricRecord | None] | None = None,
    ) -> Result:
        """Run as FedAvg does, with ``timeout`` as each round's deadline.

        Sites evaluate their own models; ``evaluate_fn`` and the result get the network's average.
        """
        result = self._open(grid, initial_arrays, timeout)
        self.summary()

        def evaluate_centrally(number: int) -> None:
            if evaluate_fn and (metrics := evaluate_fn(number, self.average)) is not None:
                result.evaluate_metrics_serverapp[number] = metrics

        if not self.network.n_rounds:
            evaluate_centrally(0)
        while self.network.n_rounds < num_rounds:
            outcome = self.step(train_config, timeout)
            self._report(outcome)
            self._evaluate_at_sites(outcome, evaluate_config, timeout, result)
            evaluate_centrally(outcome.number)
            self._save(result)
            self._await_recovery(outcome)
        self._require_progress(is_last=True)
        if left_out := self.network.uncounted_sites:
            logger.warning("Not in the average, for their silence: %s", listing(left_out))
        result.arrays = self.average
        return result

    def begin(
        self, roster: Roster, initial_arrays: InitialArrays, sites: Iterable[str] | None = None
    ) -> None:
        """Lay the topology over ``sites``, by default the roster's, and give each its arrays.

        ``initial_arrays`` is one model for all, or a dict of each site's own ArrayRecord.
        """
        self.roster, self._result = roster, None
        common, own = _read_initial(initial_arrays)
        starts = own or dict.fromkeys(sites or roster.names, common)
        if self.options.secure:
            sums = MaskedSums(roster)
            self._network = SecureModels(self.options, starts, sums, self.arrayrecord_key)
            self.history = []
        else:
            self._lay_out(starts)

    def step(
        self,
        config: ConfigRecord | None = None,
        timeout: float = 3600,
        extras: Mapping[str, RecordDict] | None = None,
    ) -> Round:
        """Run one exchange and one mix. A site's fault is in the Round, and is never raised.

        ``extras`` holds further records for some sites' messages.
        """
        if self.roster.admit:
            self.roster.admit = self._admit(self.roster.names)
        number = self.network.n_rounds + 1
        self._offered, self._traffic_before = self.average, self._traffic()
        try:
            settings = ConfigRecord(dict(config or {}))
            messages = self.configure_train(number, self._offered, settings, self.roster.grid)
            self._replies = self._send(messages, timeout, extras or {})
            replies = list(self._replies.messages.values())
            average, metrics = self.aggregate_train(number, replies)
            if average is not None and average != self._offered:
                raise ValueError(CENTRAL_DP_REFUSAL)
        finally:
            self._offered = None
        if metrics is not None and self._result is not None:
            self._result.train_metrics_clientapp[number] = metrics
        contents, self._replies = self._replies.contents, Replies()
        outcome = self.history[-1]
        return replace(outcome, contents={site: contents[site] for site in outcome.took_part})

    def configure_train(
        self, server_round: int, arrays: ArrayRecord, config: ConfigRecord, grid: Grid
    ) -> Iterable[Message]:
        """Address each sampled site's own arrays to it. ``arrays`` is the network's average."""
        if self._offered is None or arrays != self._offered:
            raise ValueError(CENTRAL_DP_REFUSAL)
        # A sample drawn from node ids would differ from run to run.
        takes_all = self.roster.names_may_follow and self.fraction_train > 0
        fraction = 1.0 if takes_all else self.fraction_train
        sites = self._sample("train", server_round, fraction, self.min_train_nodes)
        return self._address(self.network.outgoing(sites), config, server_round, MessageType.TRAIN)

    def aggregate_train(
        self, server_round: int, replies: Iterable[Message]
    ) -> tuple[ArrayRecord | None, MetricRecord | None]:
        """Mix the replies, and return the network's average and the aggregated metrics."""
        contents = self._by_site(replies)
        sent = self.network.outgoing(contents) if self.half_precision else {}
        offers, failures = {}, dict(self._replies.failures)
        for site, content in contents.items():
            try:
                if self.half_precision:
                    half_precision.unpack_update(content, sent[site])
                (record,) = (r for r in content.values() if isinstance(r, ArrayRecord))
                offers[site] = from_record(record), metrics_in(content).get(self.weighted_by_key)
            except (ValueError, TypeError, LookupError, EOFError):
                failures[site] = Failure("invalid", "it did not hold one readable ArrayRecord")
        outcome = self._mix(offers, failures, lambda: self._traffic(self._traffic_before))
        self._offered = self.average
        # Who calls step() gets every site's own metrics instead.
        mixed = {} if self._result is None else {s: contents[s] for s in outcome.took_part}
        metrics = aggregate_metrics(mixed, self.weighted_by_key, self.train_metrics_aggr_fn)
        return self._offered.copy(), metrics

    def configure_evaluate(
        self, server_round: int, arrays: ArrayRecord, config: ConfigRecord, grid: Grid
    ) -> Iterable[Message]:
        """Ask the sampled sites to evaluate their own models, but none that has just failed."""
        failed = self.history[-1].failures if self.history else {}
        sites = self._sample(
            "evaluate", server_round, self.fraction_evaluate, self.min_evaluate_nodes
        )
        models = self.network.models(site for site in sites if site not in failed)
        return self._address(models, config, server_round, MessageType.EVALUATE)

    def aggregate_evaluate(
        self, server_round: int, replies: Iterable[Message]
    ) -> MetricRecord | None:
        """Aggregate the sites' metrics, in the order of their names."""
        contents = self._by_site(replies)
        return aggregate_metrics(contents, self.weighted_by_key, self.evaluate_metrics_aggr_fn)

    def summary(self) -> None:
        """Log the graph."""
        if self._network is None:
            return
        is_small = len(self.sites) <= _MOST_SITES_FOR_LOGGED_GAP
        logger.info(
            "Gossip on %s: %d sites, %d edges%s",
            self.options.topology.name,
            len(self.sites),
            self.graph.number_of_edges(),
            f", spectral gap {self.spectral_gap:.3g}" if is_small else "",
        )

    def _open(self, grid: Grid, initial_arrays: InitialArrays, timeout: float) -> Result:
        """Find the sites, and begin or resume."""
        common, own = _read_initial(initial_arrays)
        saved = self._load()
        if saved is not None:
            self._resume(saved, next(iter(own.values()), common))
        weights = self.options.weights
        least = max(self.min_available_nodes, self.min_train_nodes)
        roster = Roster(
            grid,
            sites=self.sites if saved else own or self.expected_sites,
            num_sites=least if isinstance(weights, str) else len(weights),
            timeout=self.connect_timeout or min(timeout, DEFAULT_CONNECT_TIMEOUT),
            admit=self._admits_latecomers and not own,
        )
        result = Result()
        if saved is not None:
            self.roster = roster
            roster.reunite(saved.named_by_id)
            for kind, by_round in saved.metrics.items():
                getattr(result, kind).update({n: MetricRecord(m) for n, m in by_round.items()})
        else:
            if roster.names or self.half_precision or self.options.secure:
                roster.greet()
            else:
                roster.enrol()
            self.begin(roster, initial_arrays)
        self._result, self._sites_evaluate = result, True
        return result

    def _address(
        self, arrays: Mapping[str, Arrays], config: ConfigRecord, number: int, message_type: str
    ) -> list[Message]:
        config["server-round"] = number
        messages = []
        for site, own in arrays.items():
            content = RecordDict(
                {self.arrayrecord_key: to_record(own), self.configrecord_key: config}
            )
            # A site that has not been met has no node yet, so the message also carries its name.
            node = self.roster.directory.node_of.get(site, 0)
            messages.append(Message(content, node, message_type, group_id=site))
        return messages

    def _send(
        self, messages: Iterable[Message], timeout: float, extras: Mapping[str, RecordDict]
    ) -> Replies:
        roster, contents, message_type = self.roster, {}, MessageType.TRAIN
        for message in messages:
            metadata, content = message.metadata, message.content
            site = roster.directory.name_of.get(metadata.dst_node_id, metadata.group_id)
            if self.half_precision:
                half_precision.pack(content)
            content.update(extras.get(site, {}))
            contents[site], message_type = content, metadata.message_type
        if not contents:
            return Replies()
        if isinstance(self.network, SecureModels):
            return self.network.call(contents, timeout, message_type)
        had_ids = roster.named_by_id
        replies = roster.exchange(contents, timeout, message_type)
        if had_ids and not roster.named_by_id:
            self.network.rename(roster.names)
        return replies

    def _traffic(self, since: tuple[int, int] = (0, 0)) -> tuple[int, int]:
        roster = self.roster
        return roster.bytes_sent.total() - since[0], roster.bytes_received.total() - since[1]

    def _by_site(self, replies: Iterable[Message]) -> dict[str, RecordDict]:
        name_of = self.roster.directory.name_of
        return {name_of[r.metadata.src_node_id]: r.content for r in replies if r.has_content()}

    def _evaluate_at_sites(
        self, outcome: Round, config: ConfigRecord | None, timeout: float, result: Result
    ) -> None:
        if not self._sites_evaluate:
            return
        settings = ConfigRecord(dict(config or {}))
        messages = self.configure_evaluate(outcome.number, self.average, settings, self.roster.grid)
        replies = self._send(messages, timeout, {})
        texts = [failure.text for failure in replies.failures.values()]
        if not replies.messages and any("No evaluate function" in t for t in texts):
            logger.info("The sites have no evaluate function, and will not be asked again")
            self._sites_evaluate = False
        elif texts:
            logger.warning("Did not evaluate: %s", describe_failures(replies.failures))
        metrics = self.aggregate_evaluate(outcome.number, list(replies.messages.values()))
        if metrics is not None:
            logger.info("Evaluation at the sites: %s", metrics)
            result.evaluate_metrics_clientapp[outcome.number] = metrics

    def _save(self, result: Result) -> None:
        if self.checkpoint is not None:
            metrics = {
                kind: {number: dict(record) for number, record in getattr(result, kind).items()}
                for kind in _METRIC_KINDS
            }
            saved = Checkpoint(self.state(), self.history, metrics, self.roster.named_by_id)
            saved.save(self.checkpoint)

    def _await_recovery(self, outcome: Round) -> None:
        """Fail if the run is stuck, but first give its disconnected sites time to come back."""
        try:
            self._require_progress()
        except GossipError:
            absent = [site for site, f in outcome.failures.items() if f.kind == "absent"]
            if not self.roster.wait_for_any(absent):
                raise


def _read_initial(given: InitialArrays) -> tuple[Arrays, dict[str, Arrays]]:
    """Return the arrays for all sites, or each site's own; the other is empty."""
    if isinstance(given, ArrayRecord):
        return from_record(given), {}
    if not isinstance(given, Mapping):
        raise ValueError(f"The initial arrays must be an ArrayRecord, not {type(given).__name__}.")
    if all(isinstance(value, ArrayRecord) for value in given.values()):
        return {}, {site: from_record(cast(ArrayRecord, own)) for site, own in given.items()}
    return {key: np.asarray(values) for key, values in given.items()}, {}
