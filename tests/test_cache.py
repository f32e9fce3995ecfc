import os
import subprocess
import sys

SCRIPT = """
from everlight_jax.cache import use_compilation_cache
use_compilation_cache()
import jax
print(jax.jit(jax.numpy.cumsum)(jax.numpy.arange(4.0))[-1])
"""


def test_a_cut_off_entry_is_replaced_without_a_word(tmp_path):
    environment = {name: value for name, value in os.environ.items() if "JAX_" not in name}
    environment |= {"JAX_PLATFORMS": "cpu", "JAX_COMPILATION_CACHE_DIR": str(tmp_path)}
    environment |= {"JAX_PERSISTENT_CACHE_MIN_COMPILE_TIME_SECS": "0"}

    def run():
        command = [sys.executable, "-c", SCRIPT]
        done = subprocess.run(command, env=environment, capture_output=True, text=True, check=True)
        assert done.stdout == "6.0\n" and "cache" not in done.stderr

    run()
    (entry,) = tmp_path.glob("jit_cumsum-*-cache")
    entry.write_bytes(entry.read_bytes()[:100])
    run()
    assert entry.stat().st_size > 100
