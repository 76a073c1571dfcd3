"""What a site's next model is made from: the base rule, which corrections extend.

A rule keeps no state of its own. It sees one named array at a time, flattened and stacked as
(sites, parameters), and only the rows of the sites that replied: a silent site's rows are frozen,
and ``mix`` is already repaired. Its state must be linear in the arrays, for ``transform``.
"""

from collections.abc import Callable

import numpy as np

Mix = Callable[[np.ndarray], np.ndarray]
State = dict[str, np.ndarray]


class Correction:
    """Plain gossip, x <- W ψ for the replies ψ (adapt, then combine). Corrections subclass it."""

    # The parts of the state whose weighted sum over the sites must stay zero. A site that leaves
    # hands them to its neighbours, and one that joins starts them at zero.
    balanced: tuple[str, ...] = ()
    # Whether the rule is right when sites are weighted by their numbers of examples.
    allows_weighting = True

    def begin(self, models: np.ndarray) -> State:
        """Return the first state. Its "model" part is each site's model."""
        return {"model": models, **{part: np.zeros_like(models) for part in self.balanced}}

    def outgoing(self, state: State) -> dict[str, np.ndarray]:
        """Return what the sites are sent, by the prefix of the array's name. They answer to ""."""
        return {"": state["model"]}

    def update(self, state: State, replies: np.ndarray, mix: Mix) -> State:
        """Return the state after a round."""
        return {"model": mix(replies)}
