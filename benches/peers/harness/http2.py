"""Enough of an HTTP/2 client for a load in lockstep. Of a response's fields it reads the status."""

import itertools
import struct
from typing import NamedTuple

from .connections import receive_exactly
from .failure import Failure
from .http1 import Get

PREFACE = b"PRI * HTTP/2.0\r\n\r\nSM\r\n\r\n"
DATA, HEADERS, SETTINGS, WINDOW_UPDATE = 0, 1, 4, 8
ACK, END_STREAM, END_HEADERS = 1, 1, 4
FRAME_HEAD = struct.Struct(">3sBBI")
WINDOW_BYTES = 2**30
# In HPACK. The first request puts the authority in the table, and the others refer to it.
GET_HTTP, LITERAL_PATH, STATUS_200 = b"\x82\x86", b"\x04", b"\x88"
NEW_AUTHORITY, SAME_AUTHORITY = b"\x41\x09localhost", b"\xbe"


def frame(kind, flags, stream, payload=b""):
    return FRAME_HEAD.pack(len(payload).to_bytes(3, "big"), kind, flags, stream) + payload


def next_frame(connection):
    length, kind, flags, stream = FRAME_HEAD.unpack(receive_exactly(connection, FRAME_HEAD.size))
    return kind, flags, stream, receive_exactly(connection, int.from_bytes(length, "big"))


class Gets(NamedTuple):
    get: Get
    streams: int

    def greet(self, connection):
        """Returns the connection and the numbers of its streams."""
        window = frame(WINDOW_UPDATE, 0, 0, WINDOW_BYTES.to_bytes(4, "big"))
        connection.sendall(PREFACE + frame(SETTINGS, 0, 0) + window)
        if next_frame(connection)[:2] != (SETTINGS, 0):
            raise Failure("the server did not begin with its settings")
        connection.sendall(frame(SETTINGS, ACK, 0))
        while next_frame(connection)[:2] != (SETTINGS, ACK):
            pass
        return connection, itertools.count(1, 2)

    def request(self, stream):
        path = LITERAL_PATH + bytes([len(self.get.path)]) + self.get.path.encode()
        authority = NEW_AUTHORITY if stream == 1 else SAME_AUTHORITY
        return frame(HEADERS, END_STREAM | END_HEADERS, stream, GET_HTTP + path + authority)

    def check_responses(self, connection, streams):
        unanswered, bodies = set(streams), {}
        while unanswered or bodies:
            kind, flags, stream, payload = next_frame(connection)
            if kind == HEADERS and stream in unanswered and payload.startswith(STATUS_200):
                unanswered.remove(stream)
                bodies[stream] = b""
            elif kind == DATA and stream in bodies:
                bodies[stream] += payload
                if flags & END_STREAM and (body := bodies.pop(stream)) != self.get.body:
                    raise Failure(f"the body is wrong: {body}")
            elif kind != WINDOW_UPDATE:
                raise Failure(f"stream {stream} got a wrong frame, of type {kind}: {payload}")

    def send(self, session):
        """Opens `streams` streams. Returns a function that waits for the responses and checks them."""
        connection, numbers = session
        streams = list(itertools.islice(numbers, self.streams))
        connection.sendall(b"".join(map(self.request, streams)))
        return lambda: self.check_responses(connection, streams)
