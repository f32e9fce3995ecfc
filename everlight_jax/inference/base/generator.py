"""The surroundings of `base`: a guide, made to belong to the photo and to its current lights.

guide ─ line up ─ tint to the ambient light ─► × G's gain ─► × matching gain ─► join the photo
"""

import dataclasses
from collections.abc import Mapping
from typing import Any

import jax
import jax.numpy as jnp
from jaxtyping import Array, ArrayLike, Float

from everlight_jax.geometry.resize import map_at_height, resize_map, upsample_map
from everlight_jax.inference.base.border import Border, reflect, smoothstep
from everlight_jax.inference.promises import lighting_gain
from everlight_jax.inference.settings import from_config
from everlight_jax.inference.types import Guide, Params, Prediction
from everlight_jax.lights.gaussians import Lights
from everlight_jax.models.base.generator import GuidedGenerator
from everlight_jax.models.base.guide import decode_guide, line_up, tinting_gain


@dataclasses.dataclass(frozen=True)
class Matching:
    """The promise that a seed, and so a guide, keeps the lighting."""

    rounds: int
    stiffness: float
    hue_stiffness: float
    onset_deg: float  # The gain grows from nothing over this distance from the photo.
    continued_deg: float  # Over this one, the photo's continuation gives way to the ambient light.


@dataclasses.dataclass(frozen=True)
class BaseGenerator:
    network: GuidedGenerator
    evening_exponent: float
    border: Border
    matching: Matching

    is_guided = True

    @classmethod
    def from_config(cls, config: Mapping[str, Any]) -> "BaseGenerator":
        return from_config(cls, config)

    def texture(
        self,
        params: Params,
        view: Float[Array, "H W 4"],
        prediction: Prediction,
        lights: Lights,
        seed: ArrayLike,
        guide: Guide | None,
    ) -> Float[Array, "h w 3"]:
        """Without a guide, the ambient light stands in for one."""
        height, reflection = self.network.height, reflect(view, prediction.camera, self.border)
        ambient = map_at_height(prediction.ambient, height)
        plain = jnp.broadcast_to(ambient.mean(axis=1, keepdims=True), ambient.shape)
        detail = decode_guide(line_up(*guide)) if guide else upsample_map(plain, 4 * height)
        middling = resize_map(detail, 4 * height)
        small, small_view = resize_map(middling, height), resize_map(view, height)
        tint = tinting_gain(small, ambient, self.evening_exponent)

        cases = (small * jnp.exp(tint), lights), (plain, lights), (plain, prediction.lights)
        conditions = [self.network.conditions(small_view, *case) for case in cases]
        batch = jax.tree.map(lambda *each: jnp.stack(each), *conditions)
        gains: Any = self.network.apply({"params": params["generator"]}, batch)
        gain, matching = tint + gains[0], self.matching
        distance = resize_map(reflection.distance_deg, height)
        # The ambient light was predicted with the estimated lights. An edit changes it as it would
        # change a plain guide, which is the same for every seed.
        # Near the photo, its continuation on that plain guide knows better than the prediction.
        far = smoothstep(distance / matching.continued_deg)
        wanted = (1 - far) * plain * jnp.exp(gains[1]) + far * ambient * jnp.exp(
            gains[1] - gains[2]
        )

        # Judged finely, as the gain and the guide both change within one of the generator's texels.
        own = map_at_height(reflection.outside * (1 - reflection.weight), 4 * height)
        current = middling * jnp.exp(upsample_map(gain, 4 * height)) * own
        freedom = smoothstep(distance / matching.onset_deg)
        correction = lighting_gain(
            *(current, wanted * resize_map(own, height), freedom),
            *(matching.rounds, matching.stiffness, matching.hue_stiffness),
        )
        gain += map_at_height(correction, height)
        texture = detail * upsample_map(jnp.exp(upsample_map(gain, 4 * height)), len(detail))
        # A plate's lamp must not get a twin.
        mirrored = jnp.minimum(reflection.color, self.border.brightest * wanted.max())
        joined = jnp.concatenate([mirrored * reflection.weight, reflection.weight], axis=-1)
        joined = map_at_height(joined, len(texture))
        return texture * (1 - joined[..., 3:]) + joined[..., :3]
