"""The lights of `base`: one predictor, then the paper's path from a light map through the fit.

features ─► camera, sun, ambient light, mean lights ─► best guide ─► its lamps ─┐
    └─────► lights in view ─────────────────────────────────────► light map ◄───┘ ─► fit
"""

import dataclasses
from collections.abc import Mapping
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Float

from everlight_jax.geometry.camera import Camera
from everlight_jax.geometry.resize import resize_map, upsample_map
from everlight_jax.geometry.sphere import flux, luminance
from everlight_jax.inference.base import in_view, ranking
from everlight_jax.inference.base.lamps import LampRules, share_out
from everlight_jax.inference.base.ranking import Index
from everlight_jax.inference.base.sun import Sun, SunRules, decide_sun
from everlight_jax.inference.promises import keep_off_photo
from everlight_jax.inference.settings import from_config
from everlight_jax.inference.types import Guides, Inputs, Params, Prediction
from everlight_jax.io.backbones import Backbone
from everlight_jax.lights.fit import FitSettings, fit_lights
from everlight_jax.lights.gaussians import Lights, render_lights
from everlight_jax.models.base.features import Extractor
from everlight_jax.models.base.guide import line_up_lights
from everlight_jax.models.base.predictor import Lighting, Predictor


@dataclasses.dataclass(frozen=True)
class Spill:
    """The numbers of `keep_off_photo`."""

    share: float
    narrowing: float
    rounds: int
    narrowest: float
    steer: bool
    height: int


class Outputs(NamedTuple):
    """What the network makes of one photo, in the photo's units."""

    camera: Camera
    lighting: Lighting
    sun_cells: Float[Array, "n n"]
    clipped_off: Float[Array, "n n 3"]
    scene: Float[Array, " F"]


