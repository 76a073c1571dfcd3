"""Which site holds which labels, and what each sent and received."""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import asdict
from xml.etree.ElementTree import Element

from rich.filesize import decimal

from flwr_dplmdc.report.markup import Content, legend, section, table, tag
from flwr_dplmdc.summary import CellCounts, RoundSummary, SiteSummary, StudySummary

# Past this, a browser is slow to open the page.
MOST_CELLS = 10_000
BARS_ACROSS = 6  # as many as fit the page


def labels_section(summary: StudySummary) -> Element:
    names = [column.name for column in summary.columns]
    shown = summary.sites[: max(MOST_CELLS // len(names), 1)]
    groups = [(site.name, [site]) for site in shown]
    if len(summary.sites) > 1:
        groups.insert(0, ("All sites", summary.sites))
    lines: list[Sequence[Content]] = [
        ["Site", "Rows", *names],
        *(_labels_row(title, sites, names) for title, sites in groups),
    ]
    if len(names) > max(BARS_ACROSS, len(groups)):
        lines = list(zip(*lines, strict=True))
    introduction = "Every site ends with a model for every column, also for those that it lacks."
    if len(shown) < len(summary.sites):
        introduction += f" These are the first {len(shown):,} sites; summary.json has them all."
    return section(
        "Who holds which labels",
        introduction,
        legend(exact="exact", ambiguous="ambiguous", blank="blank"),
        table(lines[0], lines[1:]),
    )


def _labels_row(title: str, sites: Sequence[SiteSummary], names: list[str]) -> list[Content]:
    bars = (_cells_bar([s.cells[name] for s in sites if name in s.cells]) for name in names)
    return [title, f"{sum(site.rows for site in sites):,}", *bars]


def _cells_bar(holders: list[CellCounts]) -> Element:
    if not holders:
        return tag("small", "not held")
    counts = {kind: sum(getattr(cells, kind) for cells in holders) for kind in asdict(holders[0])}
    parts = (tag("i", class_=kind, style=f"flex:{count}") for kind, count in counts.items())
    return tag(
        "div",
        tag("div", *parts, class_="bar"),
        tag("small", " · ".join(f"{count:,}" for count in counts.values())),
    )


def traffic_section(summary: StudySummary) -> Element:
    phases: dict[str, list[RoundSummary]] = defaultdict(list)
    for exchange in summary.rounds:
        phases[exchange.phase].append(exchange)
    by_phase = [
        [
            phase,
            f"{len(rounds):,}",
            decimal(sum(exchange.bytes_from_sites for exchange in rounds)),
            decimal(sum(exchange.bytes_to_sites for exchange in rounds)),
        ]
        for phase, rounds in [*phases.items(), ("total", summary.rounds)]
    ]
    by_site = (
        [s.name, f"{s.rounds_answered:,}", decimal(s.bytes_sent), decimal(s.bytes_received)]
        for s in summary.sites
    )
    return section(
        "Traffic",
        "Sites send sums and model weights, under masks. The rows stay where they are.",
        tag(
            "div",
            table(["Phase", "Rounds", "From sites", "To sites"], by_phase, "numbers"),
            table(["Site", "Rounds answered", "Sent", "Received"], by_site, "numbers"),
            class_="pair",
        ),
    )
