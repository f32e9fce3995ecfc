"""A bank of guides as a stage of a weights file: an index, and each panorama as a WebP image."""

import functools
import io
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
from PIL import Image

from everlight_jax.errors import EverLightError
from everlight_jax.io.weights import StageWeights

_IMAGES, _ENDS = "images", "ends"


def compress(pixels: np.ndarray, quality: int) -> bytes:
    stream = io.BytesIO()
    Image.fromarray(pixels).save(stream, "WEBP", quality=quality, method=5)
    return stream.getvalue()


@functools.lru_cache(maxsize=32)
def decode(data: bytes) -> np.ndarray:
    """`[H, 2H, 3]` bytes, as `models.base.guide.decode_guide` takes them."""
    try:
        return np.asarray(Image.open(io.BytesIO(data), formats=["WEBP"]).convert("RGB"))
    except OSError as error:
        raise EverLightError(
            "A guide's image is damaged. Get its weights or result anew."
        ) from error


class Bank:
    def __init__(self, stage: StageWeights) -> None:
        self.stage, self.names = stage, tuple(stage.config["names"])
        self.params = {k: value for k, value in stage.params.items() if k not in (_IMAGES, _ENDS)}

    @classmethod
    def of(cls, names: Sequence[str], images: Sequence[bytes], index: Mapping[str, Any]) -> "Bank":
        joined = np.frombuffer(b"".join(images), np.uint8)
        ends = np.cumsum([0, *map(len, images)], dtype=np.int64)
        params = {name: np.asarray(value) for name, value in index.items()}
        return cls(StageWeights({"names": list(names)}, params | {_IMAGES: joined, _ENDS: ends}))

    def encoded(self, number: int) -> bytes:
        start, end = self.stage.params[_ENDS][number : number + 2]
        return self.stage.params[_IMAGES][start:end].tobytes()

    def pixels(self) -> np.ndarray:
        """All the guides, at 1.5 MB each."""
        return np.stack([decode(self.encoded(number)) for number in range(len(self.names))])
