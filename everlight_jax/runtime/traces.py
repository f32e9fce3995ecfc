"""A `jit` whose traces last from one process to the next.

JAX's persistent cache saves compiling a program, but finds it only after tracing the function
again, which for our networks takes longer than running them. So each trace is kept beside that
cache as StableHLO, under a hash of everything that went into it.
"""

import functools
import hashlib
import threading
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path
from typing import Any

import flax
import jax
import numpy as np
from jax import export

from everlight_jax.cache import compiler_options
from everlight_jax.errors import EverLightError
from everlight_jax.io.atomic import atomic_file

# The modules whose code can end up in a trace.
SOURCES = ("backend", "geometry/*", "lights/*", "render/*", "models/*", "inference/*")
SOURCES += ("runtime/*", "backbones/*", "legacy/*", "inference/base/*", "models/base/*")
SETTINGS = ("enable_x64", "default_matmul_precision", "default_prng_impl", "threefry_partitionable")


class LastingJit:
    """Calls `function(static, *arrays)` on one device; `like` has the structure of its output.

    The `repr` of `static` must tell apart any two values that trace differently.
    """

    def __init__(self, function: Callable[..., Any], like: Any) -> None:
        self._function, self._structure = function, jax.tree.structure(like)
        self._compiled = functools.lru_cache(maxsize=64)(self._compile)
        self._lock = threading.Lock()  # Threads that need one program wait for one compilation.

    def __call__(self, static: Any, *arguments: Any, device: Any = None) -> Any:
        leaves, structure = jax.tree.flatten(arguments)
        types = tuple((leaf.shape, leaf.dtype) for leaf in leaves)
        with self._lock:
            program = self._compiled(static, device or jax.local_devices()[0], structure, types)
        return self._structure.unflatten(program(*leaves))

    def _compile(self, static: Any, device: Any, structure: Any, types: tuple) -> Any:
        @jax.jit
        def flat(*leaves: Any) -> list[Any]:
            return jax.tree.leaves(self._function(static, *structure.unflatten(leaves)))

        place = jax.sharding.SingleDeviceSharding(device)
        if folder := _folder():
            name = self._function.__name__
            identity = name, static, device.client.platform_version, str(structure), types
            digest = hashlib.sha256(repr((identity, _environment())).encode()).hexdigest()
            shapes = [jax.ShapeDtypeStruct(*each) for each in types]
            trace = functools.partial(export.export(flat, platforms=[_platform(device)]), *shapes)
            flat = jax.jit(_stored(folder / f"{name}-{digest}", trace).call)
        return flat.lower(*(jax.ShapeDtypeStruct(*each, sharding=place) for each in types)).compile(
            compiler_options(device.platform)
        )


def _folder() -> Path | None:
    """None if JAX's own cache is off, or is in a bucket."""
    cache = jax.config.values["jax_compilation_cache_dir"]
    if cache and "://" not in cache and jax.config.values["jax_enable_compilation_cache"]:
        return Path(cache, "traces")
    return None


def _stored(path: Path, trace: Callable[[], export.Exported]) -> export.Exported:
    """A file that is missing, damaged or cannot be written only costs the time of a trace."""
    with suppress(OSError):
        content = path.read_bytes()
        if hashlib.sha256(content[32:]).digest() == content[:32]:
            return export.deserialize(bytearray(content[32:]))
    serialized = trace().serialize()
    with suppress(EverLightError), atomic_file(path) as draft:
        draft.write_bytes(hashlib.sha256(serialized).digest() + serialized)
    # Through the bytes this time too, so that the next process finds the same compiled program.
    return export.deserialize(serialized)


def _platform(device: Any) -> str:
    """JAX calls both makers' devices 'gpu', and lowers for each by its own name."""
    if device.platform != "gpu":
        return device.platform
    return "rocm" if "rocm" in device.client.platform_version.lower() else "cuda"


def _environment() -> tuple[Any, ...]:
    versions = jax.__version__, flax.__version__, np.__version__
    settings = [jax.config.values.get(f"jax_{name}") for name in SETTINGS]
    return versions, settings, jax.default_backend(), _SOURCE_HASH


def _hash_sources() -> str:
    package, digest = Path(__file__).parents[1], hashlib.sha256()
    for path in sorted(path for pattern in SOURCES for path in package.glob(f"{pattern}.py")):
        digest.update(path.read_bytes())
    return digest.hexdigest()


# At import: by the time of a first call, the files may no longer be the code that is running.
_SOURCE_HASH = _hash_sources()
