"""Which node speaks for which site, as nodes come, go and restart under new ids."""

from collections.abc import Set

from flwr_gossip.errors import logger


class Directory:
    """Site names and node ids.

    A killed node stays listed for up to a minute, so a second node that claims its name may be its
    restart or a misconfigured twin. The claimant takes over only when the first node is gone or
    has missed a deadline, and is turned away if the first node goes on answering.
    """

    def __init__(self) -> None:
        self.node_of: dict[str, int] = {}
        self.name_of: dict[int, str] = {}
        self._claimant_of: dict[str, int] = {}
        self._silent: set[int] = set()

    def record(self, node: int, name: str) -> None:
        """Note that a node gave this name."""
        self.name_of[node] = name
        if self.node_of.setdefault(name, node) != node:
            self._claimant_of[name] = node

    def reach(self, name: str, online: Set[int]) -> int | None:
        """Return the connected node that speaks for a site, if there is one."""
        node = self.node_of.get(name)
        if self._claimant_of.get(name) in online and (node not in online or node in self._silent):
            node = self.node_of[name] = self._claimant_of.pop(name)
            logger.info("Site %r has rejoined as node %d", name, node)
        return node if node in online else None

    def contested(self) -> set[str]:
        """Return the names that a second node claims."""
        return set(self._claimant_of)

    def note_silence(self, node: int) -> None:
        self._silent.add(node)

    def note_answer(self, node: int, was_contested: bool) -> None:
        """Note a reply; ``was_contested`` if the name had a claimant before the message left."""
        self._silent.discard(node)
        name = self.name_of[node]
        if was_contested and name in self._claimant_of:
            twin = self._claimant_of.pop(name)
            logger.warning("Node %d is left out: node %d is already site %r", twin, node, name)
