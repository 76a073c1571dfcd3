"""A trained model, its file, and its answers and scores."""

from flwr_dplmdc.model.model import Model, Recovery, load_model

__all__ = ["Model", "Recovery", "load_model"]
