"""The steps of `pipeline.estimate`, compiled for one device.

They run apart, so that an edit repeats only `synthesize`, lights alone skip it, and the host
decodes just the guide that was chosen. Images stay on the device, and small values come and go as
one array for a whole batch.
"""

import functools
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, ArrayLike

from everlight_jax.backend import on_cpu
from everlight_jax.errors import UsageError
from everlight_jax.geometry.camera import Camera
from everlight_jax.geometry.resize import resize_map
from everlight_jax.geometry.sphere import harmonic_coefficients
from everlight_jax.geometry.warp import photo_to_panorama, photo_to_panorama_by_tiles
from everlight_jax.inference import pipeline
from everlight_jax.inference.compositing import composite, without_sun
from everlight_jax.inference.stages import load_stages
from everlight_jax.inference.types import Guide, Guides, Inputs, Maps, Params, Prediction
from everlight_jax.io.guides import Bank, decode
from everlight_jax.io.photos import MAX_SIDE
from everlight_jax.io.weights import Weights
from everlight_jax.lights.gaussians import Lights, render_lights
from everlight_jax.runtime.compiling import Program
from everlight_jax.runtime.threads import once
from everlight_jax.runtime.upload import DETAIL, SQUARE, Upload

# A narrower frame covers so few texels that more pixels would only make its blur slow.
LONG_LENS_DEG = 16
# Lights are padded to a multiple of this, so that adding one rarely compiles anything.
LIGHT_SLOTS = 8
HARMONICS_HEIGHT = 64
# Decoded guides that stay on a device, at 1.5 MB each. An accelerator has room for a whole bank.
CPU_GUIDES, ACCELERATOR_GUIDES = 32, 512
NO_GUIDES = Guides.none()


class Synthesis(NamedTuple):
    """The arguments of `pipeline.synthesize` for one photo."""

    view: ArrayLike
    prediction: Prediction
    seed: int
    lights: Lights
    guide: Guide | None
    ambient_gain: Sequence[float]


class LoadedWeights:
    """The backbone is read on first use: opening, editing and skipping results need none."""

    def __init__(self, weights: Weights) -> None:
        predictor, generator, self.params = load_stages(weights)
        self.sha256, self.networks = weights.sha256, pipeline.Networks(predictor, generator)
        self.bank = pipeline.find_bank(self.networks, weights)
        self.backbone = once(functools.partial(pipeline.backbone_params, self.networks))


class Programs:
    """A batch is filled to `size` with repeats, so that a short one compiles nothing."""

    def __init__(self, weights: LoadedWeights, device: Any) -> None:
        self.weights, self.networks, self.device = weights, weights.networks, device
        self.has_made_maps = False
        put = functools.partial(jax.device_put, device=device)
        generator = {"generator": weights.params["generator"]}
        others = {name: each for name, each in weights.params.items() if name not in generator}
        self._generator_params = once(lambda: put(generator))
        self._predictor_params = once(lambda: put(others | weights.backbone()))
        self._index = functools.lru_cache(4)(lambda bank: {"guides": put(bank.params)})
        kept = CPU_GUIDES if device.platform == "cpu" else ACCELERATOR_GUIDES
        self.guide_pixels = functools.lru_cache(kept)(lambda image: put(decode(image)))

    def check(self, sun: str = "auto", guide: object = None) -> None:
        """Refuses what these weights cannot be told."""
        if sun != "auto" and not self.networks.predictor.estimates_sun:
            raise UsageError("these weights estimate no sun; add or remove a light instead")
        if guide is not None and not self.networks.is_guided:
            raise UsageError("these weights take no guide; use the shipped ones, or leave it out")

    def predict(
        self, batch: Sequence[Inputs], size: int = 1, bank: Bank | None = None
    ) -> list[Prediction]:
        """The predictions come to the host. `bank` takes the place of the weights' own."""
        prediction = _predict(*self._predict_arguments(batch, size, bank))
        return _unstack(jax.device_get(prediction), len(batch))

    def blank_prediction(self, batch: Sequence[Inputs], size: int, bank: Bank | None) -> Prediction:
        """Of the shapes that `predict` gives. Its program is traced, and not yet compiled."""
        shapes = _predict.shapes(*self._predict_arguments(batch, size, bank))
        blank = jax.tree.map(lambda leaf: np.ones(leaf.shape[1:], leaf.dtype), shapes)
        guides = jax.tree.map(np.zeros_like, blank.guides)
        return blank._replace(camera=Camera(*np.array([60, 0, 0, 1, 0], np.float32)), guides=guides)

    def _predict_arguments(self, batch: Sequence[Inputs], size: int, bank: Bank | None) -> tuple:
        bank, filled = bank or self.weights.bank, _filled(batch, size)
        params = self._predictor_params() | (self._index(bank) if bank else {})
        photos, rest = [each.photo for each in filled], _stack([each[1:] for each in filled])
        return self.device, self.networks, params, photos, _floats(rest)

    def warp(self, upload: Upload, camera: Camera, height: int = SQUARE) -> Array:
        is_long = camera.fov_deg * max(1, 1 / camera.aspect) < LONG_LENS_DEG
        square = upload.square(MAX_SIDE if height > SQUARE else SQUARE if is_long else DETAIL)
        return _warp(self.device, height, square, np.array(camera, np.float32))

    def synthesize(self, batch: Sequence[Synthesis], height: int, size: int = 1) -> list[Maps]:
        filled = _filled(batch, size)
        slots = max(
            len(lights) for each in batch for lights in (each.lights, each.prediction.lights)
        )
        images = [(each.view, each.guide and each.guide.pixels) for each in filled]
        rest = [
            (
                each.prediction._replace(lights=_padded(each.prediction.lights), guides=NO_GUIDES),
                np.uint32(each.seed),
                _padded(each.lights, slots),
                each.guide and _floats(each.guide[1:]),
                np.array(each.ambient_gain, np.float32),
            )
            for each in filled
        ]
        params, self.has_made_maps = self._generator_params(), True
        outputs = _synthesize(self.device, self.networks, params, images, _stack(rest))
        if height < SQUARE:  # Shrunk from the usual map, so that the generator sees the same photo.
            outputs = [
                _shrink(self.device, height, maps.residual, _padded(each.lights, slots))
                for maps, each in zip(outputs, batch, strict=False)
            ]
        return outputs[: len(batch)]

    def harmonics(self, envmap: ArrayLike) -> np.ndarray:
        return np.array(_map_harmonics(self.device, None, envmap))

    def predicted_harmonics(
        self, squares: Sequence[Array], predictions: Sequence[Prediction], size: int
    ) -> list[np.ndarray]:
        stacked = _stack(_filled([each._replace(guides=NO_GUIDES) for each in predictions], size))
        harmonics = _predicted_harmonics(self.device, None, _filled(squares, size), stacked)
        return _unstack(np.array(harmonics), len(squares))


