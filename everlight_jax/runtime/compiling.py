"""`jit` for a device that need not be JAX's default one."""

import functools
from collections.abc import Callable
from typing import Any

import jax

from everlight_jax.backend import forms_for
from everlight_jax.cache import compiler_options

# These compile inference in half the time of the defaults, and it runs no slower.
QUICK_ON_CPU: dict[str, Any] = {"xla_backend_optimization_level": 1}
if jax.__version_info__ < (0, 11):  # Later releases have only the slower emitters.
    QUICK_ON_CPU["xla_cpu_use_fusion_emitters"] = False


def program(function: Callable[..., Any]) -> Callable[..., Any]:
    """Turns `function(static, *arrays)` into `compiled(device, static, *arrays)`."""

    @functools.cache
    def jitted(device: Any) -> Any:
        @functools.wraps(function)
        def traced(static: Any, *arrays: Any) -> Any:
            with forms_for(device.platform):
                return function(static, *arrays)

        # With the device named, an argument from the host or from the device finds one program.
        place = jax.sharding.SingleDeviceSharding(device)
        options = compiler_options(device.platform)
        options |= QUICK_ON_CPU if device.platform == "cpu" else {}
        return jax.jit(traced, static_argnums=0, in_shardings=place, compiler_options=options)

    @functools.wraps(function)
    def compiled(device: Any, static: Any, *arrays: Any) -> Any:
        return jitted(device)(static, *arrays)

    return compiled
