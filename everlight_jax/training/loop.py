"""The training loop, for any stage on any number of devices and hosts."""

import functools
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
from everlight_jax.io.buckets import absolute, in_bucket
from everlight_jax.io.weights import SHIPPED, Weights
from everlight_jax.training import migration, validation
from everlight_jax.training.checkpoints import (
    Best,
    Checkpoints,
    Saved,
    read_latest,
    require_same_run,
)
from everlight_jax.training.config import identity, plain
from everlight_jax.training.exports import BEST, LATEST, WeightsWriter, snapshot_name
from everlight_jax.training.monitor import Monitor, say
from everlight_jax.training.ownership import (
    Claim,
    as_on_first_host,
    require_same_on_all_hosts,
    sole_writer,
)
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
    best: Best | None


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
        run = trainer.prepare(data, absolute(workdir), initial)
        say(f"Ready after {time.monotonic() - started:.0f} s")
        outcome = trainer.train(run, started + (60 * config.minutes or math.inf))
    # The first host has more to write, and the others would give up on it as they exit.
    multihost_utils.sync_global_devices("everything is written")
    return outcome


class _Trainer:
    def __init__(
        self, name: str, stage: Stage, config: ConfigDict, layout: Layout, stack: ExitStack
    ) -> None:
        self.name, self.stage, self.config, self.layout = name, stage, config, layout
        self.stack = stack

    def prepare(self, data: Path, workdir: Path, initial: Weights | None) -> Run:
        """Checks all that it can, then compiles every program at once while the data loads."""
        config, self.folder = self.config, workdir / self.name
        training, held_out = open_splits(data)
        tuned = initial.require(self.name).params if initial else None
        self.programs = programs = Programs(self.stage, config, self.layout)
        if initial and _shapes(tuned) != _shapes(programs.run.state["params"]):
            raise UsageError(
                f"{initial.path}: its {self.name} is not the network that the config describes. "
                "Use the --config that trained it; the shipped weights' is base."
            )
        saved = self._take_folder(training, held_out, initial)
        self.is_tuning = initial is not None
        say(f"Compiling. {len(training)} panoramas from {len(training.locations)} locations")
        if training.height < config.panorama_height:
            say(f"The dataset is enlarged: build it with --height {config.panorama_height}")

        pool = ThreadPoolExecutor(8)
        self.stack.callback(pool.shutdown, cancel_futures=True)
        options = compiler_options(next(iter(self.layout.batch.device_set)).platform)
        steps = {n: pool.submit(step.compile, options) for n, step in programs.steps().items()}
        start = None
        if saved is None:
            # It runs once, and optimising its hundreds of random draws takes longer than that.
            unoptimized: Any = options | {"xla_backend_optimization_level": 0}
            start = pool.submit(programs.start().compile, unoptimized)
        self.validator = None
        if config.validate_every:
            self.validator = pool.submit(programs.validate().compile, options)
        self.loader, self.held_out = self._loaders(training, held_out, workdir)
        if start is None:
            run = self.checkpoints.restore(programs.run)
            say(f"Resuming from step {self.checkpoints.latest}")
        else:
            run = self._begin(start.result()(np.uint32(config.seed)), tuned)
        self.steps = {every: step.result() for every, step in steps.items()}
        return run

    def train(self, run: Run, deadline: float) -> Outcome:
        config, frozen = self.config, self.programs.frozen
        first = step = self.checkpoints.latest or 0
        if first:
            self._write_weights(run, first)  # A kill may have come between the checkpoint and this.
        if first >= config.steps:
            return self._outcome(first, 0)
        self.claim.check()
        self.monitor = Monitor(self.folder, config, first, self.claim.holds)
        self.stack.callback(self.monitor.close)
        # Fine-tuning has to beat the weights that it starts from.
        if first == 0 and self.is_tuning and (best := self._validate(run, 0)):
            self.checkpoints.landmarks.best = best
            self._write_weights(run, 0)
        batches = self.stack.enter_context(closing(self.loader.batches(first)))
        stopper = self.stack.enter_context(Stopper(deadline, self.layout))
        profiler = self.stack.enter_context(ExitStack())
        in_flight: deque[Any] = deque()
        save_due, snapshot_due, reason = False, False, 0
        for step in range(first + 1, config.steps + 1):
            if config.profile_steps and step == first + WARM_UP + 1:
                profiler.enter_context(jax.profiler.trace(self.monitor.board_folder))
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
            snapshot_due = snapshot_due or _is_multiple(step, config.snapshot_every)
            save_due = save_due or snapshot_due or step % config.save_every == 0
            logs = is_last or step % config.log_every == 0
            if logs:
                self.monitor.log(step, int(run.skipped))
            is_sound = (logs or save_due) and self._check(run, step, is_last)
            # Before the checkpoint, so that a resumed run has no gap in its scores.
            on_time, best = _is_multiple(step, config.validate_every), None
            if (on_time or is_last) and reason in (0, OUT_OF_TIME):
                best = self._validate(run, step)
            if is_last or best or (save_due and is_sound):
                self._save(run, step, best, snapshot_due)
                save_due = snapshot_due = False
            if is_last:
                break
        # While signals are still caught, so that a second SIGTERM does not cut the saving short.
        return self._outcome(step, reason)

    def _take_folder(
        self, training: Split, held_out: Split | None, initial: Weights | None
    ) -> Saved | None:
        """Makes the stage's folder this run's, unless it holds another's checkpoints."""
        config, folder = self.config, self.folder
        run = identity(config) | {"the dataset": training.digest, "--init": _origin(initial)}
        self.basis = f"{held_out and held_out.digest}, {config.validation_batches} batches"
        facts = {"the config": plain(config), "the dataset": [training.digest, self.basis]}
        require_same_on_all_hosts(facts | {"--init": initial and initial.sha256})
        self.stack.enter_context(sole_writer(self.folder))
        saved = read_latest(folder)
        if saved and saved.version == 1:
            require_same_run(folder, migration.upgrade_identity(saved.identity, run, training), run)
        elif saved:
            require_same_run(folder, saved.identity, run)
        self.weights = WeightsWriter(self.folder.parent, self.name, plain(config.model))
        self.claim = Claim(self.folder)
        self.stack.callback(self.claim.release)
        self.stack.callback(self.weights.close)
        self.checkpoints = Checkpoints(folder, run, config.keep_checkpoints, saved)
        self.stack.callback(self.checkpoints.close)
        return saved

    def _loaders(
        self, training: Split, held_out: Split | None, workdir: Path
    ) -> tuple[Batches, Batches | None]:
        config, sharding = self.config, self.layout.batch
        if isinstance(self.stage, SuppliesBatches):
            return self.stage.loaders(training, held_out, sharding, workdir)
        loader = Loader(training, config, sharding)
        if held_out and config.validate_every:
            return loader, Loader(held_out, config, sharding)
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

    def _validate(self, run: Run, step: int) -> Best | None:
        """Scores the held-out split, and returns the step if it is the best so far.

        Without that split, training panoramas give a picture and no scores.
        """
        if not self.validator:
            return None
        jax.block_until_ready(run.step)
        count = self.config.validation_batches if self.held_out else 1
        with self.monitor.paused():
            validate = functools.partial(self.validator.result(), run, self.programs.frozen)
            loader = self.held_out or self.loader
            scores, picture = validation.score(self.stage, validate, loader, count)
            self.monitor.log_picture(step, picture)
        if not self.held_out:
            return None
        self.monitor.log_validation(step, scores)
        best = self.checkpoints.landmarks.best
        # Hosts may round a score differently, and must agree on whether to save.
        scores = as_on_first_host(scores)
        return validation.improved(self.stage, best, step, scores, self.basis)

    def _save(self, run: Run, step: int, best: Best | None, is_snapshot: bool) -> None:
        # An unfinished save still prunes by the landmarks that it recorded.
        self.checkpoints.wait()
        self.weights.wait()
        self.claim.check()
        self.monitor.sync()
        landmarks = self.checkpoints.landmarks
        landmarks.best = best or landmarks.best
        landmarks.snapshots += [step] if is_snapshot else []
        self.checkpoints.save(step, run)
        self._write_weights(run, step)

    def _write_weights(self, run: Run, step: int) -> None:
        landmarks = self.checkpoints.landmarks
        names = [LATEST] if step else []
        names += [BEST] if landmarks.best and landmarks.best.step == step else []
        names += [snapshot_name(step)] if step in landmarks.snapshots else []
        params = self.layout.to_host(run.state["ema"])
        if jax.process_index() == 0:
            self.weights.write(params, names)

    def _outcome(self, step: int, reason: int) -> Outcome:
        self.checkpoints.wait()
        self.weights.wait()
        signal = reason if reason > OUT_OF_TIME else None
        return Outcome(step, self.weights.path, signal, self.checkpoints.landmarks.best)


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


def _origin(weights: Weights | None) -> str | None:
    """Not the hash, which changes when another stage is trained into the file."""
    if weights is None:
        return None
    if weights.path == SHIPPED:
        return "shipped"
    return str(weights.path if in_bucket(weights.path) else weights.path.resolve())


def _is_multiple(step: int, period: int) -> bool:
    return period > 0 and step % period == 0


def _shapes(params: Any) -> Any:
    return jax.tree.map(np.shape, params)
