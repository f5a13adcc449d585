"""The report on the terminal, and the JSON records."""

import json
import platform
import re
from pathlib import Path

from .processes import client_cpu, measured_cpu
from .results import cost_text
from .workload import BASELINE

COLUMNS = "  {:<20} {:>10} {:>10} {:>10} {:>7} {:>7}  {}"


def conditions(versions, rounds, quick):
    """The sentences that say what was run, and on what."""
    model = re.search(r"model name\s*: (.+)", Path("/proc/cpuinfo").read_text())
    processor = model[1] if model else platform.machine()
    lines = [
        ", ".join(f"{name} {version}" for name, version in versions.items()) + ".",
        f"{processor}, Linux {platform.release()}.",
        f"Rounds: {rounds}. Measured on CPU {measured_cpu()}, clients on CPU {client_cpu()}.",
        f"Every figure is a cost. A ratio above 1 means that {BASELINE} is cheaper.",
    ]
    if quick:
        lines.append("Quick run: the sizes are reduced, so these are not the benchmark's figures.")
    return lines


def print_row(workload, results):
    print(f"\n{workload.name} ({workload.unit})")
    print(COLUMNS.format("", "median", "min", "max", "spread", "ratio", "target"))
    for result in results:
        costs = map(cost_text, (result.median, min(result.costs), max(result.costs)))
        comparison = f"{result.spread:.0%}", result.ratio_text, result.verdict
        print(COLUMNS.format(result.impl, *costs, *comparison).rstrip(), flush=True)


def json_records(results):
    records = [
        {
            "workload": result.workload.name,
            "impl": result.impl,
            "unit": result.workload.unit,
            "median": result.median,
        }
        for result in results
    ]
    return json.dumps(records, indent=2) + "\n"
