"""The rows of the benchmark: their sizes, peers and targets."""

from . import instructions, loop, memory, scaling, sockets, web

QUICK_DIVISOR = 10
# One for each way of counting: a program alone, a load in lockstep, and a client.
COUNTED_WHEN_QUICK = ("empty-turn", "http-pipelined", "udp-echo")


def all_workloads(quick):
    def scaled(count):
        return max(count // QUICK_DIVISOR, 1) if quick else count

    groups = loop, sockets, web, memory, instructions, scaling
    return [workload for group in groups for workload in group.rows(scaled)]
