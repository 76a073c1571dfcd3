"""A site's rows' scores from copies of its model that had not seen them. They stay at the site."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Self

import numpy as np

from flwr_dplmdc.learning.groups import content_keys

MOST_SCORES = 2_000_000


@dataclass(frozen=True, eq=False)
class UnseenScores:
    keys: np.ndarray  # (rows,), sorted hashes of the rows' features
    scores: np.ndarray  # (rows, all classes)

    @classmethod
    def of(cls, features: np.ndarray, scores: np.ndarray) -> Self:
        most = MOST_SCORES // scores.shape[1]
        keys, firsts = np.unique(content_keys(features[:most]), return_index=True)
        return cls(keys, scores[firsts].astype(np.float16))

    @classmethod
    def join(cls, parts: Sequence[Self]) -> Self:
        keys, firsts = np.unique(np.concatenate([own.keys for own in parts]), return_index=True)
        return cls(keys, np.vstack([own.scores for own in parts])[firsts])

    def in_place_of(self, features: np.ndarray, scores: np.ndarray) -> np.ndarray:
        """Return the ``scores``, with these for the rows that are among the site's."""
        if not len(self.keys):
            return scores
        keys = content_keys(features)
        places = self.keys.searchsorted(keys).clip(max=len(self.keys) - 1)
        return np.where((self.keys[places] == keys)[:, None], self.scores[places], scores)
