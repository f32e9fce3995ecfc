import dataclasses
import itertools
import json

import jax
import numpy as np
import pytest

from everlight_jax.errors import UsageError
from everlight_jax.geometry.camera import Camera
from everlight_jax.geometry.ground import (
    Placement,
    aim_by_shadow,
    default_placement,
    height_from_length,
    layout,
)

CAMERA = Camera(70.0, -22.0, 7.0, 1.5)
_project = jax.jit(Camera.project)


def seen(camera, point, height=1.6):
    u, v, inside = _project(camera, np.float32(point) - np.float32([0, height, 0]))
    assert inside
    return float(u), float(v)


def test_the_middle_ball_stands_on_the_placed_point_at_any_scale():
    for height in 0.3, 12:
        balls = layout(CAMERA, Placement(0.3, 0.7, height))
        np.testing.assert_allclose(balls.centres[:, 1], balls.radius)
        contact = balls.centres[1] * [1, 0, 1]
        np.testing.assert_allclose(seen(CAMERA, contact, height), (0.3, 0.7), atol=1e-5)


@pytest.mark.parametrize("pitch", [-90, -50, -10, 0, 3, 12, 40, 90])
def test_the_default_is_in_view_and_on_any_ground_that_shows(pitch):
    for fov, roll, aspect in itertools.product([12.0, 60.0, 115.0], [0.0, -15.0, 180.0], [0.56, 2]):
        camera = Camera(fov, float(pitch), roll, float(aspect))
        balls = layout(camera)
        for centre, offset in itertools.product(balls.centres, [*np.eye(3), *-np.eye(3)]):
            seen(camera, centre + balls.radius * offset)
        assert balls.foot[1] >= 0
        bottom = np.degrees(np.arctan(0.4 * 2 * np.tan(np.radians(fov / 2)) / aspect))
        assert balls.on_ground or pitch > bottom


@pytest.mark.parametrize(("azimuth", "elevation"), [(36, 30), (-120, 55), (170, 20), (0, 89)])
def test_a_shadow_aims_its_light_within_a_degree_from_whole_pixels(azimuth, elevation):
    foot, height = np.array([0.3, 0, -3.5]), 1.0
    a, e = np.radians([azimuth, elevation])
    light = np.array([np.cos(e) * np.sin(a), np.sin(e), -np.cos(e) * np.cos(a)])
    tip = foot + [0, height, 0]
    points = [seen(CAMERA, at) for at in (foot, tip, tip - light * height / light[1])]
    clicks = np.round(np.multiply(points, [1200, 800])) / [1200, 800]
    a, e = np.radians(aim_by_shadow(CAMERA, *clicks))
    found = np.cos(e) * np.sin(a), np.sin(e), -np.cos(e) * np.cos(a)
    assert np.degrees(np.arccos(min(light @ found, 1))) < 1


@pytest.mark.parametrize(
    ("points", "message"),
    [
        (((0.5, 0.02), (0.5, 0.0), (0.6, 0.8)), "foot is not below the horizon"),
        (((0.5, 0.8), (0.5, 0.5), (0.6, 0.02)), "shadow is not below the horizon"),
        (((0.5, 0.5), (0.5, 0.8), (0.6, 0.8)), "tip is not above the foot"),
        (((0.5, 0.8), (0.5, 0.8), (0.6, 0.8)), "tip is not above the foot"),
        (((0.5, 0.8), (0.8, 0.6), (0.6, 0.8)), "leans"),
        (((640, 700), (0.5, 0.5), (0.6, 0.8)), "foot's x is 640; give a number from 0 to 1"),
        (((0.5, 0.8), (0.5, np.nan), (0.6, 0.8)), "tip's y is nan"),
    ],
)
def test_impossible_points_are_refused(points, message):
    with pytest.raises(UsageError, match=message):
        aim_by_shadow(CAMERA, *points)


def test_one_known_length_gives_the_height():
    start, along, above = (seen(CAMERA, at, 2.5) for at in ([0, 0, -5], [1.2, 0, -6.6], [0, 2, -5]))
    assert height_from_length(CAMERA, start, along, 2) == pytest.approx(2.5, rel=1e-4)
    assert height_from_length(CAMERA, start, above, 2, upright=True) == pytest.approx(2.5, rel=1e-4)
    with pytest.raises(UsageError, match="one point"):
        height_from_length(CAMERA, start, start, 2)


def test_a_placement_survives_json_and_bad_ones_are_refused():
    placement = dataclasses.replace(default_placement(CAMERA), u=np.float32(0.25))
    assert Placement.from_json(json.loads(json.dumps(dataclasses.asdict(placement)))) == placement
    good = {"u": 0.5, "v": 0.5}
    changes = {"v": "1"}, {"u": True}, {"sise": 0.1}, {"camera_height": 0}, {"u": 10**400}
    for bad in [[], {"u": 0.5}, *(good | change for change in changes)]:
        with pytest.raises(UsageError):
            Placement.from_json(bad)
