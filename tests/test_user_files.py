import os

import pytest

from pytest_dxil import files, user_files
from pytest_dxil.errors import InputError


@pytest.mark.windows
@pytest.mark.parametrize("new", [b"x", b"a longer text"])
def test_a_hard_link_gets_the_new_text_too(tmp_path, new):
    (tmp_path / "a").write_bytes(b"old text")
    os.link(tmp_path / "a", tmp_path / "b")
    user_files.replace(tmp_path / "a", new, seen=b"old text")
    assert {path.name: path.read_bytes() for path in tmp_path.iterdir()} == {"a": new, "b": new}


@pytest.mark.windows
@pytest.mark.parametrize(("faults", "left"), [(1, []), (2, [b"new"])], ids=["put-back", "kept-beside"])
@pytest.mark.parametrize("fault", [KeyboardInterrupt, OSError])
def test_a_write_in_place_that_is_cut_short_loses_nothing(tmp_path, monkeypatch, fault, faults, left):
    path, overwrite, pending = tmp_path / "a", files._overwrite, [fault] * faults
    path.write_bytes(b"old text")
    os.link(path, tmp_path / "b")

    def cut_short(name, data):
        if pending and os.path.samefile(name, path):
            path.write_bytes(b"new")
            raise pending.pop()
        overwrite(name, data)

    monkeypatch.setattr(files, "_overwrite", cut_short)
    with pytest.raises(fault):
        files.write_atomically(path, b"new text")
    assert [each.read_bytes() for each in (path, *tmp_path.glob(".*"))] == [*left, b"old text"]


def test_the_owner_and_the_mode_stay(tmp_path):
    path = tmp_path / "a"
    path.write_bytes(b"old")
    owner = (4321, 4322) if os.getuid() == 0 else (os.getuid(), max([os.getgid(), *os.getgroups()]))
    os.chown(path, *owner)
    path.chmod(0o640)
    user_files.replace(path, b"new", seen=b"old")
    status = path.stat()
    assert (status.st_uid, status.st_gid, status.st_mode & 0o777, path.read_bytes()) == (*owner, 0o640, b"new")


def test_a_file_that_was_saved_since_or_is_read_only_stays(tmp_path):
    path = tmp_path / "a"
    path.write_bytes(b"saved")
    with pytest.raises(InputError, match="changed during the run"):
        user_files.replace(path, b"new", seen=b"old")
    path.chmod(0o444)
    with pytest.raises(InputError, match="read-only"):
        user_files.replace(path, b"new", seen=b"saved")
    assert path.read_bytes() == b"saved"
