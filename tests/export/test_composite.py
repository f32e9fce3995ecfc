"""What Blender delivers: the composite and its passes, in each colour configuration."""

import os

import numpy as np
import OpenImageIO
import PyOpenColorIO
import pytest
from PIL import Image
from scipy.ndimage import binary_dilation

from everlight_jax.export import Options, export
from everlight_jax.geometry.ground import Placement, layout
from everlight_jax.io.colors import linearize
from everlight_jax.lights.gaussians import Lights
from tests.export.renderers import Blender, blender_version
from tests.export.shots import CAMERA, COLUMNS, ROWS, shot

# Noise shows any filtering or shift, and an odd size any rounding of the centre.
PLATE = np.random.default_rng(0).integers(0, 256, (101, 151, 3), np.uint8)
VIEW, PLACE = CAMERA._replace(pitch_deg=-12.0), Placement(0.5, 0.85)
ACES = os.environ.get("ACES_CONFIG", "cg-config-v1.0.0_aces-v1.3_ocio-v2.1")


def deliver(folder, colorspace="rec709", **request):
    sun = Lights.of().add(-130, 45, 0.01, kelvin=2800, strength=6)
    scene = shot([0.1, 0.2, 0.4], sun, np.zeros((ROWS, COLUMNS, 3), np.uint8), VIEW, PLACE)
    Image.fromarray(PLATE).save(folder / "plate.png")
    options = Options(lamps=True, colorspace=colorspace)
    export(scene, "blender", folder / "scene", options, plate=folder / "plate.png")
    render = Blender().deliver(folder / "scene", **request)
    passes = (next(render.glob(f"{name}_*.exr")) for name in ("objects", "shadow"))
    objects, shadow = (OpenImageIO.ImageBuf(str(path)).get_pixels() for path in passes)
    return np.asarray(Image.open(next(render.glob("composite_*.png")))), objects, shadow[..., :3]


@pytest.fixture(scope="module")
def delivered(tmp_path_factory):
    return deliver(tmp_path_factory.mktemp("delivered"))


def near_the_balls(radii):
    """By geometry, so that a render cannot excuse its own errors."""
    balls, rays = layout(VIEW, PLACE), np.asarray(VIEW.rays(*PLATE.shape[:2]))
    misses = np.linalg.norm(np.cross(rays[..., None, :], balls.centres - balls.eye), axis=-1)
    return misses < radii * balls.radius


def psnr_away_from_the_balls(composite):
    away = ~near_the_balls(4).any(axis=-1)
    error = np.mean((composite[away] - PLATE[away].astype(float)) ** 2)
    print(f"{10 * np.log10(255**2 / max(error, 1e-9)):.1f} dB over {away.mean():.0%} of the frame")
    return 10 * np.log10(255**2 / max(error, 1e-9))


def test_away_from_the_objects_the_composite_is_the_plate(delivered):
    assert delivered[0].shape == PLATE.shape
    assert psnr_away_from_the_balls(delivered[0]) > 45


def test_the_passes_rebuild_the_composite(delivered):
    composite, objects, shadow = delivered
    alpha = objects[..., 3:]
    assert alpha[near_the_balls(0.7).any(axis=-1)].min() > 0.99
    assert alpha[~binary_dilation(near_the_balls(1).any(axis=-1), iterations=3)].max() < 0.01
    assert shadow[alpha[..., 0] == 0].min() < 0.3
    rebuilt = objects[..., :3] + (1 - alpha) * linearize(PLATE) * shadow
    np.testing.assert_allclose(rebuilt.clip(0, 1), linearize(composite), atol=0.01)


@pytest.mark.parametrize(
    ("setup", "colorspace"),
    [("aces", "rec709"), ("aces, tone-mapped only", "acescg"), ("acescg file", "rec709")],
)
def test_aces_changes_neither_the_plate_nor_the_light(setup, colorspace, delivered, tmp_path):
    if setup == "acescg file":
        if blender_version() < 5:
            pytest.skip("Files have a working space from Blender 5")
        request = {"working_space": "ACEScg"}
    else:
        config = PyOpenColorIO.Config.CreateFromBuiltinConfig(ACES)
        if setup != "aces":
            config.removeDisplayView("sRGB - Display", "Un-tone-mapped")
        request = {"ocio": tmp_path / "config.ocio"}
        request["ocio"].write_text(config.serialize())
    composite = deliver(tmp_path, colorspace, **request)[0]
    assert psnr_away_from_the_balls(composite) > 45
    grey = near_the_balls(0.8)[..., 0]
    seen, expected = (linearize(each)[grey].mean(axis=0) for each in (composite, delivered[0]))
    print(f"grey ball: {np.abs(seen / expected - 1).max():.1%} apart")
    np.testing.assert_allclose(seen, expected, rtol=0.03)


def test_a_draft_at_half_size_shows_the_whole_plate(tmp_path):
    photo = np.full((ROWS, COLUMNS, 3), 60, np.uint8)
    photo[:, :8] = photo[-8:] = 200
    export(shot(2.0, None, photo), "blender", tmp_path, Options(spheres=False))
    draft = Image.open(next(Blender().deliver(tmp_path, percentage=50).glob("composite_*")))
    np.testing.assert_allclose(draft, photo[::2, ::2], atol=2)


@pytest.mark.parametrize("dtype", ["uint16", "float32"])
def test_a_deep_plate_gives_a_composite_of_sixteen_bits(dtype, tmp_path):
    levels = np.random.default_rng(0).integers(0, 2**16, (ROWS, COLUMNS, 3), np.uint16)
    photo = levels if dtype == "uint16" else linearize(levels)
    export(shot(2.0, None, photo), "blender", tmp_path, Options(spheres=False))
    composite = OpenImageIO.ImageBuf(str(next(Blender().deliver(tmp_path).glob("composite_*"))))
    np.testing.assert_allclose(composite.get_pixels("uint16"), levels, atol=32)
