"""The pipeline compiled for this machine: NumPy in, NumPy out, and few distinct shapes."""

import functools
from collections.abc import Sequence
from typing import Any

import jax
import numpy as np
from jax.sharding import Mesh, NamedSharding, PartitionSpec
from jaxtyping import Array, ArrayLike

from everlight_jax.backend import on_cpu
from everlight_jax.cache import compiler_options
from everlight_jax.errors import EverLightError, UsageError
from everlight_jax.geometry.camera import Camera
from everlight_jax.geometry.resize import resize_map
from everlight_jax.geometry.warp import photo_to_panorama, photo_to_panorama_by_tiles
from everlight_jax.inference import pipeline
from everlight_jax.inference.types import Guides, Inputs, Maps, Prediction
from everlight_jax.io.weights import Weights
from everlight_jax.lights.gaussians import Lights, render_lights
from everlight_jax.runtime.options import DEFAULT_WIDTH, Options
from everlight_jax.runtime.subject import SQUARE, Subject
from everlight_jax.runtime.traces import LastingJit

DEVICE_KINDS = ("cpu", "gpu", "tpu")
# Lights are padded to a multiple of this, so that adding one rarely compiles anything.
LIGHT_SLOTS = 8
ACCELERATOR_BATCH = 8


def _view(height: int, photo: Array, camera: Camera) -> Array:
    # In a large map the texels are about as fine as the photo's pixels.
    warp = photo_to_panorama_by_tiles if on_cpu() else photo_to_panorama
    return warp(photo, camera, height, supersample=2 if height <= 1024 else 1)


def _shrunk(height: int, residual: Array, lights: Lights) -> Maps:
    residual = resize_map(residual, height)
    return Maps(residual + render_lights(lights, height), residual)


def _estimate(networks: pipeline.Networks, params: pipeline.Params, *batch: Any) -> Any:
    """`pipeline.estimate`, with the view taken from a finer copy of the photo."""

    def one(inputs: Inputs, detail: Array, seed: Array) -> tuple[Prediction, Array, Maps]:
        prediction = pipeline.predict(networks, params, inputs)
        view = photo_to_panorama(detail, prediction.camera, SQUARE)
        return prediction, view, pipeline.synthesize(networks, params, view, prediction, seed)

    return jax.vmap(one)(*batch)


_ANY: Any = 0
_LIGHTS = Lights(_ANY, _ANY, _ANY)
_predict = LastingJit(
    pipeline.predict, Prediction(Camera(0), _LIGHTS, _ANY, _ANY, _LIGHTS, Guides(_ANY, _ANY, _ANY))
)
_synthesize = LastingJit(pipeline.synthesize, Maps(_ANY, _ANY))
_warp, _shrink = LastingJit(_view, _ANY), LastingJit(_shrunk, Maps(_ANY, _ANY))


def find_devices(kind: str | None) -> list[Any]:
    """The local devices of the best kind. A kind that was asked for is never swapped."""
    if kind is not None and kind not in DEVICE_KINDS:
        raise UsageError(f"device is {kind!r}; give one of {', '.join(DEVICE_KINDS)}")
    try:
        return jax.local_devices(backend=kind)
    except (RuntimeError, AssertionError) as error:
        wanted = kind or jax.config.jax_platforms  # pyright: ignore[reportAttributeAccessIssue]
        raise EverLightError(
            f"JAX finds no {wanted} device. Install its plugin (pip install 'jax[cuda12]' or "
            "'jax[tpu]'), and check the driver and JAX_PLATFORMS."
        ) from error


