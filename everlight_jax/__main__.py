"""`python -m everlight_jax` is the `everlight` command."""

from everlight_jax.cli import main

if __name__ == "__main__":
    raise SystemExit(main())
