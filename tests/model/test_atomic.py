import pytest
from flwr_gossip.atomic import atomic_file

from flwr_dplmdc.atomic import atomic_folder
from flwr_dplmdc.errors import InputError


def test_an_interrupted_file_leaves_the_old_one(tmp_path):
    path = tmp_path / "model.npz"
    path.write_bytes(b"old")
    with pytest.raises(KeyboardInterrupt), atomic_file(path) as file:
        file.write(b"half")
        raise KeyboardInterrupt
    assert list(tmp_path.iterdir()) == [path]
    assert path.read_bytes() == b"old"


def test_a_replaced_file_keeps_its_permissions_and_its_link(tmp_path):
    path, link = tmp_path / "private", tmp_path / "link"
    path.touch(mode=0o600)
    link.symlink_to(path)
    with atomic_file(link) as file:
        file.write(b"new")
    assert (path.read_bytes(), path.stat().st_mode & 0o777) == (b"new", 0o600)
    assert link.is_symlink()


@pytest.mark.parametrize("exists", [False, True])
def test_a_folder_appears_whole(tmp_path, exists):
    path = tmp_path / "deep" / "out"
    if exists:
        path.mkdir(parents=True)
    with atomic_folder(path) as draft:
        (draft / "a").touch()
        assert not (path / "a").exists()
    assert list(path.parent.rglob("*")) == [path, path / "a"]


def test_an_interrupted_folder_leaves_nothing(tmp_path):
    with pytest.raises(KeyboardInterrupt), atomic_folder(tmp_path / "out") as draft:
        (draft / "a").touch()
        raise KeyboardInterrupt
    assert not list(tmp_path.iterdir())


def test_results_that_appear_meanwhile_are_kept(tmp_path):
    path = tmp_path / "out"
    with pytest.raises(InputError, match="already exists"), atomic_folder(path):
        path.mkdir()
        (path / "theirs").touch()
    assert list(tmp_path.rglob("*")) == [path, path / "theirs"]
