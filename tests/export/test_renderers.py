"""Exports, opened and rendered by Blender, Mitsuba and three.js themselves."""

import subprocess
import sys

import numpy as np
import pytest

from everlight_jax.export import Options, export
from everlight_jax.geometry.ground import Placement, layout
from everlight_jax.io.photos import read_photo
from everlight_jax.lights.gaussians import Lights
from tests.export.renderers import AHEAD, RENDERERS, RIGHT, UP
from tests.export.shots import CAMERA, COLUMNS, GRID, ROWS, direction_error, irradiance, shot

EMPTY, EMPTY_WITH_LAMPS = Options(spheres=False), Options(spheres=False, lamps=True)
NORMALS = np.array([[0, 1, 0], [1, 0, 0], [0, 0, 1], [-0.6, 0, -0.8]])
every_target = pytest.mark.parametrize("target", RENDERERS)


@every_target
def test_a_direction_coded_map_agrees_ahead_right_and_up(target, tmp_path):
    export(shot(0.3 + 0.25 * GRID), target, tmp_path, EMPTY)
    turns = [AHEAD, RIGHT, UP]
    assert direction_error(RENDERERS[target]().views(tmp_path, turns), turns) < 1


@every_target
def test_the_background_is_the_photo(target, tmp_path):
    coarse = np.random.default_rng(0).integers(20, 236, (ROWS // 12, COLUMNS // 12, 3), np.uint8)
    scene = shot(0.5, photo=coarse.repeat(12, axis=0).repeat(12, axis=1))
    export(scene, target, tmp_path, EMPTY)
    error = np.abs(_final_picture(target, tmp_path) - scene.photo.rgba[..., :3])
    # Renderers filter the edges between patches. Half a pixel of shift would still fail.
    assert error.reshape(4, 12, 6, 12, 3)[:, 1:-1, :, 1:-1].max() < 0.01
    assert error.mean() < 0.012


@every_target
def test_the_ground_catches_shadows_away_from_the_sun(target, tmp_path):
    sun = Lights.of().add(90, 25, 0.01, strength=4)
    photo = np.full((ROWS, COLUMNS, 3), 188, np.uint8)
    export(
        shot(0.3, sun, photo, CAMERA._replace(roll_deg=0), Placement(0.5, 0.82)), target, tmp_path
    )
    picture = _final_picture(target, tmp_path).mean(axis=-1)
    # The spheres lie between columns 24 and 48, and the photo is 0.5 everywhere.
    assert picture[36:42, 16:24].min() < 0.3
    assert picture[30:, 54:].min() > 0.42
    np.testing.assert_allclose(picture[:16], 0.5, atol=0.03)


@every_target
def test_the_chrome_ball_reflects_the_plate_under_it(target, tmp_path):
    """The map is grey all over, and the ground is red to the ball's left and blue to its right."""
    camera, placement = CAMERA._replace(roll_deg=0), Placement(0.25, 0.6, size=0.2)
    balls = layout(camera, placement)
    offsets = np.array([[0, -1, 0], [-0.45, -0.75, 0.48], [0.45, -0.75, 0.48]])
    u, v, _ = camera.project(balls.centres[2] + balls.radius * offsets - balls.eye)
    columns, rows = np.int32(u * COLUMNS), np.int32(v * ROWS)
    photo = np.full((ROWS, COLUMNS, 3), 20, np.uint8)
    photo[:, : columns[0], 0] = photo[:, columns[0] :, 2] = 170
    export(shot(0.6, None, photo, camera, placement), target, tmp_path)
    picture = _final_picture(target, tmp_path)
    left, right = picture[rows[1:] - 1, columns[1:]]
    assert left[0] > 2 * left[2] and right[2] > 2 * right[0]
    # It is darker than the photo there, since the ball shades it.
    assert 0.03 < left[0] < 0.33 and 0.03 < right[2] < 0.33


@pytest.mark.parametrize("target", ["blender", "mitsuba"])
def test_lamps_and_residual_light_planes_as_the_whole_map_does(target, tmp_path):
    lights = (
        Lights.of()
        .add(50, 35, 0.012, kelvin=5000, strength=3)
        .add(0, 90, 0.005, strength=1)
        .add(180, 2, 0.09, strength=1)
        .add(-100, 8, 0.45, kelvin=9000, strength=4)
    )
    scene = shot(0.12 + 0.08 * GRID, lights)
    lit = {}
    for name, options in ("map", EMPTY), ("lamps", EMPTY_WITH_LAMPS):
        export(scene, target, tmp_path / name, options)
        lit[name] = np.pi * RENDERERS[target]().planes(tmp_path / name, NORMALS)
    print(f"{target}: {np.abs(lit['lamps'] / lit['map'] - 1).max():.1%}")
    np.testing.assert_allclose(lit["map"], irradiance(scene.envmap, NORMALS), rtol=0.02)
    np.testing.assert_allclose(lit["lamps"], lit["map"], rtol=0.03)


@pytest.mark.parametrize(
    "options", [EMPTY_WITH_LAMPS, Options(format="hdr", spheres=False)], ids=["lamps", "hdr map"]
)
def test_three_js_takes_a_sun_beyond_half_floats(options, tmp_path):
    scene = shot(0.1, Lights.of().add(90, 40, 0.01, strength=200))
    assert scene.envmap.max() > 65504
    export(scene, "threejs", tmp_path, options)
    lit = np.pi * RENDERERS["threejs"]().planes(tmp_path, scene.lights.direction)
    np.testing.assert_allclose(lit, 200, rtol=0.05)


def _final_picture(target, folder):
    if target != "mitsuba":
        return RENDERERS[target]().views(folder, [AHEAD])[0]
    subprocess.run([sys.executable, folder / "render.py"], check=True, timeout=300)
    return read_photo(folder / "render.png").rgba[..., :3]
