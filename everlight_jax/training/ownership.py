"""Keeping two runs out of one folder, and checking that all hosts are in the same run."""

import errno
import fcntl
import hashlib
import json
import secrets
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import jax
import numpy as np
from jax.experimental import multihost_utils

from everlight_jax.errors import EverLightError, UsageError
from everlight_jax.io import buckets

MARKER = ".run-"


@contextmanager
def sole_writer(folder: Path) -> Iterator[None]:
    """Refuses a folder that another run has locked. The lock ends with the process.

    Buckets and some cluster file systems have no locks. There `Claim` alone protects a run.
    """
    if buckets.in_bucket(folder) or jax.process_index() != 0:
        yield
        return
    folder.mkdir(parents=True, exist_ok=True)
    with (folder / ".lock").open("w") as lock:
        try:
            fcntl.flock(lock, fcntl.LOCK_EX | fcntl.LOCK_NB)
        except BlockingIOError as error:
            raise EverLightError(
                f"{folder}: another run is training here. Stop it, or choose another --workdir."
            ) from error
        except OSError as error:
            if error.errno not in (errno.ENOSYS, errno.ENOLCK, errno.EOPNOTSUPP):
                raise
        yield


class Claim:
    """Takes a folder over. An earlier run that is still alive stops before it next writes there.

    The latest run wins, so that one restarted after a kill need not wait for a lease to expire.
    Every host makes one.
    """

    def __init__(self, folder: Path) -> None:
        token = multihost_utils.broadcast_one_to_all(np.int32(secrets.randbits(31)))
        self._folder, self._marker = folder, folder / f"{MARKER}{int(token):08x}"
        if jax.process_index() == 0:
            files = buckets.list_files(folder)
            buckets.remove(path for path in files if path.name.startswith(MARKER))
            buckets.write_whole(self._marker, "A run is training here, or was killed.\n")
        multihost_utils.sync_global_devices("the folder is ours")
        if not _on_each_host(buckets.exists(self._marker)).all():
            raise UsageError(
                f"{folder}: is not the same folder on every host. Give a --workdir in a bucket or "
                "on a shared file system."
            )

    def holds(self) -> bool:
        """As far as this host knows. Only the first looks."""
        return jax.process_index() != 0 or buckets.exists(self._marker)

    def check(self) -> None:
        """Every host calls it, so that all leave with the status that no scheduler retries."""
        if not _on_each_host(self.holds()).all():
            raise UsageError(
                f"{self._folder}: a later run has taken it over, so this one stops. Give each run "
                "its own --workdir."
            )

    def release(self) -> None:
        if jax.process_index() == 0:
            buckets.remove([self._marker])


def require_same_on_all_hosts(facts: dict[str, Any]) -> None:
    """Hosts that differ would train on a mixture, or wait for a step that another never takes."""
    if jax.process_count() == 1:
        return
    for name, value in facts.items():
        digest = hashlib.sha256(json.dumps(value, sort_keys=True).encode()).digest()
        seen = _on_each_host(np.frombuffer(digest[:4], np.int32)[0])
        if (seen != seen[0]).any():
            other = int(np.argmax(seen != seen[0]))
            raise UsageError(
                f"Processes 0 and {other} differ in {name}. Run the same command on every host, "
                "with the same files."
            )


def as_on_first_host(scores: dict[str, float]) -> dict[str, float]:
    if jax.process_count() == 1:
        return scores
    values = multihost_utils.broadcast_one_to_all(np.array([*scores.values()], np.float32))
    return dict(zip(scores, map(float, values), strict=True))


def _on_each_host(value: Any) -> np.ndarray:
    return np.asarray(multihost_utils.process_allgather(np.asarray(value)))
