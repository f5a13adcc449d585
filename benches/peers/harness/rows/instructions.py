"""The rows whose cost is a count of instructions, for work that no timed row counts."""

from .. import echo
from ..http1 import BARE_HELLO
from ..instructions import traced, traced_server
from ..lockstep import lockstep
from ..services import built
from ..workload import BASELINE, Workload, each


def instructions(subject, operation, trials, targets=(), descriptors=0):
    name, unit = f"instructions-{subject}", f"instructions/{operation}"
    return Workload(name, unit, trials, dict(targets), descriptors, rounds=1)


def of_servers(subject, program, peer, protocol, batches, targets, connections=100):
    load = lockstep(protocol, connections)
    trials = each((peer,), lambda impl: traced_server(built(f"{program}-{impl}"), load, batches))
    return instructions(subject, "request", trials, targets, connections)


def of_program(subject, operation, program, arguments, count, completions=None):
    """The program makes `count` operations, and by default reports as many."""
    trial = traced(f"{program}-{BASELINE}", arguments, count, completions or count)
    return instructions(subject, operation, {BASELINE: trial})


def rows(scaled):
    count, scopes, live, batches = scaled(100_000), scaled(20_000), scaled(10_000), scaled(50)
    timeout = "phaseloop-timeout"
    return [
        of_servers("echo-timeout", "echo", timeout, echo, batches, {timeout: 1.1}),
        of_servers("bare-hello", "hello", "hyper", BARE_HELLO, batches, {BASELINE: 6000}),
        of_program("timers-fire", "timer", "wheel", ("spread", count), count),
        *(
            of_program(f"timers-{mode}", mode, "timers", (mode, live, count), count, live)
            for mode in ("restart", "cancel")
        ),
        of_program("scopes", "scope", "scopes", (live, scopes), scopes),
    ]
