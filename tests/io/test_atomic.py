import errno
import subprocess
import sys

import pytest

from everlight_jax.errors import EverLightError
from everlight_jax.io.atomic import atomic_file, atomic_folder, write_text

FULL = OSError(errno.ENOSPC, "No space left on device")


def contents(folder):
    files = (path for path in folder.rglob("*") if path.is_file())
    return {path.relative_to(folder).as_posix(): path.read_text() for path in files}


def test_a_failed_write_keeps_the_old_file_and_names_the_cause(tmp_path):
    target = tmp_path / "new" / "a.txt"
    write_text(target, "old")
    with pytest.raises(EverLightError, match="a.txt.*No space"), atomic_file(target) as draft:
        draft.write_text("half")
        raise FULL
    assert contents(tmp_path) == {"new/a.txt": "old"}


def test_a_failed_folder_leaves_nothing(tmp_path):
    with pytest.raises(EverLightError), atomic_folder(tmp_path / "x") as draft:
        (draft / "a").write_text("half")
        raise FULL
    assert list(tmp_path.iterdir()) == []


def test_an_existing_folder_keeps_the_users_own_files(tmp_path):
    write_text(tmp_path / "notes", "mine")
    write_text(tmp_path / "a", "old")
    with atomic_folder(tmp_path) as draft:
        (draft / "a").write_text("new")
    assert contents(tmp_path) == {"notes": "mine", "a": "new"}


def test_what_a_killed_process_left_is_hidden_and_then_cleared(tmp_path):
    script = (
        "import os, sys; from everlight_jax.io.atomic import atomic_folder\n"
        "with atomic_folder(sys.argv[1]) as draft:\n"
        "    (draft / 'a').write_text('half'); os.kill(os.getpid(), 9)"
    )
    subprocess.run([sys.executable, "-c", script, tmp_path / "x"], check=False)
    assert "half" in contents(tmp_path).values()
    assert not list(tmp_path.glob("*/a"))
    with atomic_folder(tmp_path / "x") as draft:
        (draft / "a").write_text("whole")
    assert contents(tmp_path) == {"x/a": "whole"}


def test_a_file_in_the_folders_place_is_kept(tmp_path):
    write_text(tmp_path / "x", "mine")
    with pytest.raises(EverLightError), atomic_folder(tmp_path / "x") as draft:
        (draft / "a").write_text("new")
    assert contents(tmp_path) == {"x": "mine"}
