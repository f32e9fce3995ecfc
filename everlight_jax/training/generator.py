"""The paper's `generator` stage: Eᵢ, M, Eₗ and G together, with the adversarial loss alone."""

from collections.abc import Iterator, Mapping
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
import optax
from jaxtyping import Array, Float
from ml_collections import ConfigDict

from everlight_jax.data.batch import Panoramas
from everlight_jax.data.views import PLAIN, sample_views
from everlight_jax.evaluation.realism import inception_features, kernel_distance, read_inception
from everlight_jax.geometry.blur import irradiance_error
from everlight_jax.geometry.warp import photo_to_panorama
from everlight_jax.inference.compositing import composite
from everlight_jax.inference.stages import build_stage
from everlight_jax.lights.gaussians import Lights
from everlight_jax.models.encoding import decode_radiance, encode_radiance, encode_view
from everlight_jax.training.adversarial import AdversarialLoss
from everlight_jax.training.config import plain
from everlight_jax.training.pictures import sample_sheet
from everlight_jax.training.stage import Metrics, State, Step, Tree, update_ema

# In training the generator's output is not cut off at black, −1, where it would get no gradient.
LOWEST_OUTPUT = -4.0


class Scenes(NamedTuple):
    """A batch of photos with what is really around them, in each photo's units."""

    view: Float[Array, "B H W 4"]  # The warped photo, with premultiplied coverage.
    residual: Float[Array, "B H W 3"]
    valid: Float[Array, "B H W 1"]  # Zero where the panorama shows nothing.
    lights: Lights

    @property
    def coverage(self) -> Float[Array, "B H W 1"]:
        return self.view[..., 3:]

    def composited(self, texture: Float[Array, "B H W 3"]) -> Float[Array, "B H W 3"]:
        """Ŷ: the texture with the photo and the lights, as an estimate joins them."""
        texture = self.valid * texture + (1 - self.valid) * self.residual
        return jax.vmap(composite)(texture, self.view, self.lights)[0]

    def judged(self, texture: Float[Array, "B H W 3"]) -> Float[Array, "B H W 3"]:
        """What the discriminator sees, real or generated: the encoded map with its lights.

        Only by them can it tell that a texture does not suit its lights, which teaches Eₗ.
        """
        level = jax.vmap(lambda view: encode_view(view, len(view)).level)(self.view)
        return encode_radiance(self.composited(texture) / level[:, None, None, None])


