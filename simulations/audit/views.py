"""Runs a study, and keeps what the server and one site see of it."""

from contextlib import ExitStack, nullcontext
from dataclasses import dataclass, field
from typing import Any
from unittest.mock import patch

import numpy as np
from flwr.app import RecordDict
from flwr_gossip.npz import Arrays
from flwr_gossip.secure import protocol
from flwr_gossip.secure.server import MaskedSums

from flwr_dplmdc.federation.client import numpy_client, rows
from flwr_dplmdc.federation.engines.local import run_local_study
from flwr_dplmdc.federation.protocol import REAL, TOTAL
from flwr_dplmdc.federation.rules import Rules
from flwr_dplmdc.federation.server.results import StudyResult
from flwr_dplmdc.federation.settings import StudySettings
from flwr_dplmdc.learning.features import maps_from_arrays
from flwr_dplmdc.learning.scaling import Scaling
from flwr_dplmdc.tables.reading import table_from_arrays
from simulations.unmasked import without_masks

CURIOUS = "0"  # the site whose view is kept


@dataclass(eq=False)
class Sums:
    """One task's sums over some of the rows, and who can read them."""

    arrays: Arrays
    n_rows: int
    readers: set[str]


@dataclass(eq=False)
class Record:
    """By task: the request's arrays, the total, each site's reply, and the curious site's part."""

    n_rows: dict[str, int]
    requests: dict[str, Arrays] = field(default_factory=dict)
    totals: dict[str, Arrays] = field(default_factory=dict)
    replies: dict[str, dict[str, Arrays]] = field(default_factory=dict)
    own: dict[str, Arrays] = field(default_factory=dict)
    blurred: dict[str, np.ndarray] = field(default_factory=dict)  # which no party is sent
    scaling: Scaling = field(init=False)

    def seen(self, task: str) -> list[Sums]:
        """Return all that the server or the curious site can read of a task.

        The site is taken to know the total, though it is sent only what follows from it. The server
        reads every reply as if it had no masks.
        """
        total, n_rows = self.totals[task], sum(self.n_rows.values())
        others = {name: values - self.own[task][name] for name, values in total.items()}
        return [
            Sums(total, n_rows, {"server", "site"}),
            Sums(others, n_rows - self.n_rows[CURIOUS], {"site"}),
            *(Sums(own, self.n_rows[site], {"server"}) for site, own in self.replies[task].items()),
        ]


def run(
    features: np.ndarray,
    labels: np.ndarray,
    sites: np.ndarray,
    is_protected: bool,
    n_rounds: int = 1,
    pins: dict[str, Any] | None = None,
) -> StudyResult:
    """Run a study. Unless it ``is_protected``, it has no masks, noise or minimum counts."""
    tables = {
        str(s): table_from_arrays(features[sites == s], labels[sites == s]) for s in set(sites)
    }
    settings = StudySettings(max_rounds=n_rounds, method_settings=pins or {})
    rules = Rules() if is_protected else Rules(min_count=1, noise=0)
    with nullcontext() if is_protected else without_masks():
        return run_local_study(tables, settings, rules=rules)


def watch(
    features: np.ndarray, labels: np.ndarray, sites: np.ndarray, is_protected: bool
) -> Record:
    record = Record({str(site): int(n_rows) for site, n_rows in enumerate(np.bincount(sites))})
    tasks: list[str] = []
    answer, read, exchange = numpy_client.answer, MaskedSums._read, MaskedSums.exchange

    def answering(work: Any, name: str, settings: str, arrays: Arrays) -> Any:
        task, reply = answer(work, name, settings, arrays)
        if work.site.name == CURIOUS:
            record.requests[name], record.own[name] = arrays, reply  # type: ignore[assignment]
        if name == "describe":
            record.blurred[work.site.name] = rows.blurred_rows(work).features
        return task, reply

    def reading(self: MaskedSums, replies: Any) -> Any:
        answers = read(self, replies)
        if tasks and tasks[-1] in ("describe", "measure maps"):
            record.replies[tasks[-1]] = {
                site: protocol.from_vector(REAL.decode(words), header.shapes[TOTAL])
                for site, (header, (words,)) in answers.items()
            }
        return answers

    def exchanging(self: MaskedSums, contents: dict[str, RecordDict], *args: Any, **kw: Any) -> Any:
        tasks.append(str(contents[CURIOUS]["config"]["task"]))
        done = exchange(self, contents, *args, **kw)
        for number, opened in done.opened.items():
            record.totals[tasks[number - 1]] = opened.get(TOTAL, {})
        return done

    with ExitStack() as patches:
        patches.enter_context(patch.object(numpy_client, "answer", answering))
        patches.enter_context(patch.multiple(MaskedSums, _read=reading, exchange=exchanging))
        run(features, labels, sites, is_protected)
    record.scaling = maps_from_arrays(record.requests["measure maps"])[1]
    return record
