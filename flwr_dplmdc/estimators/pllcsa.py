"""PL-LCSA on pooled rows, with scikit-learn's interface."""

import warnings
from collections.abc import Mapping
from dataclasses import fields
from pathlib import Path
from typing import Any, Self

from sklearn.utils import check_random_state

from flwr_dplmdc.estimators.base import CandidateClassifier, schema_options
from flwr_dplmdc.learning.columns import Columns
from flwr_dplmdc.learning.pllcsa.fit import fit_pllcsa
from flwr_dplmdc.learning.pllcsa.settings import PLLCSASettings
from flwr_dplmdc.model import Model
from flwr_dplmdc.tables.encoding import encode_features, encode_labels
from flwr_dplmdc.tables.schema.check import check_tables


class PLLCSAClassifier(CandidateClassifier):
    """Learn from ambiguous labels by label correlation, semantic difference and an adaptive graph.

    It takes the labels that ``DPLMDCClassifier`` takes and learns each column alone, from at most
    50,000 pooled rows. The model holds the ranks of up to ``max_centres`` of those rows, so share
    a saved model only with people who may see them.

    Parameters
    ----------
    correlation : δ, the weight of label correlation.
    semantic_difference : γ, which pushes apart the rows that share no candidate.
        With δ = γ = 0 the method is PL-AGGD.
    smoothness : α, the weight of the adaptive graph. With δ = α = 0 the method is SDIM.
    reconstruction : β, how closely the graph follows the features rather than the labels.
    ridge : λ, the penalty of the kernel model.
    n_neighbors : k, each row's neighbours in the graph.
    n_iterations : T, the rounds of alternating optimisation.
    max_centres : a longer table gives a random sample of this many rows to the kernel model.
    random_state : the seed of that sample.
    schema : a schema file, or its contents as a dict: column types, classes and aliases.

    Attributes
    ----------
    model_ : the model that answers ``predict``.
    classes_ : a list with each label column's classes; one array for a 1-D ``y``.
    """

    def __init__(
        self,
        *,
        correlation: float = PLLCSASettings.correlation,
        semantic_difference: float = PLLCSASettings.semantic_difference,
        smoothness: float = PLLCSASettings.smoothness,
        reconstruction: float = PLLCSASettings.reconstruction,
        ridge: float = PLLCSASettings.ridge,
        n_neighbors: int = PLLCSASettings.n_neighbors,
        n_iterations: int = PLLCSASettings.n_iterations,
        max_centres: int = PLLCSASettings.max_centres,
        random_state: Any = 0,
        schema: str | Path | Mapping[str, Any] | None = None,
    ) -> None:
        self.correlation = correlation
        self.semantic_difference = semantic_difference
        self.smoothness = smoothness
        self.reconstruction = reconstruction
        self.ridge = ridge
        self.n_neighbors = n_neighbors
        self.n_iterations = n_iterations
        self.max_centres = max_centres
        self.random_state = random_state
        self.schema = schema

    def fit(self, X: Any, y: Any) -> Self:
        """Train on features ``X`` and labels ``y``: classes, "a|b", sets of classes or blanks."""
        settings = PLLCSASettings(
            **{field.name: getattr(self, field.name) for field in fields(PLLCSASettings)}
        )
        table = self._training_table(X, y)
        options = schema_options(self.schema)
        check = check_tables({"pooled": table}, options, min_rows=1, min_count=1)
        check.raise_problems()
        predictor = fit_pllcsa(
            encode_features(table, check.schema),
            encode_labels(table, check.schema).candidates,
            Columns(check.schema.class_counts),
            settings,
            check_random_state(self.random_state),
        )
        self._keep(Model(check.schema, predictor, about={"method": "pl-lcsa"}), table, y)
        for note in check.notes:
            warnings.warn(note, UserWarning, stacklevel=2)
        return self
