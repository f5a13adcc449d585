"""The harness's own connections to a server."""

import socket
import struct
from contextlib import ExitStack, contextmanager

from .failure import Failure
from .servers import HOST

PATIENCE_SECONDS = 10
RESET_ON_CLOSE = struct.pack("ii", 1, 0)


def receive_exactly(connection, length):
    received = b""
    while len(received) < length:
        more = connection.recv(length - len(received))
        if not more:
            raise Failure(f"the server closed a connection, having sent {received}")
        received += more
    return received


@contextmanager
def connector(server):
    """Yields a function that opens a connection. All are closed on the way out."""
    with ExitStack() as stack:

        def connect():
            connection = stack.enter_context(socket.socket())
            connection.settimeout(PATIENCE_SECONDS)
            # A reset leaves no port in TIME_WAIT to burden the next server.
            connection.setsockopt(socket.SOL_SOCKET, socket.SO_LINGER, RESET_ON_CLOSE)
            connection.connect((HOST, server.port))
            return connection

        try:
            yield connect
        except OSError as error:
            raise Failure(f"a connection to the server failed: {error}") from None
