"""One photo's map, lights and camera, and the edits of them."""

import dataclasses
import functools
import os
import warnings
from collections import Counter
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any

import numpy as np
from PIL import Image

from everlight_jax.errors import UsageError
from everlight_jax.geometry.camera import Camera
from everlight_jax.geometry.ground import Placement
from everlight_jax.geometry.sphere import solid_angles
from everlight_jax.inference.types import Guide
from everlight_jax.io.lights_json import MAX_GAIN, LightsFile, checked_gain
from everlight_jax.io.photos import Photo
from everlight_jax.lights.colors import hue, rgb_luminance
from everlight_jax.lights.edits import MAX_LIGHTS, check_range, shortest
from everlight_jax.lights.gaussians import Lights
from everlight_jax.results.folder import read_result, write_result
from everlight_jax.results.lighting import find_sun, lit, switch_sun
from everlight_jax.results.predicting import Repredictor
from everlight_jax.results.preview import draw_preview
from everlight_jax.results.state import State
from everlight_jax.results.surroundings import OwnGuide
from everlight_jax.runtime.options import ANGLES, Options
from everlight_jax.runtime.programs import Programs, Synthesis
from everlight_jax.runtime.upload import SQUARE, Upload


@dataclasses.dataclass
class LazyMaps:
    """Shared by results with equal maps. Each is absent, then on the device, then on the host."""

    arrays: dict[str, Any] = dataclasses.field(default_factory=dict)
    are_from_files: bool = False


