"""Folders of results that appear whole or not at all."""

import os
import shutil
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from flwr_gossip.atomic import draft_beside

from flwr_dplmdc.errors import InputError


@contextmanager
def atomic_folder(path: str | Path) -> Iterator[Path]:
    """Yield a draft folder that becomes ``path`` (new or empty) when the block ends."""
    require_unused(path)
    target = Path(path).resolve()
    draft = draft_beside(target)
    draft.mkdir()
    try:
        yield draft
        require_unused(path)
        if target.exists():
            shutil.copymode(target, draft)
            target.rmdir()  # Windows does not rename onto an empty folder.
        draft.rename(target)
    finally:
        shutil.rmtree(draft, ignore_errors=True)


def require_unused(path: str | Path) -> None:
    """Refuse a path that holds anything but an empty folder, or that cannot be written."""
    target = Path(path).resolve()
    if target == Path.cwd():
        raise InputError(f"{path} is the current folder. Name a new one inside it.")
    parent = next((parent for parent in target.parents if parent.exists()), target)
    if not (parent.is_dir() and os.access(parent, os.W_OK)):
        raise InputError(f"Cannot write {path}: {parent} is not a folder that you can write to.")
    if target.exists() and not (target.is_dir() and not any(target.iterdir())):
        raise InputError(
            f"{path} already exists, and results are never overwritten. "
            "Choose another name, or remove it first."
        )
