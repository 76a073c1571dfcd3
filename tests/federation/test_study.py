"""Agreement, delivery, and what a site refuses."""

import json

import networkx as nx
import numpy as np
import pandas as pd
import pytest

from flwr_dplmdc import load_model
from flwr_dplmdc.errors import InputError, StudyError
from flwr_dplmdc.federation.engines.local import run_local_study
from flwr_dplmdc.federation.rules import Rules
from flwr_dplmdc.federation.server.results import StudyResult, write_results
from flwr_dplmdc.federation.settings import StudySettings
from flwr_dplmdc.summary import StudySummary
from flwr_dplmdc.tables.reading import read_table
from flwr_dplmdc.tables.schema.options import TableOptions
from tests.federation.studies import (
    HELD_OUT,
    SITES,
    Study,
    assert_same_models,
    config_of,
    error,
    make_rows,
    make_sites,
    probabilities,
)


def run_in_memory(study, rules=None):
    tables = {site: read_table(study.file(site)) for site in study.nodes}
    return run_local_study(tables, study.settings, rules=rules)


def test_a_site_predicts_the_column_that_it_never_saw(unbroken):
    predicted = unbroken.site_models["east"].predict(HELD_OUT)[:, 0]
    assert (predicted == HELD_OUT["rock"]).mean() > 0.6  # the commonest class has 0.38
    assert error(unbroken.model) < 0.25


def test_neither_the_store_nor_the_order_of_the_nodes_changes_the_model(study, unbroken):
    assert_same_models(run_in_memory(study), unbroken)
    study.nodes = dict(reversed(study.nodes.items()))
    assert_same_models(study.run(), unbroken)


def test_without_noise_the_scaling_is_that_of_the_pooled_rows(study, unbroken):
    pooled = pd.concat(make_sites().values())[["depth", "grain", "salt"]]
    scaling = run_in_memory(study, Rules(noise=0)).model.predictor.scaling
    np.testing.assert_allclose(scaling.mean[:3], pooled.mean())
    np.testing.assert_allclose(scaling.scale[:3], pooled.std(ddof=0))
    noisy = unbroken.model.predictor.scaling
    assert 0 < np.abs((noisy.mean - scaling.mean) / scaling.scale)[:3].min() < 0.03
    np.testing.assert_allclose(noisy.scale, scaling.scale, rtol=0.05)


def test_sites_with_one_class_or_no_label_take_part(tmp_path, method):
    frames = make_sites()
    frames["east"] = frames["east"].drop(columns="wet")
    frames["north"] = make_rows(60, 1).query("rock == 'shale'").drop(columns="wet")
    result = Study(tmp_path, method, frames).run()

    assert [column.classes for column in result.summary.columns] == [
        ["basalt", "granite", "shale"],
        ["no", "yes"],
    ]
    assert max(error(result.site_models[site]) for site in ("east", "north")) < 0.35


def test_each_site_keeps_its_model_and_recovered_labels_and_no_working_state(study):
    result = study.run()
    folder = study.state("south")

    assert {p.name for p in folder.iterdir()} == {"model.npz", "recovered.csv", "study.json"}
    np.testing.assert_array_equal(
        probabilities(load_model(folder / "model.npz")), probabilities(result.site_models["south"])
    )
    given, recovered = pd.read_csv(study.file("south")), pd.read_csv(folder / "recovered.csv")
    pd.testing.assert_frame_equal(recovered[given.columns], given)
    cells = zip(recovered["rock_recovered"], given["rock"], strict=True)
    assert all(answer in cell.split("|") for answer, cell in cells)


def test_results_of_another_study_are_never_overwritten(study):
    study.run(max_rounds=1)
    before = (study.state("east") / "model.npz").read_bytes()
    with pytest.raises(StudyError, match=r"agree phase: .* never overwritten"):
        study.run(max_rounds=1, seed=1)
    assert (study.state("east") / "model.npz").read_bytes() == before

    study.run(max_rounds=1, seed=1, study="second")
    assert (study.state("east", "second") / "model.npz").exists()


def test_nor_are_those_of_a_study_in_which_another_site_had_other_rows(tmp_path):
    study = Study(tmp_path)
    study.run(max_rounds=1)
    study.run(max_rounds=1)  # the same study may be run again
    rows = pd.read_csv(study.file("west"))
    rows.assign(depth=rows["depth"] + 1).to_csv(study.file("west"), index=False)
    with pytest.raises(StudyError, match=r"'east' failed .* never overwritten"):
        study.run(max_rounds=1)


def test_a_summary_is_read_back_as_it_was(unbroken):
    assert StudySummary.from_json(unbroken.summary.to_json()) == unbroken.summary


