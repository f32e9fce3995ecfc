"""Running the predictor again for a result: for another camera, guide, sun or weights."""

import dataclasses

import numpy as np

from everlight_jax.geometry.camera import Camera
from everlight_jax.geometry.resize import resize_map
from everlight_jax.inference.types import Guides, Prediction
from everlight_jax.results.state import State
from everlight_jax.results.surroundings import OwnGuide, Surroundings
from everlight_jax.runtime.options import Options
from everlight_jax.runtime.programs import Programs
from everlight_jax.runtime.requests import Request
from everlight_jax.runtime.upload import SQUARE, Upload


def settled(
    programs: Programs, prediction: Prediction, seed: int, own: OwnGuide | None
) -> tuple[Prediction, Surroundings | None]:
    """A new prediction as a state holds it, with the bank's `guides` or none; and its guide."""
    guide = Surroundings.choose(programs.weights.bank, prediction.guides, seed, own)
    return prediction._replace(guides=Guides.none()) if own else prediction, guide


@dataclasses.dataclass(frozen=True)
class Repredictor:
    """Each method gives the state with one thing renewed."""

    programs: Programs
    state: State
    options: Options

    def for_camera(self, camera: Camera) -> State:
        upload, own = Upload(self.state.photo, self.programs.device), self._usable_own_guide()
        predicted = self._predict(own, camera, upload)
        prediction, guide = settled(self.programs, predicted, self.options.seed, own)
        view, hashed = self.programs.warp(upload, camera), self.programs.weights.sha256
        return dataclasses.replace(
            self.state, prediction=prediction, guide=guide, view=view, weights_hash=hashed
        )

    def for_guide(self, own: OwnGuide | None) -> State:
        """With this guide lined up, or the seed's from the bank."""
        ranked = self._predict(own).guides if own else self.ranking()
        guide = Surroundings.choose(self.programs.weights.bank, ranked, self.options.seed, own)
        prediction = self.state.prediction
        prediction = prediction if own else prediction._replace(guides=ranked)
        return dataclasses.replace(self.state, prediction=prediction, guide=guide)

    def for_these_weights(self) -> State:
        """Other weights give a new texture, for the same light and, if they can, the same guide."""
        old, new = self.state.prediction, self._predict(None)
        ambient = np.asarray(resize_map(old.ambient, len(new.ambient)))
        sun = old.sun if np.any(old.sun.color) else new.sun
        kept = self.state.guide if self.programs.networks.is_guided else None
        return dataclasses.replace(
            self.state,
            prediction=new._replace(
                lights=old.lights, ambient=ambient, sun=sun, sun_ceiling=old.sun_ceiling
            ),
            guide=kept or settled(self.programs, new, self.options.seed, None)[1],
            weights_hash=self.programs.weights.sha256,
        )

    def with_sun_known(self) -> State:
        """Format 1 stored no sun that was not out."""
        if np.any(self.state.prediction.sun.color):
            return self.state
        self.programs.check(sun="yes")
        told = dataclasses.replace(self, options=dataclasses.replace(self.options, sun="yes"))
        prediction = self.state.prediction._replace(sun=told._predict(None).sun)
        return dataclasses.replace(self.state, prediction=prediction)

    def ranking(self) -> Guides:
        """Of the bank of these weights, which a state may lack."""
        guides, weights = self.state.prediction.guides, self.programs.weights
        if weights.bank is None:
            return Guides.none()
        is_known = len(guides.index) and self.state.weights_hash == weights.sha256
        return guides if is_known else self._predict(None).guides

    def _usable_own_guide(self) -> OwnGuide | None:
        return self.state.own_guide if self.programs.networks.is_guided else None

    def _predict(
        self, own: OwnGuide | None, camera: Camera | None = None, upload: Upload | None = None
    ) -> Prediction:
        photo = self.state.photo
        square = (upload or Upload(photo, self.programs.device)).square(SQUARE)
        inputs = Request(photo, self.options).inputs(square)
        inputs = inputs._replace(camera=camera or self.state.prediction.camera)
        return self.programs.predict([inputs], bank=own and own.bank)[0]
