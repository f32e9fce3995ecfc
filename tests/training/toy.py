"""A stage that compiles in a moment, with what makes real ones hard to shard and to resume.

It has noise, Adam, an average, a lazy extra step, and minibatch-stddev in groups that span devices.
Run as a script, it is `everlight` with this stage in place of the real ones.
"""

import sys

import jax
import jax.numpy as jnp
import optax
from ml_collections import ConfigDict

from everlight_jax.configs.common import loop_config
from everlight_jax.models.discriminators import minibatch_deviation
from everlight_jax.training.stage import update_ema


def get_config():
    stage = loop_config(
        steps=12,
        batch_size=8,
        panorama_height=16,
        log_every=2,
        save_every=4,
        validate_every=6,
        validation_batches=2,
        max_skipped=3,
        read_threads=2,
        poisoned=(),  # The calls of `step`, counted by the updates kept, whose loss is NaN.
        spoiled_share=0.0,  # The share of steps whose gradient is NaN.
        model={"width": 64},
    )
    return ConfigDict({"predictor": stage, "generator": stage}).lock()


class ToyStage:
    def __init__(self, config):
        self.config = config
        self.optimizer = optax.adam(1e-2, eps=1e-3)
        self.periodic = {3: self.shrink}

    def frozen(self):
        return {"gain": jnp.float32(0.1)}

    def init(self, key):
        first = 0.1 * jax.random.normal(key, (96, self.config.model.width))
        params = {"first": first, "last": {"kernel": jnp.full(first.shape[1], 0.1), "bias": 0.0}}
        return {"params": params, "ema": params, "adam": self.optimizer.init(params), "count": 0}

    def calibrate(self, state, frozen, batches, key):
        params = state["params"]
        last = params["last"] | {"bias": jnp.log(next(batches).threshold).mean()}
        params = params | {"last": last}
        return state | {"params": params, "ema": params}

    def loss(self, params, frozen, batch, key):
        pixels = frozen["gain"] * batch.log_radiance[:, ::4, ::4].astype(jnp.float32)
        pixels = pixels.reshape(len(pixels), -1) + 0.1 * jax.random.normal(key, (len(pixels), 96))
        hidden = jnp.tanh(pixels @ params["first"])
        spread = minibatch_deviation(hidden[:, None, None])[:, 0, 0, -1]
        guess = hidden @ params["last"]["kernel"] + params["last"]["bias"] + spread
        return jnp.mean((guess - jnp.log(batch.threshold)) ** 2)

    def step(self, state, frozen, batch, key):
        loss, grads = jax.value_and_grad(self.loss)(state["params"], frozen, batch, key)
        loss = jnp.where(jnp.isin(state["count"], jnp.array(self.config.poisoned)), jnp.nan, loss)
        spoiled = jax.random.uniform(key) < self.config.spoiled_share
        grads["first"] = jnp.where(spoiled, jnp.nan, grads["first"])
        updates, adam = self.optimizer.update(grads, state["adam"])
        params = optax.apply_updates(state["params"], updates)
        ema = update_ema(state["ema"], params, state["count"], self.config)
        state = {"params": params, "ema": ema, "adam": adam, "count": state["count"] + 1}
        return state, {"loss": loss}

    def shrink(self, state, frozen, batch, key):
        params = jax.tree.map(lambda value: 0.99 * value, state["params"])
        return state | {"params": params}, {"norm": jnp.linalg.norm(params["first"])}

    def validate(self, state, frozen, batch, key):
        scores = {"loss": self.loss(state["ema"], frozen, batch, key)}
        return scores | {"threshold": batch.threshold.mean()}, batch.radiance[0]


if __name__ == "__main__":
    from everlight_jax.cli import main
    from everlight_jax.training import stages

    stages.make_stage = lambda name, config: ToyStage(config)
    sys.exit(main())
