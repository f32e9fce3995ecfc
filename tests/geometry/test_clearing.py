import numpy as np
import pytest

from everlight_jax.geometry.camera import Camera
from everlight_jax.geometry.clearing import clear_placement
from everlight_jax.geometry.ground import default_placement, layout

CAMERA = Camera(60.0, -15.0, 0.0, 1.5)


@pytest.mark.parametrize("subject", [(0.35, 0.65), (0.1, 0.55), (0.45, 0.9)])
def test_the_balls_stand_on_the_ground_beside_a_plain_subject(subject):
    photo = np.random.default_rng(0).uniform([0, 0.1, 0], [0.2, 0.5, 0.1], (400, 600, 3))
    photo[100:385, int(600 * subject[0]) : int(600 * subject[1])] = 0.01
    balls = layout(CAMERA, clear_placement(CAMERA, photo))
    u, _, inside = CAMERA.project(balls.centres - balls.eye)
    assert balls.on_ground and inside.all()
    assert ((u < subject[0]) | (u > subject[1])).all()


@pytest.mark.parametrize(("shape", "pitch"), [((1, 1), -15), ((3, 900), -15), ((80, 120), 60)])
def test_a_plain_photo_or_one_without_ground_keeps_the_usual_place(shape, pitch):
    camera = CAMERA._replace(pitch_deg=pitch)
    assert clear_placement(camera, np.full((*shape, 4), 0.3)) == default_placement(camera)
