"""A network's state as plain arrays, and back."""

import hashlib
import json
from collections.abc import Mapping

import numpy as np

from flwr_gossip.mixing.layout import Slot
from flwr_gossip.mixing.mixer import Mixer, MixingOptions
from flwr_gossip.mixing.site_models import SiteModels
from flwr_gossip.npz import Arrays, from_json_array, group, to_json_array

_FORMAT = 1


def take(network: SiteModels) -> Arrays:
    """Return a copy of everything that changes, as arrays that need no pickle."""
    about = {
        "format": _FORMAT,
        "method": _method(network.mixer),
        "n_rounds": network.n_rounds,
        "laid_over": network.mixer.laid_over,
        "removed": network.mixer.removed,
        "layout": {key: (slot.shape, slot.dtype.str) for key, slot in network.layout.items()},
    }
    saved = {"about": to_json_array(about)}
    # Arrays go by their position, since their names need not be fit for a file's members.
    for name, stacks in (("ledger", network.tallies), *enumerate(network.states.values())):
        saved.update({f"{name}/{part}": stack.copy() for part, stack in stacks.items()})
    return saved


def restore(options: MixingOptions, saved: Mapping[str, np.ndarray]) -> SiteModels:
    """Return the network that ``take`` saved, if it was mixed by the same method."""
    about = from_json_array(saved["about"])
    if about["format"] != _FORMAT:
        raise ValueError("The saved state is from another version of flwr_gossip.")
    mixer = Mixer(options, about["laid_over"], about["removed"])
    for setting, value in _method(mixer).items():
        if about["method"][setting] != value:
            raise ValueError(f"The saved state comes from a run with another {setting}.")

    saved = {name: np.array(values) for name, values in saved.items()}
    layout = {key: Slot(tuple(shape), np.dtype(t)) for key, (shape, t) in about["layout"].items()}
    states = {key: group(str(index), saved) for index, key in enumerate(layout)}
    return SiteModels(mixer, layout, states, group("ledger", saved), about["n_rounds"])


def _method(mixer: Mixer) -> dict[str, object]:
    """The settings under which a state has its meaning."""
    edges = sorted(e if mixer.graph.is_directed() else sorted(e) for e in mixer.graph.edges)
    return {
        "graph": hashlib.sha256(json.dumps(edges).encode()).hexdigest(),
        "correction": type(mixer.options.rule).__name__,
        "weighting": mixer.options.weighted,
    }
