"""Time EverLight-JAX beside a PyTorch baseline, and print the figures as Markdown."""

import argparse
import math
import shutil
import signal
import sys
import tempfile
import time
from pathlib import Path

from benchmarks import rows, runner, table
from benchmarks.timing import Options
from everlight_jax.cache import use_compilation_cache


def _parser() -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(
        "python -m benchmarks", description=__doc__, epilog=f"Rows: {', '.join(rows.ROWS)}."
    )
    add = parser.add_argument
    add(
        "rows",
        nargs="*",
        help="names or patterns, as train or 'forward*/jax'; cpu or gpu for a set",
    )
    found = "gpu" if shutil.which("nvidia-smi") else "cpu"
    add("--device", choices=("cpu", "gpu"), default=found, help=f"default here: {found}")
    add("--weights", type=Path, metavar="FILE", help="default: the shipped weights")
    add("--panoramas", type=Path, metavar="FOLDER", help="real ones to fit; default: synthetic")
    add("--seconds", type=float, default=1.5, help="how long a row is timed for; default: 1.5")
    add("--out", type=Path, metavar="FILE", help="append the results here, as JSON lines")
    add("--together", action="store_true", help="warm all rows up at once, for many cores")
    add("--start-when", type=Path, metavar="FILE", help="as --together, but time once FILE exists")
    add("--limit", type=float, default=math.inf, metavar="SECONDS", help="give up on the rest then")
    add("--tiny", action="store_true", help="rehearse at sizes whose figures mean nothing")
    add("--table", type=Path, nargs="+", metavar="FILE", help="only print earlier results")
    return parser


def main() -> int:
    parser = _parser()
    given = parser.parse_args()
    try:
        records = table.read_records(given.table) if given.table else _run(given)
    except (ValueError, OSError) as error:
        parser.error(str(error))
    print(table.markdown(records))
    return 1 if table.failures(records) else 0


def _run(given: argparse.Namespace) -> list[table.Record]:
    names = rows.select(given.rows or [given.device])
    deadline = time.monotonic() + given.limit
    use_compilation_cache()
    # Leaving by an exception ends the rows' processes too.
    signal.signal(signal.SIGTERM, lambda number, _: sys.exit(128 + number))
    with tempfile.TemporaryDirectory(prefix="everlight-benchmarks-") as folder:
        options = Options(
            given.device, given.seconds, Path(folder), given.tiny, given.weights, given.panoramas
        )
        out = given.out or Path(folder, "results.jsonl")
        out.touch()
        if given.together or given.start_when:
            runner.run_together(names, options, out, deadline, given.start_when)
        else:
            runner.run_in_turn(names, options, out, deadline)
        return table.read_records([out])


if __name__ == "__main__":
    sys.exit(main())
