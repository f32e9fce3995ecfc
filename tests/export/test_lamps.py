import numpy as np
import pytest

from everlight_jax.export.folder import RENDERERS
from everlight_jax.export.mitsuba import rows_on_edges
from everlight_jax.lights.gaussians import Lights
from tests.export.shots import GRID, irradiance, shot

NORMALS = GRID[4::12, 3::12].reshape(-1, 3)


@pytest.mark.parametrize("target", ["blender", "mitsuba"])
@pytest.mark.parametrize("sigma", [0.015, 0.05, 0.12, 0.2, 0.5, 1.0, 5.0])
def test_a_cluster_lights_every_plane_like_its_lobe(target, sigma):
    lights = Lights.of().add(40, 20, sigma, (3, 2, 1), strength=2)
    (cluster,) = RENDERERS[target].lamps(lights)
    exact = irradiance(shot(0, lights).envmap, NORMALS)
    lit = np.maximum(NORMALS @ cluster.directions.T, 0).sum(axis=1)[:, None] * cluster.irradiance
    assert np.abs(lit - exact).max() < 0.035 * exact.max()


def test_a_sun_is_one_lamp_and_an_empty_slot_none():
    lights = Lights.of().add(40, 20, 0.01, (1000, 800, 600)).add(0, 0, 0.1, (0, 0, 0))
    for target in RENDERERS:
        (cluster,) = RENDERERS[target].lamps(lights)
        np.testing.assert_allclose(cluster.directions, lights.direction[:1], atol=1e-6)
        np.testing.assert_allclose(cluster.irradiance, lights.flux[0], rtol=1e-3)
        assert cluster.diameter == pytest.approx(0.04)


def test_a_uniform_map_stays_uniform_on_mitsubas_grid():
    np.testing.assert_allclose(rows_on_edges(np.full((2048, 2, 3), 2, np.float32)), 2, rtol=1e-6)
