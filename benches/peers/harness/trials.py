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


class Countable(NamedTuple):
    # It takes the command to run the program under, and the size of the work.
    run: Callable[[tuple, int], None]
    # The two runs that are counted differ by this size.
    size: int
    # How many operations each unit of size is.
    operations: int = 1


class Trial(NamedTuple):
    # What must be built or installed for it.
    programs: tuple
    run: Callable[[], Sample]
    countable: Optional[Countable] = None

    def uncounted(self):
        return self._replace(countable=None)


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


def repeating(program, count, *arguments, counted_size=None):
    """The program is told how many operations to make, and must report as many."""

    def run_under(tool, size):
        checked_report([*tool, binary(program), size, *arguments], measured_cpu(), size)

    countable = Countable(run_under, counted_size) if counted_size else None
    return alone(program, (count, *arguments), count, count)._replace(countable=countable)
