"""The training loop, for any stage on any number of devices and hosts."""

import itertools
import math
import time
from collections import deque
from collections.abc import Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, closing, contextmanager
from pathlib import Path
from typing import Any, NamedTuple

import jax
import numpy as np
from jax.experimental import multihost_utils
from ml_collections import ConfigDict

from everlight_jax.cache import compiler_options
from everlight_jax.data.dataset import Loader, Split, open_splits
from everlight_jax.errors import EverLightError, UsageError
from everlight_jax.io.weights import SHIPPED, Weights
from everlight_jax.training.checkpoints import Checkpoints, WeightsWriter, sole_writer
from everlight_jax.training.config import identity, plain
from everlight_jax.training.monitor import Monitor, say
from everlight_jax.training.programs import CALIBRATE, STEP, Programs, Run
from everlight_jax.training.sharding import Layout, place
from everlight_jax.training.stage import Batches, Stage, SuppliesBatches
from everlight_jax.training.stopping import LEAD, OUT_OF_TIME, Stopper

# The profiler starts after this many steps, which run slowly.
WARM_UP = 3


class Outcome(NamedTuple):
    step: int
    weights: Path
    signal: int | None  # The signal that ended the run early, if one did.


def train(
    name: str,
    stage: Stage,
    config: ConfigDict,
    data: Path,
    workdir: Path,
    devices: Sequence[Any],
    initial: Weights | None = None,
    started: float | None = None,
) -> Outcome:
    """Trains `stage` in `workdir/name`, from its latest checkpoint if it has one.

    `initial` holds weights to fine-tune. `config.minutes` count from `started`, a monotonic time.
    """
    started = time.monotonic() if started is None else started
    layout = Layout(devices, config.batch_size, config.shard_state)
    with _memory_explained(layout), ExitStack() as stack:
        trainer = _Trainer(name, stage, config, layout, stack)
        run = trainer.prepare(data, workdir.absolute(), initial)
        say(f"Ready after {time.monotonic() - started:.0f} s")
        return trainer.train(run, started + (60 * config.minutes or math.inf))


