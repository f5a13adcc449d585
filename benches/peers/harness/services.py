"""The servers that the rows measure, each with whatever must stand behind it."""

from contextlib import contextmanager
from typing import Callable, ContextManager, NamedTuple

from .build import NODE_FOLDER, binary
from .http1 import HELLO
from .processes import client_cpu
from .servers import SERVERS, announcing, configured, folder_with
from .tools import installed_path


class Service(NamedTuple):
    # What must be built or installed for it.
    programs: tuple
    # It takes the command to run the server under, which may be empty, and gives a `Server`.
    start: Callable[[tuple], ContextManager]


def built(program, *arguments):
    return Service((program,), lambda tool: announcing([*tool, binary(program)], arguments))


def on_node(script, *needs):
    return Service(("node", *needs), lambda tool: announcing([*tool, installed_path("node"), script]))


def installed(program, flags, parts=(), **settings):
    """`flags` ends with the option that names the configuration file, if there is one."""

    def start(tool):
        command = [*tool, installed_path(program), *flags]
        return configured(command, (program, *parts), settings)

    return Service((program,), start)


def nginx(connections, site="hello", **settings):
    # nginx closes idle connections when under a sixteenth of its slots are free.
    slots = connections + connections // 15 + 16
    flags = "-e", "stderr", "-c"
    return installed("nginx", flags, (f"nginx-{site}",), site=site, slots=slots, **settings)


def nginx_proxy(connections, upstream):
    return nginx(2 * connections, "proxy", upstream=upstream, kept=connections)


def preceded(prepare, service_of, needs=()):
    """The server is made from what `prepare` gives, which lasts as long as it does."""

    @contextmanager
    def start(tool):
        with prepare() as prepared, service_of(prepared).start(tool) as server:
            yield server

    return Service((*service_of(None).programs, *needs), start)


def before_upstream(program, proxy_of):
    """`proxy_of` takes the address of the upstream, which runs on the client's CPU."""

    @contextmanager
    def upstream():
        with announcing([binary(program)], cpu=client_cpu()) as server:
            yield server.address

    return preceded(upstream, proxy_of, (program,))


def with_file(get, service_of, age=0):
    """`service_of` takes a folder in which the request's path leads to its body."""
    return preceded(lambda: folder_with(get, age), service_of)


def apache(connections):
    def service_of(root):
        return installed("apache2", ("-DFOREGROUND", "-f"), connections=connections, root=root)

    return with_file(HELLO, service_of)


NODE = on_node(SERVERS / "hello.js")
WS = on_node(NODE_FOLDER / "websocket.js", "ws", "npm")
REDIS = installed("redis-server", ())
