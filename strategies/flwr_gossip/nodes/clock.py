"""The time by which deadlines are kept."""

import time


class Clock:
    """Real time. A grid with a ``clock`` attribute, such as LocalGrid, supplies its own."""

    # Listing the nodes is a request to the SuperLink, and they come and go slowly.
    look_interval = 0.5
    # A SuperLink fails on a message that expires while it is being pushed.
    shortest_ttl = 10.0

    def now(self) -> float:
        return time.monotonic()

    def pause(self, since: float, deadline: float) -> None:
        """Wait before polling again: briefly in a quick round, and longer in a slow one."""
        now = self.now()
        time.sleep(max(0.0, min(max((now - since) / 20, 0.005), 0.25, deadline - now)))
