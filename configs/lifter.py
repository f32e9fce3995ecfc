"""The LDR-to-HDR stage, which is the same in every config.

everlight train lifter --config base --data DATASET --workdir RUN
"""

from ml_collections import ConfigDict

from everlight_jax.configs.common import loop_config


def lifter_config(smoke: bool = False) -> ConfigDict:
    config = loop_config(
        steps=6_000,
        batch_size=32,
        panorama_height=256,
        validate_every=500,
        save_every=2_000,
        ema_half_life=20_000.0,
        model={"height": 64, "channels": (24, 48, 64, 96, 128), "code_size": 64, "dropout": 0.1},
        learning_rate=1.5e-3,
        weight_decay=0.1,
        # Beside the irradiance error, whose weight is one.
        loss={"radiance": 0.1, "elevation": 0.05, "placement": 0.2, "flux": 0.1},
        # See data/lift_variety.py.
        variety={
            "ground_swap": 0.6,  # The chance of it, outdoors.
            "blend": 0.25,  # The chance of it.
            "warp": 1.0,
            "shading": 0.2,  # These two are deviations of a log gain.
            "white_balance": 0.15,
            "saturation": 0.4,  # These three are half-widths of a uniform range.
            "exposure_stops": 1.5,
            "contrast": 0.2,
        },
    )
    if smoke:
        config.update(steps=8, batch_size=4, panorama_height=32, validation_batches=1)
        config.update(log_every=2, save_every=4, validate_every=4)
        config.model.update(height=16, channels=(4, 8), code_size=4)
    return config
