"""A stage's functions as sharded programs, lowered from shapes alone."""

from collections.abc import Callable
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array
from jax.stages import Lowered
from ml_collections import ConfigDict

from everlight_jax.data.batch import Panoramas
from everlight_jax.errors import UsageError
from everlight_jax.lights.fit import FitSettings
from everlight_jax.lights.gaussians import Lights
from everlight_jax.training.sharding import Layout, place
from everlight_jax.training.stage import Batch, Metrics, Stage, State, Step, SuppliesBatches, Tree

# Independent streams of random numbers. The step that runs every N others has the stream N.
STEP, INIT, CALIBRATE, VALIDATE = 0, 2**31, 2**31 + 1, 2**31 + 2


class Run(NamedTuple):
    """Everything that a checkpoint holds."""

    state: State
    key: Array  # The bits of the key that all the run's random numbers are folded from.
    step: Array  # Steps taken, which is also the number of the next batch.
    skipped: Array  # Updates dropped because they were not finite.
    streak: Array  # How many of the latest steps were.

    def random(self, stream: int, count: Any = 0) -> Array:
        key = jax.random.fold_in(jax.random.wrap_key_data(self.key), np.uint32(stream))
        return jax.random.fold_in(key, count)


class Programs:
    def __init__(self, stage: Stage, config: ConfigDict, layout: Layout) -> None:
        self._stage, self._layout, self._config = stage, layout, config
        frozen = stage.frozen()
        self.frozen = place(frozen, jax.tree.map(lambda _: layout.everywhere, frozen))
        shapes = jax.eval_shape(self._start, np.uint32(0))
        if unknown := set(config.fixed).difference(parts := shapes.state["params"]):
            raise UsageError(f"fixed names {min(unknown)}. The parts are {', '.join(parts)}.")
        self.shardings: Run = jax.tree.map(layout.state, shapes)
        self.run: Run = jax.tree.map(
            lambda leaf, sharding: jax.ShapeDtypeStruct(leaf.shape, leaf.dtype, sharding=sharding),
            shapes,
            self.shardings,
        )
        self._batch = jax.tree.map(
            lambda leaf: jax.ShapeDtypeStruct(leaf.shape, leaf.dtype, sharding=layout.batch),
            stage.batch_shapes() if isinstance(stage, SuppliesBatches) else _panoramas(config),
        )

    def start(self) -> Lowered:
        """(seed) -> Run."""
        return jax.jit(self._start, out_shardings=self.shardings).lower(np.uint32(0))

    def steps(self, platform: str | None = None) -> dict[int, Lowered]:
        """(run, frozen, batch) -> (run, metrics), by period. The ordinary step has the key STEP."""
        shardings = (self.shardings, self._layout.everywhere)
        return {
            stream: jax.jit(
                _guarded(step, stream, self._config), out_shardings=shardings, donate_argnums=0
            )
            .trace(self.run, self.frozen, self._batch)
            .lower(lowering_platforms=(platform,) if platform else None)
            for stream, step in {STEP: self._stage.step, **self._stage.periodic}.items()
        }

    def validate(self) -> Lowered:
        """(run, frozen, batch, the batch's number) -> (metrics, picture), the same at each step."""

        def validate(run: Run, frozen: Tree, batch: Batch, number: Array) -> Any:
            return self._stage.validate(run.state, frozen, batch, run.random(VALIDATE, number))

        arguments = (self.run, self.frozen, self._batch, np.int32(0))
        return jax.jit(validate, out_shardings=self._layout.everywhere).lower(*arguments)

    def _start(self, seed: Array) -> Run:
        zero = jnp.zeros((), jnp.int32)
        run = Run({}, jax.random.key_data(jax.random.key(seed)), zero, zero, zero)
        return run._replace(state=self._stage.init(run.random(INIT)))


def _guarded(
    step: Step, stream: int, config: ConfigDict
) -> Callable[[Run, Tree, Batch], tuple[Run, Metrics]]:
    """Keeps the old state if the update is not finite. The host need not wait to find out."""

    def train_step(run: Run, frozen: Tree, batch: Batch) -> tuple[Run, Metrics]:
        state, metrics = step(run.state, frozen, batch, run.random(stream, run.step))
        for part in ("params", "ema"):
            old, new = run.state[part], state[part]
            if config.ramp_steps:
                new = _towards(old, new, jnp.minimum((run.step + 1) / config.ramp_steps, 1))
            state = state | {part: new | {name: old[name] for name in config.fixed}}
        # The average is finite if the parameters are.
        checked = jax.tree.leaves((metrics.get("loss"), state | {"ema": None}))
        # A sum is finite only if its terms are, and compiles ten times faster than a test of each.
        finite = jnp.isfinite(jnp.stack([leaf.sum(dtype=jnp.float32) for leaf in checked])).all()
        state = jax.tree.map(
            lambda old, new: jnp.where(finite, new, old).astype(old.dtype), run.state, state
        )
        run = run._replace(state=state, skipped=run.skipped + ~finite)
        if stream == STEP:
            run = run._replace(step=run.step + 1, streak=jnp.where(finite, 0, run.streak + 1))
        return run, {name: jnp.asarray(value, jnp.float32) for name, value in metrics.items()}

    return train_step


def _towards(old: Tree, new: Tree, share: Array) -> Tree:
    return jax.tree.map(lambda a, b: a + (share * (b - a)).astype(a.dtype), old, new)


def _panoramas(config: ConfigDict) -> Panoramas:
    def field(dtype: Any, *shape: int) -> Any:
        return jax.ShapeDtypeStruct((config.batch_size, *shape), dtype)

    grid, slots = (config.panorama_height, 2 * config.panorama_height), FitSettings().max_lights
    vectors = field(jnp.float32, slots, 3)
    return Panoramas(
        log_radiance=field(jnp.float16, *grid, 3),
        valid=field(bool, *grid),
        lights=Lights(vectors, field(jnp.float32, slots), vectors),
        threshold=field(jnp.float32),
        outdoor=field(jnp.int32),
        lifted=field(bool),
    )
