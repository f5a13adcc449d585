"""What a client does to a server, and the loads of the clients that time the server themselves."""

from typing import Callable, NamedTuple

from .build import binary
from .processes import client_cpu
from .trials import Sample, Trial, checked_report


class Load(NamedTuple):
    # What must be built or installed for it.
    programs: tuple
    # It takes a server, the size of the warm-up and the size of the measured part.
    apply: Callable[..., Sample]
    # How many operations each unit of size is.
    operations: int


def client(program, operations, *arguments):
    def apply(server, warm_up, size):
        command = [binary(program), server.address, server.pid, warm_up, size, *arguments]
        report = checked_report(command, client_cpu(), size * operations)
        return Sample(report["cost_ns"] / (size * operations), report["checksum"])

    return Load((program,), apply, operations)


def tenth(size):
    return max(size // 10, 1)


def served(service, load, size, warm_up=None):
    def run():
        with service.start(()) as server:
            return load.apply(server, warm_up or tenth(size), size)

    return Trial((*service.programs, *load.programs), run)
