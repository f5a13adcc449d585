"""The rows of memory."""

from ..memory import held_echo, held_http, left_after
from ..services import apache, built, nginx
from ..workload import BASELINE, Workload, each

# Each is a process, so Apache is not given as many connections as the others.
APACHE_CONNECTIONS = 200
# Memory hardly varies.
ROUNDS = 3


def idle_memory(connections):
    peers = ("libuv", "tokio", "tokio-readable")
    trials = each(peers, lambda impl: held_echo(built(f"echo-{impl}"), connections))
    targets = {"libuv": 1.05, "tokio": 4}
    return Workload("idle-memory", "bytes/connection", trials, targets, connections, ROUNDS)


def c10k(connections):
    processes = min(connections, APACHE_CONNECTIONS)
    trials = {
        BASELINE: held_http(built("hello-phaseloop"), connections),
        "nginx": held_http(nginx(connections), connections),
        "apache-prefork": held_http(apache(processes), processes),
    }
    return Workload("c10k", "bytes/connection", trials, {"nginx": 1.05}, connections, ROUNDS)


def memory_after_futures(futures):
    trims = {BASELINE: "false", "phaseloop-trimmed": "true"}
    trials = {impl: left_after("futures-phaseloop", futures, trims[impl]) for impl in trims}
    return Workload("memory-after-futures", "MiB", trials, {BASELINE: 16}, rounds=ROUNDS)


def rows(scaled):
    return [
        idle_memory(connections=scaled(10_000)),
        c10k(connections=scaled(10_000)),
        memory_after_futures(futures=scaled(500_000)),
    ]
