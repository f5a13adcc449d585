"""The system calls and the user-space instructions that one operation takes."""

import tempfile
from pathlib import Path
from typing import NamedTuple, Optional

from .counters import CALLGRIND, STRACE
from .failure import Failure, blamed_on

COUNTING_PROGRAMS = {STRACE.program, CALLGRIND.program}
# The smaller run is this much smaller than the difference. It lets buffers and tables reach their size.
SMALL_DIVISOR = 5


class Counts(NamedTuple):
    system_calls: Optional[float] = None
    instructions: Optional[float] = None


def for_each_operation(counter, countable, stem):
    """The difference between two lives of a program, in which starting and ending cancel."""

    def total(label, size):
        file = Path(f"{stem}.{label}.{counter.suffix}")
        file.unlink(missing_ok=True)
        countable.run(counter.command(file), size)
        return counter.total(file)

    small_size = max(countable.size // SMALL_DIVISOR, 1)
    small, large = total("small", small_size), total("large", small_size + countable.size)
    if large < small:
        raise Failure(f"{counter.program} counted {small} for less work, and {large} for more")
    return (large - small) / (countable.size * countable.operations)


def count(workload, kept_folder):
    """Returns the counts of each implementation that has them."""
    counts = {}
    with tempfile.TemporaryDirectory() as temporary:
        for impl, countable in workload.countables.items():
            stem = Path(kept_folder or temporary) / f"{workload.name}.{impl}"
            with blamed_on(workload, impl):
                calls = for_each_operation(STRACE, countable, stem)
                counts[impl] = Counts(calls, for_each_operation(CALLGRIND, countable, stem))
    return counts
