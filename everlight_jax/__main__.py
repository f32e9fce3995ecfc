"""`python -m everlight_jax` is the `everlight` command."""

from everlight_jax.cli import run

if __name__ == "__main__":
    run()
