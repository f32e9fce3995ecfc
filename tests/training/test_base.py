"""All of `base` through the real commands, on a tiny random backbone."""

import json

import numpy as np
import pytest
import safetensors.numpy

import everlight_jax
from everlight_jax.cli import main
from everlight_jax.io.backbones import FOLDER_VARIABLE

WIDTH = 64
COMMON = {"batch_size": 8, "validation_batches": 1, "log_every": 15, "ema_half_life": 8.0}
COMMON |= dict.fromkeys(["steps", "save_every", "validate_every"], 30)
PREDICTOR = {
    "cache.views": 64,
    "cache.macro_views": 0,
    "cache.jpeg_views": 0,
    "calibration_views": 64,
    "folds": 2,
    "fold": 1,
}
PREDICTOR |= {f"augment.{name}": 0.0 for name in ("props", "staged", "close_up", "defocus")}
PREDICTOR |= {"model.extractor.width": WIDTH, "model.extractor.blocks": (1,)}
PREDICTOR |= {"model.extractor.token_block": 1, "model.extractor.grid": 4}
PREDICTOR |= {"model.network.components": 8, "model.network.reader_blocks": 0}
GENERATOR = {"model.network.height": 16, "model.network.channels": (8, 8)}
GENERATOR |= {"model.network.light_channels": (4, 4), "panorama_height": 32, "validate_every": 0}


def write_backbone(path):
    """One block, named as transformers names it."""
    linear = {f"attention.attention.{name}": (1, 1) for name in ("query", "key", "value")}
    linear |= {"attention.output.dense": (1, 1), "mlp.fc1": (4, 1), "mlp.fc2": (1, 4)}
    shapes = {f"{name}.weight": (WIDTH * rows, WIDTH * n) for name, (rows, n) in linear.items()}
    shapes |= {f"{name}.bias": WIDTH * rows for name, (rows, _) in linear.items()}
    for n in (1, 2):
        names = f"norm{n}.weight", f"norm{n}.bias", f"layer_scale{n}.lambda1"
        shapes |= dict.fromkeys(names, WIDTH)
    shapes = {f"encoder.layer.0.{name}": shape for name, shape in shapes.items()} | {
        "embeddings.cls_token": (1, 1, WIDTH),
        "embeddings.position_embeddings": (1, 17, WIDTH),
        "embeddings.patch_embeddings.projection.weight": (WIDTH, 3, 14, 14),
        "embeddings.patch_embeddings.projection.bias": WIDTH,
    }
    random = np.random.default_rng(0)
    path.parent.mkdir()
    tensors = {name: np.float32(random.normal(0, 0.2, shape)) for name, shape in shapes.items()}
    safetensors.numpy.save_file(tensors, path)


@pytest.fixture(scope="module")
def run(panorama_folder, tmp_path_factory, unoptimised):
    root = tmp_path_factory.mktemp("base")
    write_backbone(root / "dinov2-base" / "model.safetensors")
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv(FOLDER_VARIABLE, str(root))
        build = ["dataset", "build", str(panorama_folder), "--out", f"{root}/data", "--height=32"]
        assert main(build) == 0
        for stage, settings in (("predictor", PREDICTOR), ("generator", GENERATOR)):
            options = [f"--set={key}={value}" for key, value in (COMMON | settings).items()]
            places = ["--data", f"{root}/data", "--workdir", f"{root}/work"]
            assert main(["train", stage, "--config", "base", *places, *options]) == 0
        (root / "skip.txt").write_bytes("\ufeff# Showy\r\nScene_1.exr \r\n".encode())
        options = ["--weights", f"{root}/work/weights.safetensors", "--without", f"{root}/skip.txt"]
        assert main(["guides", str(panorama_folder), *options, "--out", f"{root}/all.bin"]) == 0
        yield root


@pytest.mark.parametrize("stage", ["predictor", "generator"])
def test_the_loss_falls(run, stage):
    lines = map(json.loads, (run / "work" / stage / "metrics.jsonl").read_text().splitlines())
    losses = [line["loss"] for line in lines if "loss" in line]
    assert losses[-1] < 0.95 * losses[0]


def test_the_weights_estimate_with_each_training_panorama_that_was_not_left_out(run):
    photo = np.random.default_rng(0).random((24, 32, 3))
    result = everlight_jax.load(run / "all.bin").estimate(photo)
    assert np.isfinite(result.envmap).all()
    assert {result.with_seed(n).guide for n in range(3)} == {"scene_0", "scene_2", "scene_3"}


def test_a_misspelt_exclusion_stops_the_bank(run, panorama_folder, capsys):
    (run / "typo.txt").write_text("scene_11\n")
    options = ["--weights", f"{run}/work/weights.safetensors", "--without", f"{run}/typo.txt"]
    assert main(["guides", str(panorama_folder), *options, "--out", f"{run}/none.bin"]) == 1
    assert "scene_11" in capsys.readouterr().err
    assert not (run / "none.bin").exists()
