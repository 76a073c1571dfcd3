"""How values move along a graph in one round, among the sites that replied."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import partial
from typing import TypeVar, cast

import networkx as nx
import numpy as np
from scipy import sparse

from flwr_gossip.errors import listing
from flwr_gossip.mixing import push_sum, weights
from flwr_gossip.mixing.chebyshev import chebyshev_hops
from flwr_gossip.mixing.correction import Correction, Mix
from flwr_gossip.mixing.trimming import trimmed_hop
from flwr_gossip.secure.site_model import RULES
from flwr_gossip.topology import Topology, in_natural_order, union

T = TypeVar("T")
_UNWEIGHTED = "Pass weighted_by_key=None (in the legacy API, weighted=False)."


@dataclass(frozen=True, eq=False)
class MixingOptions:
    """The choices that define a gossip method. Those that are wrong together are refused."""

    topology: Topology
    weights: str | np.ndarray = "metropolis"
    hops: int = 1
    chebyshev: bool = False
    trim: int = 0
    correction: Correction | None = None
    weighted: bool = True
    secure: bool = False

    def __post_init__(self) -> None:
        if not isinstance(self.weights, str):
            object.__setattr__(self, "weights", weights.check_matrix(self.weights))
        elif self.weights not in ("metropolis", "lazy"):
            raise ValueError(f"weights is 'metropolis', 'lazy' or a matrix, not {self.weights!r}.")
        for name, value, least in (("hops", self.hops, 1), ("trim", self.trim, 0)):
            if not isinstance(value, int | np.integer) or value < least:
                raise ValueError(f"{name} is a whole number from {least} up, not {value!r}.")
        if not isinstance(self.correction, Correction | None):
            raise ValueError(f"correction is such as ExactDiffusion(), not {self.correction!r}.")
        for is_wrong, reason in self._conflicts():
            if is_wrong:
                raise ValueError(reason)

    @property
    def rule(self) -> Correction:
        return self.correction or Correction()

    def _conflicts(self) -> list[tuple[bool, str]]:
        is_matrix = not isinstance(self.weights, str)
        has_weights = is_matrix or self.weights != "metropolis"
        is_fixed = not (self.topology.is_directed or self.topology.is_varying)
        return [
            (
                self.secure and self.trim > 0,
                "secure=True cannot be combined with trim, which needs each site's values.",
            ),
            (
                self.secure and self.topology.is_directed,
                "secure=True cannot be combined with a directed graph: push-sum rescales each "
                "site's update at the server.",
            ),
            (
                self.secure and type(self.rule) not in RULES.values(),
                f"secure=True cannot be combined with the correction {type(self.rule).__name__}: "
                "the sites run the correction, and know only ExactDiffusion and ConsensusADMM.",
            ),
            (
                self.correction is not None and not is_fixed,
                "A correction needs one fixed, undirected graph; on others it can diverge.",
            ),
            (
                self.chebyshev and not is_fixed,
                "Chebyshev acceleration needs the real spectrum of one fixed, undirected graph.",
            ),
            (
                self.chebyshev and self.hops < 2,
                "Chebyshev acceleration needs at least 2 hops a round.",
            ),
            (
                is_matrix and not is_fixed,
                "A matrix of weights describes one fixed, undirected graph.",
            ),
            (
                self.topology.is_directed and (has_weights or self.trim > 0),
                "A directed graph mixes by push-sum, which takes neither weights nor trim.",
            ),
            (
                self.trim > 0 and (has_weights or self.chebyshev or self.correction is not None),
                "A trimmed mean is not linear and does not keep the mean, so it takes no weights, "
                "Chebyshev acceleration or correction.",
            ),
            (
                is_matrix and self.weighted,
                "A matrix of weights counts all sites alike. " + _UNWEIGHTED,
            ),
            (
                self.weighted and not self.rule.allows_weighting,
                f"{type(self.correction).__name__} would count each site's size twice and reach "
                "the wrong model. " + _UNWEIGHTED,
            ),
        ]


class Mixer:
    """Mixing options laid over sites. Sites are the rows of every array, sorted by name."""

    def __init__(
        self, options: MixingOptions, laid_over: Sequence[str], removed: Sequence[str] = ()
    ):
        self.options = options
        self.laid_over, self.removed = tuple(sorted(laid_over)), tuple(sorted(removed))
        self.sites = tuple(sorted(set(laid_over) - set(removed)))
        schedule = options.topology.lay(laid_over)
        if removed:
            schedule = [graph.subgraph(self.sites).copy() for graph in schedule]
        self.graph = union(schedule)
        self._schedule = [
            nx.to_scipy_sparse_array(graph, self.sites, dtype=float, weight=None)
            for graph in schedule
        ]
        self._memory: dict[str, tuple[bytes, object]] = {}
        if not isinstance(options.weights, str):
            self._given = self._place(options.weights)
        if options.trim:
            self._require_neighbours(2 * options.trim)

    def _place(self, matrix: np.ndarray) -> np.ndarray:
        if len(matrix) != len(self.laid_over):
            raise ValueError(
                f"The weights have {len(matrix)} rows for {len(self.laid_over)} sites."
            )
        row_of = {name: row for row, name in enumerate(in_natural_order(self.laid_over))}
        rows = [row_of[name] for name in self.sites]
        placed = matrix[np.ix_(rows, rows)]
        for a, b in np.argwhere(np.triu(placed, 1) > self._schedule[0].toarray())[:1]:
            raise ValueError(
                f"The weights join {self.sites[a]!r} and {self.sites[b]!r}; the graph does not. "
                "Their rows follow the sites' sorted names."
            )
        return placed

    def _require_neighbours(self, least: int) -> None:
        fewest = np.min([adjacency.sum(axis=1) for adjacency in self._schedule], axis=0)
        if lonely := [self.sites[row] for row in np.flatnonzero(fewest < least)]:
            raise ValueError(
                f"The graph is too sparse for trim={self.options.trim}: every site needs {least} "
                f"neighbours, and these have fewer: {listing(lonely)}."
            )

    def plan(
        self, round_index: int, rows: np.ndarray, counts: np.ndarray, density: np.ndarray
    ) -> tuple[Mix, np.ndarray]:
        """Return the round's mix for the sites in ``rows``, and their push-sum density after it."""
        turn = round_index % len(self._schedule)
        options, density = self.options, density[rows]
        if options.trim:
            hop = partial(trimmed_hop, self._adjacency(turn, rows), trim=options.trim)
            return partial(_in_turn, [hop] * options.hops), density
        if options.topology.is_directed:
            adjacency, hops = self._adjacency(turn, rows), []
            for _ in range(options.hops):
                pushed, density = push_sum.push(adjacency, counts[rows], density)
                hops.append(partial(_hop, pushed))
            return partial(_in_turn, hops), density
        key = np.concatenate([[turn], rows, counts[rows]])
        matrix = self._remember("weights", key, lambda: self._weights(turn, rows, counts))
        if not options.chebyshev:
            return partial(_in_turn, [partial(_hop, matrix)] * options.hops), density
        second = self._remember("second", counts, lambda: self._second_eigenvalue(counts))
        return lambda x: chebyshev_hops(_like(matrix, x), x, options.hops, second), density

    def spectral_gap(self, counts: np.ndarray) -> float:
        """1 - |λ₂| of one hop when every site replies."""
        directed = self.options.topology.is_directed
        return self._remember(
            "gap", counts, lambda: weights.spectral_gap(self._dense(counts), not directed)
        )

    def _second_eigenvalue(self, counts: np.ndarray) -> float:
        return float(weights.eigenvalues(self._dense(counts)[0])[-2:][0])

    def _dense(self, counts: np.ndarray) -> list[np.ndarray]:
        if self.options.topology.is_directed:
            return [push_sum.shares(adjacency).toarray() for adjacency in self._schedule]
        known = counts > 0
        counts = np.where(known, counts, counts[known].mean() if known.any() else 1.0)
        rows = np.arange(len(self.sites))
        return [self._weights(turn, rows, counts).toarray() for turn in range(len(self._schedule))]

    def _adjacency(self, turn: int, rows: np.ndarray) -> sparse.csr_array:
        adjacency = self._schedule[turn]
        return adjacency if len(rows) == len(self.sites) else adjacency[rows][:, rows]

    def _weights(self, turn: int, rows: np.ndarray, counts: np.ndarray) -> sparse.csr_array:
        adjacency = self._adjacency(turn, rows)
        if not isinstance(self.options.weights, str):
            return weights.restrict(self._given[np.ix_(rows, rows)], adjacency)
        matrix = weights.metropolis(adjacency, counts[rows])
        return weights.lazy(matrix) if self.options.weights == "lazy" else matrix

    def _remember(self, name: str, key: np.ndarray, compute: Callable[[], T]) -> T:
        """Most rounds have the same sites and counts as the one before."""
        if name not in self._memory or self._memory[name][0] != key.tobytes():
            self._memory[name] = (key.tobytes(), compute())
        return cast(T, self._memory[name][1])


def _like(matrix: sparse.csr_array, values: np.ndarray) -> sparse.csr_array:
    return matrix.astype(values.real.dtype, copy=False)


def _hop(matrix: sparse.csr_array, values: np.ndarray) -> np.ndarray:
    return _like(matrix, values) @ values


def _in_turn(hops: Sequence[Mix], values: np.ndarray) -> np.ndarray:
    for hop in hops:
        values = hop(values)
    return values
