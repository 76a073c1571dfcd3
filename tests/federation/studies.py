"""Small studies of the real ClientApp, on site files and LocalGrid."""

import json
import shutil
from dataclasses import replace

import numpy as np
import pandas as pd
from flwr_gossip import LocalGrid
from flwr_gossip.secure.protocol import HEADER_RECORD

from flwr_dplmdc import load_model
from flwr_dplmdc.federation.client_app import app
from flwr_dplmdc.federation.server.study import run_study
from flwr_dplmdc.federation.settings import StudySettings
from flwr_dplmdc.tables.schema.options import TableOptions

LABELS = ("rock", "wet")
SITES = ("east", "north", "south", "west")


def make_rows(n_rows, seed):
    """Rows whose two labels follow from their features."""
    rng = np.random.default_rng(seed)
    depth, grain, salt = rng.normal(size=(3, n_rows)).round(6)
    return pd.DataFrame(
        {
            "depth": 50 + 10 * depth,
            "grain": grain,
            "salt": salt,
            "soil": rng.choice(["clay", "sand"], n_rows),
            "rock": np.array(["basalt", "granite", "shale"])[np.digitize(depth, [-0.5, 0.5])],
            "wet": np.where(grain + salt > 0, "yes", "no"),
        }
    )


def make_sites():
    """Sites of unlike sizes and column orders. East lacks one label column, north the other."""
    frames = {site: make_rows(40 + 10 * i, i) for i, site in enumerate(SITES)}
    for frame in frames.values():
        frame.loc[::4, "rock"] += "|basalt"
        frame.loc[1::7, "wet"] = None
    frames["east"] = frames["east"].drop(columns="rock")
    frames["north"] = frames["north"].drop(columns="wet").iloc[:, ::-1]
    return frames


HELD_OUT = make_rows(500, 99)


def error(model):
    return float((model.predict(HELD_OUT) != HELD_OUT[model.label_names].to_numpy()).mean())


def probabilities(model):
    return np.hstack(model.predict_proba(HELD_OUT))


def assert_same_models(result, expected):
    assert result.site_models.keys() == expected.site_models.keys()
    for site, model in result.site_models.items():
        np.testing.assert_array_equal(
            probabilities(model), probabilities(expected.site_models[site])
        )


class Study:
    """Site files under a folder, each site with its own state-dir."""

    def __init__(self, folder, method="paper", frames=None):
        self.folder = folder
        self.checkpoint = folder / "checkpoint"
        self.settings = StudySettings(TableOptions(LABELS), method, "ring", max_rounds=12)
        self.nodes = {}
        (folder / "data").mkdir()
        for site, frame in (frames or make_sites()).items():
            frame.to_csv(self.file(site), index=False)
            self.nodes[site] = {
                "site": site,
                "data": str(self.file(site)),
                "state-dir": str(folder / "state" / site),
            }

    def file(self, site):
        return self.folder / "data" / f"{site}.csv"

    def state(self, site, study="study"):
        return self.folder / "state" / site / study

    def wipe(self, site, part=""):
        shutil.rmtree(self.state(site) / part, ignore_errors=True)

    def run(self, intercept=None, resumable=False, run_config=None, **changes):
        self.grid = LocalGrid(app, self.nodes.values(), run_config, intercept)
        checkpoint = self.checkpoint if resumable else None
        settings = replace(self.settings, **changes)
        result = run_study(self.grid, settings, checkpoint)
        files = {
            site: self.state(site, settings.study) / "model.npz" for site in sorted(self.nodes)
        }
        own = {site: load_model(file) for site, file in files.items() if file.exists()}
        return replace(result, site_models=own)


def config_of(message):
    return dict(message.content.get("config", {}))


def secure_header(message):
    return json.loads(message.content.get(HEADER_RECORD, {"json": "{}"})["json"])


class Steps:
    """Names a site's requests, so that one has the same name if it or its phase is repeated."""

    def __init__(self):
        self.seen, self._last = [], None

    def name(self, message):
        """Return the request's name, or None if it was seen before."""
        config = config_of(message)
        if not config:
            return None
        if config["task"] == "open":
            name = "after", self._last
        else:
            number = json.loads(config["header"])["round"]
            detail = config["settings"] if config["task"] == "recover" else number
            name = self._last = config["task"], detail
        if name in self.seen:
            return None
        self.seen.append(name)
        return name
