"""The keys that the training loop reads, whichever the stage."""

from typing import Any

from ml_collections import ConfigDict


def loop_config(**overrides: Any) -> ConfigDict:
    """The start of a stage's config. `overrides` replace these defaults or add the stage's keys."""
    defaults = {
        "steps": 10_000,
        "minutes": 0.0,  # Stop and save after this much wall time; 0 sets no limit.
        "batch_size": 32,  # Over all devices and hosts.
        "seed": 0,
        "panorama_height": 256,  # Of the panoramas that the stage is handed.
        "ema_half_life": 10_000.0,  # In images.
        "log_every": 100,
        "save_every": 2_000,
        "validate_every": 2_000,  # 0 turns validation off.
        "validation_batches": 4,
        "keep_checkpoints": 2,
        "max_skipped": 20,  # Non-finite steps in a row that stop the run.
        "shard_state": False,  # Split parameters and optimiser state among the devices.
        "device_data_gb": 2.0,  # A dataset up to this size is held on each device.
        "read_threads": 16,  # For each host, when the dataset is streamed.
        "profile_steps": 0,  # Trace this many steps for the profiler.
    }
    return ConfigDict(defaults | overrides)
