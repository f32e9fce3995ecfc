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


class Program:
    """Turns `function(static, *arrays)` into `program(device, static, *arrays)`."""

    def __init__(self, function: Callable[..., Any]) -> None:
        self.function, self._jitted = function, functools.cache(self._jit)

    def __call__(self, device: Any, static: Any, *arrays: Any) -> Any:
        return self._jitted(device)(static, *arrays)

    def shapes(self, device: Any, static: Any, *arrays: Any) -> Any:
        """Of its outputs. A later call reuses the trace."""
        return self._jitted(device).eval_shape(static, *arrays)

    def _jit(self, device: Any) -> Any:
        @functools.wraps(self.function)
        def traced(static: Any, *arrays: Any) -> Any:
            with forms_for(device.platform):
                return self.function(static, *arrays)

        # With the device named, an argument from the host or from the device finds one program.
        place = jax.sharding.SingleDeviceSharding(device)
        options = compiler_options(device.platform)
        options |= QUICK_ON_CPU if device.platform == "cpu" else {}
        return jax.jit(traced, static_argnums=0, in_shardings=place, compiler_options=options)
