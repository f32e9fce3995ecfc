"""Making guides: a bank from a folder of panoramas, or one guide from a user's own."""

import functools
import os
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Float

from everlight_jax.geometry.camera import Camera
from everlight_jax.geometry.resize import resize_map, upsample_map
from everlight_jax.geometry.sphere import luminance
from everlight_jax.geometry.warp import panorama_to_photo
from everlight_jax.inference.base.ranking import MAP_STEPS, Index, embed
from everlight_jax.io.guides import Bank, compress
from everlight_jax.io.panoramas import read_panorama
from everlight_jax.lights.components import sphere_percentile
from everlight_jax.lights.fit import FitSettings, fit_lights
from everlight_jax.models.base.features import Extractor
from everlight_jax.models.base.guide import encode_guide, find_sun, without_glare
from everlight_jax.models.base.predictor import opponents
from everlight_jax.models.base.principal_axes import principal_axes

HEIGHT = 512
LAMPS = 8
# Of the maps by which guides are lined up: many in a bank, and a user's own more exactly.
BANK_MAP_HEIGHT, OWN_MAP_HEIGHT = 32, 128
VIEWS, VIEW_FOV_DEG, EMBEDDING_SIZE = 8, 65.0, 128
NEIGHBOURS = 0.02  # Popularity is the mean similarity to this share of other places' views.


class Source(NamedTuple):
    name: str
    path: Path
    location: str
    outdoor: int  # 1 outdoors, 0 indoors, −1 unknown.


def own_guide(path: str | os.PathLike) -> Bank:
    """A bank of one, from an HDR panorama or a 360° photo. It is never mirrored."""
    pixels, entry = _prepare(_read(Path(path)), -1, OWN_MAP_HEIGHT)
    unknown = {
        "embeddings": np.zeros((1, 1, 1)),
        "popularity": np.zeros(1),
        "may_mirror": np.zeros(1),
    }
    unknown |= {"mean": np.zeros(1), "axes": np.zeros((1, 1))}
    index = jax.tree.map(lambda x: x[None], entry) | jax.tree.map(np.float32, unknown)
    return Bank.of([Path(path).stem], [compress(np.asarray(pixels), 92)], index)


def build_bank(
    sources: Sequence[Source],
    extractor: Extractor,
    backbone: Any,
    quality: int,
    report: Callable[[int], None] = lambda done: None,
) -> Bank:
    """`backbone` holds the parameters of `extractor`. `quality` is WebP's, up to 100."""
    describe = jax.jit(functools.partial(_describe, extractor))
    images, entries, scenes = [], [], []
    for source in sources:
        radiance = _read(source.path)
        pixels, entry = _prepare(radiance, source.outdoor, BANK_MAP_HEIGHT)
        images.append(compress(np.asarray(pixels), quality))
        entries.append(jax.device_get(entry))
        scenes.append(np.asarray(describe(backbone, radiance)))
        report(len(images))

    views = np.concatenate(scenes)
    mean = views.mean(axis=0)
    axes, variances = principal_axes(views - mean, EMBEDDING_SIZE)
    # Half whitened, or the first axis, indoors against outdoors, would be all that counts.
    index = {"mean": mean, "axes": axes / (variances + 1e-3 * variances[0] + 1e-12) ** 0.25}
    embeddings = np.asarray(embed(np.stack(scenes), **index))
    index |= {"embeddings": embeddings, "may_mirror": np.ones(len(sources), np.float32)}
    index["popularity"] = _popularity(embeddings, [source.location for source in sources])
    index |= jax.tree.map(lambda *each: np.stack(each), *entries)
    return Bank.of([source.name for source in sources], images, Index(**index)._asdict())


def _read(path: Path) -> Float[Array, "H W 3"]:
    """What the file does not show, as under a tripod mask, repeats the last row that it does."""
    panorama = read_panorama(path, HEIGHT)
    radiance, rows = jnp.asarray(panorama.radiance), np.flatnonzero(panorama.valid.all(axis=1))
    if len(rows):
        nearest = radiance[np.arange(len(radiance)).clip(rows[0], rows[-1])].mean(1, keepdims=True)
        radiance = jnp.where(panorama.valid[..., None], radiance, nearest)
    return radiance if len(radiance) == HEIGHT else upsample_map(radiance, HEIGHT)


@functools.partial(jax.jit, static_argnums=2)
def _prepare(radiance: Array, outdoor: int, map_height: int) -> tuple[Array, dict[str, Array]]:
    """A guide's pixels, and its own fields of the `Index`."""
    settings, small = (
        FitSettings(max_lights=LAMPS, max_sigma=0.3, steps=0),
        resize_map(radiance, 256),
    )
    threshold = sphere_percentile(luminance(small), settings.percentile)
    # From a little below it, so that an LDR file's clipped lamps count too.
    lights = fit_lights(jnp.maximum(small - 0.9 * threshold, 0), settings)
    is_sun = find_sun(jnp.minimum(small, threshold), lights, jnp.asarray(outdoor))
    sun = is_sun @ lights.direction
    residual = without_glare(jnp.clip(radiance, 0, threshold), sun)

    logs = resize_map(residual, map_height)
    logs = jnp.log(logs / (logs.mean() + 1e-30) + 0.02)
    # By day and by night, the sky is the brightest in blue of what is above the horizon.
    sky = jnp.clip(logs[..., 2:] - jnp.percentile(logs[: map_height // 2, :, 2], 70), -2.5, -0.5)
    maps = jnp.concatenate([opponents(logs), sky + 0.5], axis=-1)
    strengths = luminance(lights.flux) * ~is_sun
    return encode_guide(residual), {
        "maps": jnp.round(128 + MAP_STEPS * maps).clip(0, 255).astype(jnp.uint8),
        "lamp_direction": lights.direction,
        "lamp_sigma": lights.sigma,
        "lamp_share": strengths / (strengths.sum() + 1e-30),
        "sun": sun,
        "outdoor": jnp.where(outdoor < 0, 0.0, 2.0 * outdoor - 1),
    }


def _describe(extractor: Extractor, backbone: Any, radiance: Array) -> Float[Array, "V F"]:
    def photograph(yaw_deg: Array) -> Array:
        camera = Camera(VIEW_FOV_DEG, yaw_deg=yaw_deg)
        seen = panorama_to_photo(radiance, camera, extractor.size, extractor.size)
        photo = jnp.minimum(0.2 * seen / (jnp.median(luminance(seen[::7, ::7])) + 1e-20), 1)
        return jnp.concatenate([photo, jnp.ones_like(photo[..., :1])], axis=-1)

    return extractor(backbone, jax.vmap(photograph)(jnp.arange(VIEWS) * 360 / VIEWS)).scene()


def _popularity(embeddings: np.ndarray, locations: Sequence[str]) -> np.ndarray:
    """Some panoramas resemble everything a little, and would win too often (CSLS, Conneau 2018)."""
    places, scores = np.array(locations), []
    for own, place in zip(embeddings, places, strict=True):
        similarity = (embeddings[places != place] @ own.T).max(axis=-1).ravel()
        nearest = np.sort(similarity)[-max(1, round(NEIGHBOURS * len(similarity))) :]
        scores.append(nearest.mean() if len(nearest) else 0.0)
    return np.array(scores, np.float32)
