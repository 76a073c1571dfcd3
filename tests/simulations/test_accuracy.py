import numpy as np
import pytest

from flwr_dplmdc.learning.columns import Columns
from simulations.accuracy.__main__ import NAMES, main
from simulations.trials import Trial


@pytest.mark.filterwarnings("ignore::UserWarning")
@pytest.mark.slow
def test_every_study_writes_its_table_in_quick_mode(benchmark_data, tmp_path):
    main(["all", "--data", str(benchmark_data), "--out", str(tmp_path), "--seeds", "1", "--quick"])
    for name in NAMES:
        assert "| 0." in (tmp_path / f"accuracy-{name}.md").read_text(encoding="utf-8")


def test_skewed_sites_differ_in_size_and_in_classes():
    classes = np.arange(8000) % 4
    features, truth = np.zeros((8000, 1)), classes[:, None]
    trial = Trial(features, np.eye(4, dtype=bool)[classes], Columns((4,)), features, truth, 0)
    sites = trial.skewed().sites
    counts = np.array([np.bincount(classes[sites == s], minlength=4) for s in np.unique(sites)])
    sizes = counts.sum(axis=1)
    assert sizes.max() / sizes.min() == pytest.approx(50, rel=0.1)
    assert np.mean(counts.max(axis=1) / sizes) > 0.6
