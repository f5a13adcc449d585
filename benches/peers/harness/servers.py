"""Running a server on loopback, for as long as one sample takes."""

import os
import socket
import tempfile
import time
from contextlib import contextmanager
from pathlib import Path
from string import Template
from typing import NamedTuple

from .failure import Failure
from .processes import first_line, measured_cpu, started
from .tools import SOURCES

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
def announcing(command, arguments=(), cpu=None):
    """A server that picks its port and prints it."""
    cpu = measured_cpu() if cpu is None else cpu
    with started([*command, f"{HOST}:0", *arguments], cpu) as process:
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
def configured(command, templates, settings):
    """A server that is given the first of these configuration files, which may include the others."""
    with tempfile.TemporaryDirectory() as name:
        folder, port = Path(name), free_port()
        place = dict(folder=folder, host=HOST, port=port, address=f"{HOST}:{port}")
        files = [folder / f"{template}.conf" for template in templates]
        for file in files:
            file.write_text(Template((SERVERS / file.name).read_text()).substitute(settings, **place))
        with started([*command, files[0]], measured_cpu()) as process:
            wait_until_bound(process, folder / "server.pid")
            yield Server(process.pid, port)


@contextmanager
def folder_with(get, age):
    """A temporary folder, with the response's body at the request's path, `age` seconds old."""
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        file = folder / get.path.lstrip("/")
        file.parent.mkdir(exist_ok=True)
        file.write_bytes(get.body)
        os.utime(file, (time.time() - age,) * 2)
        # Apache's children give up root.
        folder.chmod(0o755)
        file.chmod(0o644)
        yield folder
