"""The report's page: its sections in order, in one file that loads nothing else."""

from collections.abc import Mapping
from dataclasses import replace
from pathlib import Path
from xml.etree.ElementTree import Element, tostring

from flwr_gossip.atomic import atomic_file

from flwr_dplmdc.report.curves import curves_section
from flwr_dplmdc.report.joining import joining_section
from flwr_dplmdc.report.markup import section, tag
from flwr_dplmdc.report.network import network_section
from flwr_dplmdc.report.quality import headline, quality_section
from flwr_dplmdc.report.settings import settings_section
from flwr_dplmdc.report.sites import labels_section, traffic_section
from flwr_dplmdc.report.style import STYLE
from flwr_dplmdc.summary import HeldOutScore, StudySummary
from flwr_dplmdc.tables.parsing.spelling import natural_order

CONTENT_POLICY = "default-src 'none'; style-src 'unsafe-inline'"


def write_report(
    summary: StudySummary, path: str | Path, beside_alone: Mapping[str, HeldOutScore] | None = None
) -> None:
    """Write the study's report as one HTML file, without scripts. A site adds its own scores."""
    summary = replace(summary, sites=sorted(summary.sites, key=lambda s: natural_order(s.name)))
    style = Element("style")
    style.text = STYLE
    head = tag(
        "head",
        tag("meta", charset="utf-8"),
        tag("meta", http_equiv="Content-Security-Policy", content=CONTENT_POLICY),
        tag("meta", name="viewport", content="width=device-width, initial-scale=1"),
        tag("title", "dPL-MDC study report"),
        style,
    )
    content = tag(
        "main",
        _header(summary),
        *([joining_section(beside_alone)] if beside_alone else []),
        quality_section(summary),
        *_notes(summary),
        labels_section(summary),
        network_section(summary),
        curves_section(summary),
        settings_section(summary),
        traffic_section(summary),
    )
    page = tag("html", head, tag("body", content), lang="en")
    with atomic_file(path) as file:
        file.write(b"<!DOCTYPE html>\n" + tostring(page, encoding="utf-8", method="html"))


def _header(summary: StudySummary) -> Element:
    facts = {
        "Sites": f"{len(summary.sites):,}",
        "Rows": f"{sum(site.rows for site in summary.sites):,}",
        "Label columns": f"{len(summary.columns):,}",
        "Rounds": f"{summary.n_rounds:,}",
        "Method": summary.method,
    }
    tiles = (tag("div", tag("dt", name), tag("dd", value)) for name, value in facts.items())
    header = tag(
        "header", tag("h1", "Study report"), tag("p", headline(summary), class_="headline")
    )
    if not summary.converged:
        warning = "The study ran out of rounds before it converged. More may give a better model."
        header.append(tag("p", warning, class_="alert"))
    header.append(tag("dl", *tiles, class_="facts"))
    return header


def _notes(summary: StudySummary) -> list[Element]:
    items = [tag("li", note) for note in summary.notes]
    return [section("Notes", "What the study noticed.", tag("ul", *items))] if items else []
