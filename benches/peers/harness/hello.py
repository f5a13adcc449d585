"""The HTTP exchange that every web server must get right."""

from .failure import Failure

PATH = "/hello"
BODY = b"Hello, World!"
REQUEST = f"GET {PATH} HTTP/1.1\r\nHost: localhost\r\n\r\n".encode()
FIELDS = {b"content-type": b"text/plain; charset=utf-8", b"content-length": b"%d" % len(BODY)}


def checked_length(connection):
    response = head = body = b""
    while len(body) < len(BODY):
        received = connection.recv(4096)
        if not received:
            raise Failure(f"the server closed a connection, having sent {response}")
        response += received
        head, _, body = response.partition(b"\r\n\r\n")
    status, *lines = head.lower().split(b"\r\n")
    fields = dict(line.partition(b": ")[::2] for line in lines)
    has_fields = FIELDS.items() <= fields.items() and b"date" in fields
    if status != b"http/1.1 200 ok" or not has_fields or body != BODY:
        raise Failure(f"the response is wrong: {response}")
    return len(response)


def send(connection):
    """Makes one request. Returns a function that waits for the response and checks it."""
    connection.sendall(REQUEST)
    return lambda: checked_length(connection)


def ask(connection):
    """Makes one request and checks the response. Returns the response's length."""
    return send(connection)()
