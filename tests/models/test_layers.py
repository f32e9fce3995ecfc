import jax
import numpy as np
import pytest
from scipy import signal

from everlight_jax.backend import forms_for
from everlight_jax.models import cpu_convolutions, layers
from everlight_jax.models.discriminators import minibatch_deviation
from everlight_jax.models.encoding import decode_radiance, encode_radiance
from everlight_jax.models.fixup import FixupBlock
from everlight_jax.models.layers import activation_type

random = np.random.default_rng(0)
IMAGE = random.normal(size=(1, 4, 8, 2)).astype(np.float32)
KERNEL = random.normal(size=(3, 3, 2, 3)).astype(np.float32)
FILTER = np.outer([1, 3, 3, 1], [1, 3, 3, 1]) / 64


def over_channels(operation):
    """Applies a SciPy operation to three copies of the image side by side."""
    planes = np.tile(IMAGE[0], (1, 3, 1))
    sums = [sum(operation(planes[..., i], KERNEL[..., i, o]) for i in range(2)) for o in range(3)]
    return np.stack(sums, axis=-1)


def test_the_number_type_follows_the_platform_that_code_is_traced_for():
    for platform, expected in (("cpu", "float32"), ("gpu", "bfloat16"), ("tpu", "bfloat16")):
        with forms_for(platform):
            assert activation_type() == expected


def test_upsampling_is_a_transposed_convolution_then_the_filter():
    def operation(plane, kernel):
        sparse = np.kron(plane, [[1, 0], [0, 0]])
        return signal.convolve2d(signal.convolve2d(sparse, kernel), 4 * FILTER)[2:10, 18:34]

    result = jax.jit(layers.upsample_convolve)(IMAGE, KERNEL)[0]
    np.testing.assert_allclose(result, over_channels(operation), atol=1e-5)


def test_downsampling_is_the_filter_then_a_strided_convolution():
    def operation(plane, kernel):
        return signal.correlate2d(signal.convolve2d(plane, FILTER), kernel)[3:7:2, 11:19:2]

    result = jax.jit(layers.downsample_convolve)(IMAGE, KERNEL)[0]
    np.testing.assert_allclose(result, over_channels(operation), atol=1e-5)


def test_modulating_activations_equals_modulating_weights():
    layer, style, noise = layers.ModulatedConv(3), np.float32([[0.5, -2]]), np.zeros((1, 4, 8))
    affine = {"kernel": np.eye(2, dtype=np.float32) * 2**0.5, "bias": np.zeros(2, np.float32)}
    params = {
        "kernel": KERNEL,
        "affine": affine,
        "bias": np.zeros(3),
        "noise_strength": np.zeros(()),
    }
    weights = KERNEL * style[0, :, None]
    weights /= np.sqrt((weights**2).sum((0, 1, 2)))
    expected = layers.leaky_relu(layers.panorama_convolve(IMAGE, weights))
    result = jax.jit(layer.apply)({"params": params}, IMAGE, style, noise)
    np.testing.assert_allclose(result, expected, atol=1e-5)


@pytest.mark.parametrize(
    ("operation", "shift"),
    [
        (lambda x: layers.panorama_convolve(x, KERNEL), 2),
        (lambda x: layers.downsample_convolve(x, KERNEL), 1),
        (lambda x: layers.upsample_convolve(x, KERNEL), 4),
        (layers.upsample, 4),
    ],
)
def test_no_layer_can_see_the_seam(operation, shift):
    operation = jax.jit(operation)
    turned = operation(np.roll(IMAGE, 2, axis=2))
    np.testing.assert_allclose(turned, np.roll(operation(IMAGE), shift, axis=2), atol=1e-5)


@pytest.mark.parametrize(
    ("layer", "shape"),
    [
        (layers.Conv(48), (1, 8, 16, 48)),
        (layers.Conv(48), (2, 32, 16, 48)),
        (layers.Conv(16), (1, 2, 4, 3)),
        (layers.Conv(16, down=True), (1, 4, 8, 3)),
        (layers.Conv(2, size=1, down=True), (2, 8, 16, 3)),
        (layers.ModulatedConv(5, up=True), (2, 4, 8, 3)),
    ],
)
def test_the_forms_for_a_cpu_and_an_accelerator_agree(layer, shape, monkeypatch):
    monkeypatch.setattr(cpu_convolutions, "_MANY_PRODUCTS", 0)
    inputs = [random.normal(size=shape).astype(np.float32)]
    if isinstance(layer, layers.ModulatedConv):
        inputs += [random.normal(size=each).astype(np.float32) for each in ((2, 4), (2, 8, 16))]
    params = jax.jit(layer.init)(jax.random.key(0), *inputs)

    def output_and_gradients(on_cpu):
        def run(*arguments):
            output, pull_back = jax.vjp(layer.apply, *arguments)
            return output, pull_back(jax.numpy.sin(output))

        monkeypatch.setattr(layers, "on_cpu", lambda: on_cpu)
        return jax.tree.leaves(jax.jit(run)(params, *inputs))

    for found, expected in zip(*map(output_and_gradients, (True, False)), strict=True):
        np.testing.assert_allclose(found, expected, atol=2e-5 * np.abs(expected).max())


def test_a_fixup_block_starts_as_the_identity():
    output, _ = jax.jit(FixupBlock(4).init_with_output)(jax.random.key(0), IMAGE)
    np.testing.assert_array_equal(output, IMAGE)


def test_minibatch_deviation_is_taken_within_groups():
    batch = np.float32([0, 0, 0, 0, 1, 1, 5, 5]).reshape(8, 1, 1, 1)
    result = jax.jit(minibatch_deviation)(batch)[:, 0, 0, 1]
    np.testing.assert_allclose(result, [0] * 4 + [2] * 4, atol=1e-3)


def test_the_radiance_encoding_round_trips():
    radiance = np.float32([0, 0.01, 1, 16, 5000])
    np.testing.assert_allclose(decode_radiance(encode_radiance(radiance)), radiance, 1e-4, 1e-6)