class Programs:
    def __init__(self, weights: Weights, devices: Sequence[Any]) -> None:
        self.weights_hash, self.devices, self._weights = weights.sha256, devices, weights

    @property
    def networks(self) -> pipeline.Networks:
        return self._prepared[0]

    def predict(self, inputs: Inputs) -> Prediction:
        return jax.device_get(_predict(*self._prepared, _floats(inputs), device=self.devices[0]))

    def warp(self, photo: Any, camera: Camera, height: int) -> Array:
        """The view stays on the device, where `synthesize` reads it."""
        return _warp(height, *_floats((photo, camera)), device=self.devices[0])

    def synthesize(self, view: ArrayLike, prediction: Prediction, seed: int, height: int) -> Maps:
        prediction = _floats(prediction._replace(lights=_padded(prediction.lights)))
        arguments = *self._prepared, view, prediction, np.uint32(seed)
        maps = _synthesize(*arguments, device=self.devices[0])
        return self._fitted(maps, prediction.lights, height)

    def estimate(
        self, group: Sequence[tuple[Subject, Options]], size: int
    ) -> list[tuple[Prediction, Any, Maps | None]]:
        """The prediction, view and maps of each photo, from one batch over all the devices.

        A short batch is filled to `size` with repeats. A `size` of 1 goes by the programs that
        edits use, so that the first edit need not compile, and leaves the maps to `synthesize`
        and the view on the device.
        """
        if size == 1:
            ((subject, options),) = group
            prediction = self.predict(subject.inputs(options))
            return [(prediction, self.warp(subject.detail, prediction.camera, SQUARE), None)]
        items = [
            (_floats(subject.inputs(options)), subject.detail, np.uint32(options.seed))
            for subject, options in group
        ]
        items += items[:1] * (size - len(items))
        batch = jax.tree.map(lambda *each: np.stack(each), *items)
        batch = jax.device_put(batch, self._sharding("photos"))
        outputs = jax.device_get(self._estimate(self.networks, self._replicated_params, *batch))
        results = []
        for index, (_, options) in enumerate(group):
            # Copies, so that one result that is kept does not keep its whole batch in memory.
            prediction, view, maps = jax.tree.map(lambda x, i=index: np.array(x[i]), outputs)
            maps = self._fitted(maps, _padded(prediction.lights), options.width // 2)
            results.append((prediction, view, maps))
        return results

    def _fitted(self, maps: Maps, lights: Lights, height: int) -> Maps:
        """A small map is shrunk from the usual one, so that the generator sees the same photo."""
        if height < len(maps.residual):
            maps = _shrink(height, maps.residual, _floats(lights), device=self.devices[0])
        return jax.device_get(maps)

    @functools.cached_property
    def _prepared(self) -> tuple[pipeline.Networks, pipeline.Params]:
        """On first use: opening a result, or skipping finished ones, needs no backbone."""
        networks, params = pipeline.prepare(self._weights)
        return networks, jax.device_put(params, self.devices[0])

    @functools.cached_property
    def _estimate(self) -> Any:
        options = compiler_options(self.devices[0].platform)
        return jax.jit(_estimate, static_argnums=0, compiler_options=options)

    @functools.cached_property
    def _replicated_params(self) -> pipeline.Params:
        return jax.device_put(self._prepared[1], self._sharding())

    def _sharding(self, *axes: str) -> NamedSharding:
        return NamedSharding(Mesh(np.array(self.devices), ("photos",)), PartitionSpec(*axes))


def choose_batch_size(devices: Sequence[Any], options: Sequence[Options], each: int | None) -> int:
    """The photos in a step, over all devices. It is 1, or a multiple of the number of devices."""
    if each is not None and each < 1:
        raise UsageError(f"batch_size is {each}; give 1 or more")
    photos = len(options)
    # Larger maps fill a device one at a time, and writing them takes longer than making them.
    if photos <= 1 or options[0].width > DEFAULT_WIDTH:
        return 1
    if each is None:
        # A CPU gains nothing from batches, and a few photos do not repay compiling a larger one.
        worthwhile = devices[0].platform != "cpu" and photos >= ACCELERATOR_BATCH * len(devices)
        each = ACCELERATOR_BATCH if worthwhile else 1
    return each * len(devices)


def _padded(lights: Lights) -> Lights:
    spare = max(1, -(-len(lights) // LIGHT_SLOTS)) * LIGHT_SLOTS - len(lights)
    empty: Any = np.tile([0.0, 1.0, 0.0], (spare, 1)), np.ones(spare), np.zeros((spare, 3))
    return jax.tree.map(lambda *each: np.concatenate(each), lights, Lights(*empty))


def _floats(tree: Any) -> Any:
    """Python numbers and arrays of other types would each compile a program of their own."""
    return jax.tree.map(lambda leaf: np.asarray(leaf, np.float32), tree)
