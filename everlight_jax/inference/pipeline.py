"""A photo's way to its map, as pure functions for any `jit` in which `networks` is static.

    photo ─► predict ─► Prediction ─► lights ─ (edit) ─┐
      │                     └───────► guide ───────────┤
      └────► warp ──► view ────────────────────────────┴─► synthesize ─► Maps

`estimate` does all of it. An edit repeats `synthesize` alone. There is no dropout, and the only
noise comes from the seed.
"""

import dataclasses
import functools
from typing import Any

import jax
import jax.numpy as jnp
from jaxtyping import Array, ArrayLike, Float

from everlight_jax.geometry.warp import photo_to_panorama
from everlight_jax.inference.compositing import composite, without_sun
from everlight_jax.inference.stages import load_stages
from everlight_jax.inference.types import (
    GeneratorStage,
    Guide,
    Inputs,
    Maps,
    Params,
    Prediction,
    PredictorStage,
)
from everlight_jax.io.backbones import read_backbone
from everlight_jax.io.guides import Bank
from everlight_jax.io.weights import Weights
from everlight_jax.lights.gaussians import Lights


@dataclasses.dataclass(frozen=True)
class Networks:
    predictor: PredictorStage
    generator: GeneratorStage

    @property
    def is_guided(self) -> bool:
        return self.predictor.is_guided and self.generator.is_guided


def prepare(weights: Weights) -> tuple[Networks, Params]:
    """The networks and all their parameters, with the frozen backbone and the decoded guides."""
    predictor, generator, params = load_stages(weights)
    networks = Networks(predictor, generator)
    if bank := find_bank(networks, weights):
        params["guides"] = bank.params | {"pixels": bank.pixels()}
    return networks, params | backbone_params(networks)


def find_bank(networks: Networks, weights: Weights) -> Bank | None:
    stage = weights.stages.get("guides")
    return Bank(stage) if stage and networks.is_guided else None


def backbone_params(networks: Networks) -> Params:
    if not (backbone := networks.predictor.backbone):
        return {}
    return {"backbone": networks.predictor.backbone_params(read_backbone(backbone))}


def predict(networks: Networks, params: Params, inputs: Inputs) -> Prediction:
    """The camera, the lights and the guides of one photo."""
    inputs = jax.tree.map(lambda field: jnp.asarray(field, jnp.float32), inputs)
    return networks.predictor.predict(params, inputs)


def choose_guide(params: Params, prediction: Prediction, seed: ArrayLike) -> Guide | None:
    if not len(prediction.guides.index):
        return None
    index, yaw_deg, mirrored = prediction.guides.of_seed(seed)
    return Guide(jnp.asarray(params["guides"]["pixels"])[index], yaw_deg, mirrored)


def synthesize(
    networks: Networks,
    params: Params,
    view: Float[Array, "H W 4"],
    prediction: Prediction,
    seed: ArrayLike,
    lights: Lights | None = None,
    guide: Guide | None = None,
    ambient_gain: ArrayLike = 1.0,
) -> Maps:
    """The maps, as large as `view`, the photo warped to the sphere.

    Without `lights` they are the estimated ones, and without a `guide` the seed chooses it.
    """
    lights = prediction.lights if lights is None else lights
    guide = choose_guide(params, prediction, seed) if guide is None else guide
    view = without_sun(view, prediction)
    texture = networks.generator.texture(params, view, prediction, lights, seed, guide)
    return Maps(*composite(texture * ambient_gain, view, lights))


def estimate(
    networks: Networks, params: Params, batch: Inputs, seeds: ArrayLike
) -> tuple[Prediction, Maps]:
    """One photo with one seed, or a batch with a seed for each. The maps are as high as the photo.

    In a batch, every other field of `Inputs` is one value for all the photos, or one for each.
    """
    if batch.photo.ndim > 3:
        spread = functools.partial(jnp.broadcast_to, shape=len(batch.photo))
        fields: Any = jax.tree.map(spread, batch[1:])
        one = functools.partial(estimate, networks, params)
        return jax.vmap(one)(Inputs(batch.photo, *fields), spread(seeds))
    prediction = predict(networks, params, batch)
    view = photo_to_panorama(batch.photo, prediction.camera, len(batch.photo))
    return prediction, synthesize(networks, params, view, prediction, seeds)
