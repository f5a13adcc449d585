"""The rows of the benchmark: their sizes, peers and targets."""

from dataclasses import dataclass, field

from . import echo as echo_protocol
from . import http2, websocket
from .http1 import HELLO, USER
from .http_load import loaded_by_h2load, loaded_by_wrk
from .instructions import traced, traced_server
from .memory import held_echo, held_http, left_after
from .processes import client_cpu
from .trials import alone, served

BASELINE = "phaseloop"
TIMER_PEERS = ("libuv", "libev", "tokio", "tokio-delayqueue")
ECHO_PEERS = ("libuv", "libev", "tokio", "mio")
HTTP2_SERVERS = {BASELINE: "hello-phaseloop", "hyper": "hello-hyper-http2"}
# Each is a process, so Apache is not given as many connections as the others.
APACHE_CONNECTIONS = 200
SCALE_FACTOR = 10
SCALING_LIMIT = 2
QUICK_DIVISOR = 10


@dataclass(frozen=True)
class Workload:
    name: str
    unit: str
    # By implementation, with the baseline first.
    trials: dict
    # For a peer, the least ratio wanted; for a variant of the baseline, the greatest. For the
    # baseline itself, the greatest cost, in the row's unit.
    targets: dict = field(default_factory=dict)
    descriptors: int = 0
    # Such a row compares the baseline with itself at a larger size.
    is_scaling: bool = False

    @property
    def programs(self):
        return {program for trial in self.trials.values() for program in trial.programs}


def each(peers, trial_of):
    return {impl: trial_of(impl) for impl in (BASELINE, *peers)}


def counted(program, peers, count, *arguments):
    """Trials of the programs `program-IMPL`, which make `count` operations and report as many."""
    return each(peers, lambda impl: alone(f"{program}-{impl}", (count, *arguments), count, count))


def firing(impl, mode, timers):
    return alone(f"timers-{impl}", (mode, timers), timers, timers)


def churning(impl, mode, live, changes):
    return alone(f"timers-{impl}", (mode, live, changes), changes, live)


def fire(name, mode, timers, targets):
    trials = each(TIMER_PEERS, lambda impl: firing(impl, mode, timers))
    return Workload(name, "ns/timer", trials, targets)


def churn(mode, live, changes, targets):
    trials = each(TIMER_PEERS, lambda impl: churning(impl, mode, live, changes))
    return Workload(f"timers-{mode}", f"ns/{mode}", trials, targets)


def dispatch(closures, width):
    peers = "phaseloop-microtask libuv libuv-array libev tokio tokio-channel calloop".split()
    trials = counted("dispatch", peers, closures, width)
    return Workload("dispatch", "ns/closure", trials, {"tokio": 8, "calloop": 3})


def empty_turn(turns):
    trials = counted("turns", ("libuv", "libev"), turns)
    return Workload("empty-turn", "ns/turn", trials, {"libev": 1.2})


def lateness(timers):
    targets = {"libuv": 10, "tokio": 10, "calloop": 0.8}
    trials = each(targets, lambda impl: alone(f"lateness-{impl}", (timers,), 1, timers))
    return Workload("timer-lateness", "ns late", trials, targets)


def ping_pong(server, connections, requests_each):
    arguments = (connections, requests_each)
    return served(server, "echo-client", arguments, connections * requests_each)


def echo(connections, requests_each):
    trials = each(ECHO_PEERS, lambda impl: ping_pong(f"echo-{impl}", connections, requests_each))
    targets = {"mio": 0.95, "libuv": 1, "tokio": 1}
    return Workload(f"echo-{connections}", "ns/request", trials, targets, connections)


def small_writes(connections, requests_each):
    peers = ("libuv", "tokio", "tokio-bufwriter")
    trials = each(peers, lambda impl: ping_pong(f"pieces-{impl}", connections, requests_each))
    return Workload("small-writes", "ns/request", trials, {"libuv": 5, "tokio": 5}, connections)


