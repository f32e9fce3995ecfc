"""The generator's two objectives. Images are encoded residuals, with the known part pasted in.

Each objective returns one sum whose gradient updates both networks at once: a network's own loss
sees the other's parameters or output as constants, and XLA runs the shared forward pass once. The
paper alternates the two updates instead.
"""

from typing import Any, NamedTuple, Protocol

import jax
import jax.numpy as jnp
from jax.lax import stop_gradient
from jaxtyping import Array, Float
from ml_collections import ConfigDict

from everlight_jax.backbones.resnet import ResNet18, convert_resnet
from everlight_jax.data.draws import Draws
from everlight_jax.io.backbones import RESNET18, read_backbone
from everlight_jax.models.discriminators import ProjectedDiscriminator, ResidualDiscriminator
from everlight_jax.models.layers import activation_type, average_pool, join_channels, upsample
from everlight_jax.training.stage import Metrics, Tree


class Pair(NamedTuple):
    real: Float[Array, "B H W 3"]
    generated: Float[Array, "B H W 3"]
    known: Float[Array, "B H W 1"]  # Where the real image is given: the photo, and masked texels.
    scene_code: Float[Array, "B S"] | None

    @property
    def fake(self) -> Array:
        return self.known * self.real + (1 - self.known) * self.generated


class Objective(Protocol):
    def frozen(self) -> Tree: ...

    def init(self, key: Array, pair: Pair) -> Tree:
        """The discriminator's parameters."""
        ...

    def losses(self, params: Tree, frozen: Tree, pair: Pair, key: Array) -> Metrics:
        """With "loss" for the generator and "discriminator_loss", among others."""
        ...


class StyleObjective:
    """The paper's, by way of CoModGAN: the non-saturating loss, and R1 as a step of its own."""

    def __init__(self, config: ConfigDict) -> None:
        self.discriminator = ResidualDiscriminator(config.channels)

    def frozen(self) -> Tree:
        return {}

    def init(self, key: Array, pair: Pair) -> Tree:
        return self.discriminator.init(key, join_channels(pair.real, pair.known))["params"]

    def losses(self, params: Tree, frozen: Tree, pair: Pair, key: Array) -> Metrics:
        fake = pair.fake
        fooling = self._logits(stop_gradient(params), fake, pair.known)
        on_fake = self._logits(params, stop_gradient(fake), pair.known)
        on_real = self._logits(params, pair.real, pair.known)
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
            return self._logits(params, image, known).sum() / len(real)

        slope = stop_gradient(jax.grad(score)(real)) * len(real)
        rise = jax.jvp(score, (real,), (slope,))[1]
        return 0.5 * jnp.sum(slope**2) / len(real) + (rise - stop_gradient(rise))

    def _logits(self, params: Tree, image: Array, known: Array) -> Array:
        x = join_channels(image.astype(activation_type()), known - 0.5)
        logits: Any = self.discriminator.apply({"params": params}, x)
        return logits[0]


class ProjectedObjective:
    """For small datasets: hinge losses on frozen ResNet features, and strong reconstruction."""

    def __init__(self, config: ConfigDict) -> None:
        self.config = config
        self.discriminator = ProjectedDiscriminator(config.channels[0])

    def frozen(self) -> Tree:
        return {"resnet": convert_resnet(read_backbone(RESNET18))}

    def init(self, key: Array, pair: Pair) -> Tree:
        shapes = jax.eval_shape(lambda: ResNet18().init_with_output(key, pair.real)[0])
        maps = [jnp.zeros(each.shape) for each in shapes] + [average_pool(pair.real, 4)]
        return self.discriminator.init(key, maps, pair.scene_code)["params"]

    def losses(self, params: Tree, frozen: Tree, pair: Pair, key: Array) -> Metrics:
        def features(image: Array) -> list[Array]:
            image = _augment(image, key).astype(activation_type())
            stages: Any = ResNet18().apply({"params": frozen["resnet"]}, (image + 1) / 2)
            return [*stages, average_pool(image, 4)]

        def mean_of_heads(params: Tree, maps: list[Array], score: Any) -> Array:
            logits: Any = self.discriminator.apply({"params": params}, maps, pair.scene_code)
            return jnp.stack([score(each).mean() for each in logits]).mean()

        real, fake = features(pair.real), features(pair.fake)
        fooling = mean_of_heads(stop_gradient(params), fake, jnp.negative)
        on_fake = mean_of_heads(params, stop_gradient(fake), lambda x: jax.nn.relu(1 + x))
        on_real = mean_of_heads(params, real, lambda x: jax.nn.relu(1 - x))

        relative = [_mean_size(a - b) / _mean_size(a) for a, b in zip(real[:3], fake, strict=False)]
        terms = {"features": jnp.stack(relative).mean(), **pixel_errors(pair)}
        weighted = jnp.stack([self.config.weights[name] * term for name, term in terms.items()])
        return terms | {"loss": fooling + weighted.sum(), "discriminator_loss": on_fake + on_real}


def pixel_errors(pair: Pair) -> Metrics:
    """Coarse L1 everywhere, and fine L1 in and around the photo so that its border is continued."""
    difference = pair.generated - pair.real
    near = jnp.minimum(4 * upsample(upsample(average_pool(pair.known, 8))), 1)
    fine = jnp.abs(average_pool(difference, 2)).mean(axis=-1, keepdims=True)
    return {
        "pixels": jnp.abs(average_pool(difference, 4)).mean(),
        "border": jnp.sum(fine * near) / (near.sum() + 1),
    }


def _mean_size(x: Array) -> Array:
    return jnp.abs(x).mean(dtype=jnp.float32) + 1e-6


def _augment(images: Array, key: Array) -> Array:
    """Brightness, saturation, contrast, a cutout and yaw (Zhao et al. 2020), all differentiable."""
    count, rows, columns, _ = images.shape

    def one(image: Array, draws: Draws) -> Array:
        grey = image.mean(axis=-1, keepdims=True)
        image = grey + (image - grey) * draws.uniform(0.6, 1.4)
        image = (image + 0.2) * draws.uniform(0.75, 1.25) - 0.2 + draws.uniform(-0.25, 0.25)
        down = jnp.abs(jnp.linspace(0, 1, rows) - draws.uniform(0, 1))[:, None, None]
        across = jnp.abs(jnp.linspace(0, 1, columns) - draws.uniform(0, 1))[:, None]
        return jnp.where((down < 0.15) & (across < 0.1) & draws.chance(0.5), 0, image)

    draw_key, yaw_key = jax.random.split(key)
    images = jax.vmap(one)(images, Draws.batch(draw_key, count))
    return jnp.roll(images, jax.random.randint(yaw_key, (), 0, columns), axis=2)


OBJECTIVES = {"style": StyleObjective, "projected": ProjectedObjective}
