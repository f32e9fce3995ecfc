"""The `predictor` stage of `base`, which trains on cached features of the backbone."""

import dataclasses
import functools
import hashlib
import itertools
import json
import tempfile
from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax.experimental import multihost_utils
from jax.sharding import NamedSharding
from jaxtyping import Array
from ml_collections import ConfigDict

from everlight_jax.cache import compiler_options
from everlight_jax.data.dataset import Split
from everlight_jax.data.views import PLAIN
from everlight_jax.errors import UsageError
from everlight_jax.geometry.camera import Camera
from everlight_jax.geometry.resize import upsample_map
from everlight_jax.inference.base.predictor import BasePredictor
from everlight_jax.io.backbones import read_backbone
from everlight_jax.lights.fit import FitSettings
from everlight_jax.lights.gaussians import Lights
from everlight_jax.models.base.features import Features
from everlight_jax.models.base.patch_reader import Reading
from everlight_jax.models.base.predictor import MAP_HEIGHT, Lighting, Predictor, describe
from everlight_jax.training.base import predictor_losses as losses
from everlight_jax.training.base.calibration import calibration
from everlight_jax.training.base.example_cache import CachedLoader, ExampleCache, visits
from everlight_jax.training.base.examples import Examples, make_examples
from everlight_jax.training.config import plain
from everlight_jax.training.pictures import sample_sheet
from everlight_jax.training.stage import Metrics, State, Tree
from everlight_jax.training.supervised import CALIBRATION, SupervisedStage

CACHE_VERSION = 1  # Raise it when the code that makes examples changes what they hold.


