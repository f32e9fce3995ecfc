"""Replaces a folder again and again, each time failing or dying at a later file operation.

Run as a program, so that it may fork and hook the interpreter. It prints what each attempt left.
"""

import errno
import json
import os
import shutil
import sys
from pathlib import Path

from everlight_jax.errors import EverLightError
from everlight_jax.io import atomic
from everlight_jax.io.folders import OutputFolder

OLD = {"a": "old", "gone": "old", "maps/b": "old", "z": "old"}
NEW = {"a": "new", "fresh": "new", "maps/b": "new", "z": "new"}
OPERATIONS = {"open", "os.rename", "os.remove", "os.rmdir", "os.mkdir", "os.link", "exchange"}


def write(folder, files, owner="one", **options):
    def objection(record):
        return None if record["owner"] == owner else "is another's"

    keep_earlier = options.pop("keep_earlier", False)
    output = OutputFolder(folder, "record.json", objection, **options)
    with output.write({"owner": owner}, keep_earlier) as draft:
        for name, text in files.items():
            (draft / name).parent.mkdir(exist_ok=True)
            (draft / name).write_text(text)


def visible(folder):
    names = (name for name in atomic.file_names(folder) if not name.startswith(".partial"))
    return {name: (folder / name).read_text() for name in names}


def attempt(folder, step, fault, can_swap):
    """In a child, whose status is 0 on success, 1 on an error, 3 if `step` never came."""
    count, exchange = 0, atomic._exchange

    def hook(event, _):
        nonlocal count
        count += event in OPERATIONS
        if event in OPERATIONS and (count == step or (count > step and fault == "lasting")):
            if fault == "kill":
                os.kill(os.getpid(), 9)
            raise PermissionError(errno.EACCES, "Permission denied")

    def swap(*paths):
        sys.audit("exchange")
        if not can_swap:
            raise OSError
        exchange(*paths)

    atomic._exchange, os.fsync = swap, lambda _: None
    sys.addaudithook(hook)
    try:
        write(folder, NEW)
    except EverLightError:
        os._exit(1)
    except BaseException:
        os._exit(2)
    os._exit(3 if count < step else 0)


def main(home, fault, can_swap, exists):
    folder = home / "out" / "result"
    os.fsync = lambda _: None
    for step in range(1, 1000):
        shutil.rmtree(folder.parent, ignore_errors=True)
        folder.parent.mkdir()
        if exists:
            write(folder, OLD)
            (folder / "notes").write_text("mine")
        before = visible(folder)
        if (child := os.fork()) == 0:
            attempt(folder, step, fault, can_swap)
        status = os.waitstatus_to_exitcode(os.waitpid(child, 0)[1])
        left = visible(folder)
        settled = atomic.read_whole(folder, lambda: visible(folder))
        write(folder, NEW)
        row = {"status": status, "before": before, "left": left, "settled": settled}
        litter = [str(path) for path in folder.parent.rglob(".partial*")]
        print(json.dumps(row | {"after": visible(folder), "litter": litter}), flush=True)
        if status == 3:
            return


if __name__ == "__main__":
    main(Path(sys.argv[1]), *json.loads(sys.argv[2]))
