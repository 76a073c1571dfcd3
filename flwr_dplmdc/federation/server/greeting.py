"""A study's first phase: who the sites are, and whether this is a study that was begun before."""

import hashlib
import json
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import asdict
from typing import Any

import networkx as nx
from flwr.app import RecordDict
from flwr.serverapp import Grid
from flwr_gossip import lay_topology
from flwr_gossip.topology import Topology

from flwr_dplmdc.errors import InputError
from flwr_dplmdc.federation import protocol
from flwr_dplmdc.federation.protocol import request
from flwr_dplmdc.federation.server.checkpoint import Checkpoint
from flwr_dplmdc.federation.server.roster import StudyRoster
from flwr_dplmdc.federation.settings import StudySettings
from flwr_dplmdc.tables.schema.site_profile import SiteProfile
from flwr_dplmdc.version import __version__

Greetings = dict[str, dict[str, str]]  # site -> its profile and its data's fingerprint


def greet(
    grid: Grid, settings: StudySettings, journal: Checkpoint
) -> tuple[StudyRoster, dict[str, SiteProfile], nx.Graph]:
    """Meet the sites, or those of the journal again. Return them, their profiles and the graph."""
    roster, graph = (_meet_again if journal.notes else _meet)(grid, settings, journal)
    greetings = journal.notes["greetings"]
    roster.fingerprints = {site: greeting["fingerprint"] for site, greeting in greetings.items()}
    roster.header |= {
        "study": settings.study,
        "study-id": journal.notes["id"],
        "method": settings.method,
    }
    return roster, {s: SiteProfile.from_json(g["profile"]) for s, g in greetings.items()}, graph


@contextmanager
def blaming_the_topology() -> Iterator[None]:
    """flwr_gossip refuses a graph with a plain ValueError, whose text is meant for the user."""
    try:
        yield
    except ValueError as error:
        raise InputError(str(error)) from None


def _meet(grid: Grid, settings: StudySettings, journal: Checkpoint) -> tuple[StudyRoster, nx.Graph]:
    with blaming_the_topology():
        Topology(settings.topology)  # before anyone is kept waiting
    roster = StudyRoster(grid, list(settings.sites), settings.num_sites, settings.round_timeout)
    question = {"version": __version__, "options": settings.options.to_json()}
    replies: Any = roster.greet(RecordDict({"config": request(protocol.GREET, question)})).contents
    greetings = {site: dict(reply["config"]) for site, reply in replies.items()}
    graph = _lay(settings, greetings)
    journal.notes |= {"id": _identity(settings, greetings, graph), "greetings": greetings}
    return roster, graph


def _meet_again(
    grid: Grid, settings: StudySettings, journal: Checkpoint
) -> tuple[StudyRoster, nx.Graph]:
    greetings, attendance = journal.notes["greetings"], journal.notes["attendance"]
    if set(settings.sites or greetings) != set(greetings) or settings.num_sites > len(greetings):
        raise journal.unusable(f"its sites are {', '.join(map(repr, greetings))}")
    graph = _lay(settings, greetings)
    if journal.notes["id"] != _identity(settings, greetings, graph):
        raise journal.unusable("it was written under other settings, or by another version")
    present = [site for site in greetings if site not in attendance["gone"]]
    roster = StudyRoster(grid, present, 0, settings.round_timeout)
    roster.restore(attendance)
    # A site that is still away is waited for again, and left behind if need be, like any other.
    roster.greet(allow_missing=True)
    return roster, graph


def _lay(settings: StudySettings, greetings: Greetings) -> nx.Graph:
    with blaming_the_topology():
        return lay_topology(settings.topology, greetings, settings.seed)


def _identity(settings: StudySettings, greetings: Greetings, graph: nx.Graph) -> str:
    """Digest all that decides the model. Two runs that share it are the same study."""
    facts = [
        __version__,
        settings.method,
        asdict(settings.for_method()),
        settings.seed,
        settings.max_rounds,
        settings.options.to_json(),
        sorted(graph.edges),
        greetings,
    ]
    return hashlib.sha256(json.dumps(facts, sort_keys=True, default=str).encode()).hexdigest()[:16]
