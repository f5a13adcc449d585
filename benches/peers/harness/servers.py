"""Running a server on loopback, for as long as one sample takes."""

import socket
import tempfile
import time
from contextlib import contextmanager
from pathlib import Path
from string import Template
from typing import NamedTuple

from .build import NODE_FOLDER, binary
from .failure import Failure
from .http1 import HELLO
from .processes import first_line, measured_cpu, started
from .tools import SOURCES, installed_path

HOST = "127.0.0.1"
LISTEN_LIMIT_SECONDS = 10
ANNOUNCEMENT = f"listening on {HOST}:"
SERVERS = SOURCES / "servers"


class Server(NamedTuple):
    pid: int
    port: int

    @property
    def address(self):
        return f"{HOST}:{self.port}"


@contextmanager
def announcing(command):
    """A server that picks its port and prints it."""
    with started([*command, f"{HOST}:0"], measured_cpu()) as process:
        line = first_line(process, LISTEN_LIMIT_SECONDS)
        if not line.startswith(ANNOUNCEMENT):
            raise Failure("the server did not say where it listens")
        yield Server(process.pid, int(line.removeprefix(ANNOUNCEMENT)))


def free_port():
    with socket.create_server((HOST, 0)) as probe:
        return probe.getsockname()[1]


def wait_until_bound(process, pid_file):
    """The file is written after binding, so the port cannot be another program's."""
    deadline = time.monotonic() + LISTEN_LIMIT_SECONDS
    while not pid_file.exists():
        if process.poll() is not None or time.monotonic() > deadline:
            raise Failure("the server did not start")
        time.sleep(0.01)


@contextmanager
def configured(program, flags, **settings):
    """A server that reads a configuration file. `flags` ends with the option that names it."""
    with tempfile.TemporaryDirectory() as name:
        folder, port = Path(name), free_port()
        config, page = folder / "server.conf", folder / HELLO.path.lstrip("/")
        template = Template((SERVERS / f"{program}.conf").read_text())
        config.write_text(template.substitute(settings, folder=folder, address=f"{HOST}:{port}"))
        page.write_bytes(HELLO.body)
        # Apache's children give up root.
        folder.chmod(0o755)
        page.chmod(0o644)
        with started([installed_path(program), *flags, config], measured_cpu()) as process:
            wait_until_bound(process, folder / "server.pid")
            yield Server(process.pid, port)


def serving(program, connections=1):
    """`connections` sizes the servers that must be told how many to expect."""
    if program == "nginx":
        # nginx closes idle connections when under a sixteenth of its slots are free.
        slots = connections + connections // 15 + 16
        return configured(program, ["-e", "stderr", "-c"], slots=slots)
    if program == "apache2":
        return configured(program, ["-DFOREGROUND", "-f"], connections=connections)
    if program == "node":
        return announcing([installed_path(program), SERVERS / "hello.js"])
    if program == "ws":
        return announcing([installed_path("node"), NODE_FOLDER / "websocket.js"])
    return announcing([binary(program)])
