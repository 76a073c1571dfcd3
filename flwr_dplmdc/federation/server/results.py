"""What a study ends in, and the folder that holds it."""

from collections.abc import Iterable
from dataclasses import dataclass
from pathlib import Path
from urllib.parse import quote

from flwr_dplmdc.atomic import atomic_folder
from flwr_dplmdc.model import Model
from flwr_dplmdc.summary import StudySummary

_LONGEST_STEM = 200


@dataclass(frozen=True, eq=False)
class StudyResult:
    model: Model  # the network average
    site_models: dict[str, Model]
    summary: StudySummary


def write_results(result: StudyResult, out: str | Path) -> None:
    """Write model.npz, sites/NAME.npz, report.html and summary.json: all of them, or none."""
    from flwr_dplmdc.report import write_report

    with atomic_folder(out) as folder:
        result.model.save(folder / "model.npz")
        for site, stem in _file_stems(result.site_models).items():
            result.site_models[site].save(folder / "sites" / f"{stem}.npz")
        write_report(result.summary, folder / "report.html")
        (folder / "summary.json").write_text(result.summary.to_json(), encoding="utf-8")


def _file_stems(sites: Iterable[str]) -> dict[str, str]:
    """Name a file for each site. A site chooses its own name, so it may hold anything."""
    stems: dict[str, str] = {}
    taken: set[str] = set()
    for number, site in enumerate(sites, start=1):
        safe = "".join(c if c.isalnum() else quote(c, " ", errors="replace") for c in site)
        stem = safe.encode()[:_LONGEST_STEM].decode(errors="ignore")
        while stem.casefold() in taken:  # many file systems ignore case
            stem = f"{stem}~{number}"
        taken.add(stem.casefold())
        stems[site] = stem
    return stems
