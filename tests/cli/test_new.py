"""``dplmdc new``"""

import io
import re
import tomllib
import zipfile
from pathlib import Path

import pytest
from flwr.cli.build import build_fab_from_disk
from packaging.requirements import Requirement

from flwr_dplmdc.federation.engines.run_config import DEFAULTS

ROOT = Path(__file__).parents[2]


def manifest(folder):
    return tomllib.loads(Path(folder, "pyproject.toml").read_text())


def bundled(folder):
    with zipfile.ZipFile(io.BytesIO(build_fab_from_disk(Path(folder)))) as bundle:
        return {name: bundle.read(name) for name in bundle.namelist()}


def test_the_app_is_the_repositorys_and_needs_only_third_party_packages(dplmdc):
    assert dplmdc("new", "apps/my-study").code == 0

    app, ours = manifest("apps/my-study"), manifest(ROOT)
    needs = app["project"]["dependencies"]
    assert app["tool"]["flwr"] == ours["tool"]["flwr"]
    assert set(map(Requirement, needs)) == set(map(Requirement, ours["project"]["dependencies"]))
    assert Path("apps/my-study/requirements.txt").read_text().splitlines() == needs


def test_a_bundle_has_the_code_and_nothing_else_that_lies_in_the_folder(dplmdc):
    dplmdc("new", "app")
    for stray in ("summary.json", "first.toml", "notes.py"):
        Path("app", stray).write_text("private")

    files = bundled("app")

    code = files.keys() - {"pyproject.toml", ".info/CONTENT"}
    assert {"flwr_dplmdc/federation/client_app.py", "strategies/flwr_gossip/mod.py"} <= code
    assert all(files[name] == (ROOT / name).read_bytes() for name in code)


@pytest.mark.parametrize("name", ["my_study", "2027", "x" * 33])
def test_a_name_that_flower_would_refuse_is_refused_at_once(dplmdc, name):
    assert dplmdc("new", name).refused("letters, digits, and hyphens")
    assert not Path(name).exists()


def test_a_folder_in_use_is_kept(dplmdc):
    Path("app").mkdir()
    Path("app/mine.py").touch()
    assert dplmdc("new", "app").refused("already exists")
    assert [path.name for path in Path("app").iterdir()] == ["mine.py"]


def test_the_deployment_page_names_every_run_config_key():
    page = (ROOT / "docs" / "deployment.md").read_text(encoding="utf-8")
    assert DEFAULTS.keys() <= set(re.findall(r"`([\w-]+)`", page.partition("### Run config")[2]))
