"""The shipped weights: the paper's modules, with what a small dataset and two CPU cores need.

    everlight dataset build panoramas/ --out data/ --height 512
    everlight train predictor --config base --data data/ --workdir run/
    everlight train generator --config base --data data/ --workdir run/

Each stage takes about an hour of one core. docs/model-card.md has the scores to expect.
With a GPU, use `base_gpu`.
"""

from ml_collections import ConfigDict

from everlight_jax.configs.common import loop_config
from everlight_jax.configs.lifter import lifter_config


def get_config() -> ConfigDict:
    scenes = {"stretch": 0.25, "saturation": 0.25, "props": 0.0, "staged": 0.0}
    weights = {"ambient": 1.0, "radiance": 2.0, "light_places": 0.5}
    weights |= {"sun_presence": 0.2, "sun_place": 0.3, "sun_flux": 0.2}
    weights |= {"fov": 0.02, "pitch": 0.05, "roll": 0.1, "perspective": 8.0}
    predictor = loop_config(
        steps=1_500,
        batch_size=16,
        panorama_height=512,
        log_every=25,
        save_every=100,
        validate_every=300,
        validation_batches=8,
        learning_rate=6e-4,
        weight_decay=0.1,
        blur_exponents=(1, 10, 80),
        weights=weights,
        augment=scenes | {"tint": 0.08, "develop": 0.5},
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
    generator = loop_config(
        steps=2_400,
        batch_size=4,
        views_per_panorama=4,
        panorama_height=128,
        ema_half_life=600.0,
        log_every=20,
        save_every=200,
        validate_every=200,
        validation_batches=1,
        learning_rate=2e-3,
        light_jitter=1.0,
        augment=scenes | {"tint": 0.12, "develop": 0.0},
        discriminator={
            "kind": "projected",
            "channels": (64,),
            "learning_rate": 4e-4,
            "weights": {"pixels": 12.0, "features": 4.0, "border": 3.0},
        },
        model={
            "height": 64,
            "channels": (24, 48, 64, 96, 128),
            "light_channels": (4, 8, 16, 16, 32),
            "code_size": 128,
            "light_code_size": 64,
            "latent_size": 128,
            "mapper_layers": 2,
            "dropout": 0.5,
            "light_encoder": True,
            "patch": 1,
            "light_blurs": (0.0, 0.12, 0.4),
            "spatial_inputs": True,
            "scene_size": 24,
            "echo": True,
        },
    )
    stages = {"predictor": predictor, "generator": generator, "lifter": lifter_config(smoke=False)}
    return ConfigDict(stages).lock()
