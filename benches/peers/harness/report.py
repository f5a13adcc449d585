"""The report on the terminal, and the JSON records."""

import json
import platform
import re
from pathlib import Path

from .processes import client_cpu, measured_cpu
from .results import cost_text
from .workload import BASELINE

COLUMNS = "  {:<20} {:>10} {:>9} {:>13} {:>7} {:>16}  {}"


def conditions(versions, quick):
    """The sentences that say what was run, and on what."""
    model = re.search(r"model name\s*: (.+)", Path("/proc/cpuinfo").read_text())
    processor = model[1] if model else platform.machine()
    lines = [
        ", ".join(f"{name} {version}" for name, version in versions.items()) + ".",
        f"{processor}, Linux {platform.release()}.",
        f"Measured on CPU {measured_cpu()}, clients on CPU {client_cpu()}.",
        f"Every figure is a cost. A ratio above 1 means that {BASELINE} is cheaper.",
    ]
    if quick:
        lines.append("Quick run: the sizes are reduced, so these are not the benchmark's figures.")
    return lines


def print_row(workload, results):
    print(f"\n{workload.name} ({workload.unit}; rounds: {workload.rounds})")
    print(COLUMNS.format("", "median", "syscalls", "instructions", "ratio", "95% interval", "target"))
    for result in results:
        costs = cost_text(result.median), *result.count_texts
        comparison = result.ratio_text, result.interval_text, result.verdict
        print(COLUMNS.format(result.impl, *costs, *comparison).rstrip(), flush=True)


def json_records(results):
    records = [
        {
            "workload": result.workload.name,
            "impl": result.impl,
            "unit": result.workload.unit,
            "median": result.median,
            **result.counts._asdict(),
            "rounds": len(result.costs),
            "ratio": result.ratio,
            "interval": result.interval,
        }
        for result in results
    ]
    return json.dumps(records, indent=2) + "\n"
