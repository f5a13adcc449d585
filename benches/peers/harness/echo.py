"""The exchange that every echo server must get right."""

import os

from .failure import Failure

MESSAGE_BYTES = 64


def check_reply(connection, message):
    echoed = b""
    while len(echoed) < len(message) and (received := connection.recv(2 * MESSAGE_BYTES)):
        echoed += received
    if echoed != message:
        raise Failure("a connection did not get back what it sent")


def send(connection):
    """Makes one request. Returns a function that waits for the reply and checks it."""
    message = os.urandom(MESSAGE_BYTES)
    connection.sendall(message)
    return lambda: check_reply(connection, message)


def ask(connection):
    send(connection)()
