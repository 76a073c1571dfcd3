"""The learning methods. ``interface`` says what each half of one is given and must return."""

from importlib import import_module
from types import ModuleType
from typing import Literal

from flwr_dplmdc.errors import InputError

METHODS = ("likelihood", "paper")
DEFAULT_METHOD = "likelihood"


def load_half(method: str, half: Literal["client", "server", "tasks"]) -> ModuleType:
    if method not in METHODS:
        raise InputError(f"There is no method {method!r}. Choose from: {', '.join(METHODS)}.")
    return import_module(f"{__package__}.{method}.{half}")
