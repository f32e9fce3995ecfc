"""The frozen backbones' published checkpoints: from a folder, the local cache or Hugging Face."""

import os
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import NamedTuple

import numpy as np
import safetensors

from everlight_jax.errors import EverLightError

FOLDER_VARIABLE = "EVERLIGHT_BACKBONES"
FILE = "model.safetensors"


class Backbone(NamedTuple):
    repository: str
    revision: str


DINOV2 = Backbone("facebook/dinov2-small", "ed25f3a31f01632728cabb09d1542f84ab7b0056")


class _Tensors(Mapping[str, np.ndarray]):
    """Each is read when it is asked for, so that unused blocks cost neither time nor memory."""

    def __init__(self, path: Path) -> None:
        self._file = safetensors.safe_open(path, "numpy")

    def __getitem__(self, name: str) -> np.ndarray:
        if name not in self._file.keys():  # noqa: SIM118
            raise KeyError(name)
        return self._file.get_tensor(name)

    def __iter__(self) -> Iterator[str]:
        return iter(self._file.keys())

    def __len__(self) -> int:
        return len(self._file.keys())


def read_backbone(backbone: Backbone) -> Mapping[str, np.ndarray]:
    """The checkpoint's tensors. It is downloaded once; later calls touch no network."""
    relative = Path(backbone.repository.split("/")[1], FILE)
    remedy = (
        f"Save https://huggingface.co/{backbone.repository}/resolve/{backbone.revision}/{FILE} "
        f"as FOLDER/{relative} and set {FOLDER_VARIABLE}=FOLDER."
    )
    if folder := os.environ.get(FOLDER_VARIABLE):
        path = Path(folder) / relative
    elif not (path := _cached_path(backbone)).is_file():
        from huggingface_hub import hf_hub_download

        try:
            path = Path(hf_hub_download(backbone.repository, FILE, revision=backbone.revision))
        except Exception as error:  # The client passes on whatever its HTTP library raises.
            cause = type(error).__name__
            raise EverLightError(
                f"{backbone.repository}: the backbone could not be downloaded ({cause}). {remedy}"
            ) from error
    try:
        return _Tensors(path)
    except (OSError, safetensors.SafetensorError) as error:
        raise EverLightError(f"{path}: the backbone is missing or damaged. {remedy}") from error


def _cached_path(backbone: Backbone) -> Path:
    """By the cache's documented layout, since the client takes a third of a second to import."""
    from huggingface_hub.constants import HF_HUB_CACHE

    folder = f"models--{backbone.repository.replace('/', '--')}"
    return Path(HF_HUB_CACHE, folder, "snapshots", backbone.revision, FILE)
