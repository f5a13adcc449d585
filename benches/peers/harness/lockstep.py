"""A load under which a server makes the same turns, however fast either side is."""

import os
import signal
from contextlib import contextmanager, nullcontext

from .connections import connector
from .loads import Load
from .processes import ASLEEP, STOPPED, wait_for_state


@contextmanager
def stopped(server):
    os.kill(server.pid, signal.SIGSTOP)
    try:
        wait_for_state(server.pid, STOPPED)
        yield
    finally:
        os.kill(server.pid, signal.SIGCONT)


def exchange_in_lockstep(server, connect, protocol, connections, batches):
    """In each batch, the server wakes once and finds a request on every connection.

    A protocol with a handshake has `greet`, which returns what its `send` takes for a connection.
    """
    greet = getattr(protocol, "greet", lambda connection: connection)
    sockets, held = [], []
    for _ in range(connections):
        wait_for_state(server.pid, ASLEEP)
        sockets.append(connect())
        held.append(greet(sockets[-1]))
    for _ in range(batches):
        wait_for_state(server.pid, ASLEEP)
        # A lone request needs no stop, and would pay in full for the interrupted poll.
        with stopped(server) if connections > 1 else nullcontext():
            checks = [protocol.send(connection) for connection in held]
        for check in checks:
            check()
    wait_for_state(server.pid, ASLEEP)
    # The closes, too, come in one turn.
    with stopped(server):
        for connection in sockets:
            connection.close()


def lockstep(protocol, connections, depth=1):
    """A unit of size is one batch. `depth` is how many requests the protocol sends at once."""

    def apply(server, warm_up, size):
        with connector(server) as connect:
            exchange_in_lockstep(server, connect, protocol, connections, warm_up + size)

    return Load((), apply, connections * depth)
