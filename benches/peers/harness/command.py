"""The command line."""

import argparse
import fnmatch
import signal
import sys
from pathlib import Path

from .build import build
from .chart import chart
from .failure import Failure
from .markdown import markdown
from .measure import measure
from .processes import allow_descriptors
from .report import conditions, json_records, print_row
from .results import results_of
from .rows import all_workloads
from .tools import require_installed

DEFAULT_ROUNDS = 7
OUTPUT_FILES = {"json": "the medians", "markdown": "the table", "svg": "a chart of the ratios"}


def parse_options():
    names = [workload.name for workload in all_workloads(quick=False)]
    parser = argparse.ArgumentParser(description="Measures phaseloop beside its peers.")
    for option, contents in OUTPUT_FILES.items():
        parser.add_argument(f"--{option}", metavar="FILE", type=Path, help=f"also write {contents}")
    parser.add_argument(
        "--rounds", metavar="N", type=int, help=f"{DEFAULT_ROUNDS} by default, or 1 with --quick"
    )
    parser.add_argument("--quick", action="store_true", help="a tenth of the work, as a smoke test")
    parser.add_argument("workloads", metavar="WORKLOAD", nargs="*", help=", ".join(names))
    options = parser.parse_intermixed_args()
    for name in options.workloads:
        if not fnmatch.filter(names, name):
            parser.error(f"no workload is called {name}; there are {', '.join(names)}")
    if options.rounds is None:
        options.rounds = 1 if options.quick else DEFAULT_ROUNDS
    if options.rounds < 1:
        parser.error("--rounds must be at least 1")
    for option in OUTPUT_FILES:
        path = getattr(options, option)
        if path and (path.is_dir() or not path.parent.is_dir()):
            parser.error(f"--{option} cannot write {path}")
    patterns = options.workloads or ["*"]
    options.workloads = {name for pattern in patterns for name in fnmatch.filter(names, pattern)}
    return options


def benchmark(options):
    chosen = [each for each in all_workloads(options.quick) if each.name in options.workloads]
    require_installed(chosen)
    for workload in chosen:
        allow_descriptors(workload)
    print("Building...", file=sys.stderr)
    versions = build(sorted(set().union(*(workload.programs for workload in chosen))))
    heading = conditions(versions, options.rounds, options.quick)
    print(*heading, sep="\n", flush=True)
    results = []
    for workload in chosen:
        row = results_of(workload, measure(workload, options.rounds))
        print_row(workload, row)
        results += row
    if options.json:
        options.json.write_text(json_records(results))
    if options.markdown:
        options.markdown.write_text(markdown(heading, results), encoding="utf-8")
    if options.svg:
        options.svg.write_text(chart(results), encoding="utf-8")


def main():
    if sys.platform != "linux":
        sys.exit("error: Linux is needed, for pinning and for other processes' CPU clocks")
    # Unwinding is what ends a running server.
    for ending in (signal.SIGINT, signal.SIGTERM, signal.SIGHUP):
        signal.signal(ending, lambda number, _: sys.exit(128 + number))
    try:
        benchmark(parse_options())
    except Failure as failure:
        sys.exit(f"error: {failure}")
