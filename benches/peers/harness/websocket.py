"""The exchange that every WebSocket server must get right."""

import os
from typing import NamedTuple

from .connections import receive_exactly
from .failure import Failure

MESSAGE_BYTES = 64
FINAL_TEXT, MASKED = 0x81, 0x80
# The example in RFC 6455, and its answer.
KEY, ACCEPT = b"dGhlIHNhbXBsZSBub25jZQ==", b"s3pPLMBiTxaQ9kYGzzhZRbK+xOo="
HANDSHAKE = (
    b"GET / HTTP/1.1\r\nHost: localhost\r\nConnection: Upgrade\r\nUpgrade: websocket\r\n"
    b"Sec-WebSocket-Version: 13\r\nSec-WebSocket-Key: %s\r\n\r\n" % KEY
)


def masked_frame(text):
    mask = os.urandom(4)
    masked = bytes(byte ^ mask[index % 4] for index, byte in enumerate(text))
    return bytes([FINAL_TEXT, MASKED | len(text)]) + mask + masked


def check_echoes(connection, texts):
    expected = b"".join(bytes([FINAL_TEXT, len(text)]) + text for text in texts)
    if receive_exactly(connection, len(expected)) != expected:
        raise Failure("a connection did not get back what it sent")


class Echoes(NamedTuple):
    depth: int

    def greet(self, connection):
        connection.sendall(HANDSHAKE)
        head = b""
        while not head.endswith(b"\r\n\r\n"):
            head += receive_exactly(connection, 1)
        if not head.startswith(b"HTTP/1.1 101 ") or ACCEPT not in head:
            raise Failure(f"the handshake is wrong: {head}")
        return connection

    def send(self, connection):
        """Sends `depth` messages. Returns a function that waits for the echoes and checks them."""
        texts = [os.urandom(MESSAGE_BYTES // 2).hex().encode() for _ in range(self.depth)]
        connection.sendall(b"".join(map(masked_frame, texts)))
        return lambda: check_echoes(connection, texts)
