"""What the study was given, and what it chose for each label column."""

from xml.etree.ElementTree import Element

from flwr_dplmdc.report.markup import section, table, tag
from flwr_dplmdc.summary import StudySummary
from flwr_dplmdc.text import setting

_MEANINGS = {
    "feature_map": "each map's share in the blend: linear draws flat boundaries, kernel smooth "
    "curves, steps and ridges thresholds, and levels weighs a long list of categories",
    "scaling": "whether those maps read standard scores or ranks",
    "penalty": "the higher, the more cautious the model",
    "label_correlation": "how far it allows for classes that are often each other's false "
    "candidates",
    "site_differences": "how far the sites' class shares differ beyond what the features explain",
    "trees": "how many decision trees correct the blend",
}


def chosen_table(summary: StudySummary) -> tuple[list[str], list[list[str]]]:
    """Return the settings' names, and a row for each label column: its name, then its values."""
    names = list(dict.fromkeys(name for column in summary.columns for name in column.chosen))
    rows = [
        [column.name, *(setting(column.chosen.get(name, "-")) for name in names)]
        for column in summary.columns
    ]
    return names, rows


def settings_section(summary: StudySummary) -> Element:
    shared = {"method": summary.method, "seed": summary.seed, **summary.settings}
    settings = section("Settings", f"For all label columns: {setting(shared)}.")
    names, rows = chosen_table(summary)
    if names:
        settings.append(table(["Label column", *names], rows))
        settings.extend(
            tag("small", tag("b", n), f": {_MEANINGS[n]}.") for n in names if n in _MEANINGS
        )
    return settings
