"""The instructions that a program executes in user space, as callgrind counts them."""

import re
import tempfile
from contextlib import ExitStack, contextmanager
from pathlib import Path

from .build import binary
from .connections import connector
from .failure import Failure
from .lockstep import exchange_in_lockstep
from .processes import measured_cpu
from .servers import announcing
from .tools import installed_path
from .trials import Sample, Trial, checked_report

# `rust/src/cost.rs` calls this just before and just after the work that it times.
BOUNDARY = "peers_measurement_boundary"
# Enough for buffers and tables to reach their size.
WARM_UP_BATCHES = 5


@contextmanager
def under_callgrind(program, *options):
    """Yields the command, and the file of the last dump. Earlier dumps add .1, .2 and so on."""
    with tempfile.TemporaryDirectory() as folder:
        dump = Path(folder) / "dump"
        command = [installed_path("valgrind"), "--quiet", "--tool=callgrind", "--vgdb=no"]
        yield [*command, f"--callgrind-out-file={dump}", *options, binary(program)], dump


def instructions_in(dump):
    total = dump.exists() and re.search(r"^totals: (\d+)$", dump.read_text(), re.MULTILINE)
    if not total:
        raise Failure(f"callgrind left no count in {dump.name}")
    return int(total[1])


def traced(program, arguments, operations, completions):
    """As `trials.alone`, but it counts the instructions in the span that the program times."""

    def run():
        with under_callgrind(program, f"--dump-before={BOUNDARY}") as (command, dump):
            report = checked_report([*command, *arguments], measured_cpu(), completions)
            return Sample(instructions_in(dump.with_suffix(".2")) / operations, report["checksum"])

    return Trial((program, "valgrind"), run)


def whole_life(program, protocol, connections, batches):
    with under_callgrind(program) as (command, dump):
        # The server ends first, or it would count however many closes it had time to see.
        with ExitStack() as clients, announcing(command) as server:
            connect = clients.enter_context(connector(server))
            exchange_in_lockstep(server, connect, protocol, connections, batches)
        return instructions_in(dump)


def traced_server(program, protocol, connections, batches, depth=1):
    """The difference between two lives of the server, in which start-up and accepting cancel.

    `depth` is the number of requests that the protocol sends at once.
    """

    def run():
        short = whole_life(program, protocol, connections, WARM_UP_BATCHES)
        long = whole_life(program, protocol, connections, WARM_UP_BATCHES + batches)
        return Sample((long - short) / (connections * batches * depth))

    return Trial((program, "valgrind"), run)
