"""The shipped weights: what a small dataset lacks is borrowed from a backbone and from guides.

    launch/base.sh panoramas/ run/

That builds the dataset, trains both stages and builds the bank of guides. docs/model-card.md has
the time that it takes and the scores to expect. All of `model` is stored with the weights.
"""

from ml_collections import ConfigDict

from everlight_jax.configs.common import loop_config
from everlight_jax.configs.lifter import lifter_config


def get_config() -> ConfigDict:
    stages = {"predictor": _predictor(), "generator": _generator()}
    return ConfigDict(stages | {"lifter": lifter_config(smoke=False)}).lock()


def _predictor() -> ConfigDict:
    weights = {"exposure": 1.0, "color": 1.0, "shading": 1.0, "ambient": 1.0}
    weights |= {"light_places": 0.5, "light_amount": 0.3, "outdoor": 0.3}
    weights |= {"sun_presence": 0.5, "side": 3.0, "sun_elevation": 1.0, "sun_flux": 0.3}
    weights |= {"sun_in_view": 1.0, "clipped_off": 0.5}
    weights |= {"fov": 2.0, "pitch": 0.06, "roll": 0.1, "perspective": 10.0}
    augment = {"stretch": 0.2, "saturation": 0.2, "tint": 0.06, "develop": 0.4, "retouch": 0.04}
    augment |= {"defocus": 0.05, "long_lens": 0.1, "at_light": 0.1}
    augment |= {"props": 0.1, "staged": 0.06, "close_up": 0.16}
    return loop_config(
        steps=4_000,
        batch_size=64,
        ema_half_life=10_000.0,
        save_every=500,
        validate_every=500,
        validation_batches=8,
        learning_rate=2e-3,
        weight_decay=0.1,
        weights=weights,
        fine_tuning={
            "fixed": ("reader",),  # So the camera stays as it was.
            "steps": 100,
            "batch_size": 32,
            "ramp_steps": 10,
            "validate_every": 25,
            "cache": {"views": 256, "macro_views": 0, "jpeg_views": 0},
        },
        lifted_weight=0.25,
        augment=augment,
        macro_augment={"macro": True, "tint": 0.06, "develop": 0.4, "defocus": 0.15},
        jpeg_augment={"jpeg": True, "stretch": 0.2, "tint": 0.06, "develop": 0.2, "at_light": 0.15},
        calibration_views=6_144,
        folds=0,  # To cross-validate, the training locations are dealt into so many folds,
        fold=0,  # and this one is held out.
        cache={
            "views": 16_384,  # Each takes 215 KB.
            "macro_views": 768,  # With `macro_augment`: a subject that fills the frame.
            "jpeg_views": 1_280,  # With `jpeg_augment`.
            "views_per_panorama": 8,
            "lifted_rounds": (2, 5),  # Lifted panoramas are visited in 2 of 5 rounds.
            "folder": "",  # The workdir, unless runs are to share the cache.
        },
        model={
            "kind": "base",
            "repository": "facebook/dinov2-base",
            "revision": "f9e44c814b77203eaa57a6bdbbd535f21ede1415",
            "extractor": {
                "width": 768,
                "blocks": (6, 7, 8, 9, 10),
                "token_block": 8,
                "grid": 14,
                "softness": 0.6,
                "headroom": 20.0,
                "clipped": 0.97,
            },
            "network": {
                "components": 768,
                "width": 96,
                "dropout": 0.3,
                "amount_noise": 8e-4,
                "shape_noise": 3e-4,
                "kind_noise": 1e-3,
                "direction_noise": 3e-4,
                "reader_width": 64,
                "reader_blocks": 2,
                "reader_dropout": 0.1,
            },
            "mirror_average": False,
            "sun": {"chance": 0.7, "lowest_deg": 1.0, "margin_deg": 3.0, "doubt_sigma": 0.5},
            "view": {
                "height": 256,
                "clipped": 0.985,
                "dimmest_white": 0.8,
                "plate_white": 6.0,
                "narrowest": 0.004,
            },
            "ranking": {
                "count": 16,
                "place": 1.0,
                "popularity": 0.5,
                "outdoor": 0.3,
                "structure": 0.1,
                "lone_structure": 2.0,
                "color": 0.1,
                "profile": 0.15,
                "lamps": 0.2,
                "sunny": 0.1,
                "sun_place": 0.15,
                "sky": 0.2,
            },
            "lamps": {
                "height": 64,
                "reach": 0.55,
                "unclaimed": 0.05,
                "widest": 0.22,
                "bulb": 0.03,
                "faintest": 0.015,
            },
            "fit": {"max_lights": 6, "max_sigma": 0.25, "saddle": 0.9, "steps": 8},
            "spill": {"share": 0.012, "narrowing": 0.75, "rounds": 6, "narrowest": 0.02}
            | {"steer": True, "height": 64},
        },
    )


def _generator() -> ConfigDict:
    return loop_config(
        steps=3_000,
        batch_size=16,
        panorama_height=64,
        ema_half_life=2_000.0,
        save_every=500,
        validate_every=500,
        validation_batches=8,
        learning_rate=1.5e-2,
        weight_decay=0.0,
        weights={"border": 0.5, "relighting": 1.0, "roughness": 1.0},
        ambient_error=0.25,
        border_exponent=40.0,
        augment={
            "stretch": 0.25,
            "saturation": 0.2,
            "tint": 0.1,
            "long_lens": 0.1,
            "at_light": 0.1,
        },
        model={
            "kind": "base",
            "network": {
                "height": 32,
                "channels": (16, 32, 48, 48),
                "light_channels": (8, 16, 16),
                "code_size": 64,
                "light_code_size": 128,
                "light_blurs": (0.1, 0.3, 0.7),
                "light_encoder": True,
            },
            "evening_exponent": 6.0,
            "border": {"height": 256, "reach_deg": 9.0, "reach_share": 0.35, "brightest": 3.0},
            "matching": {
                "rounds": 4,
                "stiffness": 0.03,
                "hue_stiffness": 0.08,
                "onset_deg": 20.0,
                "continued_deg": 45.0,
            },
        },
    )
