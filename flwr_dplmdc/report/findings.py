"""For each label column: the classes that are confused, its calibration, and what it rests on."""

from collections.abc import Callable, Iterator
from xml.etree.ElementTree import Element

import numpy as np

from flwr_dplmdc.report.markup import Content, legend, section, table, tag
from flwr_dplmdc.summary import ColumnSummary, StudySummary
from flwr_dplmdc.text import counted, percent

MOST_COLUMNS, MOST_CLASSES, MOST_FEATURES = 24, 12, 8
FEWEST_IN_A_BIN = 10


def findings_sections(summary: StudySummary) -> Iterator[Element]:
    yield from _by_column(
        summary,
        _confusion,
        "Which classes are confused?",
        "Of the exact held-out cells of each class, the share that the model gets right, and what "
        "it says instead. The weakest classes come first.",
    )
    yield from _by_column(
        summary,
        _calibration,
        "Is it as sure as it should be?",
        "The exact held-out cells, by the probability that the model states for its answer. The "
        f"share that is right should match it. A range needs {FEWEST_IN_A_BIN} cells.",
        legend(exact="right", floor="stated"),
    )
    yield from _by_column(
        summary,
        _importances,
        "Which features matter?",
        "How far the probabilities move when a feature takes another row's value, as a share of "
        "all features' moves. This describes the model, and is no proof of a cause.",
    )


def _by_column(
    summary: StudySummary,
    draw: Callable[[ColumnSummary], Element | None],
    title: str,
    introduction: str,
    *key: Element,
) -> Iterator[Element]:
    drawn = ((column.name, draw(column)) for column in summary.columns[:MOST_COLUMNS])
    panels = [tag("div", tag("h3", name), own) for name, own in drawn if own is not None]
    if len(summary.columns) > MOST_COLUMNS:
        introduction += f" These are the first {MOST_COLUMNS} columns; summary.json has them all."
    if panels:
        yield section(title, introduction, *key, tag("div", *panels, class_="panels"))


def _confusion(column: ColumnSummary) -> Element | None:
    counts = np.array(column.confusion)
    if not counts.any():
        return None
    cells = counts.sum(axis=1)
    recall = counts.diagonal() / np.maximum(cells, 1)
    rows: list[list[Content]] = []
    for k in [k for k in np.argsort(recall, kind="stable") if cells[k]][:MOST_CLASSES]:
        wrong = [j for j in np.argsort(-counts[k], kind="stable") if j != k and counts[k, j]][:2]
        instead = ", ".join(f"{column.classes[j]} {counts[k, j] / cells[k]:.0%}" for j in wrong)
        name = tag("div", str(column.classes[k]), tag("small", counted(int(cells[k]), "cell")))
        rows.append([name, _bar(recall[k]), instead or "-"])
    return table(["Class", "Right", "Taken for"], rows, "compact")


def _calibration(column: ColumnSummary) -> Element | None:
    rows: list[list[Content]] = [
        [percent(stated / cells), _bar(right / cells, stated / cells), f"{cells:,.0f}"]
        for cells, stated, right in column.calibration
        if cells >= FEWEST_IN_A_BIN
    ]
    return table(["Stated", "Right", "Cells"], rows, "compact") if rows else None


def _importances(column: ColumnSummary) -> Element | None:
    largest = sorted(column.importances.items(), key=lambda pair: -pair[1])[:MOST_FEATURES]
    rows: list[list[Content]] = [[name, _bar(share)] for name, share in largest if share]
    return table(["Feature", "Share"], rows, "compact") if rows else None


def _bar(share: float, mark: float | None = None) -> Element:
    bar = tag("div", tag("i", class_="exact", style=f"width:{share:.1%}"), class_="bar")
    if mark is not None:
        bar.append(tag("i", class_="floor", style=f"left:{mark:.1%}"))
    return tag("div", percent(share), bar)
