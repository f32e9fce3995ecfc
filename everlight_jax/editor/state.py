"""The page's state, which is all the edits of one photo, as JSON and as a `Result`.

camera, seed, ambient_gain, placement    as a result has them
lights      as in lights.json, in the page's order, each perhaps with "off": true
sun         "auto", or "yes" or "no" once the estimated sun has been switched
guide       null, or the `name` of the user's own panorama and its `id` in the workspace
estimated   nobody has edited the lights, so they follow the camera
stale       and they have yet to be estimated for this one
"""

import dataclasses
import json
from typing import Any, NamedTuple

from everlight_jax.errors import UsageError
from everlight_jax.geometry.camera import Camera
from everlight_jax.geometry.clearing import clear_placement
from everlight_jax.geometry.ground import Placement
from everlight_jax.io.lights_json import checked_gain, lights_document, parse_lights
from everlight_jax.lights.edits import Light, shortest
from everlight_jax.lights.gaussians import Lights
from everlight_jax.results.result import Result
from everlight_jax.results.surroundings import OwnGuide
from everlight_jax.runtime.options import Options

_LIGHT_FIELDS = [field.name for field in dataclasses.fields(Light)]


class State(NamedTuple):
    camera: Camera
    seed: int
    lights: Lights
    lights_off: Lights
    ambient_gain: tuple[float, ...]
    placement: Placement
    sun: str
    guide: str | None
    stale: bool

    @classmethod
    def from_json(cls, state: Any) -> "State":
        def read(off: bool) -> Any:
            chosen = [each for each in state["lights"] if bool(each.get("off")) == off]
            lights = [{name: each[name] for name in _LIGHT_FIELDS} for each in chosen]
            document = {"lights": lights, "camera": dict(state["camera"]), "seed": state["seed"]}
            return parse_lights(json.dumps(document).encode())

        try:
            on, off = read(False), read(True)
            gain = checked_gain(state["ambient_gain"])
            placement = Placement.from_json(state["placement"])
            sun, stale = Options(sun=state["sun"]).sun, bool(state["stale"])
            guide = str(state["guide"]["id"]) if state["guide"] else None
        except UsageError:
            raise
        except (LookupError, TypeError, ValueError, AttributeError):
            raise UsageError("the request holds no state of the editor; reload the page") from None
        seed = on.seed or 0
        return cls(on.camera, seed, on.lights, off.lights, gain, placement, sun, guide, stale)

    @property
    def view(self) -> tuple[Any, ...]:
        """What decides the estimate."""
        return self.camera, self.sun

    def aimed(self, first: Result) -> Result:
        """The estimate for this view, from any result of the photo."""
        result = first.with_camera(*map(shortest, self.camera[:3]))
        if self.sun != "auto":
            result = result.with_lights(result.estimated_lights).with_sun(self.sun == "yes")
        return dataclasses.replace(
            result, options=dataclasses.replace(result.options, sun=self.sun)
        )

    def applied(self, aimed: Result, guide: OwnGuide | None) -> Result:
        """`aimed` is any result of the photo that has this state's view, and `guide` its guide."""
        return (
            aimed.with_lights(aimed.estimated_lights if self.stale else self.lights)
            .with_lights_off(self.lights_off)
            .with_guide(guide)
            .with_seed(self.seed)
            .with_ambient_gain(self.ambient_gain)
            .with_placement(self.placement)
        )


def state_of(
    result: Result,
) -> dict[str, Any]:
    own = result.own_guide
    off = [light | {"off": True} for light in listed(result.lights_off)]
    untouched = set(result.lights.listed()) == set(result.estimated_lights.listed())
    placement = result.placement or clear_placement(result.camera, result.photo.rgba)
    return {
        "camera": lights_document(result.lights, result.camera)["camera"],
        "seed": result.seed,
        "lights": listed(result.lights) + off,
        "ambient_gain": list(result.ambient_gain),
        "placement": dataclasses.asdict(placement),
        "sun": result.options.sun,
        "guide": own and {"id": own.sha256, "name": own.name},
        "estimated": untouched and not off,
        "stale": False,
    }


def listed(lights: Lights) -> list[dict[str, Any]]:
    return [dataclasses.asdict(light) | {"color": list(light.color)} for light in lights.listed()]
