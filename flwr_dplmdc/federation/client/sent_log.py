"""A site's own record of what it has sent."""

from datetime import datetime
from pathlib import Path

from flwr.app import ConfigRecord, Message
from flwr_gossip.records import count_bytes

from flwr_dplmdc.federation import tasks
from flwr_dplmdc.federation.methods import load_half
from flwr_dplmdc.federation.protocol import Header, Task
from flwr_dplmdc.text import printable

SENT_FILE = "sent.log"


def tasks_of(method: str) -> list[Task]:
    """Return, in their order, the tasks by which anything leaves a site."""
    return [*tasks.TASKS, *load_half(method, "tasks").TASKS]


def log_reply(path: Path, task_name: str, header: Header, reply: Message) -> None:
    """Add a reply, before it leaves. Whatever the server can read of it is given in full."""
    when = datetime.now().astimezone().isoformat(" ", "seconds")
    if reply.has_error():
        lines = [f"{when}  {task_name}: an error", f"  in the clear: {reply.error.reason}"]
    else:
        lines = [f"{when}  {task_name or 'name'}: {count_bytes(reply.content):,} bytes"]
        for task in tasks_of(header.about["method"]) if header.about else ():
            if task.name == task_name:
                lines += [f"  to {release.to.value}: {release.what}" for release in task.releases]
        texts = reply.content.config_records.get("config", ConfigRecord())
        lines += [f"  in the clear, {name}: {text!s}" for name, text in texts.items()]
    path.parent.mkdir(parents=True, exist_ok=True)
    with path.open("a", encoding="utf-8") as file:
        file.writelines(f"{printable(line)}\n" for line in lines)
