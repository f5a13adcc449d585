"""The HTTP/1.1 exchanges that the web servers must get right."""

from typing import NamedTuple

from .failure import Failure


class Get(NamedTuple):
    path: str
    content_type: bytes
    body: bytes

    @property
    def fields(self):
        return {b"content-type": self.content_type, b"content-length": b"%d" % len(self.body)}

    def checked_length(self, connection):
        response = head = body = b""
        while len(body) < len(self.body):
            received = connection.recv(4096)
            if not received:
                raise Failure(f"the server closed a connection, having sent {response}")
            response += received
            head, _, body = response.partition(b"\r\n\r\n")
        status, *lines = head.lower().split(b"\r\n")
        fields = dict(line.partition(b": ")[::2] for line in lines)
        has_fields = self.fields.items() <= fields.items() and b"date" in fields
        if status != b"http/1.1 200 ok" or not has_fields or body != self.body:
            raise Failure(f"the response is wrong: {response}")
        return len(response)

    def send(self, connection):
        """Makes one request. Returns a function that waits for the response and checks it."""
        connection.sendall(f"GET {self.path} HTTP/1.1\r\nHost: localhost\r\n\r\n".encode())
        return lambda: self.checked_length(connection)

    def ask(self, connection):
        """Makes one request and checks the response. Returns the response's length."""
        return self.send(connection)()


HELLO = Get("/hello", b"text/plain; charset=utf-8", b"Hello, World!")
USER = Get("/users/12345", b"application/json", b'{"id":"12345"}')