@pytest.mark.parametrize("name", ["../outside", "a/b", "..", "", ".hidden", "a\n"])
def test_a_study_name_cannot_lead_out_of_the_state_dir(tmp_path, name):
    study = Study(tmp_path)
    with pytest.raises(InputError, match="cannot name a study"):
        study.run(study=name)

    def rename(message, context, deliver):
        config = message.content["config"]
        config["header"] = json.dumps(json.loads(config["header"]) | {"study": name})
        return deliver(message, context)

    with pytest.raises(StudyError, match="failed in the greet phase"):
        study.run(rename)
    assert [path.name for path in tmp_path.iterdir()] == ["data"]


def test_the_run_config_chooses_neither_a_sites_file_nor_its_minimums(tmp_path):
    frames = make_sites()
    frames["east"] = frames["east"].head(4)
    study = Study(tmp_path, frames=frames)
    study.nodes["east"] |= {"partition-id": 3, "num-partitions": 4}
    wishes = {"simulation-data": str(tmp_path / "data"), "data": str(study.file("west"))}

    with pytest.raises(StudyError, match=r"'east' failed in the greet phase: .*fewer than 5 rows"):
        study.run(run_config=wishes | {"min-rows": 1})

    study.nodes["east"]["min-rows"] = 4
    assert study.run(run_config=wishes, max_rounds=1).summary.sites[0].rows == 4


@pytest.mark.parametrize(
    ("change", "complaint"),
    [
        ({"data": "/no/such.csv"}, "its file does not exist"),
        ({"state-dir": ""}, "lacks state-dir"),
        ({"min-count": 0}, "min-count in its node config"),
        ({"site": "west"}, "Two sites are named 'west'"),
    ],
)
def test_a_wrong_node_config_is_named(tmp_path, change, complaint):
    study = Study(tmp_path)
    study.nodes["east"] |= change
    with pytest.raises(StudyError, match=complaint):
        study.run()


@pytest.mark.parametrize(
    ("change", "complaint"),
    [
        ({"topology": nx.Graph([SITES[:2], SITES[2:]])}, "not connected"),
        ({"topology": nx.path_graph([*SITES, "moon"])}, "names 'moon'"),
        ({"topology": "directed-ring"}, "needs an undirected graph"),
        ({"topology": "rign"}, "neither a file nor one of"),
        ({"options": TableOptions(["rock", "colour"])}, "colour"),
        ({"method": "magic"}, "no method 'magic'"),
        ({"method_settings": {"gamma": 1}}, "no setting gamma"),
        ({"max_rounds": 0}, "max_rounds must be a whole number, at least 1"),
        ({"seed": -1}, "seed must be"),
        ({"round_timeout": float("nan")}, "round_timeout must be"),
    ],
)
def test_bad_settings_stop_the_study_at_the_greeting(tmp_path, change, complaint):
    study, tasks = Study(tmp_path), set()

    def record(message, context, deliver):
        tasks.add(config_of(message)["task"])
        return deliver(message, context)

    with pytest.raises(InputError, match=complaint):
        study.run(record, resumable=True, **change)
    assert tasks <= {"greet", "open"}
    assert not study.checkpoint.exists()


def test_a_local_study_quotes_the_cell_at_fault(tmp_path):
    frames = make_sites()
    frames["west"] = frames["west"].astype({"depth": object})
    frames["west"].loc[3, "depth"] = "12,5 m"
    with pytest.raises(InputError, match=r'west.csv, row 5, column "depth": "12,5 m"'):
        run_in_memory(Study(tmp_path, frames=frames))


def test_any_site_name_gets_a_file_of_its_own_inside_the_results(tmp_path, unbroken):
    names = ["north", "North", "../up", "a/b", "a%2Fb", "Zürich", "x" * 300, "x" * 301]
    result = StudyResult(unbroken.model, unbroken.summary, dict.fromkeys(names, unbroken.model))
    write_results(result, tmp_path / "out")

    files = {path.name.casefold() for path in (tmp_path / "out" / "sites").iterdir()}
    assert len(files) == len(names)
    assert {"north.npz", "zürich.npz"} < files
    assert [path.name for path in tmp_path.iterdir()] == ["out"]
    summary = json.loads((tmp_path / "out" / "summary.json").read_text())
    assert summary["n_rounds"] == unbroken.summary.n_rounds
    with pytest.raises(InputError, match="never overwritten"):
        write_results(result, tmp_path / "out")


def test_sites_cannot_be_listed_twice():
    with pytest.raises(InputError, match="named twice"):
        StudySettings(sites=["a", "a"])
