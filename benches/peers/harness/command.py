"""A run of the benchmark, from building to the report."""

import signal
import sys

from .build import build
from .chart import chart
from .counts import count
from .failure import Failure
from .markdown import markdown
from .measure import measure
from .options import chosen_workloads, parse_options
from .processes import allow_descriptors
from .report import conditions, json_records, print_row
from .results import results_of
from .tools import require_installed


def benchmark(options):
    chosen = chosen_workloads(options)
    if not chosen:
        raise Failure("none of these rows has counts")
    require_installed(chosen)
    for workload in chosen:
        allow_descriptors(workload)
    print("Building...", file=sys.stderr)
    versions = build(sorted(set().union(*(workload.programs for workload in chosen))))
    heading = conditions(versions, options.quick)
    print(*heading, sep="\n", flush=True)
    results = []
    for workload in chosen:
        row = results_of(workload, measure(workload), count(workload, options.keep))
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
