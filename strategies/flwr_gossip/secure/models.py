"""The sites' models in a secure run. They stay at the sites; the server only plans their mixing."""

from collections.abc import Callable, Collection, Iterable, Mapping
from dataclasses import replace
from functools import partial

import numpy as np
from flwr.app import MessageType, RecordDict
from scipy import sparse

from flwr_gossip.errors import GossipError, logger
from flwr_gossip.mixing.admm import disagreement_norm
from flwr_gossip.mixing.layout import layout_of
from flwr_gossip.mixing.mixer import Mixer, MixingOptions
from flwr_gossip.mixing.site_models import SiteModels, new_tallies
from flwr_gossip.nodes.in_flight import Failure
from flwr_gossip.nodes.policy import OnMissing
from flwr_gossip.nodes.roster import Replies
from flwr_gossip.records import Arrays, to_record
from flwr_gossip.secure import protocol
from flwr_gossip.secure.fixed_point import DEFAULT, WIDE, FixedPoint
from flwr_gossip.secure.masks import Sum
from flwr_gossip.secure.protocol import ModelUse
from flwr_gossip.secure.server import MaskedSums
from flwr_gossip.secure.site import MIN_SITES

# The sites that are asked to mix have just answered, so silence is most likely a lost message.
_WHILE_MIXING = OnMissing({"late": 5, "crashed": 2})
_TOO_FEW = Failure("invalid", "no other site replied, and a masked sum needs two")


