"""A fitted panorama on disk: `lights.json`, `residual.exr` and `preview.png`."""

import hashlib
from pathlib import Path
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Float

from everlight_jax.errors import EverLightError
from everlight_jax.geometry.blur import irradiance_error
from everlight_jax.geometry.resize import resize_map
from everlight_jax.io.atomic import atomic_folder, was_interrupted
from everlight_jax.io.files import require_file
from everlight_jax.io.hdr import write_hdr
from everlight_jax.io.lights_json import read_lights, write_lights
from everlight_jax.lights.fit import MAX_HEIGHT, Fit, FitSettings, fit_panorama
from everlight_jax.lights.gaussians import Lights, render_lights
from everlight_jax.results.preview import draw_preview
from everlight_jax.results.storage import RECORD
from everlight_jax.runtime.traces import LastingJit

FILES = LIGHTS, RESIDUAL, PREVIEW = "lights.json", "residual.exr", "preview.png"


def save_fit(
    folder: Path, source: Path, envmap: np.ndarray, settings: FitSettings, lifted: bool = False
) -> tuple[int, float]:
    """Fits and saves the map read from `source`. Gives the light count and irradiance error."""
    fit = jax.device_get(_lasting_fit(settings, envmap))
    if not np.isfinite(fit.lights.color).all():
        raise EverLightError(f"{source}: its lights overflow. Scale its values down.")
    rebuilt, error = _rebuild(envmap, fit)
    with atomic_folder(folder, last=LIGHTS) as draft:
        write_hdr(draft / RESIDUAL, np.minimum(envmap, fit.threshold))
        draw_preview(rebuilt, fit.lights).save(draft / PREVIEW, compress_level=1)
        write_lights(
            draft / LIGHTS,
            fit.lights,
            panorama={"name": source.name, "sha256": _file_digest(source), "lifted": lifted},
            threshold=float(fit.threshold),
            irradiance_error=round(float(error), 6),
            as_fitted=_lights_digest(fit.lights),
        )
    return int(fit.lights.color.any(axis=-1).sum()), float(error)


def is_fit_file(path: Path) -> bool:
    """So that a search for panoramas does not take earlier residuals and previews for them."""
    return path.name in FILES and (path.parent / LIGHTS).is_file()


def check_replaceable(folder: Path, source: Path, overwrite: bool = False) -> None:
    """Refuses a fit in `folder` that is edited or another file's, and anything but a fit."""
    if any(source.resolve() == (folder / name).resolve() for name in FILES):
        raise EverLightError(f"{source}: its own result would replace it. Choose another --out.")
    if (folder / RECORD).exists():
        raise EverLightError(f"{folder}: holds a photo's estimate. Choose another --out.")
    if overwrite or not any((folder / name).exists() for name in FILES):
        return
    if was_interrupted(folder) and not (folder / LIGHTS).exists():
        return
    require_file(source)
    remedy = "Choose another --out, or add --overwrite."
    try:
        lights, _, _, extra = read_lights(folder / LIGHTS)
    except EverLightError as error:
        raise EverLightError(f"{folder}: holds files that are not a whole fit. {remedy}") from error
    origin = extra.get("panorama")
    if not isinstance(origin, dict) or origin.get("sha256") != _file_digest(source):
        raise EverLightError(f"{folder}: holds the result of another file than {source}. {remedy}")
    if extra.get("as_fitted") != _lights_digest(lights):
        raise EverLightError(f"{folder}: its lights were edited. {remedy}")


def _fit(settings: FitSettings, envmap: Array) -> Fit:
    return fit_panorama(envmap, settings)


_LEAF: Any = 0
# Tracing the fit takes far longer than running it.
_lasting_fit = LastingJit(_fit, Fit(Lights(_LEAF, _LEAF, _LEAF), _LEAF))


@jax.jit
def _rebuild(envmap: Array, fit: Fit) -> tuple[Float[Array, "H W 3"], Float[Array, ""]]:
    """Residual plus lights, and its irradiance error."""
    height = min(len(envmap), MAX_HEIGHT)
    rebuilt = resize_map(fit.residual(envmap), height) + render_lights(fit.lights, height)
    # Squares of a file's own units may leave the range of float32. A black map has no error.
    original = resize_map(envmap, height)
    unit = original.max()
    return rebuilt, jnp.nan_to_num(irradiance_error(original / unit, rebuilt / unit))


def _file_digest(path: Path) -> str:
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()


def _lights_digest(lights: Lights) -> str:
    listed = sorted(repr(light) for light in lights.listed() if any(light.color))
    return hashlib.sha256("".join(listed).encode()).hexdigest()[:16]
