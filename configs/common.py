"""The keys that the training loop reads, whichever the stage."""

from typing import Any

from ml_collections import ConfigDict

# What --init changes: any of the stage's keys, and a factor on its `learning_rate`. A fresh Adam
# moves every parameter by the whole rate, however small its gradient, which is what the ramp is
# for. A discriminator starts from nothing, so it keeps its own rate.
FINE_TUNING = {
    "learning_rate_scale": 0.1,
    "steps": 500,
    "ramp_steps": 50,
    "save_every": 100,
    "validate_every": 100,
    "log_every": 20,
}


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
        "keep_checkpoints": 2,  # The latest. The best one and the snapshots stay too.
        "snapshot_every": 20_000,  # Keep the checkpoint and the weights of such steps for good.
        "ramp_steps": 0,  # Updates grow to their full size over this many steps.
        "fixed": (),  # Top-level parts of the network that keep their values.
        "max_skipped": 20,  # Non-finite steps in a row that stop the run.
        "shard_state": False,  # Split parameters and optimiser state among the devices.
        "device_data_gb": 2.0,  # A dataset up to this size is held on each device.
        "read_threads": 16,  # For each host, when the dataset is streamed.
        "profile_steps": 0,  # Trace this many steps for the profiler.
    }
    fine_tuning = FINE_TUNING | overrides.pop("fine_tuning", {})
    return ConfigDict(defaults | overrides | {"fine_tuning": fine_tuning})
