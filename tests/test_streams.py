"""`Model.stream`, lights alone, and what goes to the device."""

import io
import itertools
from types import SimpleNamespace

import jax
import numpy as np
import pytest
from PIL import Image

import everlight_jax
from everlight_jax import EverLightError, UsageError
from everlight_jax.io.photos import read_photo
from everlight_jax.runtime import upload
from everlight_jax.runtime.programs import Programs
from tests.io.images import picture


@pytest.fixture(scope="module")
def model(smoke_weights):
    return everlight_jax.load(smoke_weights)


def test_every_kind_of_source_gives_the_same_and_a_bad_one_costs_only_itself(model, tmp_path):
    path, expected = tmp_path / "a.png", model.estimate(picture())
    Image.fromarray(picture()).save(path)

    def photos():
        yield from (path, b"no photo", path.read_bytes(), tmp_path / "absent.jpg", np.zeros(3))
        with path.open("rb") as file:
            yield file
        yield from (file, io.BytesIO(path.read_bytes()), Image.open(path), None)

    items = list(model.stream(photos()))
    assert [i for i, item in enumerate(items) if isinstance(item, EverLightError)] == [
        1,
        3,
        4,
        6,
        9,
    ]
    for index in (0, 2, 5, 7, 8):
        np.testing.assert_array_equal(items[index].envmap, expected.envmap)
    assert "absent.jpg" in str(items[3])


def test_an_endless_source_that_refills_one_array_is_read_lazily_and_in_order(model):
    frame, counter = np.zeros((8, 8, 3), np.uint8), itertools.count()

    def frames():
        for number in counter:
            frame[:] = number
            yield frame

    stream = model.stream(frames())
    shown = [result.photo.values[0, 0, 0] for result in itertools.islice(stream, 3)]
    stream.close()
    assert shown == [0, 1, 2] and next(counter) < 3 + 36


def test_a_source_that_fails_first_gives_what_it_had(model):
    def photos():
        yield from (picture(), picture())
        raise OSError("unplugged")

    stream = model.stream(photos(), lights_only=True)
    assert next(stream).camera == next(stream).camera
    with pytest.raises(OSError, match="unplugged"):
        next(stream)


@pytest.mark.parametrize("photos", ["a.jpg", b"bytes", picture(), io.BytesIO()])
def test_one_photo_is_no_stream(model, photos):
    with pytest.raises(UsageError, match="call estimate"):
        model.stream(photos)


def test_lights_alone_are_those_of_the_whole_estimate_without_the_generator(model, monkeypatch):
    whole = model.estimate(picture(), fov_deg=80)
    monkeypatch.delattr(Programs, "synthesize")
    (alone,) = model.stream([picture()], lights_only=True, fov_deg=80)
    assert (alone.lights.listed(), alone.camera) == (whole.lights.listed(), whole.camera)
    assert alone.harmonics().shape == (9, 3)
    np.testing.assert_array_equal(
        alone.harmonics(), model.estimate_lights(picture(), 80).harmonics()
    )


@pytest.mark.parametrize("shape", [(480, 640, 3), (700, 33, 4)])
def test_the_device_resizes_codes_as_the_host_would(shape, monkeypatch):
    photo = read_photo(np.random.default_rng(0).integers(0, 256, shape, np.uint8))
    sent = []
    monkeypatch.setattr(jax, "device_put", lambda array, _: sent.append(array) or array)
    upload.Upload(photo, SimpleNamespace(platform="gpu"))
    (canvas,) = sent
    assert canvas.dtype == np.uint8 and (shape[2] == 4 or canvas.nbytes < 1.5e6)
    square = upload._unpack(jax.devices()[0], 512, canvas, np.int32(shape[:2]))
    np.testing.assert_allclose(square, photo.resized(512, 512), atol=1e-5)
