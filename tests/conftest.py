import os
from functools import partial
from pathlib import Path

import pytest

# Flower reads this when it is imported.
os.environ["FLWR_TELEMETRY_ENABLED"] = "0"
os.environ["FLWR_DISABLE_UPDATE_CHECK"] = "1"
# The tests run side by side, and BLAS reads this when NumPy is imported.
os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")


@pytest.fixture
def without_noise(monkeypatch):
    """Turns off the estimator's noise, for which users have no setting."""
    from flwr_dplmdc.estimators import dplmdc

    monkeypatch.setattr(dplmdc, "Rules", partial(dplmdc.Rules, noise=0))


@pytest.fixture(scope="session")
def benchmark_data():
    folder = Path(__file__).parents[2] / "shared" / "data"
    if not folder.is_dir():
        pytest.skip("the public benchmark sets are not in ../shared/data")
    return folder
