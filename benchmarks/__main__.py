"""Measure some sections, store their results and write docs/performance.md again.

Data and the peers' environments are kept in build/bench, or in $BENCH_FOLDER.
"""

import argparse
import sys
import time

from benchmarks import page, results
from benchmarks.sections import SECTIONS


def main() -> None:
    parser = argparse.ArgumentParser("make bench", description=__doc__)
    parser.add_argument("sections", nargs="*", help=f"Default: all of {', '.join(SECTIONS)}.")
    parser.add_argument("--scale", type=float, default=1, help="Multiplies each section's size.")
    parser.add_argument("--rounds", type=int, help="Default: each section's own.")
    parser.add_argument("--try", dest="is_trial", action="store_true", help="Print, and store nothing.")
    parser.add_argument("--only", help="Like --try, for the runs whose names match this pattern.")
    parser.add_argument("--page", action="store_true", help="Measure nothing, and only write the page.")
    given = parser.parse_args()
    if unknown := set(given.sections) - set(SECTIONS):
        parser.error(f"there is no section {', '.join(unknown)}")
    if given.page:
        page.write()
        return
    for name in given.sections or SECTIONS:
        start = time.monotonic()
        measured = SECTIONS[name].measure(given.scale, given.rounds, given.only)
        print(f"\n## {name}\n\n{page.tables_of(measured)}", flush=True)
        print(f"{name} took {time.monotonic() - start:.0f} seconds", file=sys.stderr)
        if not (given.is_trial or given.only):
            results.store(name, measured)
            page.write()


main()
