"""What the stages with one network and one optimiser share."""

from collections.abc import Callable, Iterator, Mapping

import jax
import jax.numpy as jnp
import optax
from jaxtyping import Array
from ml_collections import ConfigDict

from everlight_jax.training.stage import (
    Batch,
    Metrics,
    State,
    Step,
    Tree,
    update_ema,
    warmup_cosine,
)

CALIBRATION = "calibration"


class SupervisedStage:
    """AdamW on a cosine schedule. A subclass adds `init`, `step` and `validate`.

    Parameters under the top-level key "calibration" are set from data, not by descent. The
    optimiser never sees them, so they are neither updated nor decayed.
    """

    periodic: Mapping[int, Step] = {}

    def __init__(self, config: ConfigDict, largest_gradient: float, updates: int = 1) -> None:
        """`updates` is how often a step calls `descend`."""
        self.config = config
        self.optimizer = optax.chain(
            optax.clip_by_global_norm(largest_gradient),
            optax.adamw(
                warmup_cosine(config.learning_rate, config.steps * updates),
                b2=0.99,
                weight_decay=config.weight_decay,
                mask=lambda params: jax.tree.map(lambda leaf: leaf.ndim > 1, params),
            ),
        )

    def frozen(self) -> Tree:
        return {}

    def calibrate(self, state: State, frozen: Tree, batches: Iterator[Batch], key: Array) -> State:
        return state

    def first_state(self, params: Tree) -> State:
        optimizer = self.optimizer.init(_trained(params))
        return {"params": params, "ema": params, "optimizer": optimizer, "step": jnp.int32(0)}

    def descend(self, state: State, score: Callable[[Tree], Metrics]) -> tuple[State, Metrics]:
        """One update against the "loss" that `score` gives the parameters."""

        def loss(trained: Tree) -> tuple[Array, Metrics]:
            metrics = score(state["params"] | trained)
            return metrics["loss"], metrics

        trained = _trained(state["params"])
        gradients, metrics = jax.grad(loss, has_aux=True)(trained)
        updates, optimizer = self.optimizer.update(gradients, state["optimizer"], trained)
        trained = optax.apply_updates(trained, updates)
        ema = update_ema(_trained(state["ema"]), trained, state["step"], self.config)
        changes = {"params": state["params"] | trained, "ema": state["params"] | ema}
        return state | changes | {"optimizer": optimizer, "step": state["step"] + 1}, metrics


def _trained(params: Tree) -> Tree:
    return {name: value for name, value in params.items() if name != CALIBRATION}
