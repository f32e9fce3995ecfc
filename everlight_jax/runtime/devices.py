"""Finding the devices, and sharing photos among them."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import jax

from everlight_jax.errors import EverLightError, UsageError
from everlight_jax.runtime.options import DEFAULT_WIDTH

DEVICE_KINDS = ("cpu", "gpu", "tpu")
ACCELERATOR_BATCH = 8


class Batching(NamedTuple):
    size: int  # Photos at once on each device.
    devices: int


def find_devices(kind: str | None) -> list[Any]:
    """The local devices of the best kind. A kind that was asked for is never swapped."""
    if kind is not None and kind not in DEVICE_KINDS:
        raise UsageError(f"device is {kind!r}; give one of {', '.join(DEVICE_KINDS)}")
    try:
        return jax.local_devices(backend=kind)
    except (RuntimeError, AssertionError) as error:
        wanted = kind or jax.config.jax_platforms  # pyright: ignore[reportAttributeAccessIssue]
        raise EverLightError(
            f"JAX finds no {wanted} device. Install its plugin (pip install 'jax[cuda13]' or "
            "'jax[tpu]'), and check the driver and JAX_PLATFORMS."
        ) from error


def choose_batching(
    devices: Sequence[Any], photos: int | None, width: int, size: int | None
) -> Batching:
    """`photos` is None for a stream of unknown length, and `size` if the caller leaves it open."""
    if size is not None and size < 1:
        raise UsageError(f"batch_size is {size}; give 1 or more")
    # Larger maps fill a device one at a time, and writing them takes longer than making them.
    if photos in (0, 1) or width > DEFAULT_WIDTH:
        return Batching(1, 1)
    if size is None:
        # A CPU gains nothing from batches, and a few photos do not repay compiling a larger one.
        are_many = photos is None or photos >= ACCELERATOR_BATCH * len(devices)
        size = ACCELERATOR_BATCH if are_many and devices[0].platform != "cpu" else 1
    return Batching(size, len(devices))
