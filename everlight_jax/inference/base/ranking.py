"""Which guides of a bank suit a photo, and at which heading.

Every guide is scored at each of its W columns, plain and mirrored, so scores are `[N, 2, W]`.
"""

import dataclasses
from typing import NamedTuple

import jax
import jax.numpy as jnp
from jaxtyping import Array, ArrayLike, Float, UInt8

from everlight_jax.geometry.blur import cosine_blur
from everlight_jax.geometry.resize import resize_map, upsample_map
from everlight_jax.geometry.sphere import (
    angles_from_direction,
    directions,
    flux,
    luminance,
    normalize,
    solid_angles,
)
from everlight_jax.inference.types import Guides
from everlight_jax.lights.gaussians import Lights
from everlight_jax.models.base.predictor import opponents
from everlight_jax.models.encoding import split_alpha

MAP_STEPS = 24  # A bank's maps hold logarithms in bytes, with this many steps a unit around 128.


class Index(NamedTuple):
    """What is known of each of N guides without decoding it."""

    # The `opponents` of its logarithms; then how far it is from being sky, which is zero or less.
    maps: UInt8[Array, "N h w 4"]
    lamp_direction: Float[Array, "N K 3"]  # Its lights, but for the sun.
    lamp_sigma: Float[Array, "N K"]
    lamp_share: Float[Array, "N K"]  # Of their flux.
    sun: Float[Array, "N 3"]  # Zero if it has none.
    outdoor: Float[Array, " N"]  # 1 outdoors, −1 indoors, 0 unknown.
    may_mirror: Float[Array, " N"]  # 1 or 0.
    embeddings: Float[Array, "N V E"]  # Of V level views around it, as unit vectors.
    popularity: Float[Array, " N"]  # How like the views of other places it is.
    mean: Float[Array, " F"]  # These two make an embedding of a photo's `scene`.
    axes: Float[Array, "F E"]


@dataclasses.dataclass(frozen=True)
class Ranking:
    """Each term's weight. The similarity of the view ahead has weight one."""

    count: int  # The guides that are kept, for seeds to choose from.
    place: float  # Similarity over all headings.
    popularity: float
    outdoor: float
    structure: float  # The correlation of brightness with the photo's: horizon, walls and sky.
    lone_structure: float  # The same for a user's own guide, of which only the heading is chosen.
    color: float  # Against the photo's.
    profile: float  # Against the ambient light's, by elevation: sky and ground.
    lamps: float
    sunny: float  # Whether it has a sun as the photo has,
    sun_place: float  # in the same place,
    sky: float  # and whether there is sky where the photo's sun stands.


def embed(scene: ArrayLike, mean: ArrayLike, axes: ArrayLike) -> Float[Array, "*b E"]:
    return normalize(jnp.subtract(scene, mean) @ axes)


def scene_scores(
    index: Index,
    ranking: Ranking,
    view: Float[Array, "H W 4"],
    ambient: Float[Array, "h w 3"],
    scene: Float[Array, " F"],
    sun: Float[Array, "3"],
) -> Float[Array, "N 2 W"]:
    """All but the agreement of the lamps. `sun` is its direction, or zero.

    `scene` is the backbone's summary, then the logit of being outdoors. One of another size, from
    other weights, is passed over.
    """
    maps = (index.maps.astype(jnp.float32) - 128) / MAP_STEPS
    height, has_sun = maps.shape[1], jnp.any(sun != 0)
    scores = _photo_scores(maps[..., :3], view, ranking)

    wanted = opponents(jnp.log(ambient + 0.02 * ambient.mean() + 1e-20))
    apart = maps[..., :3].mean(axis=2) - upsample_map(wanted, height).mean(axis=1)
    rows = solid_angles(height)[:, 0] * height / (2 * jnp.pi)
    apart -= jnp.sum(apart * rows, axis=1, keepdims=True) * jnp.array([1, 0.5, 0.5])
    own = -ranking.profile * jnp.sum(apart**2 * rows, axis=(1, 2))
    own -= ranking.sunny * (has_sun != jnp.any(index.sun != 0, axis=-1))

    cosine = jnp.sum(directions(height) * sun, axis=-1)
    near_sun = _along_headings(jnp.exp((cosine - 1) / 0.3**2), index.sun)
    is_sunny = has_sun & jnp.any(index.sun != 0, axis=-1)
    scores += ranking.sun_place * near_sun * is_sunny[:, None, None]
    disc = jax.nn.softmax((cosine - 1) / 0.08**2, axis=(0, 1))
    scores += ranking.sky * has_sun * _correlate(disc[..., None], maps[..., 3:])

    if len(scene) == len(index.mean) + 1:
        similarity = index.embeddings @ embed(scene[:-1], index.mean, index.axes)
        views, width = similarity.shape[1], 2 * height
        offset = (jnp.arange(width) * views / width - jnp.arange(views)[:, None]) % views
        ahead = similarity @ jnp.maximum(1 - jnp.minimum(offset, views - offset), 0)
        scores += ahead[:, None]
        own += ranking.place * similarity.mean(axis=1) - ranking.popularity * index.popularity
        own += ranking.outdoor * jnp.tanh(scene[-1] / 2) * index.outdoor
    forbidden = 1e3 * (1 - index.may_mirror)[:, None] * jnp.arange(2)
    return scores + (own[:, None] - forbidden)[..., None]


