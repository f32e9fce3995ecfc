"""Joining the generated texture, the photo and the lights. The paper names no operator for this."""

import jax.numpy as jnp
from jaxtyping import Array, Float

from everlight_jax.geometry.resize import map_at_height
from everlight_jax.geometry.sphere import directions
from everlight_jax.inference.types import Prediction
from everlight_jax.lights.gaussians import Lights, render_lights
from everlight_jax.lights.moments import squared_distance
from everlight_jax.lights.sun import SUN_RADIUS


def without_sun(view: Float[Array, "H W 4"], prediction: Prediction) -> Float[Array, "H W 4"]:
    """A plate less the sun that was measured in it, which would stay behind when it is moved."""
    distance = squared_distance(directions(len(view)), prediction.sun.direction[0])[..., None]
    is_cut = (distance < (SUN_RADIUS + jnp.pi / len(view)) ** 2) & (jnp.arange(4) < 3)
    return jnp.where(is_cut, jnp.minimum(view, prediction.sun_ceiling), view)


def composite(
    texture: Float[Array, "h w 3"], view: Float[Array, "H W 4"], lights: Lights
) -> tuple[Float[Array, "H W 3"], Float[Array, "H W 3"]]:
    """The map and its residual. In view the map is the greater of the photo and the lights.

    `view` is the warped photo, with premultiplied coverage.
    """
    height, coverage = len(view), jnp.minimum(view[..., 3:], 1)
    texture = map_at_height(texture, height)
    light_map = render_lights(lights, height)
    residual = jnp.maximum(view[..., :3] - coverage * light_map, 0) + (1 - coverage) * texture
    return residual + light_map, residual
