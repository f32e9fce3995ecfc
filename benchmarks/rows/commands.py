"""The commands as users run them: a new process each time, with the compilation cache filled."""

import json
import os
import re
import statistics
import subprocess
import sys
import tempfile
import time
from pathlib import Path
from typing import Any, NamedTuple

from benchmarks.inputs import panorama_folder, photo_folder
from benchmarks.timing import Figure, Measure, Options, median_seconds


class Cost(NamedTuple):
    seconds: float
    gigabytes: float
    output: str

    def figure(self, title: str) -> Figure:
        return Figure(title, self.seconds, "s", f"{self.gigabytes:.2f} GB at the peak")


def everlight(*arguments: Any, **environment: str) -> Cost:
    command = [sys.executable, "-m", "everlight_jax", *map(str, arguments)]
    with tempfile.TemporaryFile("w+") as log:
        start = time.perf_counter()
        process = subprocess.Popen(command, stdout=log, stderr=log, env=os.environ | environment)
        _, status, usage = os.wait4(process.pid, 0)
        seconds, process.returncode = time.perf_counter() - start, status
        log.seek(0)
        output = log.read()
    if status:
        raise RuntimeError(f"everlight {arguments[0]}: {output.strip().splitlines()[-1:]}")
    return Cost(
        seconds, usage.ru_maxrss / (1e9 if sys.platform == "darwin" else 1e9 / 1024), output
    )


def weights_option(options: Options) -> tuple[Any, ...]:
    return ("--weights", options.weights) if options.weights else ()


def usage(options: Options) -> Measure:
    everlight("--help")
    return lambda: [Figure("`everlight --help`", median_seconds(lambda: everlight("-h"), 1), "s")]


def first(options: Options) -> Measure:
    """The backbone is downloaded beforehand."""
    photo = photo_folder(options, 3000, 4000, 1) / "0.jpg"
    command = "estimate", photo, "--fov", 60, *weights_option(options)
    _run(options, *command)

    def measure() -> list[Figure]:
        folder = Path(tempfile.mkdtemp(dir=options.scratch))
        cost = everlight(*command, "--out", folder, JAX_COMPILATION_CACHE_DIR=str(folder / "cache"))
        size = sum(path.stat().st_size for path in (folder / "0").iterdir())
        return [
            cost.figure("`estimate`, one 12-megapixel JPEG, with an empty cache"),
            Figure("Its result on disk", size / 1e6, "MB"),
        ]

    return measure


def estimate(options: Options) -> Measure:
    return _one_and_more(options, "`estimate`", "12-megapixel", (3000, 4000), 21)


def lights(options: Options) -> Measure:
    flag = "--lights-only"
    return _one_and_more(options, f"`estimate {flag}`", "640×480", (480, 640), 41, flag)


def _one_and_more(
    options: Options, title: str, size: str, shape: tuple[int, int], count: int, *flags: str
) -> Measure:
    count = 2 if options.tiny else count
    photos = photo_folder(options, *shape, count)

    def run(source: Path) -> Cost:
        return _run(options, "estimate", source, "--fov", 60, *flags, *weights_option(options))

    run(photos / "0.jpg")

    def measure() -> list[Figure]:
        one = statistics.median_low(run(photos / "0.jpg") for _ in range(3))
        folder = run(photos)
        further = folder._replace(seconds=(folder.seconds - one.seconds) / (count - 1))
        return [
            one.figure(f"{title}, one {size} JPEG"),
            further.figure(f"{title}, each further one in a folder of {count}"),
        ]

    return measure


def fit(options: Options) -> Measure:
    heights = (32, 64) if options.tiny else (512, 2048)
    cases = {
        f"`fit`, one {2 * height}×{height} EXR": ("fit", panorama_folder(options, height, 1))
        for height in heights
    }
    return _cases(options, cases, warm=2)


def dataset(options: Options) -> Measure:
    cases = {
        f"`dataset build`, {count} EXRs of 1024×512": (
            *("dataset", "build"),
            panorama_folder(options, 512, count),
        )
        for count in ((2, 3) if options.tiny else (4, 32))
    }
    return _cases(options, cases)


def evaluate(options: Options) -> Measure:
    command = "evaluate", "--panoramas", panorama_folder(options, 512, 2), "--protocol", "ours"
    cases = {
        f"`evaluate --protocol ours`, {2 * crops} crops": (
            *(*command, "--crops", crops),
            *weights_option(options),
        )
        for crops in ((1, 2) if options.tiny else (1, 10))
    }
    return _cases(options, cases)


def export(options: Options) -> Measure:
    results, photo = options.scratch / "to_export", photo_folder(options, 3000, 4000, 1)
    everlight("estimate", photo, "--out", results, *weights_option(options))
    command = "export", results / "0", "--to", "blender", *weights_option(options)
    width = 2048 if options.tiny else 4096
    cases = {
        f"`export --to blender --width {width}`": (*command, "--width", width),
        "`export --to blender`": command,
    }
    return _cases(options, cases)


def training_start(options: Options, stage: str, time_empty: bool) -> Measure:
    """`base` from an empty compilation cache, and again from the one that it filled.

    The first takes minutes. Without `time_empty` it is the warm-up, beside any other rows'.
    """
    folder, config = (
        Path(tempfile.mkdtemp(dir=options.scratch)),
        "smoke" if options.tiny else "base",
    )
    data, cache = folder / "data", str(folder / "cache")
    source = panorama_folder(options, 512, 4 if options.tiny else 32)
    everlight("dataset", "build", source, "--out", data, "--height", 512)
    steps = 4 if options.tiny else 100
    settings = f"steps={2 * steps}", f"log_every={steps}", "validate_every=0"
    command = ["train", stage, "--config", config, "--data", data, "--platform", options.device]
    command += [word for setting in settings for word in ("--set", setting)]

    title = f"`train {stage} --config {config}`"

    def start(state: str) -> Figure:
        cost = everlight(*command, "--workdir", folder / state, JAX_COMPILATION_CACHE_DIR=cache)
        ready = float(re.findall(r"Ready after (\d+) s", cost.output)[0])
        return Figure(f"{title}, until the first step, cache {state}", ready, "s")

    warm_up = None if time_empty else start("empty")._replace(note="during the warm-up")

    def measure() -> list[Figure]:
        figures = [warm_up or start("empty"), start("filled")]
        last = json.loads(
            (folder / "filled" / stage / "metrics.jsonl").read_text().splitlines()[-1]
        )
        rate = f"at {last['images_per_second']:,.0f} images/s"
        return [*figures, Figure(f"{title}, waiting for data", 100 * last["data_wait"], "%", rate)]

    return measure


def _cases(options: Options, cases: dict[str, tuple], warm: int = 1) -> Measure:
    """One timed run of each. The first `warm` cases compile all that the others need."""
    for arguments in list(cases.values())[:warm]:
        _run(options, *arguments)
    return lambda: [_run(options, *arguments).figure(title) for title, arguments in cases.items()]


def _run(options: Options, *arguments: Any) -> Cost:
    with tempfile.TemporaryDirectory(dir=options.scratch) as folder:
        return everlight(*arguments, "--out", Path(folder, "out"))
