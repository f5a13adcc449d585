"""A trial is one implementation's side of one row. These run programs that report their cost."""

import json
from typing import Callable, NamedTuple, Optional

from .build import binary
from .failure import Failure
from .processes import measured_cpu, run_to_end


class Sample(NamedTuple):
    cost: float
    # A digest of the work done, where the implementations can be compared by one.
    checksum: Optional[int] = None


class Trial(NamedTuple):
    # What must be built or installed for it.
    programs: tuple
    run: Callable[[], Sample]


def checked_report(command, cpu, completions):
    report = json.loads(run_to_end(command, cpu))
    if report["completed"] != completions:
        raise Failure(f"completed {report['completed']} of {completions}")
    return report


def alone(program, arguments, operations, completions):
    """The cost is divided by `operations`. The program must report `completions` callbacks."""

    def run():
        report = checked_report([binary(program), *arguments], measured_cpu(), completions)
        return Sample(report["cost_ns"] / operations, report["checksum"])

    return Trial((program,), run)
