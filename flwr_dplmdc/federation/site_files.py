"""The files that a simulation's ``simulation-data`` names. Nothing here opens one."""

import json
from pathlib import Path


def site_files(data: str) -> list[Path]:
    """Return a JSON list's files, one file, or a folder's.

    A folder's are sorted by name, without hidden ones, schema files or Mulan's label lists.
    """
    if data.startswith("["):
        return list(map(Path, json.loads(data)))
    if not Path(data).is_dir():
        return [Path(data)]
    return sorted(
        path
        for path in Path(data).iterdir()
        if path.is_file()
        and not path.name.startswith((".", "~$"))
        and path.suffix.lower() not in (".toml", ".xml")
    )
