"""The rows whose cost is a count of instructions."""

from .. import echo as echo_protocol
from .. import http2, websocket
from ..http1 import BARE_HELLO, HELLO, USER
from ..instructions import traced, traced_server
from ..workload import BASELINE, Workload, each
from .web import HTTP2_SERVERS, websocket_name


def instructions(subject, operation, trials, targets=(), descriptors=0):
    unit = f"instructions/{operation}"
    return Workload(f"instructions-{subject}", unit, trials, dict(targets), descriptors)


def instructions_echo(connections, batches, targets=()):
    def trial(impl):
        return traced_server(f"echo-{impl}", echo_protocol, connections, batches)

    trials = each(("phaseloop-timeout", "tokio"), trial)
    return instructions(f"echo-{connections}", "request", trials, targets, connections)


def instructions_hello(connections, batches):
    def trial(impl):
        return traced_server(f"hello-{impl}", BARE_HELLO, connections, batches)

    trials = each(("hyper",), trial)
    return instructions("http-hello", "request", trials, {BASELINE: 6000}, connections)


def instructions_routed(connections, batches):
    trials = each(("axum",), lambda impl: traced_server(f"routed-{impl}", USER, connections, batches))
    return instructions("routed-json", "request", trials, descriptors=connections)


def instructions_http2(connections, streams, batches):
    trials = {
        impl: traced_server(server.programs[0], http2.Gets(HELLO, streams), connections, batches, streams)
        for impl, server in HTTP2_SERVERS.items()
    }
    return instructions("http2-hello", "request", trials, descriptors=connections)


def instructions_websocket(connections, depth, batches):
    def trial(impl):
        echoes = websocket.Echoes(depth)
        return traced_server(f"websocket-{impl}", echoes, connections, batches, depth)

    trials = each(("tokio-tungstenite",), trial)
    return instructions(websocket_name(depth), "message", trials, descriptors=connections)


def instructions_of(subject, operation, program, arguments, count, peers=(), completions=None, most=None):
    """The programs `program-IMPL` make `count` operations, and by default report as many."""

    def trial(impl):
        return traced(f"{program}-{impl}", arguments, count, completions or count)

    return instructions(subject, operation, each(peers, trial), {BASELINE: most} if most else ())


def rows(scaled):
    count, calls, live = scaled(100_000), scaled(20_000), scaled(10_000)
    return [
        instructions_echo(connections=1, batches=scaled(500)),
        instructions_echo(100, scaled(50), {BASELINE: 1200, "phaseloop-timeout": 1.1}),
        instructions_hello(connections=100, batches=scaled(50)),
        instructions_routed(connections=100, batches=scaled(50)),
        instructions_http2(connections=10, streams=16, batches=scaled(30)),
        instructions_websocket(connections=100, depth=1, batches=scaled(50)),
        instructions_websocket(connections=100, depth=16, batches=scaled(10)),
        instructions_of("guard", "call", "guard", (calls,), calls, peers=("tower",), most=3000),
        instructions_of("empty-turn", "turn", "turns", (count,), count),
        instructions_of("dispatch", "closure", "dispatch", (count, 1_000), count),
        instructions_of("timers-fire", "timer", "wheel", ("spread", count), count),
        *(
            instructions_of(f"timers-{mode}", mode, "timers", (mode, live, count), count, (), live)
            for mode in ("restart", "cancel")
        ),
        instructions_of("scopes", "scope", "scopes", (live, calls), calls),
    ]
