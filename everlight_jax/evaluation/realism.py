"""FID and KID: how like real panoramas a method's maps look to Inception-v3."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, ArrayLike, Float

from everlight_jax.backbones.inception import INPUT_SIZE, InceptionV3, convert_inception
from everlight_jax.errors import EverLightError
from everlight_jax.evaluation.crops import seeded
from everlight_jax.evaluation.metrics import quantile
from everlight_jax.evaluation.summary import Row, bootstrap, split_groups
from everlight_jax.geometry.resize import resize_map
from everlight_jax.geometry.sphere import luminance
from everlight_jax.geometry.srgb import srgb_from_linear
from everlight_jax.io.backbones import Backbone, read_backbone
from everlight_jax.io.panorama_folders import PanoramaEntry, list_panoramas
from everlight_jax.io.panoramas import read_panorama
from everlight_jax.render.tonemap import MIDDLE_GREY

INCEPTION = Backbone("timm/inception_v3.tv_in1k", "393d84cc85c467d8fbc0dc81a65c04e87a32572c")
_ROWS = 256


class Realism:
    """Holds the network and the reference panoramas' features."""

    def __init__(self, folder: Path, seed: int) -> None:
        """References may be LDR, as the maps are clipped too."""
        references = list_panoramas(folder)
        if len({entry.location for entry in references}) < 2:
            raise EverLightError(f"{folder}: holds one scene, and FID needs many. Add panoramas.")
        self.params, self.references = jax.device_put(read_inception()), references
        self.reference_features = np.stack([self._of_reference(each, seed) for each in references])

    def features(self, envmap: Float[ArrayLike, "H W 3"]) -> Float[np.ndarray, " 2048"]:
        return np.asarray(inception_features(self.params, jnp.asarray(envmap)[None])[0])

    def summarize(self, rows: Sequence[Row], seed: int) -> dict[str, Any]:
        """A group is compared with the references of its own environment, or of none."""
        groups = {}
        for label, group in split_groups(rows).items():
            chosen = [
                index
                for index, entry in enumerate(self.references)
                if label in ("all", "unlabelled") or entry.environment in (label, "")
            ]
            scenes = [row["location"] for row in group]
            real, real_scenes = (
                self.reference_features[chosen],
                [self.references[i].location for i in chosen],
            )
            methods: dict[str, dict] = {name: {} for name in group[0]["features"]}
            if min(len(set(scenes)), len(set(real_scenes))) > 1:
                for name, cells in methods.items():
                    made = np.stack([row["features"][name] for row in group])
                    cells["fid"] = {"value": frechet_distance(made, real)}
                    cells["kid"] = kernel_distance(made, scenes, real, real_scenes, seed)
            counts = {"scenes": len(set(scenes)), "crops": len(group), "references": len(chosen)}
            groups[label] = counts | {"methods": methods}
        network = "@".join(INCEPTION)
        return {"protocol": rows[0]["protocol"], "network": network, "groups": groups}

    def _of_reference(self, entry: PanoramaEntry, seed: int) -> np.ndarray:
        # Turned at random, as the maps are: photographers tend to put the sun at one azimuth.
        turn = seeded(seed, "reference", entry.name).integers(2 * _ROWS)
        return self.features(np.roll(read_panorama(entry.path, _ROWS).radiance, turn, axis=1))


def read_inception() -> Any:
    return convert_inception(read_backbone(INCEPTION))


def inception_features(params: Any, maps: Float[Array, "B H W 3"]) -> Float[Array, "B 2048"]:
    # Two programs, so that the network is compiled once for maps of all sizes.
    return _features(params, _pictures(maps))


def frechet_distance(first: Float[np.ndarray, "n d"], second: Float[np.ndarray, "m d"]) -> float:
    """FID (Heusel et al. 2017).

    With covariances AᵀA and BᵀB, the trace of their product's root is the sum of the singular
    values of ABᵀ, which stays exact when there are fewer images than features.
    """
    first, second = first.astype(np.float64), second.astype(np.float64)
    a, b = ((each - each.mean(axis=0)) / np.sqrt(len(each) - 1) for each in (first, second))
    spread = np.sum(a**2) + np.sum(b**2) - 2 * np.linalg.norm(a @ b.T, "nuc")
    return float(np.sum((first.mean(axis=0) - second.mean(axis=0)) ** 2) + spread)


def kernel_distance(
    first: np.ndarray,
    first_scenes: Sequence[str],
    second: np.ndarray,
    second_scenes: Sequence[str],
    seed: int,
) -> dict[str, Any]:
    """KID × 1000 (Bińkowski et al. 2018), with its interval.

    The usual estimate leaves out an image's pairing with itself. This one leaves out all pairs
    from one scene, since crops of a scene would otherwise bias it.
    """
    scenes, index = np.unique([*first_scenes, *second_scenes], return_inverse=True)
    member, apart = np.eye(len(scenes))[index], 1 - np.eye(len(scenes))
    sets = (
        (first.astype(np.float64), member[: len(first)]),
        (second.astype(np.float64), member[len(first) :]),
    )
    terms = []
    for (x, of_x), (y, of_y), factor in ((sets[0], sets[0], 1), (sets[1], sets[1], 1), (*sets, -2)):
        sums = of_x.T @ (x @ y.T / x.shape[1] + 1) ** 3 @ of_y
        terms.append((factor * sums * apart, np.outer(of_x.sum(axis=0), of_y.sum(axis=0)) * apart))

    def statistic(counts: np.ndarray) -> np.ndarray:
        # A resample of a small set may hold no pair; it gives NaN and is passed over.
        with np.errstate(invalid="ignore"):
            means = [
                np.sum(counts @ sums * counts, axis=1) / np.sum(counts @ pairs * counts, axis=1)
                for sums, pairs in terms
            ]
        return 1000 * np.sum(means, axis=0)

    return bootstrap(statistic, len(scenes), seed)


def _picture(envmap: Array) -> Float[Array, "299 299 3"]:
    """Each map is exposed on its own, since a reference panorama has no photo to set its scale."""
    envmap = jnp.maximum(resize_map(envmap, min(len(envmap), _ROWS)), 0)
    median = jnp.maximum(quantile(luminance(envmap), 0.5), 1e-30)
    shown = srgb_from_linear(envmap / median * MIDDLE_GREY)
    return jax.image.resize(shown, (INPUT_SIZE, INPUT_SIZE, 3), "linear")


_pictures = jax.jit(jax.vmap(_picture))


@jax.jit
def _features(params: Any, pictures: Array) -> Array:
    with jax.default_matmul_precision("highest"):
        return jnp.asarray(InceptionV3().apply({"params": params}, pictures))
