"""Finding a stage's config, applying `--set`, and telling whether two configs are one run."""

import ast
import difflib
import json
import runpy
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from flax.traverse_util import flatten_dict
from ml_collections import ConfigDict

from everlight_jax import configs
from everlight_jax.configs.common import loop_config
from everlight_jax.errors import EverLightError, UsageError

NAMES = ("base", "paper", "ablation", "smoke")
# Keys that may change when a run resumes. They set its length, and how it is run and watched.
ADJUSTABLE = {
    *("steps", "minutes", "log_every", "save_every", "validate_every", "validation_batches"),
    *("keep_checkpoints", "max_skipped", "shard_state", "device_data_gb", "read_threads"),
    *("profile_steps", "snapshot_every"),
}
INFERENCE_ONLY = "model.fit."
POSITIVE = (
    *("steps", "batch_size", "panorama_height", "ema_half_life", "log_every", "save_every"),
    *("validation_batches", "keep_checkpoints", "max_skipped", "read_threads"),
)
NOT_NEGATIVE = (
    *("minutes", "seed", "validate_every", "device_data_gb", "profile_steps", "snapshot_every"),
    "ramp_steps",
)


def load_config(
    source: str, stage: str, settings: Sequence[str] = (), fine_tune: bool = False
) -> ConfigDict:
    """The locked config of one stage, from a name or a Python file, with `KEY=VALUE` settings.

    `fine_tune` puts the stage's `fine_tuning` schedule in force. Settings override that too.
    """
    path = Path(configs.__file__).with_name(f"{source}.py") if source in NAMES else Path(source)
    if not path.is_file():
        raise UsageError(f"{source}: no such config. Give {', '.join(NAMES)} or a Python file.")
    try:
        config = runpy.run_path(str(path))["get_config"]()[stage]
        _choose_schedule(config, fine_tune)
    except Exception as error:  # The file is the user's program, and may raise anything.
        raise EverLightError(
            f"{path}: {type(error).__name__}: {error}. A config file defines get_config(), which "
            f"returns a ConfigDict with the key {stage}."
        ) from error
    for setting in settings:
        _apply(config, setting)
    with config.unlocked():
        config.is_fine_tuning = fine_tune
    for key in (*POSITIVE, *NOT_NEGATIVE):
        if key not in config:
            raise EverLightError(f"{path}: {stage} lacks {key}. Start it from loop_config().")
        if not (config[key] > 0 or (config[key] == 0 and key in NOT_NEGATIVE)):
            bound = "zero or more" if key in NOT_NEGATIVE else "above zero"
            raise UsageError(f"{key} is {config[key]}. Set it {bound}.")
    if config.seed >= 2**31:
        raise UsageError(f"seed is {config.seed}. Set it below {2**31}.")
    return config


def plain(config: ConfigDict) -> dict[str, Any]:
    """As JSON values."""
    return json.loads(config.to_json_best_effort())


def identity(config: ConfigDict) -> dict[str, Any]:
    """The values, by dotted key, that a resumed run must share with its checkpoint."""
    values: dict[str, Any] = flatten_dict(plain(config), sep=".")
    return {
        key: value
        for key, value in values.items()
        if key not in ADJUSTABLE and not key.startswith(INFERENCE_ONLY)
    }


def _choose_schedule(config: ConfigDict, fine_tune: bool) -> None:
    """Leaves the config locked, and without the schedule that is not in force."""
    defaults = loop_config()
    config.unlock()
    for key in ("fine_tuning", "snapshot_every", "ramp_steps", "fixed"):  # Users' files lack them.
        if key not in config:
            config[key] = defaults[key]
    schedule: dict[Any, Any] = flatten_dict(config.fine_tuning.to_dict(), sep=".")
    del config["fine_tuning"]
    config.lock()
    if fine_tune:
        scale = schedule.pop("learning_rate_scale", 1.0)
        if "learning_rate" in config:
            config.learning_rate *= scale
        config.update_from_flattened_dict(schedule)


def _apply(config: ConfigDict, setting: str) -> None:
    key, equals, text = (part.strip() for part in setting.partition("="))
    if not equals:
        raise UsageError(f"--set {setting}: has no value. Write KEY=VALUE.")
    values: dict[str, Any] = flatten_dict(config.to_dict(), sep=".")
    if key not in values:
        close = difflib.get_close_matches(key, values, n=1)
        remedy = f"Did you mean {close[0]}?" if close else f"The keys are {', '.join(values)}."
        raise UsageError(f"--set {setting}: the stage has no key {key}. {remedy}")
    try:
        config.update_from_flattened_dict({key: _parse(text, values[key])})
    except (ValueError, SyntaxError, TypeError, OverflowError) as error:
        raise UsageError(f"--set {setting}: give a value like {values[key]!r}.") from error


def _holds_names(value: Any) -> bool:
    return isinstance(value, tuple) and all(isinstance(each, str) for each in value)


def _parse(text: str, old: Any) -> Any:
    if isinstance(old, str):
        return text
    if isinstance(old, float):
        return float(text)
    if old is None:
        try:
            return ast.literal_eval(text)
        except (ValueError, SyntaxError):
            return text
    if _holds_names(old) and text.replace(",", "_").isidentifier():
        return tuple(text.split(","))  # Names, which a shell would strip of their quotes.
    value = ast.literal_eval(text.capitalize() if isinstance(old, bool) else text)
    if isinstance(old, tuple | list):
        return type(old)(value if isinstance(value, tuple | list) else [value])
    if value != type(old)(value):
        raise ValueError(text)
    return type(old)(value)  # 1e5 steps, and 0 or 1 for a switch.
