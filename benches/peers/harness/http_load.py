"""A web server's CPU time for each request, under load from wrk or h2load."""

import ctypes
import json
import re
import time

from .connections import connector
from .failure import Failure
from .processes import client_cpu, run_to_end
from .servers import SERVERS, serving
from .tools import installed_path
from .trials import Sample, Trial


def cpu_ns(pid):
    clock = ctypes.c_int()
    if ctypes.CDLL(None).clock_getcpuclockid(pid, ctypes.byref(clock)) != 0:
        raise Failure("the server is gone")
    return time.clock_gettime_ns(clock.value)


def checked_response_length(server, get):
    with connector(server) as connect:
        return get.ask(connect())


def run_wrk(server, get, connections, seconds):
    command = [installed_path("wrk"), "-t1", f"-c{connections}", f"-d{seconds}s"]
    command += ["-s", SERVERS / "wrk-summary.lua", f"http://{server.address}{get.path}"]
    return json.loads(run_to_end(command, client_cpu()).splitlines()[-1])


def loaded_by_wrk(program, get, connections, warm_up_seconds, seconds):
    def run():
        with serving(program, connections) as server:
            checked_response_length(server, get)
            if warm_up_seconds:
                run_wrk(server, get, connections, warm_up_seconds)
            before_ns = cpu_ns(server.pid)
            totals = run_wrk(server, get, connections, seconds)
            cost_ns = cpu_ns(server.pid) - before_ns
            length = checked_response_length(server, get)
            responses = totals["responses"]
            # When wrk stops, each connection may have read a part of one more response.
            is_all_there = 0 <= totals["bytes"] - responses * length < connections * length
            if totals["failures"] or not responses or not is_all_there:
                raise Failure(f"wrk did not get only responses of {length} bytes: {totals}")
            return Sample(cost_ns / responses)

    return Trial((program, "wrk"), run)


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


def loaded_by_h2load(program, get, connections, streams, requests):
    def run():
        with serving(program) as server:
            check_over_http2(server, get)
            run_h2load(server, get, connections, streams, requests // 10)
            before_ns = cpu_ns(server.pid)
            run_h2load(server, get, connections, streams, requests)
            cost_ns = cpu_ns(server.pid) - before_ns
            check_over_http2(server, get)
            return Sample(cost_ns / requests)

    return Trial((program, "h2load", "nghttp"), run)
