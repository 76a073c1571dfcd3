"""Who mixes with whom: named graphs, edge-list files, and the checks on them."""

from flwr_gossip.topology.schedule import (
    Topology,
    TopologyLike,
    describe_parts,
    in_natural_order,
    lay_topology,
    union,
)

__all__ = [
    "Topology",
    "TopologyLike",
    "describe_parts",
    "in_natural_order",
    "lay_topology",
    "union",
]