def bulk(kibibytes):
    def trial(impl):
        server = "bulk-tokio" if impl == "tokio" else f"echo-{impl}"
        return served(server, "bulk-client", (kibibytes,), kibibytes)

    return Workload("bulk", "ns/KiB", each(ECHO_PEERS, trial))


def channel(messages):
    trials = counted("channel", ("tokio", "tokio-unbounded"), messages, client_cpu())
    return Workload("channel", "ns/message", trials, {"tokio": 1.5})


def guard(calls):
    return Workload("guard", "ns/call", counted("guard", ("tower",), calls), {"tower": 1})


def idle_memory(connections):
    peers = ("libuv", "tokio", "tokio-readable")
    trials = each(peers, lambda impl: held_echo(f"echo-{impl}", connections))
    targets = {"libuv": 1.3, "tokio": 4}
    return Workload("idle-memory", "bytes/connection", trials, targets, connections)


def http_hello(connections, warm_up_seconds, seconds):
    servers = dict(phaseloop="hello-phaseloop", hyper="hello-hyper", nginx="nginx", node="node")
    trials = {
        impl: loaded_by_wrk(server, HELLO, connections, warm_up_seconds, seconds)
        for impl, server in servers.items()
    }
    targets = {"hyper": 1.1, "nginx": 1, "node": 3}
    return Workload("http-hello", "ns/request", trials, targets, connections)


def routed_json(connections, warm_up_seconds, seconds):
    def trial(impl):
        return loaded_by_wrk(f"routed-{impl}", USER, connections, warm_up_seconds, seconds)

    return Workload("routed-json", "ns/request", each(("axum",), trial), {"axum": 1}, connections)


def http2_hello(connections, streams, requests):
    trials = {
        impl: loaded_by_h2load(server, HELLO, connections, streams, requests)
        for impl, server in HTTP2_SERVERS.items()
    }
    return Workload("http2-hello", "ns/request", trials, {"hyper": 0.95}, connections)


def websocket_name(depth):
    return "websocket-echo" if depth == 1 else f"websocket-echo-{depth}-deep"


def websocket_echo(connections, messages_each, depth):
    def trial(impl):
        server, needs = ("ws", ("node", "npm")) if impl == "ws" else (f"websocket-{impl}", ())
        arguments = (connections, messages_each, depth)
        return served(server, "websocket-client", arguments, connections * messages_each, needs)

    targets = {"tokio-tungstenite": 1, "ws": 2}
    return Workload(websocket_name(depth), "ns/message", each(targets, trial), targets, connections)


def c10k(connections):
    trials = {
        BASELINE: held_http("hello-phaseloop", connections),
        "nginx": held_http("nginx", connections),
        "apache-prefork": held_http("apache2", min(connections, APACHE_CONNECTIONS)),
    }
    return Workload("c10k", "bytes/connection", trials, descriptors=connections)


def memory_after_futures(futures):
    trims = {BASELINE: "false", "phaseloop-trimmed": "true"}
    trials = {impl: left_after("futures-phaseloop", futures, trims[impl]) for impl in trims}
    return Workload("memory-after-futures", "MiB", trials, {BASELINE: 16})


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
        return traced_server(f"hello-{impl}", HELLO, connections, batches)

    trials = each(("hyper",), trial)
    return instructions("http-hello", "request", trials, {BASELINE: 6000}, connections)


def instructions_routed(connections, batches):
    trials = each(("axum",), lambda impl: traced_server(f"routed-{impl}", USER, connections, batches))
    return instructions("routed-json", "request", trials, descriptors=connections)


