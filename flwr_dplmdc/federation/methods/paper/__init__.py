"""``method="paper"``, dPL-MDC as published."""
