"""What a study did and found: everything that the report shows, and nothing of any row."""

import json
from dataclasses import asdict, dataclass, field
from typing import Any, Self


@dataclass(frozen=True)
class CellCounts:
    """How one site's cells of one label column are labelled."""

    exact: int
    ambiguous: int
    blank: int


@dataclass(frozen=True)
class SiteSummary:
    """One site's part in the study. ``cells`` leaves out the label columns that it lacks."""

    name: str
    rows: int
    cells: dict[str, CellCounts]
    rounds_answered: int
    bytes_sent: int
    bytes_received: int


@dataclass(frozen=True)
class HeldOutScore:
    """One label column's quality on cells that the sites kept out of training.

    Shares lie in [0, 1]. A floor is what the class shares alone would score, each site's own where
    they differ. The accuracy and its floor are None where no held-out cell is exact. A loss is in
    nats a cell, and allows for the tuning; the gain's bounds are a 95% interval on the loss saved
    over the floor. A summary from version 0.1 has no losses.
    """

    cells: int
    among_candidates: float
    among_candidates_floor: float
    exact_cells: int
    exact_accuracy: float | None
    exact_accuracy_floor: float | None
    groups: int | None = None
    loss: float | None = None
    floor_loss: float | None = None
    gain_low: float | None = None
    gain_high: float | None = None
    shared_among_candidates: float | None = None  # of model.npz, which has no local part


@dataclass(frozen=True)
class ColumnSummary:
    """One label column: its classes, the settings chosen for it and its held-out quality."""

    name: str
    classes: list[Any]
    chosen: dict[str, Any] = field(default_factory=dict)
    held_out: HeldOutScore | None = None
    # Of exact held-out cells: counts by true and predicted class, and for each tenth of the
    # answer's probability its cells, their summed probabilities and the right ones.
    confusion: list[list[int]] = field(default_factory=list, repr=False)
    calibration: list[list[float]] = field(default_factory=list, repr=False)
    importances: dict[str, float] = field(default_factory=dict, repr=False)


@dataclass(frozen=True)
class RoundSummary:
    """One exchange with the sites. Every site took part but those in ``absent``.

    ``consensus_distance`` is relative to the size of the mean model, and only gossip rounds
    have one. ``loss`` is held out where the method holds cells out, else the training loss.
    """

    number: int
    phase: str
    n_sites: int
    absent: list[str]
    bytes_to_sites: int
    bytes_from_sites: int
    loss: float | None = None
    consensus_distance: float | None = None


@dataclass(frozen=True)
class StudySummary:
    """A finished study. ``settings`` holds those that apply to every label column."""

    method: str
    seed: int
    settings: dict[str, Any]
    sites: list[SiteSummary]
    edges: list[tuple[str, str]]
    spectral_gap: float
    columns: list[ColumnSummary]
    rounds: list[RoundSummary] = field(repr=False)
    converged: bool
    notes: list[str]

    @property
    def n_rounds(self) -> int:
        """Every exchange with the sites, in all phases."""
        return len(self.rounds)

    def to_json(self) -> str:
        return json.dumps(asdict(self) | {"n_rounds": self.n_rounds}, indent=1)

    @classmethod
    def from_json(cls, text: str) -> Self:
        data = json.loads(text)
        del data["n_rounds"]
        for site in data["sites"]:
            site["cells"] = {name: CellCounts(**counts) for name, counts in site["cells"].items()}
        for column in data["columns"]:
            column["held_out"] = column["held_out"] and HeldOutScore(**column["held_out"])
        parts = {"sites": SiteSummary, "columns": ColumnSummary, "rounds": RoundSummary}
        data |= {key: [kind(**fields) for fields in data[key]] for key, kind in parts.items()}
        return cls(**data | {"edges": list(map(tuple, data["edges"]))})