def instructions_http2(connections, streams, batches):
    trials = {
        impl: traced_server(server, http2.Gets(HELLO, streams), connections, batches, streams)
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


def instruction_rows(scaled):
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


def scaling(subject, unit, size, trial_at, descriptors=0):
    larger = f"{BASELINE}-{SCALE_FACTOR}x"
    trials = {BASELINE: trial_at(size), larger: trial_at(size * SCALE_FACTOR)}
    targets = {larger: SCALING_LIMIT}
    return Workload(f"scale-{subject}", unit, trials, targets, descriptors, is_scaling=True)


def scale_fire(timers):
    return scaling("timers-fire", "ns/timer", timers, lambda size: firing(BASELINE, "fire", size))


def scale_churn(mode, live, changes):
    def trial_at(size):
        return churning(BASELINE, mode, size, changes)

    return scaling(f"timers-{mode}", f"ns/{mode}", live, trial_at)


def scale_connections(connections, requests):
    def trial_at(size):
        return ping_pong("echo-phaseloop", size, requests // size)

    return scaling("connections", "ns/request", connections, trial_at, connections * SCALE_FACTOR)


def scale_scopes(live, replacements):
    def trial_at(size):
        return alone("scopes-phaseloop", (size, replacements), replacements, replacements)

    return scaling("scopes", "ns/scope", live, trial_at)


def scale_items(subject, unit, items, program, *mode):
    """The program is told how many items to make, and must complete each."""

    def trial_at(size):
        return alone(f"{program}-{BASELINE}", (*mode, size), size, size)

    return scaling(subject, unit, items, trial_at)


def all_workloads(quick):
    def scaled(count):
        return count // QUICK_DIVISOR if quick else count

    return [
        fire("timers-fire", "fire", scaled(1_000_000), {"libev": 1.5, "libuv": 5, "tokio": 3}),
        churn("restart", 100_000, scaled(10_000_000), {"libev": 1.3, "libuv": 10}),
        churn("cancel", 100_000, scaled(2_000_000), {"libev": 1, "libuv": 5}),
        fire("set-timeout", "clock", scaled(1_000_000), {}),
        dispatch(closures=scaled(10_000_000), width=1_000),
        empty_turn(turns=scaled(300_000)),
        lateness(timers=scaled(300)),
        echo(connections=1, requests_each=scaled(10_000)),
        echo(connections=100, requests_each=scaled(500)),
        echo(connections=10_000, requests_each=scaled(10)),
        small_writes(connections=100, requests_each=scaled(200)),
        bulk(kibibytes=scaled(500_000)),
        channel(messages=scaled(2_000_000)),
        guard(calls=scaled(500_000)),
        idle_memory(connections=scaled(10_000)),
        http_hello(connections=100, warm_up_seconds=0 if quick else 1, seconds=1 if quick else 2),
        routed_json(connections=100, warm_up_seconds=0 if quick else 1, seconds=1 if quick else 2),
        http2_hello(connections=10, streams=16, requests=scaled(200_000)),
        websocket_echo(connections=100, messages_each=scaled(1_000), depth=1),
        websocket_echo(connections=100, messages_each=scaled(8_000), depth=16),
        c10k(connections=scaled(10_000)),
        memory_after_futures(futures=scaled(500_000)),
        *instruction_rows(scaled),
        scale_fire(timers=scaled(100_000)),
        scale_churn("restart", live=scaled(100_000), changes=scaled(2_000_000)),
        scale_churn("cancel", live=scaled(100_000), changes=scaled(2_000_000)),
        scale_connections(connections=scaled(1_000), requests=scaled(50_000)),
        scale_scopes(live=scaled(10_000), replacements=scaled(500_000)),
        scale_items("timers-crowded", "ns/timer", scaled(2_000), "wheel", "crowded"),
        scale_items("drain", "ns/request", scaled(200), "drain"),
        scale_items("nested-scopes", "ns/scope", scaled(2_000), "nested"),
        scale_items("waiting-requests", "ns/request", scaled(10_000), "waiting"),
        scale_items("sim-hosts", "ns/host", scaled(100), "hosts"),
    ]