@dataclasses.dataclass(frozen=True, eq=False, repr=False)
class Result:
    """Never changes: each `with_` method returns another, whose maps are made when first read."""

    programs: Programs
    state: State
    options: Options
    lights: Lights  # No slot is empty. An estimate's come brightest first; an edit keeps its order.
    ambient_gain: tuple[float, float, float] = (1.0, 1.0, 1.0)  # On the residual outside the photo.
    lights_off: Lights = dataclasses.field(default_factory=Lights.of)  # Kept, and not drawn.
    placement: Placement | None = None  # Of the objects in the editor and in exported scenes.
    edited: bool = False
    maps: LazyMaps = dataclasses.field(default_factory=LazyMaps)

    @classmethod
    def open(cls, programs: Programs, folder: Path) -> "Result":
        state, options, edited, maps, drawn, typed = read_result(folder)
        result = cls(
            programs, state, options, **_settings(drawn), edited=edited, maps=LazyMaps(maps, True)
        )
        if typed.camera:
            result = result.with_camera(*map(float, typed.camera[:3]))
        for name, value in _settings(typed).items():
            result = getattr(result, f"with_{name}")(value)
        return result if typed.seed is None else result.with_seed(typed.seed)

    @property
    def envmap(self) -> np.ndarray:
        """`[width / 2, width, 3]` float32: linear Rec.709 radiance in the photo's units."""
        return self._on_host("envmap")

    @property
    def residual(self) -> np.ndarray:
        """The map less its lights, to go with real lamps."""
        return self._on_host("residual")

    @property
    def estimated_lights(self) -> Lights:
        """What the model found under this camera and choice of sun, before any edit."""
        prediction, choice = self.state.prediction, self.options.sun
        lights = lit(prediction.lights)
        return lights if choice == "auto" else switch_sun(lights, prediction.sun, choice == "yes")

    @property
    def sun(self) -> int | None:
        """The number of the light that is the estimated sun, if it is among `lights`."""
        return find_sun(self.lights, self.state.prediction.sun)

    @property
    def guide(self) -> str | None:
        """The name of the panorama that the surroundings are adapted from."""
        return self.state.guide and self.state.guide.name

    @functools.cached_property
    def guides(self) -> tuple[str, ...]:
        """The bank's best for this photo. Seed n takes the nth, counted round from 0."""
        bank = self.programs.weights.bank
        return tuple(bank.names[number] for number in self._again.ranking().index) if bank else ()

    @property
    def own_guide(self) -> OwnGuide | None:
        return self.state.own_guide

    @property
    def camera(self) -> Camera:
        return Camera(*map(shortest, self.state.prediction.camera))

    @property
    def camera_source(self) -> dict[str, str]:
        """For each angle: 'given', 'exif', 'model', or 'default' if the weights estimate none."""
        return dict(self.state.camera_source)

    @property
    def photo(self) -> Photo:
        return self.state.photo

    @property
    def photo_hash(self) -> str:
        """The SHA-256 of the photo's file, or of its pixels if it came as those."""
        return self.state.identity().content

    @property
    def seed(self) -> int:
        return self.options.seed

    @property
    def width(self) -> int:
        return self.options.width

    @property
    def weights_hash(self) -> str:
        """The SHA-256 of the weights that made the maps."""
        return self.state.weights_hash

    def harmonics(self) -> np.ndarray:
        """`[9, 3]`: the map's radiance in spherical harmonics; see `harmonic_coefficients`."""
        return self.programs.harmonics(self._made("envmap"))

    def with_lights(self, lights: Lights) -> "Result":
        """The same scene and seed under other lights, for one pass of the generator."""
        lights = _checked(lights)
        if _are_same(lights, self.lights):
            return dataclasses.replace(self, lights=lights)
        return self._redrawn(lights=lights)

    def with_ambient_gain(self, gain: float | Sequence[float]) -> "Result":
        """Multiplies the estimated residual outside the photo: by one factor, or by R, G and B."""
        gain = checked_gain(gain)
        return self if gain == self.ambient_gain else self._redrawn(ambient_gain=gain)

    def with_brightness(self, target: str, stops: float) -> "Result":
        """Brightens the 'ambient' light, or the 'scene', which is that and all the lights."""
        check_range("stops", stops, -40, 40)
        gain = np.multiply(self.ambient_gain, 2.0**stops)
        return self._adjusted(target, gain, lambda lights, index: lights.brighten(index, stops))

    def with_tint(
        self, target: str, color: Sequence[float] | None = None, *, kelvin: float | None = None
    ) -> "Result":
        """Gives the 'ambient' light on average, or it and each light, a hue at equal strength."""
        tone, plain = hue(color, kelvin), self.with_ambient_gain(1).with_width(2 * SQUARE)
        outside = 1 - np.asarray(self.state.view)[..., 3:]
        mean = np.sum(plain.residual * outside * solid_angles(SQUARE), (0, 1), float) + 1e-30
        gain = np.minimum(tone * rgb_luminance(mean * self.ambient_gain) / mean, MAX_GAIN)
        return self._adjusted(target, gain, lambda lights, index: lights.tint(index, list(tone)))

    def with_sun(self, is_on: bool) -> "Result":
        """Adds the sun where the model would put it, or removes it. The other lights stay."""
        if is_on == (self.sun is not None):
            return self
        state = self._again.with_sun_known()
        return dataclasses.replace(self, state=state)._redrawn(
            lights=_checked(switch_sun(self.lights, state.prediction.sun, is_on)),
            options=dataclasses.replace(self.options, sun="yes" if is_on else "no"),
        )

    def with_lights_off(self, lights: Lights) -> "Result":
        """Keeps these lights with the result, in place of any others, without drawing them."""
        lights = _checked(lights)
        edited = self.edited or not _are_same(lights, self.lights_off)
        return dataclasses.replace(self, lights_off=lights, edited=edited)

    def with_placement(self, placement: Placement | None) -> "Result":
        if not isinstance(placement, Placement | None):
            raise UsageError("a placement is everlight_jax.Placement(u, v), or None")
        edited = self.edited or placement != self.placement
        return dataclasses.replace(self, placement=placement, edited=edited)

    def with_seed(self, seed: int) -> "Result":
        """Another texture, or the next of `guides`, under the same light. An own guide stays."""
        options = dataclasses.replace(self.options, seed=seed)
        if options == self.options:
            return self
        result = self._redrawn(options=options)
        return result if result.own_guide else result._guided(None)

    def with_guide(self, guide: str | os.PathLike | OwnGuide | None) -> "Result":
        """The same light in the surroundings of your own panorama, or with None the bank's."""
        self.programs.check(guide=guide)
        own = OwnGuide.of(guide)
        return self if own == self.own_guide else self._redrawn()._guided(own)

    def with_width(self, width: int) -> "Result":
        """The same maps at another size, with the photo and the lights drawn at that size."""
        options = dataclasses.replace(self.options, width=width)
        return self if options == self.options else self._redrawn(options=options)

    def with_camera(
        self,
        fov_deg: float | None = None,
        pitch_deg: float | None = None,
        roll_deg: float | None = None,
    ) -> "Result":
        """Estimates the lights anew for this camera. An angle that is left out stays as it is."""
        asked, camera = Options(fov_deg, pitch_deg, roll_deg), self.camera
        changes = {
            name: angle
            for name in ANGLES
            if (angle := getattr(asked, name)) is not None
            and shortest(angle) != getattr(camera, name)
        }
        if not changes:
            return self
        state = dataclasses.replace(
            self._again.for_camera(camera._replace(**changes)),
            camera_source=self.camera_source | dict.fromkeys(changes, "given"),
        )
        return self._redrawn(state=state, lights=lit(state.prediction.lights))

    def preview(self) -> Image.Image:
        """The photo, the map with its lights numbered, and spheres lit by it."""
        return draw_preview(self.envmap, self.lights, self.photo)

    def save(self, folder: str | os.PathLike, overwrite: bool = False) -> Path:
        """Writes a self-contained result into `folder`, all of it or nothing.

        Without `overwrite`, refuses to replace another photo's result or files edited by hand.
        """
        write_result(self, Path(folder), overwrite)
        return Path(folder)

    def __repr__(self) -> str:
        angles = ", ".join(f"{name}={getattr(self.camera, name):.1f}" for name in ANGLES)
        return f"Result({len(self.lights)} lights, {angles}, seed={self.seed}, width={self.width})"

    def _adjusted(self, target: str, gain: Any, edit: Callable[[Lights, int], Lights]) -> "Result":
        if target not in ("ambient", "scene"):
            raise UsageError(f"target is {target!r}; give 'ambient' or 'scene'")
        result = self.with_ambient_gain(gain)
        if target == "ambient":
            return result
        on, off = (functools.reduce(edit, range(len(x)), x) for x in (self.lights, self.lights_off))
        return result.with_lights(on).with_lights_off(off)

    def _synthesis(self) -> Synthesis:
        view, height = self.state.view, self.width // 2
        if height > SQUARE:
            view = self.programs.warp(Upload(self.photo, self.programs.device), self.camera, height)
        prediction, chosen = self.state.prediction, self.state.guide
        guide = None
        if chosen:
            pose: Any = chosen.yaw_deg, chosen.mirrored
            guide = Guide(self.programs.guide_pixels(chosen.image), *pose)
        return Synthesis(view, prediction, self.seed, self.lights, guide, self.ambient_gain)

    def _made(self, name: str) -> Any:
        if not self.maps.arrays:
            make_maps([self])
        return self.maps.arrays[name]

    def _on_host(self, name: str) -> np.ndarray:
        array = self.maps.arrays[name] = np.asarray(self._made(name))
        array.flags.writeable = False
        return array

    def _redrawn(self, **changes: Any) -> "Result":
        if self.weights_hash != self.programs.weights.sha256:
            warnings.warn(
                f"This result was made with other weights ({self.weights_hash[:12]}), so the "
                "texture changes. Use those weights to keep it.",
                stacklevel=3,
            )
            if "state" not in changes:
                changes["state"] = self._again.for_these_weights()
        return dataclasses.replace(self, edited=True, maps=LazyMaps(), **changes)

    def _guided(self, own: OwnGuide | None) -> "Result":
        return dataclasses.replace(self, state=self._again.for_guide(own))

    @property
    def _again(self) -> Repredictor:
        return Repredictor(self.programs, self.state, self.options)


def make_maps(results: Sequence[Result], size: int = 1) -> None:
    """Starts one pass of the generator for results of one width on one device."""
    programs, height = results[0].programs, results[0].width // 2
    made = programs.synthesize([result._synthesis() for result in results], height, size)
    for result, maps in zip(results, made, strict=True):
        result.maps.arrays = maps._asdict()


def off_device(result: Result) -> Result:
    """For results that are kept by the thousand, which would fill an accelerator."""
    for name in result.maps.arrays:
        result._on_host(name)
    state = dataclasses.replace(result.state, view=np.asarray(result.state.view))
    return dataclasses.replace(result, state=state)


def _settings(file: LightsFile) -> dict[str, Any]:
    return {
        "lights": file.lights,
        "ambient_gain": file.ambient_gain or (1.0, 1.0, 1.0),
        "lights_off": file.lights_off or Lights.of(),
        "placement": file.placement,
    }


def _checked(lights: Lights) -> Lights:
    if len(lights := lit(lights)) > MAX_LIGHTS:
        raise UsageError(f"there are {len(lights)} lights; keep at most {MAX_LIGHTS}")
    return lights


def _are_same(lights: Lights, others: Lights) -> bool:
    return Counter(lights.listed()) == Counter(others.listed())