class CachedPredictorStage(SupervisedStage):
    def __init__(self, config: ConfigDict) -> None:
        super().__init__(config, largest_gradient=5.0)
        self.stage = BasePredictor.from_config(plain(config.model))
        self.model = self.stage.network
        if config.folds and not 0 <= config.fold < config.folds > 1:
            raise UsageError(f"fold is {config.fold} of {config.folds}. Count two or more from 0.")

    def batch_shapes(self) -> Examples:
        return self._shapes(self.config.batch_size)

    def loaders(
        self, training: Split, validation: Split | None, sharding: NamedSharding, folder: Path
    ) -> tuple[CachedLoader, CachedLoader | None]:
        """With `folds`, one fold of the training locations is held out in place of `validation`."""
        config, settings = self.config, self.config.cache
        if settings.folder or "://" in str(folder):
            folder = Path(settings.folder or tempfile.gettempdir())

        def loader(caches: Sequence[ExampleCache], records: Iterable[int]) -> CachedLoader:
            return CachedLoader(caches, list(records), config.batch_size, config.seed, sharding)

        # However few are asked for, every location is seen.
        views = max(settings.views, settings.views_per_panorama * len(training.locations))
        kinds = [(config.augment, views), (config.macro_augment, settings.macro_views)]
        kinds.append((config.jpeg_augment, settings.jpeg_views))
        caches = [self._cache(folder, training, *kind) for kind in kinds if kind[1]]
        every = range(len(training))
        if config.folds:
            held = {n for each in training.locations[config.fold :: config.folds] for n in each}
            return loader(caches, set(every) - held), loader(caches, held)
        if not (validation and config.validate_every):
            return loader(caches, every), None
        plain_views = self._cache(
            folder, validation, PLAIN, config.validation_batches * config.batch_size
        )
        return loader(caches, every), loader([plain_views], range(len(validation)))

    def init(self, key: Array) -> State:
        camera = Camera(*(jnp.full(1, value) for value in Camera(60.0)))
        blank = self.stage.extractor.blank()
        return self.first_state(self.model.init(key, blank, camera, False, method=_both)["params"])

    def calibrate(
        self, state: State, frozen: Tree, batches: Iterator[Examples], key: Array
    ) -> State:
        described = jax.jit(lambda batch: describe(batch.features, batch.camera))
        count = -(-self.config.calibration_views // self.config.batch_size)
        parts = [
            multihost_utils.process_allgather(described(batch), tiled=True)
            for batch in itertools.islice(batches, count)
        ]
        tokens, statistics = (np.concatenate(each) for each in zip(*parts, strict=True))
        params = state["params"] | {
            CALIBRATION: calibration(tokens, statistics, self.model.components)
        }
        return state | {"params": params, "ema": params}

    def step(
        self, state: State, frozen: Tree, batch: Examples, key: Array
    ) -> tuple[State, Metrics]:
        return self.descend(state, lambda params: self._score(params, batch, key)[0])

    def validate(
        self, state: State, frozen: Tree, batch: Examples, key: Array
    ) -> tuple[Metrics, Array]:
        metrics, lighting, targets = self._score(state["ema"], batch, None)
        maps = batch.residual + targets.light_map, lighting.ambient + lighting.light_map
        picture = sample_sheet(*(upsample_map(each / 4, 4 * MAP_HEIGHT) for each in maps))
        return metrics | {"sun_angle": losses.sun_angle(lighting, targets)}, picture

    def _score(
        self, params: Tree, batch: Examples, key: Array | None
    ) -> tuple[Metrics, Lighting, losses.Targets]:
        output: Any = self.model.apply(
            *({"params": params}, batch.features, batch.camera, key is not None),
            rngs=None if key is None else {"dropout": key},
            method=_both,
        )
        reading, lighting = output
        targets = jax.vmap(losses.make_targets)(batch)
        terms = losses.lighting_losses(lighting, batch, targets, self.config.lifted_weight)
        terms |= losses.reading_losses(reading, batch, targets)
        weighted = jnp.stack([self.config.weights[name] * term for name, term in terms.items()])
        return terms | {"loss": weighted.sum()}, lighting, targets

    def _cache(self, folder: Path, split: Split, augment: ConfigDict, views: int) -> ExampleCache:
        settings, extractor = self.config.cache, self.stage.extractor
        each, rounds = settings.views_per_panorama, settings.lifted_rounds
        identity = split.digest, plain(augment), each, rounds, self.stage.backbone
        text = json.dumps([CACHE_VERSION, *identity, dataclasses.asdict(extractor)], sort_keys=True)
        folder = Path(folder, "features", hashlib.sha256(text.encode()).hexdigest()[:16])
        make = jax.jit(
            functools.partial(make_examples, extractor, augment, each),
            compiler_options=compiler_options(jax.default_backend()),
        )
        cache = ExampleCache(
            *(folder, split, visits(split, -(-views // each), rounds)),
            lambda batch, key: make(self._backbone, batch, key),
            self._shapes(each),
        )
        # Hosts that share the folder share the work.
        cache.fill(jax.process_index() / jax.process_count())
        return cache

    @functools.cached_property
    def _backbone(self) -> Tree:
        """Read only if the cache lacks something."""
        return jax.device_put(self.stage.backbone_params(read_backbone(self.stage.backbone)))

    def _shapes(self, count: int) -> Examples:
        def field(dtype: Any, *shape: int) -> Any:
            return jax.ShapeDtypeStruct((count, *shape), dtype)

        blank = jax.eval_shape(self.stage.extractor.blank)
        features = jax.tree.map(lambda leaf: field(leaf.dtype, *leaf.shape[1:]), blank)
        grid, slots, real = (MAP_HEIGHT, 2 * MAP_HEIGHT), FitSettings().max_lights, jnp.float32
        return Examples(
            *(features, Camera(*[field(real)] * 5), field(real, *grid, 3), field(real, *grid, 1)),
            Lights(field(real, slots, 3), field(real, slots), field(real, slots, 3)),
            *(field(real, *blank.cells.shape[1:3]), field(bool), field(jnp.int32), field(bool)),
        )


def _both(
    model: Predictor, features: Features, camera: Camera, train: bool
) -> tuple[Reading, Lighting]:
    """The lights are learned from the true camera."""
    reading = model.read(features, jnp.asarray(camera.aspect), train)
    return reading, model(features, camera, reading.votes, train)
