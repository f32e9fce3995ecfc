"""The generator's loss, by way of CoModGAN: the non-saturating GAN loss, and R1.

The two networks' losses can be summed, and one gradient then updates both: each loss sees the other
network's parameters or output as constants, and XLA runs the shared forward pass once. CoModGAN
alternates the two updates instead.
"""

from typing import Any

import jax
import jax.numpy as jnp
from jax.lax import stop_gradient
from jaxtyping import Array

from everlight_jax.models.discriminators import ResidualDiscriminator
from everlight_jax.models.layers import activation_type, join_channels
from everlight_jax.training.stage import Metrics, Tree


class AdversarialLoss:
    """Images are `[B, H, W, 3]`. `known`, `[B, H, W, 1]`, is where the photo gives them."""

    def __init__(self, channels: tuple[int, ...]) -> None:
        self.discriminator = ResidualDiscriminator(tuple(channels))

    def init(self, key: Array, image: Array, known: Array) -> Tree:
        """The discriminator's parameters."""
        return self.discriminator.init(key, join_channels(image, known))["params"]

    def losses(self, params: Tree, real: Array, fake: Array, known: Array) -> Metrics:
        fooling = self.logits(stop_gradient(params), fake, known)
        on_fake = self.logits(params, stop_gradient(fake), known)
        on_real = self.logits(params, real, known)
        return {
            "loss": jax.nn.softplus(-fooling).mean(),
            "discriminator_loss": (jax.nn.softplus(on_fake) + jax.nn.softplus(-on_real)).mean(),
        }

    def r1(self, params: Tree, real: Array, known: Array) -> Array:
        """Half the squared gradient of the logit at real images.

        The parameters get their gradient through the logit's derivative along that slope. The
        gradient of a gradient is the same, but its convolutions for the kernels are padded and
        dilated in ways for which XLA has no fast routine.
        """

        def score(image: Array) -> Array:
            return self.logits(params, image, known).sum() / len(real)

        slope = stop_gradient(jax.grad(score)(real)) * len(real)
        rise = jax.jvp(score, (real,), (slope,))[1]
        return 0.5 * jnp.sum(slope**2) / len(real) + (rise - stop_gradient(rise))

    def logits(self, params: Tree, image: Array, known: Array) -> Any:
        x = join_channels(image.astype(activation_type()), known - 0.5)
        return self.discriminator.apply({"params": params}, x)
