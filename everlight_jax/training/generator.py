"""The `generator` stage: image encoder, mapper, light encoder and synthesis network together."""

import itertools
from collections.abc import Iterator, Mapping
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
import optax
from jaxtyping import Array
from ml_collections import ConfigDict

from everlight_jax.backbones.dinov2 import convert_dinov2
from everlight_jax.data.batch import Panoramas
from everlight_jax.data.draws import Draws
from everlight_jax.data.views import PLAIN, Views, sample_views
from everlight_jax.errors import UsageError
from everlight_jax.geometry.sphere import luminance
from everlight_jax.geometry.warp import photo_to_panorama
from everlight_jax.io.backbones import DINOV2, read_backbone
from everlight_jax.lights.gaussians import Lights
from everlight_jax.models.encoding import decode_radiance, encode_radiance
from everlight_jax.models.features import Features, photo_features
from everlight_jax.models.generator import Conditions, Generator
from everlight_jax.models.layers import activation_type
from everlight_jax.training.adversarial import OBJECTIVES, Pair, StyleObjective, pixel_errors
from everlight_jax.training.pictures import sample_sheet
from everlight_jax.training.stage import Metrics, State, Step, Tree, update_ema

CALIBRATION_VIEWS = 400


class GeneratorStage:
    def __init__(self, config: ConfigDict) -> None:
        self.config, settings = config, config.discriminator
        if settings.kind not in OBJECTIVES:
            raise UsageError(f"discriminator.kind is {settings.kind}. Give style or projected.")
        self.model = Generator(**config.model)
        self.objective = OBJECTIVES[settings.kind](settings)
        self.optimizer = optax.adam(config.learning_rate, b1=0.0, b2=0.99)
        self.discriminator_optimizer = optax.adam(settings.learning_rate, b1=0.0, b2=0.99)

    @property
    def periodic(self) -> Mapping[int, Step]:
        if isinstance(self.objective, StyleObjective):
            return {self.config.discriminator.r1_every: self._r1_step}
        return {}

    def frozen(self) -> Tree:
        frozen = self.objective.frozen()
        if self.model.scene_size:
            frozen["backbone"] = convert_dinov2(read_backbone(DINOV2))
        return frozen

    def init(self, key: Array) -> State:
        generator_key, discriminator_key = jax.random.split(key)
        view = jnp.ones((self.model.height, 2 * self.model.height, 4))
        lights = Lights(jnp.ones((1, 3)), jnp.ones(1), jnp.ones((1, 3)))
        conditions = jax.tree.map(lambda x: x[None], self.model.conditions(view, lights, key))
        scene = Features.blank(bool(self.model.scene_size)).scene()
        output: Any = self.model.init_with_output(generator_key, conditions, scene)
        (image, scene_code), params = output[0], output[1]["params"]
        pair = Pair(image, image, image[..., :1], scene_code)
        discriminator = self.objective.init(discriminator_key, pair)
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
        """Sets the scene code to the features' principal components, of unit variance overall."""
        size = self.model.scene_size
        if not size:
            return state

        @jax.jit
        def moments(frozen: Tree, batch: Panoramas, number: int) -> tuple[Array, Array]:
            views = sample_views(batch, jax.random.fold_in(key, number), 8, self.config.augment)
            scene = self._scene(frozen, views.photo)
            return scene.mean(axis=0), jnp.matmul(scene.T, scene, precision="highest") / len(scene)

        count = min(self.config.steps, -(-CALIBRATION_VIEWS // self.config.batch_size))
        sums = [moments(frozen, b, n) for n, b in enumerate(itertools.islice(batches, count))]
        mean, square = (np.mean(jax.device_get(each), axis=0) for each in zip(*sums, strict=True))
        variances, axes = np.linalg.eigh(square - np.outer(mean, mean))
        basis = axes[:, -size:] / np.sqrt(max(variances[-size:].mean(), 1e-6))
        params = state["params"] | {"scene_mean": mean, "scene_basis": basis}
        return state | {"params": params, "ema": params}

    def step(
        self, state: State, frozen: Tree, batch: Panoramas, key: Array
    ) -> tuple[State, Metrics]:
        view_key, dropout_key, augment_key = jax.random.split(key, 3)
        # Views of one panorama share a scene code: on a CPU the backbone costs more than the GAN.
        count = self.config.views_per_panorama
        batch = jax.tree.map(lambda field: jnp.repeat(field, count, axis=0), batch)
        views, conditions, real, known = self._examples(batch, view_key, self.config.augment)
        scene = jnp.repeat(self._scene(frozen, views.photo[::count]), count, axis=0)

        def loss(params: Tree, discriminator: Tree) -> tuple[Array, Metrics]:
            output: Any = self.model.apply(
                {"params": params}, conditions, scene, train=True, rngs={"dropout": dropout_key}
            )
            generated = output[0] * views.valid + real * (1 - views.valid)
            pair = Pair(real, generated, known, output[1])
            metrics = self.objective.losses(discriminator, frozen, pair, augment_key)
            return metrics["loss"] + metrics["discriminator_loss"], metrics

        differentiate = jax.grad(loss, argnums=(0, 1), has_aux=True)
        gradients, metrics = differentiate(state["params"], state["discriminator"])
        updates, optimizer = self.optimizer.update(gradients[0], state["optimizer"])
        params = optax.apply_updates(state["params"], updates)
        ema = update_ema(state["ema"], params, state["step"], self.config)
        changes = {"params": params, "ema": ema, "optimizer": optimizer, "step": state["step"] + 1}
        return self._update_discriminator(state, gradients[1]) | changes, metrics

    def validate(
        self, state: State, frozen: Tree, batch: Panoramas, key: Array
    ) -> tuple[Metrics, Array]:
        views, conditions, real, known = self._examples(batch, key, PLAIN)
        scene = self._scene(frozen, views.photo)
        output: Any = self.model.apply({"params": state["ema"]}, conditions, scene)
        pair = Pair(real, output[0], known, None)
        level = conditions.level[:, None, None, None]
        truth, fake = (level * decode_radiance(each) for each in (real, pair.fake))
        return pixel_errors(pair), sample_sheet(truth * (0.25 + 0.75 * known), fake)

    def _r1_step(
        self, state: State, frozen: Tree, batch: Panoramas, key: Array
    ) -> tuple[State, Metrics]:
        objective, settings = self.objective, self.config.discriminator
        assert isinstance(objective, StyleObjective)
        _, _, real, known = self._examples(batch, key, self.config.augment)
        penalty, gradients = jax.value_and_grad(objective.r1)(state["discriminator"], real, known)
        gradients = optax.tree.scale(settings.r1_weight * settings.r1_every, gradients)
        return self._update_discriminator(state, gradients), {"r1": penalty}

    def _update_discriminator(self, state: State, gradients: Tree) -> State:
        optimizer = state["discriminator_optimizer"]
        updates, optimizer = self.discriminator_optimizer.update(gradients, optimizer)
        discriminator = optax.apply_updates(state["discriminator"], updates)
        return state | {"discriminator": discriminator, "discriminator_optimizer": optimizer}

    def _examples(
        self, batch: Panoramas, key: Array, augment: ConfigDict
    ) -> tuple[Views, Conditions, Array, Array]:
        """Views, the generator's inputs, the encoded residuals and where the photos cover them."""
        view_key, draw_key = jax.random.split(key)
        views = sample_views(batch, view_key, self.model.height, augment)

        def one(view: Views, draws: Draws) -> tuple[Conditions, Array, Array]:
            warped = photo_to_panorama(view.photo, view.camera, self.model.height, supersample=1)
            lights = _as_estimated(view.lights, draws, self.config.light_jitter)
            conditions = self.model.conditions(warped, lights, draws.key)
            return conditions, encode_radiance(view.residual / conditions.level), warped[..., 3:]

        return views, *jax.vmap(one)(views, Draws.batch(draw_key, len(views.photo)))

    def _scene(self, frozen: Tree, photos: Array) -> Array:
        return photo_features(photos, frozen.get("backbone"), activation_type()).scene()


def _as_estimated(lights: Lights, draws: Draws, jitter: float) -> Lights:
    """Fitted lights made more like estimated ones, which are fewer, wider and less exact."""
    strengths = luminance(lights.flux)
    is_kept = strengths >= jitter * draws.uniform(0, 0.4) * strengths.max()
    flux = lights.flux * (is_kept * jnp.exp(0.4 * jitter * draws.normal(len(lights))))[:, None]
    widening = jitter * draws.uniform(0, 0.2) * (lights.sigma > 0.02)
    return Lights.from_flux(lights.direction, jnp.hypot(lights.sigma, widening), flux)
