"""Trials whose cost is the instructions that a program executes in user space."""

import tempfile
from pathlib import Path

from .build import binary
from .counters import CALLGRIND
from .counts import for_each_operation
from .loads import countable
from .processes import measured_cpu
from .trials import Sample, Trial, checked_report

# `rust/src/cost.rs` calls this just before and just after the work that it times.
BOUNDARY = "peers_measurement_boundary"


def traced(program, arguments, operations, completions):
    """As `trials.alone`, but it counts the instructions in the span that the program times."""

    def run():
        with tempfile.TemporaryDirectory() as folder:
            dump = Path(folder) / "dump"
            command = [*CALLGRIND.command(dump), f"--dump-before={BOUNDARY}", binary(program)]
            report = checked_report([*command, *arguments], measured_cpu(), completions)
            # Each boundary makes a dump with the next number.
            return Sample(CALLGRIND.total(dump.with_suffix(".2")) / operations, report["checksum"])

    return Trial((program, CALLGRIND.program), run)


def traced_server(service, load, size):
    def run():
        with tempfile.TemporaryDirectory() as folder:
            stem = Path(folder) / "dump"
            return Sample(for_each_operation(CALLGRIND, countable(service, load, size), stem))

    return Trial((*service.programs, *load.programs, CALLGRIND.program), run)
