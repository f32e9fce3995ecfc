"""The `meter` stage.

The frozen backbone costs a thousand times more than the meter. So each step describes new views
into a memory, and then makes several updates on views drawn from all that the memory holds.
"""

import itertools
from collections.abc import Iterator
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Float
from ml_collections import ConfigDict

from everlight_jax.backbones.dinov2 import WIDTH, convert_dinov2
from everlight_jax.data.batch import Panoramas
from everlight_jax.data.views import PLAIN, sample_views
from everlight_jax.errors import UsageError
from everlight_jax.geometry.camera import Camera
from everlight_jax.geometry.sphere import EXACT, luminance
from everlight_jax.io.backbones import DINOV2, read_backbone
from everlight_jax.models.features import Features, photo_features
from everlight_jax.models.layers import activation_type
from everlight_jax.models.meter import Meter, incident_from, incident_light
from everlight_jax.models.survey import decode_planes, log_opponents
from everlight_jax.training import predictor_losses as losses
from everlight_jax.training.pictures import sample_sheet
from everlight_jax.training.stage import Metrics, State, Tree
from everlight_jax.training.supervised import SupervisedStage

MAP_HEIGHT = 16
# Added to the variances of patch tokens, which are about one, so that no direction is too telling.
TOKEN_FLOOR = 0.02


class Examples(NamedTuple):
    """What is kept of each view. Names are as in a `Reading`."""

    description: Float[Array, "B D"]
    incident: Float[Array, "B 3"]
    sun_direction: Float[Array, "B 3"]
    sun_chance: Float[Array, " B"]
    sun_flux: Float[Array, " B"]


