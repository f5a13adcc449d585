"""The HTTP/1.1 exchanges that the web servers must get right."""

import random
from typing import NamedTuple

from .failure import Failure

BROWSER_FIELDS = (
    "User-Agent: Mozilla/5.0 (X11; Linux x86_64; rv:128.0) Gecko/20100101 Firefox/128.0",
    "Accept: text/html,application/xhtml+xml,application/xml;q=0.9,*/*;q=0.8",
    "Accept-Language: en-US,en;q=0.5",
    "Accept-Encoding: gzip, deflate, br, zstd",
    "Cookie: session=6f1c2a9e4b7d40c8a3e5f0b19d827c64; theme=dark",
    "Upgrade-Insecure-Requests: 1",
    "Sec-Fetch-Dest: document",
    "Sec-Fetch-Mode: navigate",
    "Sec-Fetch-Site: same-origin",
)


class Get(NamedTuple):
    path: str
    content_type: bytes
    body: bytes
    # Besides Host.
    request_fields: tuple = (*BROWSER_FIELDS, "Connection: keep-alive")
    # How many requests go in one write.
    depth: int = 1

    @property
    def request(self):
        lines = f"GET {self.path} HTTP/1.1", "Host: localhost", *self.request_fields
        return "\r\n".join(lines) + "\r\n\r\n"

    @property
    def fields(self):
        return {b"content-type": self.content_type, b"content-length": b"%d" % len(self.body)}

    def check_response(self, reader):
        status, fields = reader.readline(), {}
        while line := reader.readline().strip():
            name, _, value = line.lower().partition(b": ")
            fields[name] = value
        has_fields = self.fields.items() <= fields.items() and b"date" in fields
        if status != b"HTTP/1.1 200 OK\r\n" or not has_fields:
            raise Failure(f"the response's head is wrong: {status}, {fields}")
        if (body := reader.read(len(self.body))) != self.body:
            raise Failure(f"the response's body is wrong. It begins with {body[:100]}")

    def check_responses(self, connection):
        with connection.makefile("rb") as reader:
            for _ in range(self.depth):
                self.check_response(reader)

    def send(self, connection):
        """Makes `depth` requests. Returns a function that waits for the responses and checks them."""
        connection.sendall(self.request.encode() * self.depth)
        return lambda: self.check_responses(connection)

    def ask(self, connection):
        self.send(connection)()


HELLO = Get("/hello", b"text/plain; charset=utf-8", b"Hello, World!")
BARE_HELLO = HELLO._replace(request_fields=())
CLOSING_HELLO = HELLO._replace(request_fields=(*BROWSER_FIELDS, "Connection: close"))
USER = Get("/users/12345", b"application/json", b'{"id":"12345"}')
FILE = Get("/static/large.bin", b"application/octet-stream", random.Random(1).randbytes(2**20))
