"""Test photos cut from panoramas. Each depends only on the seed, its protocol and its panorama."""

import dataclasses
import functools
import os
import warnings
import zlib
from collections.abc import Iterable, Iterator
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Float, UInt8

from everlight_jax.errors import EverLightError, UsageError
from everlight_jax.evaluation.protocols import Protocol
from everlight_jax.geometry.camera import Camera
from everlight_jax.geometry.resize import resize_map
from everlight_jax.geometry.sampling import sample_map
from everlight_jax.geometry.sphere import luminance
from everlight_jax.geometry.warp import panorama_to_photo
from everlight_jax.io.colors import linearize, quantize
from everlight_jax.io.hdr import HDR_SUFFIXES
from everlight_jax.io.panorama_folders import PanoramaEntry, list_panoramas
from everlight_jax.io.panoramas import read_panorama

# Maps are scored at this height. Yaws are whole columns of it, so that turning blurs no sun.
MAP_HEIGHT = 512
# Crops are cut from at most this many rows.
SOURCE_HEIGHT = 1024
ENVIRONMENTS = ("indoor", "outdoor")

resize = jax.jit(resize_map, static_argnums=1)
_photograph = jax.jit(panorama_to_photo, static_argnums=(2, 3))


class Shot(NamedTuple):
    """A crop that is planned but not yet cut."""

    name: str
    panorama: PanoramaEntry
    protocol: Protocol
    camera: Camera  # `yaw_deg` is its heading in the panorama's file.
    size: tuple[int, int]


@dataclasses.dataclass(frozen=True, eq=False)
class Crop:
    shot: Shot
    image: UInt8[np.ndarray, "h w 3"]  # Exactly what the crop's PNG file holds.
    exposure: float  # The gain from the panorama's units to the crop's.

    @property
    def name(self) -> str:
        return self.shot.name

    @property
    def camera(self) -> Camera | None:
        """The camera that a method is told, if the protocol tells it."""
        return self.shot.camera._replace(yaw_deg=0.0) if self.shot.protocol.camera_given else None

    @functools.cached_property
    def photo(self) -> Float[np.ndarray, "h w 3"]:
        """The image made linear as any reader of the file would: as sRGB."""
        return linearize(self.image)

    def align(self, panorama: Float[Array, "512 1024 3"]) -> Float[Array, "512 1024 3"]:
        """A map of the whole scene, turned to the crop's heading and scaled to its units."""
        columns = round(float(self.shot.camera.yaw_deg) / 180 * MAP_HEIGHT)
        return _turn_and_scale(panorama, columns, self.exposure)

    def record(self) -> dict[str, Any]:
        shot = self.shot
        return {
            "crop": shot.name,
            "protocol": shot.protocol.name,
            "panorama": shot.panorama.name,
            "location": shot.panorama.location,
            "environment": shot.panorama.environment,
            **{
                key: getattr(shot.camera, key)
                for key in ("fov_deg", "pitch_deg", "roll_deg", "yaw_deg")
            },
            "exposure": self.exposure,
        }


def find_panoramas(
    folder: str | os.PathLike, split: str | None = None, environment: str | None = None
) -> list[PanoramaEntry]:
    """The HDR panoramas of a folder. `environment` labels those that its manifest does not."""
    if environment not in (None, *ENVIRONMENTS):
        raise UsageError(f"'{environment}' is not an environment. Give indoor or outdoor.")
    entries = list_panoramas(folder)
    if split is not None:
        entries = [entry for entry in entries if entry.split == split.lower()]
    kept = [entry for entry in entries if entry.path.suffix.lower() in HDR_SUFFIXES]
    if not kept:
        where = "" if split is None else f" whose split is '{split}' in manifest.csv"
        raise EverLightError(
            f"{folder}: holds no .exr or .hdr panoramas{where}. Scores need the true lights."
        )
    if others := [entry.path for entry in entries if entry.path.suffix.lower() not in HDR_SUFFIXES]:
        warnings.warn(
            f"{folder}: leaving out {len(others)} not .exr or .hdr, such as {others[0].name}.",
            stacklevel=2,
        )
    return [entry._replace(environment=entry.environment or environment or "") for entry in kept]


def plan_shots(panorama: PanoramaEntry, protocols: Iterable[Protocol], seed: int) -> Iterator[Shot]:
    for protocol in protocols:
        random = seeded(seed, protocol.name + "'" * protocol.revision, panorama.name)
        count = protocol.outdoor_crops if panorama.environment == "outdoor" else protocol.crops
        start = random.random()
        for index in range(count):
            column = int((start + index) / count * 2 * MAP_HEIGHT)
            yaw = column * 180 / MAP_HEIGHT
            limits = np.array([protocol.max_pitch_deg, protocol.max_roll_deg])
            pitch, roll = (random.uniform(-limits, limits).round(2) + 0.0).tolist()
            fov = round(random.uniform(*protocol.fov_deg), 2)
            rows, columns = protocol.size[:: -1 if protocol.portraits and index % 2 else 1]
            # With the yaw in the name, maps made for another seed's crops are missing, not wrong.
            name = f"{panorama.name}-{protocol.name}-{int(yaw):03d}"
            camera = Camera(fov, pitch, roll, columns / rows, yaw)
            yield Shot(name, panorama, protocol, camera, (rows, columns))


def seeded(seed: int, *names: str) -> np.random.Generator:
    """A stream of its own for each name, so that adding a panorama moves no other's crops."""
    return np.random.default_rng([seed, *(zlib.crc32(os.fsencode(name)) for name in names)])


def read_source(panorama: PanoramaEntry) -> Float[Array, "H W 3"]:
    radiance = read_panorama(panorama.path).radiance
    return resize(radiance, min(len(radiance), SOURCE_HEIGHT))


def cut_crop(source: Float[Array, "H W 3"], shot: Shot) -> Crop:
    # With pixels smaller than texels, one sample of each misses nothing.
    magnified = float(shot.camera.fov_deg) / shot.size[1] < 180 / len(source)
    linear = np.asarray((_magnify if magnified else _photograph)(source, shot.camera, *shot.size))
    if shot.protocol.metering == "linear crop median":
        brightness = np.asarray(luminance(linear))  # type: ignore
        # A tilted crop may hold the black cap that hides a tripod.
        metered = np.median(brightness[brightness > 0]) if brightness.any() else 0.0
    else:
        metered = np.percentile(source, 99)
    if not metered > 0:
        raise EverLightError(
            f"{shot.panorama.path}: is black where {shot.name} looks. Move it out of the folder."
        )
    exposure = float(f"{shot.protocol.level / metered:.6g}")
    linear = np.minimum(linear * np.float32(exposure), 1)
    if shot.protocol.encoding == "sRGB":
        return Crop(shot, quantize(linear), exposure)
    return Crop(shot, np.rint(255 * linear ** np.float32(1 / 2.4)).astype(np.uint8), exposure)


@functools.partial(jax.jit, static_argnums=(2, 3))
def _magnify(panorama: Array, camera: Camera, rows: int, columns: int) -> Array:
    return sample_map(panorama, camera.rays(rows, columns))


@jax.jit
def _turn_and_scale(panorama: Array, columns: Array, gain: Array) -> Array:
    return jnp.roll(panorama, -columns, axis=1) * gain
