"""The shipped weights: the paper's modules, with what a small dataset needs.

    everlight dataset build panoramas/ --out data/ --height 512
    everlight train predictor --config base --data data/ --workdir run/
    everlight train meter --config base --data data/ --workdir run/
    everlight train generator --config base --data data/ --workdir run/

On one H200 the predictor and the generator each compile in under three minutes, and the generator
then trains in about five. The meter takes 45 minutes on one CPU core. launch/base.sh runs the full
recipe, and docs/model-card.md has the scores to expect.
"""

from ml_collections import ConfigDict

from everlight_jax.configs.common import loop_config
from everlight_jax.configs.lifter import lifter_config


def get_config() -> ConfigDict:
    scenes = {"stretch": 0.25, "tint": 0.08, "saturation": 0.25}
    weights = {"ambient": 1.0, "radiance": 2.0, "light_places": 0.5}
    weights |= {"sun_presence": 0.2, "sun_place": 0.3, "sun_flux": 0.2}
    weights |= {"fov": 0.02, "pitch": 0.05, "roll": 0.1, "perspective": 8.0}
    predictor = loop_config(
        steps=2_500,
        batch_size=96,
        panorama_height=512,
        ema_half_life=10_000.0,
        save_every=500,
        validate_every=500,
        validation_batches=8,
        learning_rate=8e-4,
        weight_decay=0.1,
        blur_exponents=(1, 10, 80),
        weights=weights,
        augment=scenes | {"develop": 0.5, "props": 0.3, "staged": 0.2},
        model={
            "height": 64,
            "map_height": 32,
            "channels": (24, 48, 64, 96, 96, 96),
            "dropout": 0.2,
            "sun_head": True,
            "backbone_layers": (4, 8, 12),
            "token_width": 128,
            "token_blocks": 2,
            "mirror_average": True,
        },
    )
    meter = loop_config(
        steps=170,
        batch_size=8,
        panorama_height=512,
        ema_half_life=100.0,
        log_every=5,
        save_every=25,
        validate_every=0,
        validation_batches=8,
        learning_rate=1e-3,
        weight_decay=0.0,
        views_per_panorama=16,
        calibration_views=2_560,  # They set the principal components.
        memory=24_576,  # The latest views, which updates draw on.
        updates=8,  # In each step.
        update_size=128,
        augment=scenes | {"develop": 0.5, "props": 0.15, "staged": 0.12},
        model={
            "class_layers": (6, 8, 9, 10),
            "patch_layers": (8, 12),
            "foreground_layer": 10,
            "components": 768,
            "width": 96,
            "dropout": 0.3,
        },
    )
    generator = loop_config(
        steps=8_931,
        panorama_height=512,
        validate_every=500,
        validation_batches=1,
        learning_rate=2e-3,
        views_per_panorama=1,
        light_jitter=1.0,
        augment=scenes | {"tint": 0.12, "develop": 0.0, "props": 0.0, "staged": 0.0},
        discriminator={
            "kind": "projected",
            "channels": (128,),
            "learning_rate": 4e-4,
            "weights": {"pixels": 8.0, "features": 4.0, "border": 3.0},
        },
        model={
            "height": 256,
            "channels": (64, 96, 128, 192, 256, 256),
            "light_channels": (8, 16, 32, 64, 64, 64),
            "code_size": 256,
            "light_code_size": 64,
            "latent_size": 128,
            "mapper_layers": 2,
            "dropout": 0.5,
            "light_encoder": True,
            "patch": 2,
            "light_blurs": (0.0, 0.12, 0.4),
            "spatial_inputs": True,
            "scene_size": 24,
            "echo": True,
            "calm": True,
        },
    )
    stages = {"predictor": predictor, "meter": meter, "generator": generator}
    return ConfigDict(stages | {"lifter": lifter_config(smoke=False)}).lock()
