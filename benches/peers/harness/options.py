"""The command line, and the rows that it chooses."""

import argparse
import fnmatch
from dataclasses import replace
from pathlib import Path

from .rows import COUNTED_WHEN_QUICK, all_workloads
from .workload import BASELINE

OUTPUT_FILES = {"json": "the figures", "markdown": "the table", "svg": "a chart of the ratios"}


def parse_options():
    names = [workload.name for workload in all_workloads(quick=False)]
    parser = argparse.ArgumentParser(description="Measures phaseloop beside its peers.")
    for option, contents in OUTPUT_FILES.items():
        parser.add_argument(f"--{option}", metavar="FILE", type=Path, help=f"also write {contents}")
    parser.add_argument(
        "--rounds", metavar="N", type=int, help="each row's own by default, or 1 with --quick"
    )
    parser.add_argument("--quick", action="store_true", help="a tenth of the work, as a smoke test")
    parser.add_argument("--no-peers", action="store_true", help=f"run only {BASELINE}")
    counts = parser.add_mutually_exclusive_group()
    counts.add_argument("--no-counts", action="store_true", help="skip system calls and instructions")
    counts.add_argument("--only-counts", action="store_true", help="skip the timed rounds")
    parser.add_argument(
        "--keep", metavar="FOLDER", type=Path, help="keep strace's summaries and callgrind's dumps"
    )
    parser.add_argument("workloads", metavar="WORKLOAD", nargs="*", help=", ".join(names))
    options = parser.parse_intermixed_args()
    for name in options.workloads:
        if not fnmatch.filter(names, name):
            parser.error(f"no workload is called {name}; there are {', '.join(names)}")
    if options.rounds is not None and options.rounds < 1:
        parser.error("--rounds must be at least 1")
    for option in OUTPUT_FILES:
        path = getattr(options, option)
        if path and (path.is_dir() or not path.parent.is_dir()):
            parser.error(f"--{option} cannot write {path}")
    if options.keep:
        # Some servers change their working folder.
        options.keep = options.keep.resolve()
        try:
            options.keep.mkdir(parents=True, exist_ok=True)
        except OSError as error:
            parser.error(f"--keep cannot make {options.keep}: {error.strerror}")
    patterns = options.workloads or ["*"]
    options.workloads = {name for pattern in patterns for name in fnmatch.filter(names, pattern)}
    return options


def adjusted(workload, options):
    rounds = options.rounds or (1 if options.quick else workload.rounds)
    if options.only_counts and not workload.unit.startswith("instructions"):
        rounds = 0
    is_counted = options.only_counts or not options.quick or workload.name in COUNTED_WHEN_QUICK
    trials = {
        impl: trial if is_counted and not options.no_counts else trial.uncounted()
        for impl, trial in workload.trials.items()
        if impl.startswith(BASELINE) or not options.no_peers
    }
    return replace(workload, trials=trials, rounds=rounds)


def chosen_workloads(options):
    named = (each for each in all_workloads(options.quick) if each.name in options.workloads)
    workloads = (adjusted(workload, options) for workload in named)
    return [workload for workload in workloads if workload.rounds or workload.countables]
