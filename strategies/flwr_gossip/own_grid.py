"""What a Grid needs when it runs outside Flower's own runtime."""

from flwr.app import Message, RecordDict
from flwr.common.constant import SUPERLINK_NODE_ID
from flwr.serverapp import Grid
from flwr.supercore.run import Run
from flwr.supercore.task_identity import TaskIdentity


class OwnGrid(Grid):
    """A Grid with one run, whose messages can be made in this process."""

    def __init__(self) -> None:
        claim_task_identity()
        self._run = Run.create_empty(TaskIdentity.run_id)

    def set_run(self, run: Run) -> None:
        self._run = run

    @property
    def run(self) -> Run:
        return self._run

    def create_message(
        self,
        content: RecordDict,
        message_type: str,
        dst_node_id: int,
        group_id: str,
        ttl: float | None = None,
    ) -> Message:
        return Message(content, dst_node_id, message_type, ttl=ttl, group_id=group_id)


def set_message_id(message: Message, id_: str) -> str:
    """As in Flower's own grids: the id has no setter."""
    message.metadata.__dict__["_message_id"] = id_
    return id_


def claim_task_identity() -> None:
    """``Message(...)`` reads the identity that Flower's runtime sets. Outside one, set our own."""
    for name, value in (("task_id", 1), ("run_id", 1), ("node_id", SUPERLINK_NODE_ID)):
        try:
            getattr(TaskIdentity, name)
        except RuntimeError:
            setattr(TaskIdentity, name, value)