class SecureModels(SiteModels):
    """The graph, the counts and the last average. No site's model is here."""

    def __init__(
        self,
        options: MixingOptions,
        starts: Mapping[str, Arrays],
        sums: MaskedSums,
        record: str,
        fixed_point: FixedPoint = DEFAULT,
    ) -> None:
        mixer = Mixer(options, list(starts))
        layout = layout_of(starts[mixer.sites[0]])
        if any(slot.dtype.kind == "c" for slot in layout.values()):
            raise ValueError("secure=True cannot sum complex arrays.")
        super().__init__(mixer, layout, {}, new_tallies(len(starts)), n_rounds=0)
        self.sums, self._record, self._fixed_point = sums, record, fixed_point
        self._starts = dict(starts)  # for the sites that do not hold a model yet
        distinct = list({id(start): start for start in starts.values()}.values())
        self._average = {
            key: slot.present(np.mean([start[key] for start in distinct], axis=0).reshape(-1))
            for key, slot in layout.items()
        }
        self._distance = 0.0, 0.0
        self._timeout = 0.0
        self._plan: tuple[bytes, sparse.csr_array, float] | None = None

    def use(self, action: str, **details: object) -> ModelUse:
        """Describe a request to the sites' models."""
        rule = type(self.rule).__name__, vars(self.rule)
        # Correction state sums to zero over the sites, which fails once any site's is gone.
        epoch = f"{self.sums.n_disruptions} {len(self.mixer.removed)}"
        largest = self._fixed_point.limit(len(self.sites) if self._fixed_point.bits > 32 else 1)
        return ModelUse(action, self._record, rule, epoch, largest / 2, **details)  # type: ignore[arg-type]

    def combinations(
        self, sites: Collection[str], use: ModelUse
    ) -> tuple[list[Sum], dict[str, ModelUse]]:
        """Plan this round's mix among ``sites``: a sum for each one, and each one's own part."""
        names = sorted(sites)
        rows = np.array([self._row_of[site] for site in names])
        matrix, norm = self._weights(rows)
        sums, uses = [], {}
        for i, site in enumerate(names):
            row = slice(*matrix.indptr[i : i + 2])
            senders = (names[j] for j in matrix.indices[row])
            weights = dict(zip(senders, matrix.data[row].tolist(), strict=True))
            own = weights.pop(site, 0.0)
            if weights:
                sums.append(Sum(protocol.SHARE, weights, site, self._fixed_point))
            count = float(self.tallies["counts"][rows[i]]) if self.options.weighted else 1.0
            uses[site] = replace(use, own_weight=own, count=count, disagreement_norm=norm)
        return sums, uses

    def _weights(self, rows: np.ndarray) -> tuple[sparse.csr_array, float]:
        """Return one round's weights, all its hops included, and their ‖I - W‖."""
        counts = self.tallies["counts"] if self.options.weighted else np.ones(len(self.sites))
        turn = self.n_rounds if self.options.topology.is_varying else 0
        key = np.concatenate([[turn, len(self.sites)], rows, counts]).tobytes()
        if self._plan is None or self._plan[0] != key:
            mix, _ = self.mixer.plan(self.n_rounds, rows, counts, self.tallies["density"])
            matrix = sparse.csr_array(mix(sparse.eye_array(len(rows), format="csr")))
            matrix.eliminate_zeros()
            self._plan = key, matrix.sorted_indices(), disagreement_norm(mix, len(rows))
        return self._plan[1:]

    def call(
        self, contents: Mapping[str, RecordDict], timeout: float, message_type: str
    ) -> Replies:
        """Have the sites train or evaluate their own models. Their replies hold no arrays."""
        self._timeout = timeout
        action = "evaluate" if message_type.startswith(MessageType.EVALUATE) else "train"

        def ask(sites: Iterable[str]) -> tuple[Replies, list[str]]:
            asked = {site: contents[site] for site in sites}
            uses = dict.fromkeys(asked, self.use(action))
            done = self.sums.exchange(asked, timeout, (), uses, message_type)
            for site in done.replies.messages:
                self._starts.pop(site, None)
            self._start_from_average(done.lost_state)
            return done.replies, done.lost_state

        replies, restarted = ask(contents)
        if restarted:
            for site in restarted:
                contents[site][self._record] = to_record(self._average)
            replies.update(ask(restarted)[0])
        return replies

    def advance(
        self, replies: Mapping[str, tuple[Arrays, float]], failed: Collection[str]
    ) -> dict[str, Failure]:
        """Mix the models that these sites have trained. If one drops out now, none is mixed."""
        dropped = {}
        if 0 < len(replies) < MIN_SITES:
            dropped = dict.fromkeys(replies, _TOO_FEW)
        elif replies:
            rows = np.array([self._row_of[site] for site in replies])
            self.tallies["counts"][rows] = [count for _, count in replies.values()]
            self.tallies["missed"][rows] = 0
            dropped = self._mix_at_sites({site: n for site, (_, n) in sorted(replies.items())})
        super().advance({}, [*failed, *dropped])
        return dropped

    def _mix_at_sites(self, counts: dict[str, float]) -> dict[str, Failure]:
        sums, uses = self.combinations(counts, self.use("mix"))
        n_examples = sum(counts.values())
        shares = {s: n / n_examples if n_examples else 1 / len(counts) for s, n in counts.items()}
        sums.append(Sum(protocol.REPLY, shares, None, self._fixed_point))
        sums.append(Sum(protocol.SQUARES, shares, None, WIDE))
        nothing = dict.fromkeys(counts, RecordDict())
        ask = partial(
            self.sums.exchange, nothing, self._timeout, on_missing=_WHILE_MIXING, idle=counts
        )
        added = ask(sums, uses)
        self._start_from_average(added.lost_state)
        if not added.is_complete:
            return added.replies.failures
        delivered = ask()
        if totals := delivered.opened.get(added.number):
            self._take_average(totals[protocol.REPLY], float(totals[protocol.SQUARES]["squares"]))
        else:
            logger.warning("Too many sites fell silent for this round's average to be opened")
        self._start_from_average(delivered.lost_state)
        return {}

    def _take_average(self, mean: Arrays, mean_square: float) -> None:
        self._average = {key: slot.present(mean[key]) for key, slot in self.layout.items()}
        size = sum(float(mean[k] @ mean[k]) for k, slot in self.layout.items() if not slot.is_whole)
        spread = max(mean_square - size, 0.0)
        self._distance = spread**0.5, (spread / size) ** 0.5 if size else 0.0

    def _start_from_average(self, sites: Iterable[str]) -> None:
        self._starts |= dict.fromkeys(sites, self._average)

    def check(self, arrays: Arrays, count: object) -> tuple[Arrays, float]:
        return {}, self._check_count(count)

    def outgoing(self, sites: Iterable[str]) -> dict[str, Arrays]:
        """Return first models for the sites that have none, and nothing for the others."""
        return {site: self._starts.get(site, {}) for site in sites}

    def models(self, sites: Iterable[str]) -> dict[str, Arrays]:
        return self.outgoing(sites)

    def average(self) -> Arrays:
        """Return the weighted mean of the last round's replies."""
        return self._average

    def consensus_distance(self) -> tuple[float, float]:
        """Return the distance of the last round's replies from their mean, before mixing."""
        return self._distance

    def add_sites(self, names: Collection[str]) -> None:
        super().add_sites(names)
        self._start_from_average(names)
        self._plan = None

    def transform(self, function: Callable[[Arrays], Arrays]) -> None:
        raise GossipError("With secure=True the models are at the sites, so transform cannot work.")
