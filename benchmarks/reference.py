"""The shape that both frameworks are timed at: CoModGAN on square images, from our modules."""

from typing import Any, NamedTuple

import flax.linen as nn
import jax
import jax.numpy as jnp
import numpy as np
import optax
from jaxtyping import Array

from everlight_jax.configs import paper
from everlight_jax.models.comodulation import Encoder, Mapper, Synthesis
from everlight_jax.models.layers import activation_type, join_channels
from everlight_jax.training.adversarial import AdversarialLoss
from everlight_jax.training.stage import State, Tree, update_ema


class Shape(NamedTuple):
    size: int
    channel_base: int

    @property
    def channels(self) -> tuple[int, ...]:
        levels = range(self.size.bit_length() - 2)
        return tuple(min(self.channel_base // (self.size >> level), 512) for level in levels)


REFERENCE = Shape(256, 16384)
# A sixteenth of the arithmetic. At the reference shape, a CPU trains on an image in seconds.
REDUCED = Shape(64, 4096)
TINY = Shape(16, 128)


class Batch(NamedTuple):
    real: Any
    known: Any
    latent: Any
    noise: Any


class Generator(nn.Module):
    channels: tuple[int, ...]

    @nn.compact
    def __call__(self, batch: Batch, train: bool = False) -> Array:
        masked = (batch.real * batch.known).astype(activation_type())
        encoder = Encoder(self.channels, 1024, name="encoder")
        code, skips = encoder(join_channels(masked, batch.known - 0.5))
        code = nn.Dropout(0.5, deterministic=not train)(code)
        style = jnp.concatenate([Mapper(8, 512, name="mapper")(batch.latent), code], axis=-1)
        return Synthesis(self.channels, name="synthesis")(code, style, skips, batch.noise)


class Reference:
    """The networks and their training steps, under the `paper` config's optimiser and R1."""

    def __init__(self, shape: Shape, batch_size: int) -> None:
        self.shape, self.config = shape, paper.get_config().generator
        self.config.batch_size, self.config.discriminator.channels = batch_size, shape.channels
        self.generator = Generator(shape.channels)
        self.objective = AdversarialLoss(shape.channels)
        self.optimizer = optax.adam(self.config.learning_rate, b1=0.0, b2=0.99)

    def batch(self) -> Batch:
        random, size = np.random.default_rng(1), self.shape.size
        grid = self.config.batch_size, size, size
        known = np.zeros((*grid, 1), np.float32)
        known[:, size // 4 : -size // 4, size // 4 : -size // 4] = 1
        real, latent, noise = (
            random.standard_normal(shape, np.float32)
            for shape in ((*grid, 3), (grid[0], 512), (*grid, 2))
        )
        return Batch(np.tanh(real), known, latent, noise)

    def params(self) -> Tree:
        """As at the start of training, but with no zeros, so that every term has an effect."""
        random, batch = np.random.default_rng(0), self.batch()

        def init(key: Array) -> Tree:
            return {
                "generator": self.generator.init(key, batch)["params"],
                "discriminator": self.objective.init(key, batch.real, batch.known),
            }

        def draw(path: Any, leaf: Any) -> np.ndarray:
            names = [each.key for each in path]
            values = random.random(leaf.shape, np.float32) - 0.5
            if names[-1] == "kernel":
                return values * (12**0.5 * (100 if "mapper" in names else 1))
            return np.asarray(0.2 * values + ("affine" in names), np.float32)

        return jax.tree.map_with_path(draw, jax.eval_shape(init, jax.random.key(0)))

    def start(self, params: Tree) -> State:
        optimizers = {name: self.optimizer.init(each) for name, each in params.items()}
        return {"params": params, "optimizers": optimizers, "ema": params["generator"], "step": 0}

    def generate(self, params: Tree, batch: Batch) -> Any:
        return self.generator.apply({"params": params}, batch)

    def loss(self, params: Tree, batch: Batch, dropout_key: Array | None = None) -> Array:
        rngs = None if dropout_key is None else {"dropout": dropout_key}
        variables = {"params": params["generator"]}
        generated: Any = self.generator.apply(variables, batch, train=bool(rngs), rngs=rngs)
        fake = batch.known * batch.real + (1 - batch.known) * generated
        losses = self.objective.losses(params["discriminator"], batch.real, fake, batch.known)
        return losses["loss"] + losses["discriminator_loss"]

    def step(self, state: State, real: Array, known: Array) -> tuple[State, Array]:
        keys = jax.random.split(jax.random.fold_in(jax.random.key(0), state["step"]), 3)
        latent = jax.random.normal(keys[0], (len(real), 512))
        batch = Batch(real, known, latent, jax.random.normal(keys[1], (*real.shape[:3], 2)))
        loss, gradients = jax.value_and_grad(self.loss)(state["params"], batch, keys[2])
        state = self._updated(state, gradients)
        ema = update_ema(state["ema"], state["params"]["generator"], state["step"], self.config)
        return state | {"ema": ema, "step": state["step"] + 1}, loss

    def r1_step(self, state: State, real: Array, known: Array) -> tuple[State, Array]:
        settings, params = self.config.discriminator, state["params"]["discriminator"]
        penalty, gradients = jax.value_and_grad(self.objective.r1)(params, real, known)
        gradients = optax.tree.scale(settings.r1_weight * settings.r1_every, gradients)
        return self._updated(state, {"discriminator": gradients}), penalty

    def _updated(self, state: State, gradients: Tree) -> State:
        params, optimizers = dict(state["params"]), dict(state["optimizers"])
        for name, gradient in gradients.items():
            updates, optimizers[name] = self.optimizer.update(gradient, optimizers[name])
            params[name] = optax.apply_updates(params[name], updates)
        return state | {"params": params, "optimizers": optimizers}
