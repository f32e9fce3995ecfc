"""What a stage gives the training loop, and the update rules that stages share.

A stage is written as if for one device: the loop jits, shards and donates.
"""

from collections.abc import Callable, Generator, Iterator, Mapping
from pathlib import Path
from typing import TYPE_CHECKING, Any, Protocol, runtime_checkable

import jax
import jax.numpy as jnp
import optax
from jax.sharding import NamedSharding
from jaxtyping import Array, ArrayLike, Float
from ml_collections import ConfigDict

if TYPE_CHECKING:
    from everlight_jax.data.dataset import Split

Tree = Any
Batch = Any  # `Panoramas`, unless the stage supplies its own batches.
# "params" and "ema", which have the same structure, and whatever else must outlive a step.
State = dict[str, Tree]
Metrics = dict[str, Array]  # Scalars.
Step = Callable[[State, Tree, Batch, Array], tuple[State, Metrics]]


class Stage(Protocol):
    """One network's training. The weights file gets `state["ema"]` and `config.model`."""

    @property
    def periodic(self) -> Mapping[int, Step]:
        """Further steps, each run on the same batch after every so many ordinary ones."""
        ...

    def frozen(self) -> Tree:
        """Parameters that are not trained. Every device gets them, and no checkpoint does."""
        ...

    def init(self, key: Array) -> State:
        """The state before the first step. Pure."""
        ...

    def calibrate(self, state: State, frozen: Tree, batches: Iterator[Batch], key: Array) -> State:
        """Sets what depends on the data, keeping shapes and types. Not run on trained weights."""
        ...

    def step(self, state: State, frozen: Tree, batch: Batch, key: Array) -> tuple[State, Metrics]:
        """One update, which keeps the state's shapes and types. Pure; reports a "loss"."""
        ...

    def validate(
        self, state: State, frozen: Tree, batch: Batch, key: Array
    ) -> tuple[Metrics, Float[Array, "h w 3"]]:
        """Scores on a held-out batch, and a picture in 0..1. Pure.

        Scores with a batch axis are pooled over all batches and handed to the stage's
        `summarize(arrays) -> scores`. The lowest "loss" marks the best step, unless the stage has
        `best_by`: names of scores, of which the first that is present counts.
        """
        ...


class Batches(Protocol):
    def batches(self, first: int = 0) -> Generator[Batch, None, None]:
        """Endless batches, from number `first` on. Each depends on its number alone."""
        ...


@runtime_checkable
class SuppliesBatches(Protocol):
    """A stage that trains on something derived from the panoramas, such as cached features."""

    def batch_shapes(self) -> Tree:
        """A `jax.ShapeDtypeStruct` for each array of a batch. The first axis is the whole batch."""
        ...

    def loaders(
        self, training: "Split", validation: "Split | None", sharding: NamedSharding, folder: Path
    ) -> tuple[Batches, Batches | None]:
        """Training and held-out batches, placed by `sharding`. `folder` is the workdir."""
        ...


def update_ema(ema: Tree, params: Tree, step: ArrayLike, config: ConfigDict) -> Tree:
    """Moves the average towards `params`, after `step` earlier updates.

    The half-life grows with the run up to `config.ema_half_life`, so that a short run's average
    does not remember the random start.
    """
    half_life = jnp.minimum(config.ema_half_life / config.batch_size, 0.05 * (step + 1))
    share = 1 - 0.5 ** (1 / half_life)
    return jax.tree.map(lambda old, new: old + (share * (new - old)).astype(old.dtype), ema, params)


def warmup_cosine(
    peak: float, steps: int, warmup: int = 200, floor: float = 0.02
) -> optax.Schedule:
    """A learning rate that climbs to `peak` and ends the run at `floor` times that."""
    warmup = min(warmup, steps // 10)
    return optax.warmup_cosine_decay_schedule(
        peak / (warmup + 1), peak, warmup, max(steps, warmup + 1), floor * peak
    )
