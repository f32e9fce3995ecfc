"""A fitted panorama on disk: `lights.json`, `residual.exr` and `preview.png`."""

import dataclasses
import functools
from pathlib import Path
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array

from everlight_jax.errors import EverLightError
from everlight_jax.geometry.blur import irradiance_error
from everlight_jax.geometry.sphere import luminance
from everlight_jax.io.files import require_file
from everlight_jax.io.folders import FIT_RECORD, RESULT_RECORD, OutputFolder, digest
from everlight_jax.io.hdr import write_hdr
from everlight_jax.io.lights_json import write_lights
from everlight_jax.io.resampling import resize_sphere
from everlight_jax.io.sources import printable
from everlight_jax.lights.components import sphere_percentile
from everlight_jax.lights.fit import MAX_HEIGHT, Fit, FitSettings, fit_light_map
from everlight_jax.lights.gaussians import Lights, render_lights
from everlight_jax.results.preview import draw_preview

VERSION = 1
FILES = LIGHTS, RESIDUAL, PREVIEW = "lights.json", "residual.exr", "preview.png"


class Destination(NamedTuple):
    output: OutputFolder
    source: Path
    sha256: str  # Of the source.


def destination(folder: Path, source: Path, overwrite: bool = False) -> Destination:
    """Refuses at once a folder that holds an edited fit, another file's, or an estimate."""
    if any(source.resolve() == (folder / name).resolve() for name in FILES):
        raise EverLightError(f"{source}: its own result would replace it. Choose another --out.")
    if (folder / RESULT_RECORD).exists():
        raise EverLightError(f"{folder}: holds a photo's estimate. Choose another --out.")
    require_file(source)
    sha256 = digest(source)

    def objection(record: dict[str, Any]) -> str | None:
        same = record.get("panorama") == sha256
        return None if same else f"holds the result of another file than {source}"

    output = OutputFolder(folder, FIT_RECORD, objection, overwrite)
    output.check(FILES)
    return Destination(output, source, sha256)


def save_fit(
    to: Destination, envmap: np.ndarray, settings: FitSettings, lifted: bool = False
) -> tuple[int, float]:
    """Gives the light count and irradiance error. `envmap` is left holding its residual."""
    output, source, sha256 = to
    fit, rebuilt, error = _split(envmap, settings)
    if not np.isfinite(fit.lights.color).all():
        raise EverLightError(f"{source}: its lights overflow. Scale its values down.")
    with output.write({"version": VERSION, "panorama": sha256}) as draft:
        write_hdr(draft / RESIDUAL, envmap)
        draw_preview(rebuilt, fit.lights).save(draft / PREVIEW, compress_level=1)
        write_lights(
            draft / LIGHTS,
            fit.lights,
            panorama={"name": printable(source.name), "sha256": sha256, "lifted": lifted},
            threshold=float(fit.threshold),
            irradiance_error=round(error, 6),
        )
    return int(fit.lights.color.any(axis=-1).sum()), error


def is_fit_file(path: Path) -> bool:
    """So that a search for panoramas does not take earlier residuals and previews for them."""
    return path.name in FILES and (path.parent / LIGHTS).is_file()


def _split(envmap: np.ndarray, settings: FitSettings) -> tuple[Fit, np.ndarray, float]:
    """`fit_panorama`, the map rebuilt from it, and its irradiance error.

    The device sees only reduced maps, so a 16K file needs no memory beyond its own.
    """
    height, stride = min(len(envmap), MAX_HEIGHT), max(len(envmap) // MAX_HEIGHT, 1)
    threshold = np.asarray(_threshold(envmap[::stride, ::stride], settings.percentile))

    def excess(strip: np.ndarray) -> np.ndarray:
        # A grey texel's luminance may round to just below its channels. That is not a light.
        return np.where(strip > threshold * (1 + 1e-5), strip - threshold, 0)

    light_map = resize_sphere(envmap, height, excess)
    residual = resize_sphere(np.minimum(envmap, threshold, out=envmap), height)
    fit = dataclasses.replace(fit_light_map(light_map, settings), threshold=threshold)
    rebuilt, error = _rebuild(residual, light_map, fit.lights)
    return jax.device_get(fit), np.asarray(rebuilt), float(error)


@functools.partial(jax.jit, static_argnums=1)
def _threshold(envmap: Array, percentile: float) -> Array:
    return sphere_percentile(luminance(envmap), percentile)


@jax.jit
def _rebuild(residual: Array, light_map: Array, lights: Lights) -> tuple[Array, Array]:
    original, rebuilt = residual + light_map, residual + render_lights(lights, len(residual))
    # Squares of a file's own units may leave the range of float32. A black map has no error.
    unit = original.max()
    return rebuilt, jnp.nan_to_num(irradiance_error(original / unit, rebuilt / unit))
