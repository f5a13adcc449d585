"""A trial is one implementation's side of one row. These run programs that report their cost."""

import json
from typing import Callable, NamedTuple, Optional

from .build import binary
from .failure import Failure
from .processes import client_cpu, measured_cpu, run_to_end
from .servers import serving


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


def reported(program, arguments, cpu, operations, completions):
    report = checked_report([binary(program), *arguments], cpu, completions)
    return Sample(report["cost_ns"] / operations, report["checksum"])


def alone(program, arguments, operations, completions):
    """The cost is divided by `operations`. The program must report `completions` callbacks."""
    return Trial(
        (program,), lambda: reported(program, arguments, measured_cpu(), operations, completions)
    )


def served(server_program, client, arguments, operations, needs=()):
    """The client reports the server's cost. `needs` names any other programs that it takes."""

    def run():
        with serving(server_program) as server:
            all_arguments = [server.address, server.pid, *arguments]
            return reported(client, all_arguments, client_cpu(), operations, operations)

    return Trial((server_program, client, *needs), run)
