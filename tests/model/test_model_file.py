import json
import zipfile

import numpy as np
import pytest

from flwr_dplmdc.errors import InputError
from flwr_dplmdc.model import file as model_file
from flwr_dplmdc.model import load_model
from tests.model.rocks import rock_model


@pytest.fixture
def path(tmp_path):
    rock_model().save(tmp_path / "model.npz")
    return tmp_path / "model.npz"


def rewrite(path, manifest=None, **changes):
    with np.load(path, allow_pickle=False) as archive:
        arrays = dict(archive)
    header = json.loads(arrays["manifest"].item()) | (manifest or {})
    arrays |= {"manifest": np.array(json.dumps(header))} | changes
    np.savez(path, **{name: array for name, array in arrays.items() if array is not None})


def test_numpy_alone_can_read_it(path):
    rewrite(path)
    assert load_model(path).predict([[1.0]]).tolist() == [["slate", "+1"]]


def test_a_missing_file_or_a_folder(tmp_path):
    for path in (tmp_path / "absent.npz", tmp_path):
        with pytest.raises(InputError, match="Cannot open the model"):
            load_model(path)


@pytest.mark.parametrize(
    "write",
    [
        lambda path: path.write_bytes(b""),
        lambda path: path.write_text("depth,rock\n1,slate\n"),
        lambda path: np.savez(path, weights=np.ones(3)),
        lambda path: np.savez(path, manifest=np.array("[1]")),
        lambda path: rewrite(path, {"format": "another tool"}),
    ],
)
def test_a_foreign_file(path, write):
    write(path)
    with pytest.raises(InputError, match="is not a model file"):
        load_model(path)


def test_a_newer_file_asks_for_an_upgrade_whatever_its_arrays(path):
    rewrite(path, {"version": model_file.FORMAT_VERSION + 1}, mean=None)
    with pytest.raises(InputError, match="Upgrade flwr-dplmdc"):
        load_model(path)


@pytest.mark.parametrize(
    "changes",
    [
        {"mean": None},
        {"mean": np.zeros(7)},
        {"intercept": np.zeros(1)},
        {"intercept": np.array(["a"] * 5)},
        {"weights_0": np.ones((1, 1), "f")},
        {"weights_0": np.full((1, 5), np.nan, "f")},
        {"class_counts": np.array([2, 3])},
        {"activations": np.array(["relu"])},
        {"views": np.array(["rank"])},
        {"link": np.array("probit")},
        {"manifest": {"schema": {"features": [], "labels": [], "columns": [], "separator": "|"}}},
        {"manifest": {"version": "one"}},
    ],
    ids=str,
)
def test_wrong_contents(path, changes):
    rewrite(path, **changes)
    with pytest.raises(InputError, match=r"model\.npz is damaged"):
        load_model(path)


def test_a_pickled_array_is_not_unpickled(path, tmp_path):
    class Trap:
        def __reduce__(self):
            return (tmp_path / "unpickled").touch, ()

    rewrite(path, mean=np.array([Trap()]))
    with pytest.raises(InputError, match="damaged"):
        load_model(path)
    assert not (tmp_path / "unpickled").exists()


def test_a_cut_or_a_flipped_byte_is_refused_or_harmless(path):
    whole, expected = path.read_bytes(), load_model(path).predict_proba([[0.5]])
    for place in np.random.default_rng(0).choice(len(whole), 150, replace=False):
        path.write_bytes(whole[:place])
        with pytest.raises(InputError):
            load_model(path)
        path.write_bytes(whole[:place] + bytes([whole[place] ^ 1]) + whole[place + 1 :])
        try:
            model = load_model(path)
        except InputError:
            continue
        assert model.schema == rock_model().schema
        np.testing.assert_array_equal(np.hstack(model.predict_proba([[0.5]])), np.hstack(expected))


def test_the_limit_is_on_the_unpacked_size(path, monkeypatch):
    monkeypatch.setattr(model_file, "MAX_BYTES", 2**20)
    with zipfile.ZipFile(path, "a", zipfile.ZIP_DEFLATED) as archive:
        archive.writestr("extra.npy", bytes(2**21))
    assert path.stat().st_size < 2**20
    with pytest.raises(InputError, match="too large"):
        load_model(path)


def test_a_model_too_large_to_open_is_not_saved(tmp_path, monkeypatch):
    monkeypatch.setattr(model_file, "MAX_BYTES", 100)
    with pytest.raises(InputError, match="too large"):
        rock_model().save(tmp_path / "model.npz")
    assert not list(tmp_path.iterdir())
