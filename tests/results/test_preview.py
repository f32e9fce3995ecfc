import numpy as np
import pytest
from PIL import ImageColor

from everlight_jax.lights.gaussians import Lights
from everlight_jax.render import showcase
from everlight_jax.results import preview
from everlight_jax.results.preview import draw_preview
from tests.scenes import texel_directions

HEIGHT = 512
MAP = np.s_[36:356, 456:1096]
SPHERES = np.s_[392:712, 16:1096]


def sunlit(row, column):
    envmap = np.full((HEIGHT, 2 * HEIGHT, 3), 0.1, np.float32)
    envmap[row, column] = 1e5
    direction = texel_directions(HEIGHT)[row, column][None]
    return envmap, Lights(direction, np.array([0.01]), np.ones((1, 3)))


def is_marker(page):
    return np.abs(page.astype(int) - ImageColor.getrgb(preview.MARKER)).max(axis=-1) < 12


def test_a_light_is_ringed_where_the_map_shows_it():
    page = np.asarray(draw_preview(*sunlit(160, 800), np.ones((30, 40, 3))))
    rows, columns = np.nonzero(is_marker(page[MAP]))
    # The number sits above and to the right, so the ring's other two sides locate it.
    assert abs(columns.min() + 9 - 800 * 640 / 1024) <= 2
    assert abs(rows.max() - 9 - 160 * 320 / 512) <= 2


def test_empty_slots_are_not_marked():
    envmap, lights = sunlit(160, 800)
    page = draw_preview(envmap, lights.replace(color=np.zeros((1, 3))))
    assert not is_marker(np.asarray(page)).any()


@pytest.mark.parametrize("column, side", [(768, -1), (256, 1)])
def test_a_sun_casts_a_crisp_shadow_away_from_itself(column, side):
    page = np.asarray(draw_preview(*sunlit(128, column), np.ones((30, 40, 3))))[SPHERES]
    # The row through the points of contact. Under a sun 45° up, a shadow ends 1 + √2 radii out.
    radius, outer = showcase.BALL / 2, 540 + side * 300
    line = page[round(136 + radius * np.cos(np.radians(30))), :, 1].astype(int)
    edge = round(outer + side * (1 + np.sqrt(2)) * radius)
    assert line[edge + 4 * side] > 2 * line[edge - 4 * side]


@pytest.mark.parametrize("shape", [(1, 1, 3), (2048, 3, 4), (3, 2048, 3)])
def test_a_photo_of_any_shape_is_shown_in_its_own_colour(shape):
    page = np.asarray(draw_preview(*sunlit(128, 0), np.full(shape, 0.2159, np.float32)))
    assert (page[36:356, 16:440] == 128).all(axis=-1).any()


def test_a_map_without_a_photo_looks_the_same_at_any_scale():
    envmap, lights = sunlit(100, 100)
    pages = [np.asarray(draw_preview(envmap * scale, lights)).astype(int) for scale in (1, 1000)]
    for panel in (MAP, SPHERES):
        assert np.abs(pages[0][panel] - pages[1][panel]).max() <= 1


def test_a_black_map_is_drawn_black():
    page = np.asarray(draw_preview(np.zeros((HEIGHT, 2 * HEIGHT, 3), np.float32), Lights.of()))
    assert page[MAP].max() == page[SPHERES].max() == 0
