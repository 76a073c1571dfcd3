"""A model whose answers can be worked out by hand."""

import numpy as np

from flwr_dplmdc.learning.columns import Columns
from flwr_dplmdc.learning.features import FeatureMap
from flwr_dplmdc.learning.predictor import Predictor
from flwr_dplmdc.learning.scaling import Scaling
from flwr_dplmdc.model import Model
from flwr_dplmdc.tables.schema.definition import Feature, LabelColumn, Schema


def rock_model(rocks=("basalt", "granite", "slate"), signs=("+1", "-1"), names=("rock", "sign")):
    """The logits are (-depth, 0, depth) for the rocks, and (depth, 0) for the signs."""
    schema = Schema(
        (Feature("depth", "number"),),
        (LabelColumn(names[0], rocks), LabelColumn(names[1], signs)),
        ("depth",),
    )
    identity = FeatureMap("standard", "identity", np.eye(1, dtype="f"), np.zeros(1, "f"))
    predictor = Predictor(
        scaling=Scaling(np.zeros(1), np.ones(1)),
        maps=(identity,),
        weights=(np.array([[-1, 0, 1, 1, 0]], "f"),),
        intercept=np.zeros(5),
        columns=Columns((3, 2)),
        link="softmax",
    )
    return Model(schema, predictor)
