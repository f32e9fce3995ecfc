"""What `everlight dataset build` costs on LDR panoramas, which is the paper's case.

    python benchmarks/dataset_build.py panoramas/train 120 1200

The folder's JPEGs are repeated up to each count. The difference between two counts is the cost of
a file without that of starting.
"""

import itertools
import os
import shutil
import subprocess
import sys
import tempfile
from pathlib import Path


def measure(jpegs: list[Path], count: int) -> str:
    with tempfile.TemporaryDirectory() as root:
        folder, out = Path(root, "panoramas"), Path(root, "data")
        folder.mkdir()
        for number, file in zip(range(count), itertools.cycle(jpegs)):
            shutil.copyfile(file, folder / f"{number}.jpg")
        command = [sys.executable, "-m", "everlight_jax", "dataset", "build", folder, "--out", out]
        with Path(root, "log").open("w+") as log:
            _, status, usage = os.wait4(subprocess.Popen(command, stdout=log, stderr=log).pid, 0)
        if status:
            sys.exit(Path(root, "log").read_text())
        disk = sum(file.stat().st_size for file in out.rglob("*") if file.is_file())
    seconds, memory = usage.ru_utime + usage.ru_stime, usage.ru_maxrss / 1e3
    return f"{count} files: {seconds:.1f} CPU s, {memory:.0f} MB of memory, {disk / 1e6:.0f} MB out"


if __name__ == "__main__":
    files = sorted(Path(sys.argv[1]).glob("*.jpg"))
    measure(files, 1)  # Fills the compilation cache.
    for size in sys.argv[2:]:
        print(measure(files, int(size)), flush=True)
