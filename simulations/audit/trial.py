"""One audited study: its rows, the guesses of every view, and how many rows they hit."""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np
from scipy.spatial import KDTree

from flwr_dplmdc.learning.scaling import Scaling
from simulations.audit import trees
from simulations.audit.attacks import Kernel, fit_rows, lone_values, span
from simulations.audit.views import CURIOUS, Sums, watch

N_FEATURES, N_SPARSE = 10, 4
PERCENTILE = 12**0.5 / 100  # ranks have variance 1
NEAR = 5  # percentiles
BOUND = "perfect inversion"
VIEWS = {"server": {"server"}, "site": {"site"}, "both": {"server", "site"}}

Guesses = list[tuple[Sums, np.ndarray]]


@dataclass(frozen=True)
class Finding:
    """Of ``n_rows`` at the other sites, and of as many kept out of the study, those hit."""

    attack: str
    view: str
    n_rows: int
    rebuilt: int
    rebuilt_kept_out: int
    near: int
    near_kept_out: int


def draw_rows(n_rows: int, rng: np.random.Generator) -> tuple[np.ndarray, np.ndarray]:
    """Return correlated measurements, some of them skewed, and two classes."""
    features = rng.normal(size=(n_rows, N_FEATURES)) + 0.7 * rng.normal(size=(n_rows, 1))
    labels = features[:, 0] * features[:, 1] + features[:, 2] + rng.normal(size=n_rows) > 0.5
    features[:, ::3] = np.exp(features[:, ::3] / 2)
    return features, labels


def audit(n_sites: int, n_rows: int, is_protected: bool, seed: int = 0) -> Iterator[Finding]:
    """Attack a study of so many sites of ``n_rows`` each."""
    rng, sites = np.random.default_rng([seed, n_sites, n_rows]), np.arange(n_sites).repeat(n_rows)
    (features, labels), (kept_out, _) = draw_rows(len(sites), rng), draw_rows(len(sites), rng)
    labels[:4] = labels[-4:] = [True, False] * 2  # so that both classes can be named
    others = np.flatnonzero(sites != int(CURIOUS))

    def judge(
        attack: str, scaling: Scaling, guesses: Guesses, rows: np.ndarray
    ) -> Iterator[Finding]:
        padding = [(0, 0), (0, len(scaling.mean) - N_FEATURES)]
        ranks = [scaling.rank(np.pad(own[rows], padding)) for own in (features, kept_out)]
        for view, readers in VIEWS.items():
            if seen := [own for sums, own in guesses if sums.readers & readers]:
                tree = KDTree(np.vstack(seen))
                gaps = [tree.query(own[:, :N_FEATURES], p=np.inf)[0] / PERCENTILE for own in ranks]
                hits = (int((own <= most).sum()) for most in (1, NEAR) for own in gaps)
                yield Finding(attack, view, len(rows), *hits)

    record = watch(features, labels, sites, is_protected)
    kernel = Kernel.from_request(record.requests["measure maps"])
    spanned: Guesses = []
    fitted: Guesses = []
    for sums in record.seen("measure maps"):
        if (products := kernel.products(sums)) is not None:
            spanned.append((sums, span(kernel, products, sums.n_rows, rng)))
            fitted.append((sums, fit_rows(kernel, products, sums.n_rows, spanned[-1][1], rng)))
    yield from judge("span", record.scaling, spanned, others)
    yield from judge("fitting rows", record.scaling, fitted, others)
    # The weights that reach a site, like every later sum, follow from the blurred rows alone.
    blurred = record.scaling.rank(np.vstack(list(record.blurred.values())))
    yield from judge(BOUND, record.scaling, [(Sums({}, len(blurred), {"site"}), blurred)], others)

    # Half of the sparse columns have one value. The others have three, and one is far the largest.
    lone, sparse = rng.choice(others, N_SPARSE, replace=False), np.zeros((len(sites), N_SPARSE))
    sparse[:2, ::2], sparse[lone, np.arange(N_SPARSE)] = 0.01, 100
    record = watch(np.hstack([features, sparse]), labels, sites, is_protected)
    read = [
        (s, lone_values(s, record.scaling, N_FEATURES, len(sites))) for s in record.seen("describe")
    ]
    yield from judge("lone value", record.scaling, read, lone)

    if len(sites) >= trees.FEWEST_ROWS:
        plain = rng.permuted(np.arange(len(sites))[:, None].repeat(N_SPARSE, axis=1) % 2, axis=0)
        labels = plain ^ (np.arange(len(sites))[:, None] == lone)
        rounds, scaling = trees.watch_trees(
            np.hstack([features, plain]), labels, sites, is_protected
        )
        found = trees.lone_residuals(rounds, scaling)
        read = [(sums, scaling.rank(row)[:, :N_FEATURES]) for sums, row in found]
        yield from judge("lone residual", scaling, read, lone)
