"""What the stages with one network and one optimiser share."""

from collections.abc import Callable, Iterator, Mapping

import jax
import jax.numpy as jnp
import optax
from jaxtyping import Array
from ml_collections import ConfigDict

from everlight_jax.data.batch import Panoramas
from everlight_jax.training.stage import Metrics, State, Step, Tree, update_ema, warmup_cosine


class SupervisedStage:
    """AdamW on a cosine schedule. A subclass adds `init`, `step` and `validate`."""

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

    def calibrate(
        self, state: State, frozen: Tree, batches: Iterator[Panoramas], key: Array
    ) -> State:
        return state

    def first_state(self, params: Tree) -> State:
        optimizer = self.optimizer.init(params)
        return {"params": params, "ema": params, "optimizer": optimizer, "step": jnp.int32(0)}

    def descend(self, state: State, score: Callable[[Tree], Metrics]) -> tuple[State, Metrics]:
        """One update against the "loss" that `score` gives the parameters."""

        def loss(params: Tree) -> tuple[Array, Metrics]:
            metrics = score(params)
            return metrics["loss"], metrics

        gradients, metrics = jax.grad(loss, has_aux=True)(state["params"])
        updates, optimizer = self.optimizer.update(gradients, state["optimizer"], state["params"])
        params = optax.apply_updates(state["params"], updates)
        ema = update_ema(state["ema"], params, state["step"], self.config)
        state = {"params": params, "ema": ema, "optimizer": optimizer, "step": state["step"] + 1}
        return state, metrics
