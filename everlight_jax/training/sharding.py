"""Joining hosts, and placing a run on their devices: one mesh axis, along which batches split."""

import os
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import jax
import numpy as np
from jax.sharding import AxisType, Mesh, NamedSharding, PartitionSpec

from everlight_jax.errors import EverLightError, UsageError

AXIS = "data"
# Gathering a smaller array would cost more than its copies do.
SMALLEST_SPLIT = 2**12
# A host that fails alone waits this long at exit for the others, which wait for its next step.
SHUTDOWN_SECONDS = 30


@dataclass(frozen=True)
class Cluster:
    """How this process joins the others. Without a coordinator, JAX asks the scheduler."""

    coordinator: str | None = None
    processes: int | None = None
    process_id: int | None = None

    def join(self) -> None:
        given = (self.coordinator, self.processes, self.process_id)
        if None in given and any(value is not None for value in given):
            raise UsageError("--coordinator, --processes and --process-id go together. Give all.")
        options: dict[str, Any] = {"shutdown_timeout_seconds": SHUTDOWN_SECONDS}
        if self.coordinator is not None:
            host, _, port = self.coordinator.rpartition(":")
            if not (host and port.isdigit()):
                raise UsageError(f"--coordinator {self.coordinator}: write it as HOST:PORT.")
            options["cluster_detection_method"] = "deactivate"
            if host in ("localhost", "127.0.0.1"):  # JAX would listen on every interface.
                options["coordinator_bind_address"] = self.coordinator
        # Only process 0 writes the cache. On resuming it would skip a compilation whose autotuning
        # the other hosts share with it, and they would wait for its part for ever.
        jax.config.update("jax_enable_compilation_cache", False)
        # It would swallow SIGTERM, which the training loop handles itself.
        jax.config.update("jax_enable_preemption_service", False)
        try:
            jax.distributed.initialize(*given, **options)
        except ValueError as error:
            raise UsageError(
                f"Cannot join the other hosts: {error} Check --coordinator, --processes and "
                "--process-id."
            ) from error


def find_devices(
    platform: str | None = None, count: int | None = None, cluster: Cluster | None = None
) -> list[Any]:
    """Starts JAX and lists the devices of all hosts. On CPU, `count` are simulated on each."""
    if platform == "cpu":
        jax.config.update("jax_platforms", "cpu")
    if count:
        jax.config.update("jax_num_cpu_devices", count)
    if cluster:
        cluster.join()
    else:
        # JAX would take three quarters of a GPU at once, and leave none for a second run.
        os.environ.setdefault("XLA_PYTHON_CLIENT_PREALLOCATE", "false")
    try:
        devices = jax.devices(platform)
    # JAX asserts when JAX_PLATFORMS names only a platform that it skipped.
    except (RuntimeError, AssertionError) as error:
        wanted = platform or os.environ.get("JAX_PLATFORMS") or "usable"
        raise EverLightError(
            f"JAX finds no {wanted} device. Check the driver and install jax[cuda13] or jax[tpu], "
            "or train with --platform cpu."
        ) from error
    devices = sorted(devices, key=lambda device: (device.process_index, device.id))
    if count and cluster and count != jax.local_device_count():
        raise UsageError("--devices cannot choose among a cluster's accelerators. Leave it out.")
    if count and count > len(devices):
        raise UsageError(f"--devices {count}: there are only {len(devices)}. Ask for fewer.")
    return devices if cluster else devices[:count]


def stand_in_devices(platform: str | None, count: int | None) -> list[Any]:
    """Devices to compile for: the ones asked for if they are here, or else simulated on the CPU."""
    try:
        return find_devices(platform, count)
    except EverLightError:
        return list(jax.devices("cpu"))


class Layout:
    def __init__(self, devices: Sequence[Any], batch_size: int, shard_state: bool) -> None:
        if batch_size % len(devices):
            nearest = -(-batch_size // len(devices)) * len(devices)
            raise UsageError(
                f"A batch of {batch_size} does not divide among {len(devices)} devices. "
                f"Use --set batch_size={nearest}, or fewer devices."
            )
        # Automatic axes let the compiler move data for what mixes a batch, as minibatch-stddev.
        self.mesh = Mesh(np.array(devices), (AXIS,), axis_types=(AxisType.Auto,))
        self.everywhere = NamedSharding(self.mesh, PartitionSpec())
        self.batch = NamedSharding(self.mesh, PartitionSpec(AXIS))
        self._shard_state = shard_state
        self._collect = jax.jit(lambda tree: tree, out_shardings=self.everywhere)

    def state(self, leaf: Any) -> NamedSharding:
        """Where a parameter or an optimiser's array lives: split on its longest divisible axis."""
        axes = [axis for axis, size in enumerate(leaf.shape) if size % self.mesh.size == 0]
        if not (self._shard_state and axes and leaf.size >= SMALLEST_SPLIT):
            return self.everywhere
        longest = max(axes, key=lambda axis: leaf.shape[axis])
        return NamedSharding(self.mesh, PartitionSpec(*[None] * longest, AXIS))

    def to_host(self, tree: Any) -> Any:
        """Whole NumPy arrays. Every host must call it."""
        return jax.device_get(self._collect(tree) if self._shard_state else tree)


def place(tree: Any, shardings: Any) -> Any:
    """Copies arrays that every host holds whole onto the devices, each into its own memory."""

    def put(leaf: Any, sharding: NamedSharding) -> jax.Array:
        if isinstance(leaf, jax.Array) and not leaf.is_fully_addressable:
            return jax.device_put(leaf, sharding, may_alias=False)
        whole = np.asarray(leaf)
        return jax.make_array_from_callback(whole.shape, sharding, lambda at: np.array(whole[at]))

    return jax.tree.map(put, tree, shardings)
