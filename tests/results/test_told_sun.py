"""What is known of the sun, through the shipped weights."""

import dataclasses

import pytest

import everlight_jax
from everlight_jax.io.photos import read_photo
from tests.io.images import picture


def test_a_told_sun_stands_at_the_exif_elevation_also_under_a_later_camera(tmp_path):
    model = everlight_jax.load()
    photo = dataclasses.replace(read_photo(picture()), sun_elevation_deg=37.0)
    result = model.estimate(photo, 50, -30, 0, sun="yes")
    again = model.open(result.save(tmp_path / "result")).with_camera(fov_deg=45)
    for each in (result, again):
        assert each.lights.listed()[each.sun].elevation_deg == pytest.approx(37, abs=0.01)
    assert again.with_sun(False).sun is None
    assert model.estimate(photo, 50, -30, 0, sun="no").sun is None
