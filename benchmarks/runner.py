"""Running each row in a process of its own, so that one that fails loses no other."""

import contextlib
import json
import math
import multiprocessing
import os
import platform
import signal
import sys
import time
import traceback
from collections.abc import Sequence
from multiprocessing.connection import Connection
from pathlib import Path
from typing import Any

from benchmarks import rows
from benchmarks.timing import Options
from everlight_jax.cli.memory import reuse_freed_memory

# On a borrowed card, one slow row must not use up the others' turn.
BORROWED_SECONDS = 20
# After this share of a time limit, the rows that are warm no longer wait for the others.
PATIENCE = 0.55


def run_in_turn(names: Sequence[str], options: Options, out: Path, deadline: float) -> None:
    """`deadline` is by `time.monotonic`, and may be infinite."""
    for name in names:
        with contextlib.closing(Worker(name, options, out, deadline)) as worker:
            if worker.is_ready(math.inf):
                worker.measure(math.inf)


def run_together(
    names: Sequence[str], options: Options, out: Path, deadline: float, start: Path | None
) -> None:
    """Warms all rows up at once, then times them one by one.

    With `start`, whoever shares the machine says when. `start`.ready appears once all rows are
    warm. Whenever `start` appears, the rows that are warm are timed while the rest are paused, and
    then it is removed. Without it, rows that fail, as for want of memory, are tried again alone.
    """
    impatient = (1 - PATIENCE) * time.monotonic() + PATIENCE * deadline
    with contextlib.ExitStack() as stack:
        workers = waiting = [
            stack.enter_context(contextlib.closing(Worker(name, options, out, deadline)))
            for name in names
        ]
        marker = start and start.with_name(f"{start.name}.ready")
        for path in (start, marker):
            if path:
                stack.callback(path.unlink, missing_ok=True)
        while waiting:
            warm = [worker for worker in waiting if worker.is_ready(0)]
            cold = [worker for worker in waiting if worker not in warm and not worker.failed]
            if marker and not cold:
                marker.touch()
            is_due = not cold or (warm and time.monotonic() > impatient)
            if not (start.exists() if start else is_due):
                waiting = [worker for worker in waiting if not worker.failed]
                time.sleep(0.1)
                continue
            for worker in cold:
                worker.signal(signal.SIGSTOP)
            for worker in warm:
                worker.measure(BORROWED_SECONDS if start else math.inf)
            if start:
                start.unlink(missing_ok=True)
            for worker in warm:
                worker.close()
            for worker in cold:
                worker.signal(signal.SIGCONT)
            waiting = cold
    if not start and time.monotonic() < deadline:
        run_in_turn([worker.name for worker in workers if worker.failed], options, out, deadline)


class Worker:
    def __init__(self, name: str, options: Options, out: Path, deadline: float) -> None:
        self.name, self.out, self.ready, self.failed = name, out, False, False
        self.started, self.deadline, self.closed = time.monotonic(), deadline, False
        context = multiprocessing.get_context("spawn")
        self.pipe, theirs = context.Pipe()
        self.process = context.Process(target=_serve, args=(name, options, theirs))
        self.process.start()
        theirs.close()

    def is_ready(self, timeout: float) -> bool:
        if not self.failed and time.monotonic() > self.deadline:
            self._fail("out of time")
        if not (self.ready or self.failed) and self._has_news(timeout):
            self.ready = self._receive() is not None
            if self.ready:
                self._say(f"warm after {time.monotonic() - self.started:.0f} s")
        elif not (self.ready or self.failed) and timeout:
            self._fail("out of time")
        return self.ready and not self.failed

    def measure(self, timeout: float) -> None:
        started = time.monotonic()
        with contextlib.suppress(BrokenPipeError):
            self.pipe.send("go")
        if not self._has_news(timeout):
            self._fail("out of time")
        elif record := self._receive():
            self._write(record)
            values = (f"{each['value']:.4g} {each['unit']}" for each in record["figures"])
            self._say(f"{', '.join(values)} (timed in {time.monotonic() - started:.1f} s)")

    def signal(self, number: int) -> None:
        """To the row's process group, which holds its compilers and servers too."""
        if self.process.pid and not self.closed:
            with contextlib.suppress(ProcessLookupError):
                os.killpg(self.process.pid, number)

    def close(self) -> None:
        self.signal(signal.SIGKILL)
        self.closed = True
        self.process.kill()
        self.process.join()

    def _has_news(self, timeout: float) -> bool:
        timeout = max(min(timeout, self.deadline - time.monotonic()), 0)
        return self.pipe.poll(None if timeout == math.inf else timeout)

    def _receive(self) -> dict[str, Any] | None:
        try:
            message = self.pipe.recv()
        except (EOFError, ConnectionResetError):
            message = {"error": "its process died"}
        return self._fail(message["error"]) if "error" in message else message

    def _fail(self, error: str) -> None:
        self.failed = True
        self._write({"error": error})
        self._say(f"FAILED: {error}")
        self.close()

    def _write(self, record: dict[str, Any]) -> None:
        with self.out.open("a", encoding="utf-8") as file:
            file.write(json.dumps({"row": self.name} | record) + "\n")

    def _say(self, text: str) -> None:
        print(f"{self.name}: {text}", file=sys.stderr, flush=True)


def _serve(name: str, options: Options, pipe: Connection) -> None:
    os.setpgid(0, 0)
    # PyTorch's rows use JAX only to make their inputs.
    on_gpu = options.device == "gpu" and name.endswith("/jax") and "agreement" not in name
    os.environ["JAX_PLATFORMS"] = "cuda,cpu" if on_gpu else "cpu"
    os.environ.setdefault("XLA_PYTHON_CLIENT_PREALLOCATE", "false")
    if options.device == "cpu" and name.startswith("train/"):
        reuse_freed_memory(training=True)  # As `everlight train` does, and for both frameworks.
    try:
        measure = rows.prepare(name, options)
        machine = _machine(options)
        pipe.send({})
        pipe.recv()
        pipe.send(machine | {"figures": [figure._asdict() for figure in measure()]})
        # Giving a card back takes a moment, which must not fall into the next row's timing.
        pipe.poll(None)
    except Exception as error:
        traceback.print_exc()
        pipe.send({"error": f"{type(error).__name__}: {error}".splitlines()[0][:200]})


def _machine(options: Options) -> dict[str, Any]:
    import jax

    versions = {"Python": platform.python_version(), "JAX": jax.__version__}
    if torch := sys.modules.get("torch"):
        versions["PyTorch"] = torch.__version__
    cores, processor = os.cpu_count(), platform.processor()
    if sys.platform == "linux":
        lines = Path("/proc/cpuinfo").read_text().splitlines()
        models = [line.partition(":")[2].strip() for line in lines if line.startswith("model name")]
        cores, processor = len(os.sched_getaffinity(0)), (models or [platform.machine()])[0]
    hardware = f"{cores} cores of {processor}"
    if jax.default_backend() == "gpu":
        hardware = f"{jax.devices()[0].device_kind}, {hardware}"
    elif torch and torch.cuda.is_initialized():
        hardware = f"{torch.cuda.get_device_name()}, {hardware}"
    return {"hardware": hardware + " (tiny rehearsal)" * options.tiny, "versions": versions}
