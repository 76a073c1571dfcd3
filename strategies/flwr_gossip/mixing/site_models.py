"""Every site's model and the round that mixes them. It knows no messages, so both APIs share it."""

from collections.abc import Callable, Collection, Iterable, Mapping

import numpy as np

from flwr_gossip.errors import GossipError, listing
from flwr_gossip.mixing.correction import State
from flwr_gossip.mixing.layout import InvalidReply, Layout, flatten, layout_of
from flwr_gossip.mixing.mixer import Mixer, MixingOptions
from flwr_gossip.mixing.trimming import trimmed_mean
from flwr_gossip.nodes.in_flight import Failure
from flwr_gossip.records import Arrays
from flwr_gossip.topology import describe_parts

# A site that has missed this many of its rounds in a row holds an old model, which would spoil
# the network's average. It keeps its place and counts again as soon as it replies.
STALE_AFTER = 10


class SiteModels:
    """The sites' models, stacked by array name as (sites, parameters), with the rule's state."""

    def __init__(
        self, mixer: Mixer, layout: Layout, states: dict[str, State], tallies: Arrays, n_rounds: int
    ) -> None:
        self.options = mixer.options
        self.rule = self.options.rule
        self.layout, self.states, self.n_rounds = layout, states, n_rounds
        # Each site's examples (0 until it replies), rounds missed in a row, and push-sum density.
        self.tallies = tallies
        self._lay(mixer)

    @classmethod
    def starting_from(cls, options: MixingOptions, starts: Mapping[str, Arrays]) -> "SiteModels":
        """Lay the options over the sites that ``starts`` names, each with its first model."""
        mixer = Mixer(options, list(starts))
        layout = layout_of(starts[mixer.sites[0]])
        try:
            flats = [flatten(layout, starts[site]) for site in mixer.sites]
        except InvalidReply as error:
            raise ValueError(f"The initial model cannot be used: {error}.") from None
        states = {
            key: options.rule.begin(np.stack([flat[key] for flat in flats])) for key in layout
        }
        return cls(mixer, layout, states, new_tallies(len(flats)), n_rounds=0)

    def _lay(self, mixer: Mixer) -> None:
        self.mixer, self.sites = mixer, mixer.sites
        self._row_of = {site: row for row, site in enumerate(self.sites)}

    @property
    def spectral_gap(self) -> float:
        return self.mixer.spectral_gap(self.tallies["counts"])

    @property
    def stale_sites(self) -> list[str]:
        return [self.sites[row] for row in np.flatnonzero(self.tallies["missed"] >= STALE_AFTER)]

    @property
    def uncounted_sites(self) -> list[str]:
        """The sites that have no share in the average."""
        return [self.sites[row] for row in np.flatnonzero(self._shares() == 0)]

    def outgoing(self, sites: Iterable[str]) -> dict[str, Arrays]:
        """Return the arrays that each of these sites trains on."""
        stacks = {
            prefix + key: slot.present(stack)
            for key, slot in self.layout.items()
            for prefix, stack in slot.rule(self.rule).outgoing(self.states[key]).items()
        }
        # The plain keys come first, where a client that takes a list expects them.
        return self._split({**{key: stacks[key] for key in self.layout}, **stacks}, sites)

    def models(self, sites: Iterable[str]) -> dict[str, Arrays]:
        """Return these sites' models."""
        stacks = {k: slot.present(self.states[k]["model"]) for k, slot in self.layout.items()}
        return self._split(stacks, sites)

    def _split(self, stacks: Arrays, sites: Iterable[str]) -> dict[str, Arrays]:
        return {
            s: {key: stack[self._row_of[s], ...] for key, stack in stacks.items()} for s in sites
        }

    def check(self, arrays: Arrays, count: object) -> tuple[Arrays, float]:
        """Return a reply as ``advance`` takes it, or raise InvalidReply."""
        return flatten(self.layout, arrays), self._check_count(count)

    def _check_count(self, count: object) -> float:
        if not self.options.weighted or self.options.trim:
            return 1.0
        if not isinstance(count, int | float) or not 0 <= count < 2**63:
            raise InvalidReply("its number of examples is missing, negative or not a number")
        if count == 0 and (self.rule.balanced or self.options.topology.is_directed):
            raise InvalidReply("it has no examples, and this method divides by their number")
        return float(count)

    def advance(
        self, replies: Mapping[str, tuple[Arrays, float]], failed: Collection[str]
    ) -> dict[str, Failure]:
        """Mix the checked replies, and return the sites that dropped out while they were mixed.

        All other sites keep their state.
        """
        self.tallies["missed"][[self._row_of[site] for site in failed]] += 1
        if replies:
            self._mix(dict(sorted(replies.items())))
        self.n_rounds += 1
        return {}

    def _mix(self, replies: dict[str, tuple[Arrays, float]]) -> None:
        rows = np.array([self._row_of[site] for site in replies])
        everyone = len(rows) == len(self.sites)
        counts, density = self.tallies["counts"], self.tallies["density"]
        self._recount(rows, np.array([count for _, count in replies.values()]))
        mix, density_after = self.mixer.plan(self.n_rounds, rows, counts, density)
        for key, state in self.states.items():
            before = state if everyone else {part: stack[rows] for part, stack in state.items()}
            stacked = np.stack([arrays[key] for arrays, _ in replies.values()])
            if self.options.topology.is_directed and not self.layout[key].is_whole:
                excess = (1 / density[rows, None] - 1).astype(stacked.dtype)
                stacked += excess * (stacked - before["model"])
            for part, stack in (
                self.layout[key].rule(self.rule).update(before, stacked, mix).items()
            ):
                if everyone:
                    state[part] = stack
                else:
                    # A rule may return one array for two parts.
                    state[part] = state[part].copy()
                    state[part][rows] = stack
        density[rows] = density_after
        self.tallies["missed"][rows] = 0

    def _recount(self, rows: np.ndarray, reported: np.ndarray) -> None:
        """Take the sites' new numbers of examples, keeping the balanced sums at zero."""
        counts = self.tallies["counts"]
        if not np.array_equal(counts[rows], reported):
            for state in self.states.values():
                for part in self.rule.balanced:
                    state[part][rows] *= (counts[rows] / reported)[:, None]
            counts[rows] = reported

    def _shares(self) -> np.ndarray:
        """Each site's weight in the network's mean."""
        mass = self.tallies["counts"] * self.tallies["density"]
        current = mass * (self.tallies["missed"] < STALE_AFTER)
        chosen = current if current.any() else mass if mass.any() else np.ones(len(mass))
        return chosen / chosen.sum()

    def _mean(self, models: np.ndarray, shares: np.ndarray) -> np.ndarray:
        if self.options.trim:
            counted = models[shares > 0]
            return trimmed_mean(counted, min(self.options.trim, (len(counted) - 1) // 2))
        return np.einsum("s,sp->p", shares.astype(models.real.dtype), models)

    def average(self) -> Arrays:
        """Return the weighted mean of the sites' models; under ``trim``, their trimmed mean."""
        shares = self._shares()
        return {
            key: slot.present(self._mean(self.states[key]["model"], shares))
            for key, slot in self.layout.items()
        }

    def consensus_distance(self) -> tuple[float, float]:
        """Return the sites' root-mean-square distance from their mean, and that over its norm."""
        shares, spread, size = self._shares(), 0.0, 0.0
        for key, slot in self.layout.items():
            if not slot.is_whole:
                models = self.states[key]["model"]
                mean = self._mean(models, shares)
                apart = models - mean
                with np.errstate(over="ignore", invalid="ignore"):
                    spread += float(shares @ np.vecdot(apart, apart).real)
                    size += float(np.vecdot(mean, mean).real)
        relative = (spread / size) ** 0.5 if size else float("inf") if spread else 0.0
        return spread**0.5, relative

    def transform(self, function: Callable[[Arrays], Arrays]) -> None:
        """Apply a linear map to every site's arrays and to each part of the rule's state."""
        states: dict[str, State] = {}
        for part in next(iter(self.states.values())):
            stacks = {k: slot.present(self.states[k][part]) for k, slot in self.layout.items()}
            mapped = [function(arrays) for arrays in self._split(stacks, self.sites).values()]
            layout = layout_of(mapped[0])
            flats = [flatten(layout, arrays) for arrays in mapped]
            for key in layout:
                states.setdefault(key, {})[part] = np.stack([flat[key] for flat in flats])
        self.layout, self.states = layout, states

    def rename(self, names: Collection[str]) -> None:
        """Replace the sites, which must all still hold the same first model, by these."""
        self._lay(Mixer(self.options, list(names)))
        for state in self.states.values():
            state.update(self.rule.begin(np.tile(state["model"][0], (len(names), 1))))
        self.tallies = new_tallies(len(names))

    def add_sites(self, names: Collection[str]) -> None:
        """Lay the topology anew with these sites too. They start from the network's mean."""
        shares, before = self._shares(), self.sites
        self._lay(Mixer(self.options, [*self.mixer.laid_over, *names], self.mixer.removed))
        order = np.argsort([self._row_of[site] for site in (*before, *names)])

        def extend(old: Arrays, new: Arrays) -> Arrays:
            return {part: np.concatenate([old[part], new[part]])[order] for part in old}

        for key, state in self.states.items():
            starts = np.tile(self._mean(state["model"], shares), (len(names), 1))
            self.states[key] = extend(state, self.rule.begin(starts))
        self.tallies = extend(self.tallies, new_tallies(len(names)))

    def remove_site(self, name: str) -> None:
        """Drop a site for good, handing the rule's balanced state to its neighbours."""
        if name not in self._row_of:
            raise ValueError(f"There is no site named {name!r} to remove.")
        self.require_connected_without([name])
        try:
            mixer = Mixer(self.options, self.mixer.laid_over, [*self.mixer.removed, name])
        except ValueError as error:
            raise GossipError(f"The run cannot go on without {name!r}. {error}") from None
        row, counts = self._row_of[name], self.tallies["counts"]
        # Only a site that has replied has a count to scale its part by.
        counted = [site for site in mixer.sites if counts[self._row_of[site]] > 0]
        neighbours = [site for site in counted if self.mixer.graph.has_edge(name, site)]
        heirs = [self._row_of[site] for site in neighbours or counted]
        for state in self.states.values():
            for part in self.rule.balanced:
                if heirs:
                    state[part][heirs] += state[part][row] * float(
                        counts[row] / counts[heirs].sum()
                    )
                else:
                    state[part][:] = 0
        for stacks in (*self.states.values(), self.tallies):
            stacks.update({part: np.delete(stack, row, axis=0) for part, stack in stacks.items()})
        self._lay(mixer)

    def require_connected_without(self, names: Collection[str]) -> None:
        """Raise GossipError, naming the parts, if the other sites cannot reach each other."""
        rest = self.mixer.graph.subgraph(set(self.sites) - set(names))
        if not rest:
            raise GossipError(f"Without {listing(names)} no site is left.")
        if not self.options.topology.is_isolated and (parts := describe_parts(rest)):
            raise GossipError(f"Without {listing(names)} the graph splits: {parts}.")


def new_tallies(n_sites: int) -> Arrays:
    return {
        "counts": np.zeros(n_sites),
        "missed": np.zeros(n_sites, dtype=int),
        "density": np.ones(n_sites),
    }
