"""A study's first phase: who the sites are, and whether this is a study that was begun before."""

import hashlib
import json
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace

from flwr_gossip.topology import Topology, union

from flwr_dplmdc.errors import InputError
from flwr_dplmdc.federation import tasks
from flwr_dplmdc.federation.server.exchanges import Exchanges
from flwr_dplmdc.federation.server.membership import Membership
from flwr_dplmdc.federation.settings import StudySettings
from flwr_dplmdc.tables.schema.site_profile import SiteProfile
from flwr_dplmdc.version import __version__


def greet(exchanges: Exchanges, settings: StudySettings) -> tasks.Greeting:
    """Meet the sites, or those of the checkpoint again, and return what they were asked."""
    topology, checkpoint = checked_topology(settings), exchanges.checkpoint
    greeting = tasks.Greeting(__version__, settings.options.to_json(), known=[])
    profiles = _profiles(exchanges.greet(greeting).texts)
    if checkpoint.is_kept and (
        set(settings.sites or profiles) != set(profiles) or settings.num_sites > len(profiles)
    ):
        raise checkpoint.unusable(f"its sites are {', '.join(map(repr, profiles))}")
    with blaming_the_user():
        exchanges.members = Membership(profiles, union(topology.lay(profiles)))
    identity = _identity(settings, exchanges)
    if checkpoint.notes.setdefault("id", identity) != identity:
        raise checkpoint.unusable("it was written under other settings, or by another version")

    # A site without a label column cannot tell whether its first row is a header. It has named no
    # column, and now names those that it shares with the others.
    known = {column.name for p in profiles.values() if p.labels for column in p.features}
    unproven = [site for site, profile in profiles.items() if not profile.labels]
    greeting = replace(greeting, known=sorted(known))
    while known and (unproven := [site for site in unproven if site in exchanges.members.rows]):
        texts = exchanges.ask(tasks.GREET, greeting, only=unproven).texts
        profiles |= _profiles(texts)
        unproven = [site for site in unproven if site not in texts]
    return greeting


def checked_topology(settings: StudySettings) -> Topology:
    with blaming_the_user():
        topology = Topology(settings.topology, settings.seed)
    if topology.is_directed:
        raise InputError(
            "A study needs an undirected graph as its topology, such as 'ring': a directed one "
            "mixes by push-sum, which needs each site's update at the server."
        )
    return topology


@contextmanager
def blaming_the_user() -> Iterator[None]:
    """flwr_gossip refuses a graph or an address with a ValueError meant for the user."""
    try:
        yield
    except ValueError as error:
        raise InputError(str(error)) from None


def digest(*facts: object) -> str:
    return hashlib.sha256(json.dumps(facts, sort_keys=True).encode()).hexdigest()[:16]


def _profiles(texts: dict[str, dict[str, str]]) -> dict[str, SiteProfile]:
    return {site: SiteProfile.from_json(texts[site]["profile"]) for site in sorted(texts)}


def _identity(settings: StudySettings, exchanges: Exchanges) -> str:
    """Digest all that decides the model, beside the sites' rows."""
    members = exchanges.members
    return digest(
        __version__,
        exchanges.header.variant,
        settings.max_rounds,
        settings.options.to_json(),
        sorted(members.graph.edges),
        {site: profile.to_json() for site, profile in members.profiles.items()},
    )
