"""The server's decisions between rounds, all from sums of the sites' scores."""

from collections.abc import Mapping

import numpy as np

from flwr_dplmdc.learning.likelihood import offsets, stacking
from flwr_dplmdc.learning.likelihood.design import COUPLING
from flwr_dplmdc.learning.likelihood.local_round import RoundConfig, data_metric
from flwr_dplmdc.learning.likelihood.newcomer import Calibration
from flwr_dplmdc.learning.likelihood.planning import Plan

# The sites have settled when, in every column, their probabilities differ from their mean by at
# most AGREED, and the held-out loss of a cell has fallen by at most STEADY in WINDOW rounds.
AGREED = 0.025
STEADY = 0.004
WINDOW = 3
UPSET = 0.05  # a rise that is no drift, and must be mended first
# A member is dropped once it has counted for less than this in every column for PATIENCE rounds.
NEGLIGIBLE_SHARE = 0.03
PATIENCE = 4
# The held-out loss that a coupling must save, in nats over all cells, to count as found.
COUPLING_EVIDENCE = 2.0
# The loss can stand still while the offsets take over what the shared weights had absorbed.
ROUNDS_WITH_OFFSETS = 10


class Tuner:
    """Holds the members in the running, their shares, and what the held-out rows say so far."""

    def __init__(self, plan: Plan, is_linked: bool) -> None:
        design, penalties, self.n_cells = plan.design, plan.penalties, plan.n_cells
        coupling, joint_decoding = plan.settings.coupling, plan.settings.joint_decoding
        self.design, self.penalties, self._is_linked = design, penalties, is_linked
        self.class_shares = design.class_shares
        self.site_variances = np.zeros(len(design.columns))
        self.calibration = Calibration.none(design.columns)
        self._overlap = np.zeros(len(design.columns))
        self._least_rounds = 0  # set once the sites are found to differ
        self._asked: list[tuple[list[tuple[str, float]], np.ndarray, Calibration]] = []
        self._coupling_pinned, self._joint_wanted = bool(coupling or joint_decoding), joint_decoding
        self.is_coupled = self._coupling_pinned and COUPLING in penalties
        self.coupling_choice, self.is_joint = 0, self.is_coupled and bool(joint_decoding)
        n_members = len(self.members)
        self.shares = np.full((len(design.columns), n_members), 1 / n_members)
        self.spread = np.inf
        self._idle_rounds = np.zeros(n_members, int)
        self._losses: list[np.ndarray] = []
        self._n_sites = 0

    @property
    def members(self) -> list[tuple[str, float]]:
        """Each member's map and penalty, in the order of the shares."""
        return [(name, penalty) for name in self._map_names for penalty in self.penalties[name]]

    @property
    def n_tuned(self) -> np.ndarray:
        """How many shares each column has fitted to its held-out cells."""
        return np.count_nonzero(self.shares, axis=1)

    @property
    def newcomer(self) -> Calibration:
        return self.calibration.widened(self.site_variances, self._overlap, self.design.columns)

    def config(self, n_sites: int) -> RoundConfig:
        sharers = n_sites if self._is_linked else 1
        return RoundConfig(
            {name: [each / sharers for each in own] for name, own in self.penalties.items()},
            self.shares.tolist(),
            self.coupling_choice,
            (data_metric(self.n_cells) / n_sites).tolist(),
            self.is_coupled,
            self.is_joint,
            self.site_variances.tolist(),
            [self.calibration.scale.tolist(), self.calibration.shift.tolist()],
            n_sites,
            tree_shares=[],
        )

    def ask(self, n_sites: int) -> RoundConfig:
        """Return the next round's config, and remember what its scores will be of."""
        self._asked.append((self.members, self.shares, self.calibration))
        return self.config(n_sites)

    def observe(self, total: Mapping[str, np.ndarray], round_number: int) -> None:
        """Take in the scores of a round, counted from 0."""
        members, shares, calibration = self._asked[round_number]
        columns, n_sites = self.design.columns, int(total["n_sites"])
        if n_sites != self._n_sites:  # losses over other rows cannot be compared
            self._n_sites, self._losses = n_sites, []
        variances = total["squared_answers"] / n_sites - (total["answers"] / n_sites) ** 2
        by_column = columns.sum(variances.reshape(-1, columns.n_classes)).mean(axis=0)
        self.spread = float(np.sqrt(max(0, by_column.max()) / 2))
        self._losses.append(total["loss"] / np.maximum(total["cells"], 1))
        stay = [members.index(member) for member in self.members]
        evidence = {name: total[name][:, stay] for name in ("member_loss", "slope", "curvature")}
        evidence["curvature"] = evidence["curvature"][:, :, stay]
        self.shares = stacking.update(shares[:, stay], evidence, total["cells"])
        is_idle = (self.shares <= NEGLIGIBLE_SHARE * self.shares.sum(axis=1)[:, None]).all(axis=0)
        # A small penalty is the slowest to converge, so it stays while the next larger is in use.
        maps = np.array([name for name, _ in self.members])
        is_idle[1:] &= is_idle[:-1] | (maps[1:] != maps[:-1])
        self._idle_rounds = (self._idle_rounds + 1) * is_idle
        if COUPLING in self.penalties:
            self._judge_coupling(total)
        if "confidences" in total:
            self.class_shares = columns.normalise(total["confidences"].clip(0) + 0.5)
        # The first round's model is blank, and leaves even what the features would explain.
        if self._is_linked and round_number:
            self._overlap = offsets.overlap(total)
            self.site_variances = offsets.estimate_variances(total, columns)
            if self.site_variances.any() and not self._least_rounds:
                self._least_rounds = len(self._asked) + ROUNDS_WITH_OFFSETS
            if "newcomer_shift" in total:
                self.calibration = calibration.updated(total, self.site_variances > 0, columns)

    def has_settled(self) -> bool:
        if len(self._losses) < 2 * WINDOW or (self._is_linked and self.spread > AGREED):
            return False
        if self.site_variances.any() and len(self._asked) < self._least_rounds:
            return False
        falls = self._losses[-1 - WINDOW] - self._losses[-1]
        return bool(np.sqrt(np.mean(falls.clip(0) ** 2)) <= STEADY and falls.min() > -UPSET)

    def drop_idle_members(self) -> dict[str, list[int]] | None:
        """Drop what no column uses. Return the places that stay in each array, if any has gone."""
        stays = self._idle_rounds < PATIENCE
        stays[self.shares.sum(axis=0).argmax()] = True
        if stays.all():
            return None
        gone = {member for member, kept in zip(self.members, stays, strict=True) if not kept}
        places = {
            name: kept
            for name, penalties in self.penalties.items()
            if (kept := [i for i, penalty in enumerate(penalties) if (name, penalty) not in gone])
        }
        self.penalties = {n: [self.penalties[n][i] for i in kept] for n, kept in places.items()}
        self.shares, self._idle_rounds = self.shares[:, stays], self._idle_rounds[stays]
        return places

    @property
    def _map_names(self) -> list[str]:
        return [name for name in self.penalties if name != COUPLING]

    def _judge_coupling(self, total: Mapping[str, np.ndarray]) -> None:
        self.coupling_choice = int(total["coupling_loss"].argmin())
        saved = total["loss"].sum() - total["coupling_loss"].min()
        self.is_coupled = bool(self._coupling_pinned or saved > COUPLING_EVIDENCE)
        # A sign test on whole rows, since joint decoding costs a few single cells.
        wins, losses = total["joint_wins_and_losses"]
        is_better = wins - losses > 2 * np.sqrt(wins + losses)
        wanted = is_better if self._joint_wanted is None else self._joint_wanted
        self.is_joint = bool(self.is_coupled and wanted)