class MeterStage(SupervisedStage):
    def __init__(self, config: ConfigDict) -> None:
        super().__init__(config, largest_gradient=50.0, updates=config.updates)
        self.model = Meter(**config.model)
        self.views_per_step = config.batch_size * config.views_per_panorama
        if config.memory < self.views_per_step:
            raise UsageError(f"memory is {config.memory}. Set it to {self.views_per_step} or more.")

    def frozen(self) -> Tree:
        return {"backbone": convert_dinov2(read_backbone(DINOV2))}

    def init(self, key: Array) -> State:
        features, camera = Features.blank(True), Camera(*(jnp.full(1, v) for v in Camera(60.0)))
        description = self.model.describe(features, camera)
        params = {
            **self.model.init(key, description, MAP_HEIGHT)["params"],
            **self.model.init(key, features, method="foreground")["params"],
        }
        shapes = zip(Examples._fields, (description.shape[1:], (3,), (3,), (), ()), strict=True)
        memory = {name: jnp.zeros((self.config.memory, *shape)) for name, shape in shapes}
        return self.first_state(params) | {"memory": memory, "seen": jnp.int32(0)}

    def calibrate(
        self, state: State, frozen: Tree, batches: Iterator[Panoramas], key: Array
    ) -> State:
        """Sets the principal components, and what the patches of a place look like."""
        count = max(1, -(-self.config.calibration_views // self.views_per_step))
        observe, moments = jax.jit(self._observe), []
        for number, batch in enumerate(itertools.islice(batches, count)):
            state, found = observe(state, frozen, batch, jax.random.fold_in(key, number))
            moments.append(jax.device_get(found))
        # A scalar is whole on every device, so with its sharding each host can read the memory.
        whole = jax.jit(lambda memory: memory, out_shardings=state["seen"].sharding)
        described = np.asarray(whole(state["memory"]["description"]))[: int(state["seen"])]
        params = state["params"] | principal_components(described, self.model)

        mean, square = (np.mean(each, axis=0, dtype=float) for each in zip(*moments, strict=True))
        variances, axes = np.linalg.eigh(square - np.outer(mean, mean))
        params["detector"] = {"mean": mean, "whitening": axes / np.sqrt(variances + TOKEN_FLOOR)}
        return state | {"params": params, "ema": params}

    def step(
        self, state: State, frozen: Tree, batch: Panoramas, key: Array
    ) -> tuple[State, Metrics]:
        view_key, update_key = jax.random.split(key)
        state, _ = self._observe(state, frozen, batch, view_key)
        return self.rehearse(state, update_key)

    def rehearse(self, state: State, key: Array) -> tuple[State, Metrics]:
        """A step's updates, on views from the memory."""
        held = jnp.minimum(state["seen"], self.config.memory)

        def update(learned: State, key: Array) -> tuple[State, Metrics]:
            draw_key, noise_key = jax.random.split(key)
            rows = jax.random.randint(draw_key, (self.config.update_size,), 0, held)
            examples = Examples(**{name: kept[rows] for name, kept in state["memory"].items()})
            return self.descend(learned, lambda params: self._score(params, examples, noise_key))

        learned = {name: state[name] for name in state.keys() - {"memory", "seen"}}
        learned, metrics = jax.lax.scan(update, learned, jax.random.split(key, self.config.updates))
        return state | learned, jax.tree.map(jnp.mean, metrics)

    def validate(
        self, state: State, frozen: Tree, batch: Panoramas, key: Array
    ) -> tuple[Metrics, Array]:
        """The picture has each view, and beside it the patches that pass for foreground."""
        examples, features = self._examples(frozen, batch, key, PLAIN)
        mask: Any = self.model.apply({"params": state["ema"]}, features, method="foreground")
        photos = decode_planes(features.planes) * features.level[:, None, None, None]
        masks = jax.image.resize(mask[..., None], photos.shape, "nearest")
        return self._score(state["ema"], examples, None), sample_sheet(photos, masks)

    def _observe(
        self, state: State, frozen: Tree, batch: Panoramas, key: Array
    ) -> tuple[State, tuple[Array, Array]]:
        """Adds new views to the memory. Also gives the first two moments of their patches."""

        def look(key: Array) -> tuple[Examples, tuple[Array, Array]]:
            examples, features = self._examples(frozen, batch, key, self.config.augment)
            patches = features.patches(self.model.foreground_layer).reshape(-1, WIDTH)
            square = jnp.matmul(patches.T, patches, precision=EXACT) / len(patches)
            return examples, (patches.mean(axis=0), square)

        new, moments = jax.lax.map(look, jax.random.split(key, self.config.views_per_panorama))
        rows = (state["seen"] + jnp.arange(self.views_per_step)) % self.config.memory
        memory = {
            name: state["memory"][name].at[rows].set(values.reshape(-1, *values.shape[2:]))
            for name, values in new._asdict().items()
        }
        changes = {"memory": memory, "seen": state["seen"] + self.views_per_step}
        return state | changes, jax.tree.map(lambda each: each.mean(axis=0), moments)

    def _examples(
        self, frozen: Tree, batch: Panoramas, key: Array, augment: ConfigDict
    ) -> tuple[Examples, Features]:
        views = sample_views(batch, key, MAP_HEIGHT, augment)
        features = photo_features(views.photo, frozen["backbone"], activation_type())
        targets = jax.vmap(losses.make_targets, (0, 0, None))(views, features.level, True)
        sun = incident_from(targets.sun) * targets.has_sun[:, None]
        examples = Examples(
            self.model.describe(features, views.camera),
            log_opponents(incident_light(targets.ambient + targets.light_map) + sun + 1e-3),
            targets.sun.direction,
            targets.has_sun.astype(jnp.float32),
            jnp.log(luminance(targets.sun.flux) + 1e-3),
        )
        return examples, features

    def _score(self, params: Tree, examples: Examples, noise_key: Array | None) -> Metrics:
        """The heads share nothing, so their losses need no weights."""
        train = noise_key is not None
        reading: Any = self.model.apply(
            {"params": params},
            *(examples.description, MAP_HEIGHT, train),
            rngs={"dropout": noise_key} if train else None,
        )
        error, has_sun = reading.incident - examples.incident, examples.sun_chance > 0
        place_error = losses.place_error(reading.sun_density, examples.sun_direction)
        terms = {
            "exposure": jnp.hypot(error[:, 0], 0.3).mean(),
            "color": jnp.sqrt(jnp.sum(error[:, 1:] ** 2, axis=-1) + 0.002).mean(),
            # Cross-entropy grows sure of the scenes that it knows, and ranks new ones worse.
            "sun_presence": jnp.mean((reading.sun_chance - examples.sun_chance) ** 2),
            "sun_place": losses.mean_where(place_error, has_sun),
            "sun_flux": losses.mean_where(
                jnp.hypot(reading.sun_flux - examples.sun_flux, 0.3), has_sun
            ),
        }
        return terms | {"loss": jnp.stack(list(terms.values())).sum()}


def principal_components(described: Float[np.ndarray, "N D"], model: Meter) -> dict[str, Any]:
    """The meter's fixed parameters. The gains whiten halfway, which descends best."""
    mean = described.mean(axis=0)
    scale = np.sqrt(model.importance(len(mean))) / (described.std(axis=0) + 1e-3)
    scaled = ((described - mean) * scale).astype(np.float32)
    variances, axes = np.linalg.eigh(scaled.T @ scaled / len(scaled))
    deviations = np.sqrt(np.maximum(variances[-model.components :], 1e-5))
    gains = 1 / np.sqrt(deviations * deviations.mean())
    return {"mean": mean, "axes": scale[:, None] * axes[:, -model.components :], "gains": gains}