class _Trainer:
    def __init__(
        self, name: str, stage: Stage, config: ConfigDict, layout: Layout, stack: ExitStack
    ) -> None:
        self.name, self.stage, self.config, self.layout = name, stage, config, layout
        self.stack = stack

    def prepare(self, data: Path, workdir: Path, initial: Weights | None) -> Run:
        """Checks all that it can, then compiles every program at once while the data loads."""
        config, self.folder = self.config, workdir / self.name
        training, validation = open_splits(data)
        tuned = initial.require(self.name).params if initial else None
        if jax.process_index() == 0:
            self.stack.enter_context(sole_writer(self.folder))
        multihost_utils.sync_global_devices("the folder is ours")
        self.weights = WeightsWriter(workdir, self.name, plain(config.model))
        self.stack.callback(self.weights.close)
        origin = {"the dataset": training.names_digest, "--init": initial and _origin(initial)}
        self.checkpoints = Checkpoints(
            self.folder / "checkpoints", identity(config) | origin, config.keep_checkpoints
        )
        self.stack.callback(self.checkpoints.close)
        self.programs = programs = Programs(self.stage, config, self.layout)
        if initial and _shapes(tuned) != _shapes(programs.run.state["params"]):
            raise UsageError(
                f"{initial.path}: its {self.name} is not the network that the config describes. "
                "Use the --config that trained it; the shipped weights' is base."
            )
        say(f"Compiling. {len(training)} panoramas from {len(training.locations)} locations")
        if training.height < config.panorama_height:
            say(f"The dataset is enlarged: build it with --height {config.panorama_height}")

        pool = ThreadPoolExecutor(8)
        self.stack.callback(pool.shutdown, cancel_futures=True)
        options = compiler_options(next(iter(self.layout.batch.device_set)).platform)
        steps = {n: pool.submit(step.compile, options) for n, step in programs.steps().items()}
        start = None
        if self.checkpoints.latest is None:
            # It runs once, and optimising its hundreds of random draws takes longer than that.
            unoptimized: Any = options | {"xla_backend_optimization_level": 0}
            start = pool.submit(programs.start().compile, unoptimized)
        self.validator = None
        if config.validate_every:
            self.validator = pool.submit(programs.validate().compile, options)
        self.loader, self.held_out = self._loaders(training, validation, workdir)
        if start:
            run = self._begin(start.result()(np.uint32(config.seed)), tuned)
        else:
            run = self.checkpoints.restore(programs.run)
            say(f"Resuming from step {self.checkpoints.latest}")
        self.steps = {every: step.result() for every, step in steps.items()}
        return run

    def train(self, run: Run, deadline: float) -> Outcome:
        config, frozen = self.config, self.programs.frozen
        first = step = self.checkpoints.latest or 0
        if first >= config.steps:
            self._write_weights(run)  # A kill may have come between the checkpoint and this.
            return Outcome(first, self.weights.path, None)
        self.monitor = self.stack.enter_context(closing(Monitor(self.folder, config, first)))
        batches = self.stack.enter_context(closing(self.loader.batches(first)))
        stopper = self.stack.enter_context(Stopper(deadline, self.layout))
        profiler = self.stack.enter_context(ExitStack())
        in_flight: deque[Any] = deque()
        save_due, reason = False, 0
        for step in range(first + 1, config.steps + 1):
            if config.profile_steps and step == first + WARM_UP + 1:
                profiler.enter_context(jax.profiler.trace(self.folder / "tensorboard"))
            with self.monitor.waiting_for_data():
                batch = next(batches)
            for every, program in self.steps.items():
                if every == STEP or step % every == 0:
                    run, metrics = program(run, frozen, batch)
                    self.monitor.add(metrics)
                    in_flight.append(metrics)
            while len(in_flight) > LEAD:
                jax.block_until_ready(in_flight.popleft())
            if step == first + WARM_UP + config.profile_steps:
                jax.block_until_ready(run.step)
                profiler.close()

            reason = stopper.reason()
            is_last = step == config.steps or reason != 0
            save_due = save_due or step % config.save_every == 0
            logs = is_last or step % config.log_every == 0
            if logs:
                self.monitor.log(step, int(run.skipped))
            is_sound = (logs or save_due) and self._check(run, step, is_last)
            # Before the checkpoint, so that a resumed run has no gap in its scores.
            on_time = config.validate_every and step % config.validate_every == 0
            if (on_time or is_last) and reason in (0, OUT_OF_TIME):
                self._validate(run, step)
            if is_last or (save_due and is_sound):
                self.checkpoints.save(step, run)
                self._write_weights(run)
                save_due = False
            if is_last:
                break
        # While signals are still caught, so that a second SIGTERM does not cut the saving short.
        self.checkpoints.wait()
        self.weights.wait()
        return Outcome(step, self.weights.path, reason if reason > OUT_OF_TIME else None)

    def _loaders(
        self, training: Split, validation: Split | None, workdir: Path
    ) -> tuple[Batches, Batches | None]:
        config, sharding = self.config, self.layout.batch
        if isinstance(self.stage, SuppliesBatches):
            return self.stage.loaders(training, validation, sharding, workdir)
        loader = Loader(training, config, sharding)
        if validation and config.validate_every:
            return loader, Loader(validation, config, sharding)
        return loader, None

    def _begin(self, run: Run, tuned: Any) -> Run:
        if tuned is not None:
            state = run.state | {"params": tuned, "ema": tuned}
        else:
            with closing(self.loader.batches()) as batches:
                key = jax.jit(lambda run: run.random(CALIBRATE))(run._replace(state={}))
                state = self.stage.calibrate(run.state, self.programs.frozen, batches, key)
            if state is run.state:
                return run
        state = jax.tree.map(lambda new, old: new.astype(old.dtype), state, self.programs.run.state)
        return run._replace(state=place(state, self.programs.shardings.state))

    def _check(self, run: Run, step: int, is_last: bool) -> bool:
        """Whether the latest step was finite. Raises if the run has diverged."""
        streak, saved = int(run.streak), self.checkpoints.latest
        if streak >= self.config.max_skipped or (is_last and streak >= step - (saved or 0)):
            kept = f"The checkpoint of step {saved} is kept" if saved else "Nothing was saved"
            raise EverLightError(
                f"{self.folder}: {streak} steps in a row were not finite, up to step {step}. "
                f"{kept}. Check the data, or start again at a lower learning rate."
            )
        return streak == 0

    def _validate(self, run: Run, step: int) -> None:
        """Scores the held-out split. Without one, training panoramas give a picture, no scores."""
        if not self.validator:
            return
        jax.block_until_ready(run.step)
        count = self.config.validation_batches if self.held_out else 1
        with self.monitor.paused(), closing((self.held_out or self.loader).batches()) as batches:
            validate, scores = self.validator.result(), []
            for number, batch in enumerate(itertools.islice(batches, count)):
                metrics, picture = validate(run, self.programs.frozen, batch, np.int32(number))
                scores.append(jax.block_until_ready(metrics))
                if number == 0:
                    self.monitor.log_picture(step, picture)
            if self.held_out:
                self.monitor.log_validation(step, scores)

    def _write_weights(self, run: Run) -> None:
        params = self.layout.to_host(run.state["ema"])
        if jax.process_index() == 0:
            self.weights.write(params)


@contextmanager
def _memory_explained(layout: Layout) -> Iterator[None]:
    try:
        yield
    except jax.errors.JaxRuntimeError as error:
        if "RESOURCE_EXHAUSTED" not in str(error):
            raise
        raise EverLightError(
            f"{layout.mesh.local_devices[0].device_kind}: out of memory ({str(error)[:200]}). "
            "Lower batch_size or device_data_gb, or use more devices with shard_state=true."
        ) from error


def _origin(weights: Weights) -> str:
    """Not the hash, which changes when another stage is trained into the file."""
    return "shipped" if weights.path == SHIPPED else str(weights.path.resolve())


def _shapes(params: Any) -> Any:
    return jax.tree.map(np.shape, params)
