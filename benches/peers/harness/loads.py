"""What a client does to a server, and the loads of the clients that time the server themselves."""

from typing import Callable, NamedTuple, Optional

from .build import binary
from .processes import client_cpu, wait_until_idle
from .trials import Countable, Sample, Trial, checked_report


class Load(NamedTuple):
    # What must be built or installed for it.
    programs: tuple
    # It takes a server, the size of the warm-up and the size of the measured part. It returns the
    # server's cost, unless it is only for counting.
    apply: Callable[..., Optional[Sample]]
    # How many operations each unit of size is.
    operations: int


def client(program, operations, *arguments):
    def apply(server, warm_up, size):
        command = [binary(program), server.address, server.pid, warm_up, size, *arguments]
        report = checked_report(command, client_cpu(), size * operations)
        return Sample(report["cost_ns"] / (size * operations), report["checksum"])

    return Load((program,), apply, operations)


def countable(service, load, size):
    def run_under(tool, size):
        with service.start(tool) as server:
            load.apply(server, 1, size)
            # Otherwise it would count however many closes it had time to see.
            wait_until_idle(server.pid)

    return Countable(run_under, size, load.operations)


def served(service, load, size, warm_up=None, counted=None):
    """`counted` is the load and the size for the counts. The warm-up is a tenth by default."""

    def run():
        with service.start(()) as server:
            return load.apply(server, warm_up or max(size // 10, 1), size)

    programs = *service.programs, *load.programs
    return Trial(programs, run, countable(service, *counted) if counted else None)
