"""One sphere alone in a map, seen by an orthographic camera: diffuse, rough metal and mirror.

Around the camera's axis the sphere looks the same at every angle, so its transport is a circular
convolution, and is stored as one small matrix for each frequency.
"""

from collections.abc import Callable

import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, ArrayLike, Complex, Float

from everlight_jax.geometry.camera import Camera
from everlight_jax.geometry.resize import resize_map
from everlight_jax.geometry.sampling import sample_image, sample_map
from everlight_jax.geometry.sphere import EXACT, directions, solid_angles
from everlight_jax.render.shadows import dot, lambert

# BRDF × cosine, from the normal and the directions to the camera and to the light, axes first.
Material = Callable[[Array, Array, Array], Array]

BASE_COLOR = 0.8
MATTE_ROUGHNESS, COAT_ROUGHNESS, COAT_REFLECTANCE = 0.327, 0.364, 0.04
# Facing 90° left of the photo's heading and 7.1° down.
THREE_SPHERES_CAMERA = Camera(fov_deg=0.0, pitch_deg=-7.1, yaw_deg=-90.0)


def microfacet(normal: Array, view: Array, light: Array, alpha: ArrayLike) -> Array:
    """BRDF × cosine of a GGX surface with Smith shadowing that reflects all light."""
    towards, facing = jnp.maximum(dot(normal, light), 0), jnp.maximum(dot(normal, view), 0)
    squared = jnp.square(alpha)
    halfway = jnp.minimum((towards + facing) ** 2 / jnp.maximum(2 + 2 * dot(view, light), 1e-8), 1)
    density = squared / (jnp.pi * (halfway * (squared - 1) + 1) ** 2)
    entering, leaving = (c + jnp.sqrt(squared + (1 - squared) * c**2) for c in (towards, facing))
    return density * towards / (entering * leaving)


def matte_silver(normal: Array, view: Array, light: Array) -> Array:
    return BASE_COLOR * microfacet(normal, view, light, MATTE_ROUGHNESS**2)


def coated_diffuse(normal: Array, view: Array, light: Array) -> Array:
    coat = microfacet(normal, view, light, COAT_ROUGHNESS**2)
    return (1 - COAT_REFLECTANCE) * BASE_COLOR * lambert(normal, light) + COAT_REFLECTANCE * coat


def ball_transport(material: Material, height: int) -> Complex[Array, "frequency ring H"]:
    """From each row of a map whose pole is the camera to each ring of normals around that pole."""
    polar = (np.arange(height // 2) + 0.5) * np.pi / height
    first = np.pi / (2 * height) - np.pi  # The azimuth of a map's first column.
    normal = np.stack(
        [np.sin(polar) * np.sin(first), np.cos(polar), -np.sin(polar) * np.cos(first)]
    )
    light = jnp.moveaxis(directions(height), -1, 0)[:, None]
    weights = material(jnp.asarray(normal[..., None, None]), jnp.array([0.0, 1.0, 0.0]), light)
    return jnp.fft.rfft(weights * solid_angles(height)[..., 0]).transpose(2, 0, 1)


def ball_surface(
    camera: Camera, size: int
) -> tuple[Float[Array, "3 s s"], Float[np.ndarray, "s s"]]:
    """The normal in each pixel of a ball that fills the frame, and how much of it is covered."""
    local, coverage = _disc(size)
    right, up, forward = camera.axes()[..., None, None]
    return local[0] * right + local[1] * up - local[2] * forward, coverage


def reflect(view: Array, normal: Array) -> Array:
    """The mirror image about `normal` of one direction towards the camera."""
    return 2 * dot(normal, view) * normal - view.reshape(3, *[1] * (normal.ndim - 1))


def camera_frame_directions(camera: Camera, height: int) -> Float[Array, "H W 3"]:
    """The direction of each texel of a map whose upper pole points at the camera."""
    right, up, forward = camera.axes()
    return jnp.matmul(directions(height), jnp.stack([right, -forward, -up]), precision=EXACT)


def shade_ball(transport: Array, light: Float[Array, "H W 3"], size: int) -> Float[Array, "s s 3"]:
    """Lights a ball by the radiance from `camera_frame_directions`."""
    spectrum = jnp.einsum("frh,hfc->rfc", transport, jnp.fft.rfft(light, axis=1), precision=EXACT)
    rings = jnp.maximum(jnp.fft.irfft(spectrum, axis=1), 0)
    x, y, z = _disc(size)[0]
    u, v = np.arctan2(x, y) / (2 * np.pi) + 0.5, np.arccos(z) / (np.pi / 2)
    return sample_image(rings, jnp.asarray(u), jnp.asarray(v), wrap=True)


def three_spheres_transport() -> Complex[Array, "2 frequency ring 128"]:
    return jnp.stack([ball_transport(each, 128) for each in (coated_diffuse, matte_silver)])


def render_three_spheres(
    transport: Array, envmap: Float[Array, "128 256 3"], size: int = 256
) -> Float[Array, "3 s s 3"]:
    """The diffuse, matte and mirror spheres of StyleLight's protocol, black outside `ball_mask`."""
    camera = THREE_SPHERES_CAMERA
    light = resize_map(sample_map(envmap, camera_frame_directions(camera, 256)), 128)
    normal, _ = ball_surface(camera, size)
    mirror = sample_map(envmap, jnp.moveaxis(reflect(-camera.axes()[2], normal), 0, -1))
    renders = [*(shade_ball(each, light, size) for each in transport), BASE_COLOR * mirror]
    return jnp.stack(renders) * ball_mask(size)[..., None]


def ball_mask(size: int) -> np.ndarray:
    """The pixels that the ball covers whole."""
    return _disc(size)[1] == 1


def _disc(size: int) -> tuple[np.ndarray, np.ndarray]:
    """Normals as right, up and towards the camera, and coverage."""
    down, x = (np.mgrid[:size, :size] + 0.5) * 2 / size - 1
    distance = np.hypot(x, down)
    coverage = np.clip(0.5 + (1 - distance) * size / 2, 0, 1)
    # On the silhouette, the normal is that of the middle of the covered part.
    sine = np.minimum(distance, 1 - np.maximum(coverage, 0.1) / size)
    scale = sine / np.maximum(distance, 1e-9)
    normal = np.stack([x * scale, -down * scale, np.sqrt(1 - sine**2)])
    return normal.astype(np.float32), coverage.astype(np.float32)
