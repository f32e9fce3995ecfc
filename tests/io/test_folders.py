import errno
import json
import os
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest

from everlight_jax.errors import EverLightError, UsageError
from everlight_jax.io import atomic
from everlight_jax.io.folders import digest
from tests.io import faulty_writer
from tests.io.faulty_writer import NEW, OLD, visible, write

posix = pytest.mark.skipif(sys.platform == "win32", reason="needs fork and flock")


def files(folder):
    return {name: text for name, text in visible(folder).items() if name != "record.json"}


@posix
@pytest.mark.parametrize("fault", ["once", "lasting", "kill"])
@pytest.mark.parametrize(
    "can_swap, exists", [(True, True), (False, True), (True, False)], ids=["swap", "moves", "new"]
)
def test_a_fault_at_any_step_leaves_the_whole_old_folder_or_the_whole_new(
    tmp_path, fault, can_swap, exists
):
    command = [faulty_writer.__file__, tmp_path, json.dumps([fault, can_swap, exists])]
    path = {"PYTHONPATH": str(Path(atomic.__file__).parents[2])}
    output = subprocess.check_output([sys.executable, "-P", *command], env=os.environ | path)
    rows = [json.loads(line) for line in output.splitlines()]
    assert len(rows) > 15 and rows[-1]["status"] == 3
    for row in rows:
        old, new = row["before"], row["after"]
        assert new.keys() - {"record.json"} == {*NEW, *["notes"] * exists} and not row["litter"]
        assert row["status"] in (0, 1, 3, -9)
        assert row["settled"] in ([new] if row["status"] in (0, 3) else [old, new])
        if can_swap or fault == "once":
            assert row["left"] in (old, new)
        # Even before the repair, two results are never mixed, and the user's file is there.
        assert not {"old", "new"} <= set(row["left"].values())
        assert ("notes" in row["left"]) == exists


@pytest.mark.parametrize("held", [*OLD, "record.json"])
def test_a_file_that_a_viewer_holds_keeps_the_old_result(tmp_path, monkeypatch, held):
    write(tmp_path / "x", OLD)
    before, inode, replace = visible(tmp_path / "x"), (tmp_path / "x" / held).stat(), os.replace

    def guarded(source, target):
        if os.path.samestat(os.stat(source), inode):
            raise PermissionError(errno.EACCES, "The file is in use")
        replace(source, target)

    monkeypatch.setattr(os, "replace", guarded)
    with pytest.raises(EverLightError, match="x: cannot be written .The file is in use"):
        write(tmp_path / "x", NEW)
    assert visible(tmp_path / "x") == before and not list(tmp_path.rglob(".partial*"))


@pytest.mark.parametrize("locks", [True, pytest.param(False, marks=posix)], ids=["flock", "none"])
def test_writers_take_turns_and_a_reader_sees_one_result(tmp_path, monkeypatch, locks):
    def unsupported(*_):
        raise OSError(errno.ENOSYS, "Function not implemented")

    if not locks:
        monkeypatch.setattr("fcntl.flock", unsupported)
    folder = tmp_path / "x"

    def work(number):
        write(folder, dict.fromkeys(OLD, str(number)))
        return atomic.read_whole(folder, lambda: files(folder))

    with ThreadPoolExecutor(4) as pool:
        for seen in pool.map(work, range(16)):
            assert seen.keys() == OLD.keys() and len(set(seen.values())) == 1
    assert not list(tmp_path.rglob(".partial*"))


def test_of_two_processes_with_different_sources_one_wins_and_the_other_is_told(tmp_path):
    script = (
        "import sys; from pathlib import Path; from tests.io.faulty_writer import *\n"
        "print(flush=True); input()\n"
        "for number in range(12):\n"
        "    owner = sys.argv[2]\n"
        "    try: write(Path(sys.argv[1], str(number)), dict.fromkeys(OLD, owner), owner)\n"
        "    except EverLightError as error: assert 'another' in str(error), error\n"
        "    else: print(number)"
    )
    options = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "text": True}
    writers = {
        owner: subprocess.Popen(
            [sys.executable, "-c", script, tmp_path, owner],
            cwd=Path(__file__).parents[2],
            **options,
        )
        for owner in "AB"
    }
    for writer in writers.values():
        writer.stdout.readline()
    for writer in writers.values():
        print(file=writer.stdin, flush=True)
    won = [(name, owner) for owner in "AB" for name in writers[owner].communicate()[0].split()]
    assert [writer.returncode for writer in writers.values()] == [0, 0]
    assert sorted(name for name, _ in won) == sorted(os.listdir(tmp_path)) and len(won) == 12
    assert all(files(tmp_path / name) == dict.fromkeys(OLD, owner) for name, owner in won)


def test_only_what_we_wrote_and_nobody_changed_is_replaced_unasked(tmp_path):
    write(tmp_path, OLD)
    with pytest.raises(EverLightError, match="is another's. .*--overwrite"):
        write(tmp_path, NEW, "two")
    for name, cause in ("fresh", "fresh that would be replaced"), ("a", "a was edited"):
        (tmp_path / name).write_text("mine")
        with pytest.raises(EverLightError, match=cause):
            write(tmp_path, NEW)
    (tmp_path / "fresh").unlink()
    (tmp_path / "gone").write_text("mine")
    write(tmp_path, NEW, seen={"a": digest(tmp_path / "a")})
    assert files(tmp_path) == NEW | {"gone": "mine"}
    write(tmp_path, {"a": "two"}, "two", overwrite=True)
    assert files(tmp_path) == {"a": "two", "gone": "mine"}


def test_earlier_files_can_be_kept_and_stay_ours(tmp_path):
    for each in OLD, NEW, {"gone": "back"}:
        write(tmp_path, each, keep_earlier=True)
    assert files(tmp_path) == NEW | {"gone": "back"}


def test_a_shell_inside_the_folder_sees_the_new_files(tmp_path, monkeypatch):
    write(tmp_path / "x", OLD)
    monkeypatch.chdir(tmp_path / "x")
    write(Path(), NEW)
    assert files(Path()) == NEW and Path.cwd().name == "x"


def test_a_record_cannot_name_files_outside_its_folder(tmp_path):
    (tmp_path / "mine").write_text("mine")
    write(tmp_path / "x", OLD)
    names = dict.fromkeys(["../mine", str(tmp_path / "mine")], digest(tmp_path / "mine"))
    (tmp_path / "x" / "record.json").write_text(json.dumps({"owner": "one", "files": names}))
    write(tmp_path / "x", NEW, overwrite=True)
    assert (tmp_path / "mine").exists()


def test_a_url_is_no_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    with pytest.raises(UsageError, match="s3://bucket/x: is a URL"):
        write(Path("s3://bucket/x"), NEW)
    assert not os.listdir()