def lamp_scores(
    index: Index, ranking: Ranking, light_map: Float[Array, "h w 3"]
) -> Float[Array, "N 2 W"]:
    """The likelihood of a guide's lamps under a map of lights. An empty map prefers none."""
    density = cosine_blur(luminance(resize_map(light_map, 16))[..., None], 20)
    density = upsample_map(density * 4 * jnp.pi / (flux(density) + 1e-30), index.maps.shape[1])
    likelihood = _along_headings(jnp.log(density[..., 0] + 0.3), index.lamp_direction)
    return ranking.lamps * jnp.einsum("nk,nkmw->nmw", index.lamp_share, likelihood)


def best_guides(scores: Float[Array, "N 2 W"], count: int) -> Guides:
    """Each at its best heading, and only once."""
    flat, width = scores.reshape(len(scores), -1), scores.shape[-1]
    _, index = jax.lax.top_k(flat.max(axis=1), min(count, len(scores)))
    mirrored, column = jnp.divmod(flat[index].argmax(axis=1), width)
    return Guides(index, column * (360 / width), mirrored.astype(jnp.float32))


def guide_lamps(index: Index, number: Array) -> Lights:
    """White, with a flux of one in all."""
    flux = index.lamp_share[number][:, None] * jnp.ones(3)
    return Lights.from_flux(index.lamp_direction[number], index.lamp_sigma[number], flux)


def _photo_scores(maps: Array, view: Array, ranking: Ranking) -> Array:
    color, coverage = split_alpha(resize_map(view, maps.shape[1]))
    weight = coverage * solid_angles(len(color))
    weight /= weight.sum() + 1e-20
    seen = opponents(jnp.log(color + 0.02 * jnp.sum(color * weight) / 3 + 1e-20))
    brightness = seen[..., :1] - jnp.sum(seen[..., :1] * weight)
    own, hue = maps[..., :1], maps[..., 1:]

    mean = _correlate(weight, own)
    variance = jnp.maximum(_correlate(weight, own**2) - mean**2, 0) + 0.01
    variance *= jnp.sum(brightness**2 * weight) + 0.01
    correlation = _correlate(brightness * weight, own) * jax.lax.rsqrt(variance)
    # The squared distance between the hues, less the photo's own square, which is the same for all.
    distance = _correlate(
        jnp.concatenate([-2 * seen[..., 1:] * weight, weight], axis=-1),
        jnp.concatenate([hue, jnp.sum(hue**2, axis=-1, keepdims=True)], axis=-1),
    )
    distance = jnp.maximum(distance + jnp.sum(seen[..., 1:] ** 2 * weight), 0)
    # A near match, as of a 360° photo from the same spot, outweighs all else.
    information = jnp.arctanh(jnp.clip(correlation, -0.99, 0.99))
    structure = ranking.structure if len(maps) > 1 else ranking.lone_structure
    return structure * information - ranking.color * jnp.sqrt(distance + 0.01)


def _correlate(query: Float[Array, "h w C"], maps: Float[Array, "N h w C"]) -> Array:
    """The sum of `query` times each map, as `line_up` would turn and mirror it."""
    width = query.shape[1]
    columns = (jnp.arange(width) - jnp.arange(width)[:, None]) % width
    if len(maps) > width:  # Turning the query every way is then the smaller work.
        turned = jnp.stack([query[:, columns], query[:, ::-1][:, columns]])
        return jnp.einsum("mhswc,nhwc->nms", turned, maps)
    products = jnp.einsum("hxc,nhyc->nxy", query, maps)
    both = jnp.stack([products, products[:, ::-1]], axis=1)
    return both[:, :, columns, jnp.arange(width)].sum(axis=-1)


def _along_headings(field: Float[Array, "h w"], direction: Float[Array, "*b 3"]) -> Array:
    """`[*b, 2, w]`: the field where a guide's direction falls, for each way to line it up."""
    height, width = field.shape
    azimuth, elevation = angles_from_direction(direction)
    row = jnp.clip((0.5 - elevation / 180) * height, 0, height - 1).astype(jnp.int32)
    column = ((azimuth / 360 + 0.5) * width).astype(jnp.int32)
    columns = (column[..., None] - jnp.arange(width)) % width
    return field[row[..., None, None], jnp.stack([columns, width - 1 - columns], axis=-2)]
