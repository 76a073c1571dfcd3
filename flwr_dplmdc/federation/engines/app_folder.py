"""A self-contained Flower app: a copy of both packages that lists only third-party dependencies."""

import shutil
from importlib import import_module
from importlib.metadata import metadata, requires
from pathlib import Path

import tomli_w
from flwr.cli.utils import validate_project_name

from flwr_dplmdc.atomic import atomic_folder
from flwr_dplmdc.errors import InputError
from flwr_dplmdc.federation.engines.run_config import DEFAULTS
from flwr_dplmdc.version import __version__

DISTRIBUTION = "flwr-dplmdc"
COMPONENTS = {
    "serverapp": "flwr_dplmdc.federation.server_app:app",
    "clientapp": "flwr_dplmdc.federation.client_app:app",
}
# As in the repository, which is where ``bundle`` looks for flwr_gossip.
_PLACES = ("flwr_dplmdc", "strategies/flwr_gossip")


def write_app(folder: Path) -> None:
    """Write the app to a new folder, whose name it takes."""
    name = folder.resolve().name
    try:
        validate_project_name(name, "The folder name")
    except ValueError as error:
        raise InputError(str(error)) from None
    dependencies = [line for line in requires(DISTRIBUTION) or () if "extra ==" not in line]
    app = {
        "publisher": DISTRIBUTION,
        # Otherwise a bundle takes any JSON or TOML file in the folder to every site.
        "fab-include": [f"/{place}/**/*.py" for place in _PLACES],
        "components": COMPONENTS,
        "config": DEFAULTS,
    }
    manifest = {
        "project": {
            "name": name,
            "version": __version__,
            "description": metadata(DISTRIBUTION)["Summary"],
            "dependencies": dependencies,
        },
        "tool": {"flwr": {"app": app}},
    }
    with atomic_folder(folder) as draft:
        (draft / "pyproject.toml").write_text(tomli_w.dumps(manifest), encoding="utf-8")
        (draft / "requirements.txt").write_text("\n".join(dependencies) + "\n", encoding="utf-8")
        for place in _PLACES:
            package = import_module(Path(place).name)
            _copy_modules(Path(package.__path__[0]), draft / place)


def _copy_modules(source: Path, target: Path) -> None:
    for module in source.rglob("*.py"):
        copy = target / module.relative_to(source)
        copy.parent.mkdir(parents=True, exist_ok=True)
        shutil.copyfile(module, copy)
