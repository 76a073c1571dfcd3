"""A study that grows trees meets faults as one without them does."""

from dataclasses import replace

import numpy as np
import pytest
from scipy.spatial.distance import pdist

from flwr_dplmdc.federation.client import handlers, numpy_client
from flwr_dplmdc.federation.engines.local import run_local_study
from flwr_dplmdc.learning.likelihood.boosting.questions import BINS
from flwr_dplmdc.tables.reading import read_table
from tests.federation.studies import Study, assert_same_models, error, make_rows
from tests.federation.test_faults import Bytes, PowerCut, Saboteur, cut_power

PINS = {"max_rounds": 24, "method_settings": {"feature_map": "linear", "trees": True}}
STEPS = [("improve and grow trees", 4), ("grow trees", 17), ("finish", 24)]


def make_study(folder):
    frames = {site: make_rows(250, i) for i, site in enumerate(("east", "north", "west"))}
    for frame in frames.values():
        frame["wet"] = np.where(frame.grain.abs() > 0.7, "yes", "no")
    return Study(folder, "likelihood", frames)


@pytest.fixture(scope="module")
def boosted(tmp_path_factory):
    result = run_in_memory(make_study(tmp_path_factory.mktemp("boosted")))
    assert result.model.predictor.trees
    return result


def run_in_memory(study):
    tables = {site: read_table(study.file(site)) for site in study.nodes}
    return run_local_study(tables, replace(study.settings, **PINS))


def test_sites_that_keep_their_logits_agree_with_those_that_start_anew_each_round(
    tmp_path, boosted
):
    assert_same_models(make_study(tmp_path).run(**PINS), boosted)


@pytest.mark.slow
@pytest.mark.parametrize("lost", ["addition-0.npz", "*"])
def test_a_site_that_loses_files_changes_no_bit(tmp_path, boosted, lost):
    study = make_study(tmp_path)

    def strike(message, context, deliver):
        deliver(message, context)
        for file in (study.state("north") / "state").glob(lost):
            file.unlink()
        study.grid.restart("north", after=60)

    saboteur = Saboteur("north", STEPS[1:2], strike)
    sent = Bytes(saboteur)
    assert_same_models(study.run(sent, **PINS), boosted)
    assert saboteur.struck == 1
    sent.assert_no_mask_is_reused()


@pytest.mark.slow
def test_a_killed_server_resumes_to_the_same_trees(tmp_path, boosted):
    study, saboteur = make_study(tmp_path), Saboteur("north", STEPS, cut_power)
    for _ in STEPS:
        with pytest.raises(PowerCut):
            study.run(saboteur, resumable=True, **PINS)
    assert_same_models(study.run(saboteur, resumable=True, **PINS), boosted)


@pytest.mark.slow
def test_the_trees_grow_on_without_a_site_that_leaves(tmp_path, boosted):
    study = make_study(tmp_path)
    result = study.run(Saboteur("north", STEPS[1:2], lambda *_: study.grid.stop("north")), **PINS)
    assert result.lost_sites == ("north",) and result.model.predictor.trees
    assert error(result.model) < error(boosted.model) + 0.04


def test_no_two_histograms_share_their_noise(tmp_path, monkeypatch):
    firsts = []

    def note(work, name, settings, arrays):
        task, reply = handlers.answer(work, name, settings, arrays)
        if BINS in reply:
            firsts.append(reply[BINS].flat[:8] % 0.25)  # the sums are whole steps
        return task, reply

    monkeypatch.setattr(numpy_client, "answer", note)
    run_in_memory(make_study(tmp_path))
    assert len(firsts) > 30 and pdist(firsts, "chebyshev").min() > 0.01
