"""The wheel, installed outside the checkout, does the main job with the shipped weights."""

import os
import shutil
import subprocess
import sys
import zipfile
from pathlib import Path

import numpy as np
import skimage.data

from everlight_jax.io.hdr import read_hdr

ROOT = Path(__file__).parents[1]


def test_the_wheel_holds_one_package_and_runs_the_main_job(tmp_path):
    source, site = tmp_path / "source", tmp_path / "site"
    for folder in ("everlight_jax", "configs", "tfds_builders"):
        shutil.copytree(ROOT / folder, source / folder)
    for name in ("pyproject.toml", "setup.py", "README.md"):
        shutil.copy(ROOT / name, source)
    build = [sys.executable, "-m", "pip", "wheel", "--no-deps", "--quiet", "-w", tmp_path, source]
    subprocess.run(build, check=True)
    with zipfile.ZipFile(next(tmp_path.glob("*.whl"))) as wheel:
        wheel.extractall(site)
    assert [path.name for path in site.iterdir() if path.suffix != ".dist-info"] == [
        "everlight_jax"
    ]
    for path in (source / "everlight_jax").rglob("*.*"):
        assert "__pycache__" in path.parts or (site / path.relative_to(source)).is_file()
    assert (site / "everlight_jax/configs/base.py").is_file()
    assert (site / "everlight_jax/tfds_builders/folder.py").is_file()

    photo = Path(skimage.data.data_dir, "rocket.jpg")
    command = [sys.executable, "-m", "everlight_jax", "estimate", photo, "--out", "out"]
    subprocess.run(command, check=True, cwd=tmp_path, env=os.environ | {"PYTHONPATH": str(site)})
    envmap = read_hdr(tmp_path / "out/rocket/envmap.exr")
    assert envmap.shape == (512, 1024, 3)
    assert np.isfinite(envmap).all()
    assert envmap.max() > 1
