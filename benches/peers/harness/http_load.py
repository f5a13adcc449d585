"""The loads on a web server: the benchmark's own clients for HTTP/1.1, and h2load for HTTP/2."""

import re
import tempfile

from .connections import connector
from .failure import Failure
from .loads import Load, client
from .processes import client_cpu, cpu_ns, run_to_end
from .tools import installed_path
from .trials import Sample


def requesting(program, get, operations, *arguments):
    """The client checks statuses and bodies. Before and after it, the fields are checked too."""

    def check_fields(server):
        with connector(server) as connect:
            get.ask(connect())

    def apply(server, warm_up, size):
        check_fields(server)
        with tempfile.NamedTemporaryFile() as body:
            body.write(get.body)
            body.flush()
            load = client(program, operations, *arguments, get.request, body.name)
            sample = load.apply(server, warm_up, size)
        check_fields(server)
        return sample

    return Load((program,), apply, operations)


def http_client(get, callers):
    """A unit of size is one write by each caller."""
    return requesting("http-client", get, callers * get.depth, callers, get.depth)


def check_over_http2(server, get):
    """The response must have these fields and no others, so that every server does the same work."""
    command = [installed_path("nghttp"), f"http://{server.address}{get.path}"]
    body = run_to_end(command, client_cpu()).encode()
    log = run_to_end([*command, "--verbose", "--null-out"], client_cpu()).encode()
    fields = dict(re.findall(rb"recv \(stream_id=\d+\) (\S+): (.*)", log))
    wanted = {b":status": b"200", **get.fields, b"date": fields.get(b"date")}
    if fields != wanted or body != get.body:
        raise Failure(f"the response is wrong: {fields}, {body}")


def run_h2load(server, get, connections, streams, requests):
    command = [installed_path("h2load"), "-t1", f"-c{connections}", f"-m{streams}", f"-n{requests}"]
    summary = run_to_end([*command, f"http://{server.address}{get.path}"], client_cpu())
    wanted = (
        "Application protocol: h2c",
        f" {requests} succeeded, 0 failed, 0 errored, 0 timeout",
        f"status codes: {requests} 2xx,",
        f"({requests * len(get.body)}) data",
    )
    if not all(words in summary for words in wanted):
        raise Failure(f"h2load did not get {requests} bodies of {len(get.body)} bytes:\n{summary}")


def h2load(get, connections, streams):
    """A unit of size is one request for each stream of each connection."""
    operations = connections * streams

    def apply(server, warm_up, size):
        check_over_http2(server, get)
        run_h2load(server, get, connections, streams, warm_up * operations)
        before_ns = cpu_ns(server.pid)
        run_h2load(server, get, connections, streams, size * operations)
        cost_ns = cpu_ns(server.pid) - before_ns
        check_over_http2(server, get)
        return Sample(cost_ns / (size * operations))

    return Load(("h2load", "nghttp"), apply, operations)
