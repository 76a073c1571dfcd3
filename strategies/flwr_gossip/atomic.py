"""Files that appear whole or not at all."""

import os
import secrets
import shutil
from collections.abc import Iterator
from contextlib import contextmanager
from functools import partial
from pathlib import Path
from typing import BinaryIO


@contextmanager
def atomic_file(path: str | Path, is_secret: bool = False) -> Iterator[BinaryIO]:
    """Open a draft that replaces ``path`` when the block ends, and vanishes if it raises.

    A file that ``is_secret`` is for its owner alone, from the moment that it exists.
    """
    target = Path(path).resolve()
    draft = draft_beside(target)
    try:
        with open(draft, "xb", opener=partial(os.open, mode=0o600 if is_secret else 0o666)) as file:
            if target.exists() and not is_secret:
                shutil.copymode(target, draft)
            yield file
            file.flush()
            os.fsync(file.fileno())
        draft.replace(target)
    finally:
        draft.unlink(missing_ok=True)


def draft_beside(target: Path) -> Path:
    """Return an unused name in the target's folder, which is made if need be."""
    # A rename is atomic only within one file system. The tempfile module is no help here: it
    # would give the result owner-only permissions, whatever the user's umask.
    target.parent.mkdir(parents=True, exist_ok=True)
    return target.with_name(f".{target.name[:40]}.{secrets.token_hex(4)}.draft")
