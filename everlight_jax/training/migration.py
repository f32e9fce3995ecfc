"""Workdirs of release 0.2.0, whose checkpoints have format 1.

Its lifter and the generator of its `paper` resume. Its other networks give their weights.
"""

import json
from contextlib import closing
from pathlib import Path
from typing import Any

from flax.traverse_util import unflatten_dict

from everlight_jax.data.dataset import Split
from everlight_jax.errors import UsageError
from everlight_jax.io import buckets
from everlight_jax.training.checkpoints import read_arrays, read_latest
from everlight_jax.training.exports import LATEST, WeightsWriter

AVERAGE = "state.ema."
# The values at which 0.2.0's generator is the paper's, the only one of them that still trains.
PAPER_GENERATOR = {
    "patch": 1,
    "light_blurs": [0.0],
    "spatial_inputs": False,
    "scene_size": 0,
    "echo": False,
}


def hand_over_if_retired(folder: Path) -> None:
    """If the stage's folder holds a network that no longer trains, writes its weights and raises.

    It needs no config, because the one that trained the network is gone as well.
    """
    config = _config(folder)
    if not (config and _is_retired(folder.name, config) and (saved := read_latest(folder))):
        return
    arrays = read_arrays(folder, saved)
    average = {key.removeprefix(AVERAGE): arrays[key] for key in arrays if key.startswith(AVERAGE)}
    with closing(WeightsWriter(folder.parent, folder.name, config["model"])) as weights:
        weights.write(unflatten_dict(average, sep="."), [LATEST])
    raise UsageError(
        f"{folder}: holds a {folder.name} of release 0.2.0, which still runs but no longer trains. "
        f"Its weights of step {saved.step} are in {weights.path}, for --weights. To train anew, "
        "choose another --workdir."
    )


def upgrade_identity(saved: dict[str, Any], now: dict[str, Any], split: Split) -> dict[str, Any]:
    """A format 1 identity in today's keys. Those that it lacks cannot conflict."""
    upgraded = now | {key: value for key, value in saved.items() if key in now}
    if upgraded["the dataset"] == split.names_digest:
        upgraded["the dataset"] = split.digest
    return upgraded


def keeps_its_schedule(folder: Path) -> bool:
    """Whether the stage's folder holds a run that began without the fine-tuning schedule."""
    config = _config(folder)
    return config is not None and not config.get("is_fine_tuning")


def _is_retired(stage: str, config: dict[str, Any]) -> bool:
    model = config["model"]
    if "is_fine_tuning" in config or "kind" in model or stage == "lifter":
        return False
    return not (
        stage == "generator"
        and config["discriminator"]["kind"] == "style"
        and all(model.get(key, value) == value for key, value in PAPER_GENERATOR.items())
    )


def _config(folder: Path) -> dict[str, Any] | None:
    """The config of the run in a stage's folder, if it got as far as a checkpoint."""
    path = folder / "config.json"
    with buckets.explained(folder):
        if not (path.exists() and any(folder.glob("checkpoints/[0-9]*"))):
            return None
        text = path.read_bytes()
    try:
        return json.loads(text)
    except ValueError:  # It is only a record: the checkpoint knows its run, and it is rewritten.
        return None
