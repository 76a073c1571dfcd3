"""What a site demands before anything leaves it. The server cannot change it."""

from dataclasses import dataclass
from typing import Self


@dataclass(frozen=True)
class Rules:
    min_rows: int = 5
    min_count: int = 3  # the fewest people behind a name, and the fewest cells behind a statistic
    min_sites: int = 2  # in any sum, its recipient included
    noise: float = 1.0  # a factor on all of it

    def among(self, n_sites: int) -> Self:
        """For sites that all belong to the user. One alone is a pooled fit, and nothing leaves."""
        return type(self)(1, 1, 1, 0.0) if n_sites == 1 else self
