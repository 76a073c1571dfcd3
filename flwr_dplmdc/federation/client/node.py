"""The site that a Flower node stands for, by its node config.

A node with a ``site`` or ``data`` of its own takes every path and minimum from there, and none
from the run config, which the server writes.
"""

from functools import lru_cache
from pathlib import Path

from flwr.app import Context
from flwr_gossip import PublicError
from flwr_gossip.mod import configured_name

from flwr_dplmdc.federation.client.numpy_client import SiteClient
from flwr_dplmdc.federation.client.site import MIN_COUNT, MIN_ROWS, Site
from flwr_dplmdc.federation.client.sources import DemoSource, FileSource, site_files


def site_name(context: Context) -> str:
    return _simulated_site(context).name if _n_simulated(context) else _own_name(context)


def client_for(context: Context) -> SiteClient:
    n_simulated = _n_simulated(context)
    site = _simulated_site(context) if n_simulated else _own_site(context)
    return SiteClient(site, context.state, n_simulated)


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
    return Site(
        _own_name(context),
        FileSource(data),
        state_dir,
        _minimum(context, "min-rows", MIN_ROWS),
        _minimum(context, "min-count", MIN_COUNT),
    )


def _minimum(context: Context, key: str, default: int) -> int:
    value = context.node_config.get(key, default)
    if type(value) is not int or value < 1:
        raise PublicError(f"{key} in its node config is not a whole number of at least 1")
    return value


def _simulated_site(context: Context) -> Site:
    run = context.run_config
    index = int(context.node_config["partition-id"])
    if folder := str(run.get("simulation-data", "")):
        return _site_from_folder(context.run_id, folder, index)
    if run.get("labels"):
        raise PublicError(
            "it is simulated, and has no data. Set simulation-data to the folder of site files"
        )
    return _demo_site(int(run.get("seed", 0)), _n_simulated(context), index)


# A simulation's workers live for the whole run, so a cached site keeps its encoded rows.
@lru_cache(maxsize=1024)
def _site_from_folder(run_id: int, folder: str, index: int) -> Site:
    files = site_files(Path(folder))
    # A spare node must still be able to answer the census, which then refuses the run.
    path = files[index] if index < len(files) else Path(folder, f"no file {index}")
    return Site(path.stem, FileSource(path))


@lru_cache(maxsize=1024)
def _demo_site(seed: int, n_sites: int, index: int) -> Site:
    source = DemoSource(seed, n_sites, index)
    return Site(source.name, source)
