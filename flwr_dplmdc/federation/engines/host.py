"""A real study's server: the SuperLink, the invites and the study, in this one process."""

import os
import shutil
from collections.abc import Callable
from pathlib import Path

from flwr_gossip import GossipError
from flwr_gossip.atomic import atomic_file
from flwr_gossip.link.host import Host
from flwr_gossip.link.invite import SUFFIX, Invite, split_address

from flwr_dplmdc.atomic import require_unused
from flwr_dplmdc.errors import DPLMDCError, InputError, StudyError
from flwr_dplmdc.federation.engines.threads import blas_limits
from flwr_dplmdc.federation.protocol import APP_VERSION
from flwr_dplmdc.federation.server.checkpoint import STATE_FILE
from flwr_dplmdc.federation.server.greeting import blaming_the_user, checked_topology
from flwr_dplmdc.federation.server.results import SUMMARY_FILE, write_results
from flwr_dplmdc.federation.server.strategy import Progress
from flwr_dplmdc.federation.server.study import run_study
from flwr_dplmdc.federation.settings import StudySettings
from flwr_dplmdc.summary import StudySummary
from flwr_dplmdc.tables.errors import listed, quoted

# How long connected sites get to hear that the study has failed.
_FAILURE_SECONDS = 10.0


def host_study(
    settings: StudySettings,
    address: str,
    out: Path,
    invites: Path,
    tell: Callable[[str], None],
    progress: Progress | None = None,
    listen: str | None = None,
) -> StudySummary:
    """Run a study of ``settings.sites`` to its end, or resume it. Its state is beside ``out``."""
    folder = Path(f"{out.resolve()}.host")
    finished = _finished_summary(folder, out)
    if finished is None:
        require_unused(out)
    files = _invite_files(settings, invites)
    with blaming_the_user():
        checked_topology(settings).lay(settings.sites)
        for each in (address, listen or address):
            split_address(each)
    try:
        with Host(address, settings.sites, folder, listen, APP_VERSION) as host:
            if finished is None:
                about = {"options": settings.options.to_json(), "method": settings.method}
                for site, file in files.items():
                    host.invite(site, about).write(file)
                tell(f"Listening for {address}. Send each site its own invite, privately:")
                tell("\n".join(f"  {file}" for file in files.values()))
                summary, sites = _run(host, settings, folder, out, tell, progress)
            else:
                summary, sites = finished, list(settings.sites)
            if unaware := host.dismiss({"summary": summary.to_json()}, {*sites, *host.joined}):
                tell(f"Not connected at the end, and so without the report: {listed(unaware)}.")
    except GossipError as error:
        raise StudyError(str(error)) from error
    shutil.rmtree(folder)
    return summary


def _run(
    host: Host,
    settings: StudySettings,
    folder: Path,
    out: Path,
    tell: Callable[[str], None],
    progress: Progress | None,
) -> tuple[StudySummary, list[str]]:
    """Return the summary, and the sites that took part to the end."""
    checkpoint, n_sites = folder / "checkpoint", len(settings.sites)
    if (checkpoint / STATE_FILE).exists():
        tell(f"Resuming from {checkpoint}")
    else:
        seen: set[str] = set()

        def welcome(site: str) -> None:
            seen.add(site)
            tell(f"{site} has joined ({len(seen)} of {n_sites}).")

        host.wait_for_sites(welcome)
    try:
        with blas_limits():
            result = run_study(host.grid, settings, checkpoint, progress, shows_keys=True)
    except DPLMDCError as error:
        host.dismiss({"error": str(error)}, host.joined, _FAILURE_SECONDS)
        raise
    with atomic_file(folder / SUMMARY_FILE) as file:
        file.write(result.summary.to_json().encode())
    write_results(result, out)
    return result.summary, [site for site in settings.sites if site not in result.lost_sites]


def _finished_summary(folder: Path, out: Path) -> StudySummary | None:
    """Return the summary of a study that wrote its results, but had yet to dismiss its sites."""
    files = [place / SUMMARY_FILE for place in (folder, out)]
    texts = {file.read_text(encoding="utf-8") if file.is_file() else "" for file in files}
    return StudySummary.from_json(texts.pop()) if len(texts) == 1 and all(texts) else None


def _invite_files(settings: StudySettings, invites: Path) -> dict[str, Path]:
    """Name each site's invite. An earlier invite is replaced, and no other file."""
    sites = settings.sites
    if len(sites) < 2:
        raise InputError("A study needs two or more sites. For one table, use dplmdc fit.")
    if len({site.casefold() for site in sites}) < len(sites):
        raise InputError(f"Two of the sites' names differ only in letter case: {listed(sites)}.")
    files = {site: invites / f"{site}{SUFFIX}" for site in sites}
    for site, file in files.items():
        if not site.isprintable() or {"/", "\\"} & set(site) or len(os.fsencode(site)) > 200:
            raise InputError(f"{quoted(site)} cannot name a site, since it cannot name a file.")
        try:
            if file.exists():
                Invite.read(file)
        except ValueError:
            raise InputError(f"{file} is in the way, and is not an invite.") from None
    return files
