"""A fitted panorama on disk: `lights.json`, `residual.exr` and `preview.png`."""

from pathlib import Path
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Float

from everlight_jax.errors import EverLightError
from everlight_jax.geometry.blur import irradiance_error
from everlight_jax.geometry.resize import resize_map
from everlight_jax.io.files import require_file
from everlight_jax.io.folders import FIT_RECORD, RESULT_RECORD, OutputFolder, digest
from everlight_jax.io.hdr import write_hdr
from everlight_jax.io.lights_json import write_lights
from everlight_jax.lights.fit import MAX_HEIGHT, Fit, FitSettings, fit_panorama
from everlight_jax.lights.gaussians import Lights, render_lights
from everlight_jax.results.preview import draw_preview
from everlight_jax.runtime.traces import LastingJit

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
    """Fits and saves the map read from the source. Gives the light count and irradiance error."""
    output, source, sha256 = to
    fit = jax.device_get(_lasting_fit(settings, envmap))
    if not np.isfinite(fit.lights.color).all():
        raise EverLightError(f"{source}: its lights overflow. Scale its values down.")
    rebuilt, error = _rebuild(envmap, fit)
    with output.write({"version": VERSION, "panorama": sha256}) as draft:
        write_hdr(draft / RESIDUAL, np.minimum(envmap, fit.threshold))
        draw_preview(rebuilt, fit.lights).save(draft / PREVIEW, compress_level=1)
        write_lights(
            draft / LIGHTS,
            fit.lights,
            panorama={"name": source.name, "sha256": sha256, "lifted": lifted},
            threshold=float(fit.threshold),
            irradiance_error=round(float(error), 6),
        )
    return int(fit.lights.color.any(axis=-1).sum()), float(error)


def is_fit_file(path: Path) -> bool:
    """So that a search for panoramas does not take earlier residuals and previews for them."""
    return path.name in FILES and (path.parent / LIGHTS).is_file()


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