@Program
def _predict(networks: pipeline.Networks, params: Params, photos: list[Array], rest: Any) -> Any:
    predict = functools.partial(pipeline.predict, networks, params)
    return _over_batch(predict, Inputs(jnp.stack(photos), *rest))


@Program
def _warp(height: int, photo: Array, camera: Array) -> Array:
    warp = photo_to_panorama_by_tiles if on_cpu() else photo_to_panorama
    # In a large map the texels are about as fine as the photo's pixels.
    view = warp(photo, Camera(*camera), height, supersample=2 if height <= 1024 else 1)
    # As precise as the half floats that a result stores, so that it edits alike when reopened.
    return jax.lax.reduce_precision(view, exponent_bits=8, mantissa_bits=10)


@Program
def _synthesize(networks: pipeline.Networks, params: Params, images: list, rest: Any) -> list[Maps]:
    def one(images: Any, prediction: Any, seed: Any, lights: Any, pose: Any, gain: Any) -> Maps:
        view, pixels = images
        guide = pose and Guide(pixels, *pose)
        return pipeline.synthesize(networks, params, view, prediction, seed, lights, guide, gain)

    maps = _over_batch(one, jax.tree.map(lambda *each: jnp.stack(each), *images), *rest)
    return _unstack(maps, len(images))


@Program
def _shrink(height: int, residual: Array, lights: Lights) -> Maps:
    residual = resize_map(residual, height)
    return Maps(residual + render_lights(lights, height), residual)


@Program
def _map_harmonics(_: None, envmap: Array) -> Array:
    return harmonic_coefficients(resize_map(envmap, min(len(envmap), SQUARE)))


@Program
def _predicted_harmonics(_: None, squares: list[Array], predicted: Any) -> Array:
    """Of the map that has the predicted ambient light in place of a texture."""

    def one(square: Array, prediction: Prediction) -> Array:
        for _ in range(2):
            square = (square[::2] + square[1::2]) / 2
            square = (square[:, ::2] + square[:, 1::2]) / 2
        view = without_sun(
            photo_to_panorama(square, prediction.camera, HARMONICS_HEIGHT), prediction
        )
        return harmonic_coefficients(composite(prediction.ambient, view, prediction.lights)[0])

    return _over_batch(one, jnp.stack(squares), predicted)


def _over_batch(function: Callable[..., Any], *batch: Any) -> Any:
    """`vmap`, except for a batch of one, where a condition can still skip its other branch."""
    if len(jax.tree.leaves(batch)[0]) > 1:
        return jax.vmap(function)(*batch)
    return jax.tree.map(lambda field: field[None], function(*_unstack(batch, 1)[0]))


def _filled(batch: Sequence[Any], size: int) -> list[Any]:
    return [*batch, *[batch[0]] * (size - len(batch))]


def _stack(trees: Sequence[Any]) -> Any:
    return jax.tree.map(lambda *each: np.array(each), *trees)


def _unstack(tree: Any, count: int) -> list[Any]:
    leaves, structure = jax.tree.flatten(tree)
    return [structure.unflatten([leaf[index] for leaf in leaves]) for index in range(count)]


def _padded(lights: Lights, slots: int = 0) -> Lights:
    spare = -(-max(slots, len(lights), 1) // LIGHT_SLOTS) * LIGHT_SLOTS - len(lights)
    empty: Any = np.tile([0, 1, 0], (spare, 1)), np.ones(spare), np.zeros((spare, 3))
    return jax.tree.map(lambda *each: np.concatenate(each, dtype="f4"), lights, Lights(*empty))


def _floats(tree: Any) -> Any:
    """Python numbers and arrays of other types would each compile a program of their own."""
    return jax.tree.map(lambda leaf: np.asarray(leaf, np.float32), tree)
