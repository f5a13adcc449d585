"""The memory of a program that is idle: with connections open, or after its work."""

import os
import re
import time
from contextlib import suppress
from pathlib import Path

from . import echo
from .build import binary
from .connections import connector
from .failure import Failure
from .http1 import HELLO
from .processes import ASLEEP, RUN_LIMIT_SECONDS, first_line, measured_cpu, started, wait_for_state
from .trials import Sample, Trial

# A loop may wait a little before it gives memory back, in case more work comes.
SETTLE_SECONDS = 1


def process_group(leader):
    for pid in map(int, filter(str.isdigit, os.listdir("/proc"))):
        with suppress(ProcessLookupError):
            if os.getpgid(pid) == leader:
                yield pid


def resident_bytes(server):
    """Pages that the server's processes share count once. Mapped files, such as code, do not."""
    kibibytes = 0
    for pid in process_group(server.pid):
        rollup = Path(f"/proc/{pid}/smaps_rollup").read_text()
        kibibytes += sum(map(int, re.findall(r"Pss_(?:Anon|Shmem): +(\d+) kB", rollup)))
    if not kibibytes:
        raise Failure("/proc does not show the server's memory; Linux 5.3 is needed")
    return kibibytes * 1024


def bytes_while_holding(server, connections, ask):
    with connector(server) as connect:
        held = []
        for _ in range(connections):
            held.append(connect())
            ask(held[-1])
        resident = resident_bytes(server)
        # A server that had dropped some would have looked smaller.
        for connection in held:
            ask(connection)
        return resident


def held_echo(service, connections):
    """The growth, from a server that has had one connection."""

    def run():
        with service.start(()) as server:
            before = bytes_while_holding(server, 1, echo.ask)
            after = bytes_while_holding(server, connections, echo.ask)
            return Sample((after - before) / connections)

    return Trial(service.programs, run)


def held_http(service, connections):
    """The whole server, because nginx and Apache set memory aside before the connections come."""

    def run():
        with service.start(()) as server:
            return Sample(bytes_while_holding(server, connections, HELLO.ask) / connections)

    return Trial(service.programs, run)


def left_after(program, count, *arguments):
    """The whole program in MiB, once it has said that its work is done and has gone to sleep."""

    def run():
        with started([binary(program), count, *arguments], measured_cpu()) as process:
            if first_line(process, RUN_LIMIT_SECONDS) != f"finished {count}\n":
                raise Failure(f"the program did not say that all {count} finished")
            wait_for_state(process.pid, ASLEEP)
            time.sleep(SETTLE_SECONDS)
            wait_for_state(process.pid, ASLEEP)
            return Sample(resident_bytes(process) / 2**20)

    return Trial((program,), run)
