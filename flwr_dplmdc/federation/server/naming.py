"""The vote on which classes and categories may be named, and the schema that it ends in."""

import json
from dataclasses import replace

from flwr_gossip.secure.masks import Sum

from flwr_dplmdc.errors import InputError
from flwr_dplmdc.federation import multiset, tasks
from flwr_dplmdc.federation.protocol import WHOLE
from flwr_dplmdc.federation.server.exchanges import Exchanges, Outcome, Restart
from flwr_dplmdc.federation.server.network import Network
from flwr_dplmdc.tables.schema.agreement import Negotiation
from flwr_dplmdc.tables.schema.definition import Schema
from flwr_dplmdc.tables.schema.naming import (
    Ballot,
    passed_motions,
    plan_ballots,
    read_announcements,
)
from flwr_dplmdc.tables.schema.options import TableOptions

_TOO_MANY = (
    "The sites hold too many distinct categories to compare. Ignore the columns that are "
    "identifiers or free text."
)


def agree_schema(
    network: Network, greeting: tasks.Greeting, options: TableOptions
) -> tuple[Schema, list[str]]:
    """Return the schema and its notes, or raise a DisagreementError with every obstacle."""
    exchanges = network.exchanges
    profiles = {site: exchanges.members.profiles[site] for site in network.rows}
    negotiation = Negotiation(profiles, options)
    negotiation.raise_problems()
    ballots = plan_ballots(profiles)
    voters = [[site for site in profiles if site != ballot.counter] for ballot in ballots]
    naming = tasks.Naming(
        vars(greeting),
        negotiation.to_name,
        [{"ballot": vars(b), "dealer": own[0]} for b, own in zip(ballots, voters, strict=True)],
        attempt=str(len(exchanges.traffic.rounds)),
        n_cells=0,
        passed=[],
        is_alone=len(profiles) == 1,
    )
    if ballots:
        naming = replace(naming, passed=_vote(exchanges, naming, ballots, voters))
    for n_cells in multiset.SIZES:
        total = network.ask_total(tasks.ANNOUNCE, replace(naming, n_cells=n_cells))
        if (found := multiset.decode(total["names"])) is not None:
            n_sites = {text: n_holders for text, (n_holders, _) in found.items()}
            schema = negotiation.conclude(read_announcements(n_sites, len(naming.columns)))
            negotiation.raise_problems()
            return schema, negotiation.notes
    raise InputError(_TOO_MANY)


def _vote(
    exchanges: Exchanges, naming: tasks.Naming, ballots: list[Ballot], voters: list[list[str]]
) -> list[list[str]]:
    """Return the hashes that pass each ballot. The server never learns a key."""
    keys = [
        Sum(f"{tasks.KEY}{i}", {dealer: 1.0}, site, WHOLE)
        for i, (dealer, *others) in enumerate(voters)
        for site in others
    ]
    dealers = {own[0] for own in voters}
    _require_all(exchanges.ask(tasks.DEAL_KEYS, naming, sums=keys, only=dealers))
    votes = [
        Sum(f"{tasks.VOTES}{i}", dict.fromkeys(own, 1.0), ballot.counter, WHOLE)
        for i, (ballot, own) in enumerate(zip(ballots, voters, strict=True))
    ]
    counters = [ballot.counter for ballot in ballots if ballot.counter is not None]
    for n_cells in multiset.SIZES:
        asked = replace(naming, n_cells=n_cells)
        _require_all(exchanges.ask(tasks.VOTE, asked, sums=votes))
        counted = _require_all(exchanges.ask(tasks.COUNT_VOTES, asked, only=counters))
        passed = [
            passed_motions(multiset.decode(counted.opened[sum_.label]["table"]))
            if sum_.recipient is None
            else json.loads(counted.texts[sum_.recipient]["passed"])
            for sum_ in votes
        ]
        if None not in passed:
            return [hashes or [] for hashes in passed]
    raise InputError(_TOO_MANY)


def _require_all(outcome: Outcome) -> Outcome:
    """A vote without one of its sites is held again, under new keys."""
    if outcome.gone or outcome.lost_state:
        raise Restart
    return outcome
