"""The site that a Flower node stands for, by its node config.

A node with a ``site`` or ``data`` of its own takes every path and minimum from there, and none
from the run config, which the server writes.
"""

from functools import lru_cache
from pathlib import Path

from flwr.app import Context
from flwr_gossip import PublicError
from flwr_gossip.mod import configured_name
from flwr_gossip.secure.site import minimum

from flwr_dplmdc.federation.client.site import SimulatedNode, Site
from flwr_dplmdc.federation.client.sources import DemoSource, FileSource, Source, TableSource
from flwr_dplmdc.federation.rules import Rules
from flwr_dplmdc.federation.site_files import site_files
from flwr_dplmdc.tables.errors import TableError


def site_name(context: Context) -> str:
    return _simulated_site(context).name if _n_simulated(context) else _own_name(context)


def site_of(context: Context) -> Site:
    return _simulated_site(context) if _n_simulated(context) else _own_site(context)


def _n_simulated(context: Context) -> int:
    """Return how many nodes the simulation has, or 0 for a node with a site of its own."""
    config = context.node_config
    if "site" in config or "data" in config or "partition-id" not in config:
        return 0
    return int(config.get("num-partitions", 0))


def _own_name(context: Context) -> str:
    config = context.node_config
    if "site" not in config and "data" in config:
        return Path(str(config["data"])).stem
    return configured_name(context)


def _own_site(context: Context) -> Site:
    config = context.node_config
    if missing := [key for key in ("data", "state-dir") if not config.get(key)]:
        raise PublicError(f"its node config lacks {' and '.join(missing)}")
    data, state_dir = (Path(str(config[key])).expanduser() for key in ("data", "state-dir"))
    rules = Rules(
        minimum(context, "min-rows", Rules.min_rows),
        minimum(context, "min-count", Rules.min_count),
        minimum(context, "min-sites", Rules.min_sites),
    )
    return Site(_own_name(context), FileSource(data), rules, state_dir)


def _simulated_site(context: Context) -> Site:
    run = context.run_config
    keys = "simulation-data", "site-column", "schema"
    data, site_column, schema = (str(run.get(key, "")) for key in keys)
    if run.get("labels") and not data:
        raise PublicError(
            "it is simulated, and has no data. Set simulation-data to the folder of site files"
        )
    seed, n_nodes = int(run.get("seed", 0)), _n_simulated(context)
    try:
        sites = _simulated_sites(context.run_id, data, site_column, schema, seed, n_nodes)
    except TableError as error:  # a simulation's files are the user's own
        raise PublicError(str(error)) from error
    return sites[int(context.node_config["partition-id"])]


# A simulation's workers live for the whole run, so a cached site keeps its encoded rows.
@lru_cache(maxsize=1)
def _simulated_sites(
    run_id: int, data: str, site_column: str, schema: str, seed: int, n_nodes: int
) -> list[Site]:
    sources: list[tuple[str, Source]]
    if not data:
        sources = [(f"site-{i + 1}", DemoSource(seed, n_nodes, i)) for i in range(n_nodes)]
    elif site_column:
        from flwr_dplmdc.tables.reading import split_sites
        from flwr_dplmdc.tables.schema.options import load_declarations

        encoding = load_declarations(schema).get("encoding", "") if schema else ""
        tables = split_sites(FileSource(site_files(data)[0]).read(encoding), site_column)
        sources = [(name, TableSource(table)) for name, table in tables.items()]
    else:
        sources = [(path.stem, FileSource(path)) for path in site_files(data)]
    rules, node = Rules().among(len(sources)), SimulatedNode(n_nodes, len(sources))
    # A spare node must still be able to answer the census, which then refuses the run.
    sources += [(f"spare node {i}", sources[0][1]) for i in range(len(sources), n_nodes)]
    return [Site(name, source, rules, simulated=node) for name, source in sources]
