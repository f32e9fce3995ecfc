"""Packages `configs/` and `tfds_builders/` under `everlight_jax`; the rest is in pyproject.toml."""

from setuptools import find_packages, setup

MOUNTED = {"everlight_jax.configs": "configs", "everlight_jax.tfds_builders": "tfds_builders"}

setup(
    packages=[*find_packages(include=["everlight_jax*"]), *MOUNTED],
    package_dir={"everlight_jax": "everlight_jax", **MOUNTED},
    package_data={
        "": ["*.safetensors", "*.html", "*.css", "*.csv", "*.js", "*.xml", "*.tmpl", "static/*"]
    },
)
