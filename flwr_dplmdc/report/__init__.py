"""report.html: what a study found, and then how it ran, in one file."""

from flwr_dplmdc.report.page import write_report

__all__ = ["write_report"]
