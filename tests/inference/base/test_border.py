import jax
import numpy as np
import pytest

from everlight_jax.geometry.camera import Camera
from everlight_jax.geometry.warp import photo_to_panorama
from everlight_jax.inference.base.border import Border, reflect

BORDER = Border(height=180, reach_deg=9.0, reach_share=0.35, brightest=3.0)


@jax.jit
def reflected(photo, camera):
    return reflect(photo_to_panorama(photo, camera, 180), camera, BORDER)


@pytest.mark.parametrize("bars", [0, 16])
def test_the_photo_is_mirrored_in_what_was_observed_and_fades(bars):
    """A texel is a degree, and the photo brightens to the right."""
    photo = np.ones((128, 128, 4), np.float32)
    photo[..., :3] = np.linspace(0, 1, 128)[:, None]
    photo[:, 128 - bars :] = 0
    color, weight, distance, _ = (each[90, 180:, 0] for each in reflected(photo, Camera(60.0)))
    edge = round(np.degrees(np.arctan(np.tan(np.radians(30)) * (1 - bars / 64))))
    np.testing.assert_allclose(color[edge + 3], color[edge - 5], atol=0.03)
    np.testing.assert_allclose(distance[edge + 5], 5.5, atol=1)
    assert weight[edge] > 0.85 > weight[edge + 4] > 0 == weight[edge + 10 :].max()