@dataclasses.dataclass(frozen=True)
class BasePredictor:
    repository: str
    revision: str
    extractor: Extractor
    network: Predictor
    mirror_average: bool  # Whether the mirrored photo is read too, at twice the cost.
    sun: SunRules
    view: in_view.ViewRules
    ranking: ranking.Ranking
    lamps: LampRules
    fit: FitSettings
    spill: Spill

    estimates_camera = estimates_sun = is_guided = True

    @classmethod
    def from_config(cls, config: Mapping[str, Any]) -> "BasePredictor":
        return from_config(cls, config)

    @property
    def backbone(self) -> Backbone:
        return Backbone(self.repository, self.revision)

    def backbone_params(self, tensors: Mapping[str, np.ndarray]) -> Any:
        return self.extractor.convert(tensors)

    def predict(self, params: Params, inputs: Inputs) -> Prediction:
        return self.commit(params, inputs, self.read(params, inputs))

    def read(self, params: Params, inputs: Inputs) -> Outputs:
        photo, sides = self.extractor.shrink(inputs.photo), 1 + self.mirror_average
        white = in_view.plate_white(photo, jnp.asarray(inputs.is_plate), self.view)
        photo = photo.at[..., :3].min(white)
        features = self.extractor(params["backbone"], jnp.stack([photo, photo[:, ::-1]][:sides]))
        network, handedness = (
            self.network.bind({"params": params["predictor"]}),
            1 - 2 * jnp.arange(sides),
        )
        reading = network.read(features, jnp.full(sides, inputs.camera.aspect))
        guess = reading.camera._replace(roll_deg=reading.camera.roll_deg * handedness)
        camera = inputs.camera.completed_by(jax.tree.map(jnp.mean, guess))
        cameras = jax.tree.map(lambda value: jnp.full(sides, value), camera)
        cameras = cameras._replace(roll_deg=cameras.roll_deg * handedness)
        lighting = network(features, cameras, reading.votes)
        lighting = lighting._replace(side=lighting.side.at[:, 0].multiply(handedness))
        outputs = lighting, reading.sun_cells, reading.clipped_off
        lighting, sun_cells, clipped_off = jax.tree.map(_unmirrored_mean, outputs)

        lighting = lighting.scaled(features.level[0])
        color = flux(lighting.light_map) / luminance(flux(lighting.light_map))
        clipped_off = features.level[0] * jnp.exp(clipped_off)[..., None] * color
        scene = jnp.append(features.scene().mean(axis=0), lighting.outdoor)
        return Outputs(camera, lighting, sun_cells, clipped_off, scene)

    def commit(self, params: Params, inputs: Inputs, outputs: Outputs) -> Prediction:
        """Under a sun there is no other light: what else is bright is sky, and moves with it."""
        camera, lighting, sun_cells, clipped_off, scene = outputs
        photo, is_plate = self.extractor.shrink(inputs.photo), jnp.asarray(inputs.is_plate)
        seen = in_view.look(photo, camera, is_plate, clipped_off, self.view)
        sun = decide_sun(lighting, sun_cells, camera, inputs.sun, self.sun)
        may_be_sun = (inputs.sun.presence != 0) & ((lighting.outdoor > 0) | sun.is_present)
        sun, ceiling = in_view.measure_sun(sun, seen, lighting.ambient, may_be_sun, self.view)
        shown = in_view.unclipped(seen, sun, ceiling, self.view)

        mean = lighting.light_map
        mean += ~sun.is_present * render_lights(sun.doubt, len(mean))
        mean *= jnp.maximum(1 - resize_map(seen.coverage, len(mean)), 0)
        ambient = lighting.ambient + sun.is_present * mean
        mean, excess = (each * ~sun.is_present for each in (mean, seen.excess))
        excess = resize_map(excess, self.lamps.height)
        if "guides" in params:
            index = Index(*(params["guides"][name] for name in Index._fields))
            guides, light_map, rest = self._borrow_lamps(index, outputs, seen, sun, ambient, mean)
        else:
            guides, light_map, rest = Guides.none(), upsample_map(mean, len(excess)), 0.0
        lights, ambient = self._lights(light_map + excess, ambient + rest, sun)
        lights = keep_off_photo(lights, seen.color, shown, **dataclasses.asdict(self.spill))
        return Prediction(
            camera, lights.brightest_first(), ambient, scene, sun.light, guides, ceiling
        )

    def _borrow_lamps(
        self,
        index: Index,
        outputs: Outputs,
        seen: in_view.InView,
        sun: Sun,
        ambient: Array,
        mean: Array,
    ) -> tuple[Guides, Array, Array]:
        """The best guides; the `mean` light as the first one's lamps; and what they leave of it."""
        camera, scene, excess = outputs.camera, outputs.scene, seen.excess * ~sun.is_present
        view = jnp.concatenate([seen.color * seen.coverage, seen.coverage], axis=-1)
        towards_sun = sun.light.direction[0] * sun.is_present
        scores = ranking.scene_scores(index, self.ranking, view, ambient, scene, towards_sun)
        likely = ranking.lamp_scores(index, self.ranking, mean + resize_map(excess, len(mean)))
        best = jax.tree.map(lambda field: field[0], ranking.best_guides(scores + likely, 1))
        lamps = line_up_lights(ranking.guide_lamps(index, best.index), best.yaw_deg, best.mirrored)
        lamps, rest = share_out(mean, lamps, camera, outputs.lighting.outdoor > 0, self.lamps)
        light_map = render_lights(lamps, self.lamps.height)

        # Other seeds keep these lights, so their guides should have lamps in the same places.
        scores += ranking.lamp_scores(
            index, self.ranking, light_map + resize_map(excess, len(light_map))
        )
        others = ranking.best_guides(scores.at[best.index].set(-jnp.inf), self.ranking.count)
        guides = jax.tree.map(lambda first, rest: jnp.append(first, rest[:-1]), best, others)
        return guides, light_map, rest

    def _lights(self, light_map: Array, ambient: Array, sun: Sun) -> tuple[Lights, Array]:
        """The sun and the lights of the map, and the ambient light with the faint ones."""
        lamps = fit_lights(light_map, self.fit)
        strengths = luminance(lamps.flux)
        is_faint = strengths < self.lamps.faintest * (strengths.sum() + luminance(flux(ambient)))
        ambient += render_lights(_only(lamps, is_faint), len(ambient))
        both = _only(sun.light, sun.is_present[None]), _only(lamps, ~is_faint)
        return jax.tree.map(lambda *fields: jnp.concatenate(fields), *both), ambient


def _unmirrored_mean(field: Array) -> Array:
    """Over the photo and its mirror image, whose maps are turned back."""
    if field.ndim > 2:
        field = jnp.concatenate([field[:1], field[1:, :, ::-1]])
    return field.mean(axis=0)


def _only(lights: Lights, is_kept: Array) -> Lights:
    return Lights(lights.direction, lights.sigma, lights.color * is_kept[:, None])
