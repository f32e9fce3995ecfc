"""The paper's system, for a large dataset and a pod.

    everlight train predictor --config paper --data DATA --workdir WORK
    everlight train generator --config paper --data DATA --workdir WORK

The paper trained the predictor for 12 hours on four A100s and the generator for four days on
eight. It gives no sizes, resolution or step counts: the generator's are CoModGAN's and the rest
are ours. We have not run this config to the end, so there is no score to expect.
"""

import dataclasses

from ml_collections import ConfigDict

from everlight_jax.configs.common import loop_config
from everlight_jax.configs.lifter import lifter_config
from everlight_jax.lights.fit import FitSettings


def get_config() -> ConfigDict:
    # Each stage draws a new heading, camera and exposure. These go beyond that; see data/views.py.
    augment = {"stretch": 0.0, "tint": 0.0, "saturation": 0.0}
    augment |= {"develop": 0.0, "props": 0.0, "staged": 0.0}
    predictor = loop_config(
        steps=200_000,
        batch_size=128,
        learning_rate=4e-4,
        weight_decay=0.01,
        blur_exponents=(1, 10, 80, 600),
        texel_weight=0.25,  # Of the error with no blur.
        augment=augment,
        model={
            "kind": "paper",
            "height": 256,
            "channels": (32, 64, 128, 256, 512, 512),
            # The fit that gave the dataset its lights, and so the generator its training.
            "fit": dataclasses.asdict(FitSettings()),
            "spill": {"share": 0.012, "narrowing": 0.7, "rounds": 8, "narrowest": 0.01}
            | {"steer": True, "height": 128},
        },
    )
    channels = (64, 128, 256, 512, 512, 512, 512)
    generator = loop_config(
        steps=800_000,
        learning_rate=2e-3,
        validate_kid=True,  # This downloads Inception-v3, once.
        validation_batches=32,  # KID chooses the best step, and is noisy on few maps.
        augment=augment,
        discriminator={
            "channels": channels,
            "learning_rate": 2e-3,
            "r1_weight": 10.0,
            "r1_every": 16,
        },
        model={
            "kind": "paper",
            "height": 256,
            "channels": channels,
            "light_channels": (16, 32, 64, 128, 256, 256, 256),
            "code_size": 1024,
            "light_code_size": 512,
            "latent_size": 512,
            "mapper_layers": 8,
            "dropout": 0.5,
            "light_encoder": True,
            "matching": {"rounds": 8, "stiffness": 0.01, "hue_stiffness": 0.01},
        },
    )
    stages = {"predictor": predictor, "generator": generator, "lifter": lifter_config(smoke=False)}
    return ConfigDict(stages).lock()