class GeneratorStage:
    best_by = ("kid", "pixels")

    def __init__(self, config: ConfigDict) -> None:
        self.config, settings = config, config.discriminator
        self.inference = build_stage("generator", plain(config.model))
        self.model = self.inference.network
        self.loss = AdversarialLoss(settings.channels)
        self.optimizer = optax.adam(config.learning_rate, b1=0.0, b2=0.99)
        self.discriminator_optimizer = optax.adam(settings.learning_rate, b1=0.0, b2=0.99)

    @property
    def periodic(self) -> Mapping[int, Step]:
        return {self.config.discriminator.r1_every: self._r1_step}

    def frozen(self) -> Tree:
        return {"inception": read_inception()} if self.config.validate_kid else {}

    def init(self, key: Array) -> State:
        generator_key, discriminator_key = jax.random.split(key)
        view = jnp.ones((self.model.height, 2 * self.model.height, 4))
        lights = Lights(jnp.ones((1, 3)), jnp.ones(1), jnp.ones((1, 3)))
        conditions = jax.tree.map(lambda x: x[None], self.model.conditions(view, lights, key))
        params = self.model.init(generator_key, conditions)["params"]
        discriminator = self.loss.init(discriminator_key, view[None, ..., :3], view[None, ..., 3:])
        return {
            "params": params,
            "ema": params,
            "optimizer": self.optimizer.init(params),
            "discriminator": discriminator,
            "discriminator_optimizer": self.discriminator_optimizer.init(discriminator),
            "step": jnp.int32(0),
        }

    def calibrate(
        self, state: State, frozen: Tree, batches: Iterator[Panoramas], key: Array
    ) -> State:
        return state

    def step(
        self, state: State, frozen: Tree, batch: Panoramas, key: Array
    ) -> tuple[State, Metrics]:
        view_key, key = jax.random.split(key)
        return self.update(state, self.scenes(batch, view_key, self.config.augment), key)

    def scenes(self, batch: Panoramas, key: Array, augment: ConfigDict) -> Scenes:
        height = self.model.height
        views = sample_views(batch, key, height, augment)
        warped = jax.vmap(photo_to_panorama, (0, 0, None))(views.photo, views.camera, height)
        return Scenes(warped, views.residual, views.valid, views.lights)

    def update(self, state: State, scenes: Scenes, key: Array) -> tuple[State, Metrics]:
        """One step of both networks."""
        keys = jax.random.split(key, 1 + len(scenes.view))
        conditions = jax.vmap(self.model.conditions)(scenes.view, scenes.lights, keys[1:])
        real = scenes.judged(scenes.residual)

        def loss(params: Tree, discriminator: Tree) -> tuple[Array, Metrics]:
            encoded: Any = self.model.apply(
                {"params": params}, conditions, train=True, rngs={"dropout": keys[0]}
            )
            texture = decode_radiance(encoded, LOWEST_OUTPUT)
            fake = scenes.judged(conditions.level[:, None, None, None] * texture)
            metrics = self.loss.losses(discriminator, real, fake, scenes.coverage)
            return metrics["loss"] + metrics["discriminator_loss"], metrics

        differentiate = jax.grad(loss, argnums=(0, 1), has_aux=True)
        gradients, metrics = differentiate(state["params"], state["discriminator"])
        updates, optimizer = self.optimizer.update(gradients[0], state["optimizer"])
        params = optax.apply_updates(state["params"], updates)
        ema = update_ema(state["ema"], params, state["step"], self.config)
        changes = {"params": params, "ema": ema, "optimizer": optimizer, "step": state["step"] + 1}
        return self._update_discriminator(state, gradients[1]) | changes, metrics

    def regularize(self, state: State, scenes: Scenes) -> tuple[State, Metrics]:
        """One step of the discriminator against R1, weighted for the steps that had none."""
        settings, real = self.config.discriminator, scenes.judged(scenes.residual)
        differentiate = jax.value_and_grad(self.loss.r1)
        penalty, gradients = differentiate(state["discriminator"], real, scenes.coverage)
        gradients = optax.tree.scale(settings.r1_weight * settings.r1_every, gradients)
        return self._update_discriminator(state, gradients), {"r1": penalty}

    def validate(
        self, state: State, frozen: Tree, batch: Panoramas, key: Array
    ) -> tuple[Metrics, Array]:
        """Scores the maps that an estimate would give with the true lights, each under a seed."""
        scenes, params = self.scenes(batch, key, PLAIN), {"generator": state["ema"]}

        def texture(view: Array, lights: Lights, seed: Array) -> Array:
            return self.inference.texture(params, view, None, lights, seed, None)

        seeds = jnp.arange(len(scenes.view), dtype=jnp.uint32)
        generated = jax.vmap(texture)(scenes.view, scenes.lights, seeds)
        real, fake = scenes.composited(scenes.residual), scenes.composited(generated)
        metrics = {
            "pixels": jnp.abs(scenes.judged(generated) - scenes.judged(scenes.residual)).mean(),
            "irradiance_error": irradiance_error(real, fake).mean(),
        }
        if self.config.validate_kid:
            metrics["real_features"] = inception_features(frozen["inception"], real)
            metrics["fake_features"] = inception_features(frozen["inception"], fake)
            metrics["panorama"] = batch.threshold  # It tells one panorama's views from another's.
        return metrics, sample_sheet(real * (0.25 + 0.75 * scenes.coverage), fake)

    def summarize(self, arrays: Mapping[str, np.ndarray]) -> dict[str, float]:
        """KID × 1000 over all the validation batches."""
        scenes = [str(each) for each in arrays.get("panorama", ())]
        if len(set(scenes)) < 2:
            return {}
        fake, real = arrays["fake_features"], arrays["real_features"]
        return {"kid": kernel_distance(fake, scenes, real, scenes, seed=0)["value"]}

    def _r1_step(
        self, state: State, frozen: Tree, batch: Panoramas, key: Array
    ) -> tuple[State, Metrics]:
        return self.regularize(state, self.scenes(batch, key, self.config.augment))

    def _update_discriminator(self, state: State, gradients: Tree) -> State:
        optimizer = state["discriminator_optimizer"]
        updates, optimizer = self.discriminator_optimizer.update(gradients, optimizer)
        discriminator = optax.apply_updates(state["discriminator"], updates)
        return state | {"discriminator": discriminator, "discriminator_optimizer": optimizer}
