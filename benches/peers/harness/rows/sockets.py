"""The rows of servers on plain TCP and UDP."""

from .. import echo as echo_protocol
from ..kv_load import redis_benchmark
from ..loads import client, served
from ..lockstep import lockstep
from ..services import REDIS, before_upstream, built
from ..workload import BASELINE, MANY_ROUNDS, Workload, each

ECHO_PEERS = ("libuv", "libev", "tokio", "mio")
# The harness itself is too slow a client for more.
MOST_IN_LOCKSTEP = 100


def echo_client(connections, is_udp=False):
    return client("echo-client", connections, connections, str(is_udp).lower())


def echo_trials(program, peers, connections, requests_each):
    load = echo_client(connections)
    counted_load = lockstep(echo_protocol, connections) if connections <= MOST_IN_LOCKSTEP else load
    counted = counted_load, max(requests_each // 10, 1)

    def trial(impl):
        return served(built(f"{program}-{impl}"), load, requests_each, counted=counted)

    return each(peers, trial)


def echo(connections, requests_each, rounds=MANY_ROUNDS, **options):
    trials = echo_trials("echo", ECHO_PEERS, connections, requests_each)
    name, targets = f"echo-{connections}", {"mio": 0.95, "libuv": 1, "tokio": 1}
    return Workload(name, "ns/request", trials, targets, connections, rounds, **options)


def small_writes(connections, requests_each):
    trials = echo_trials("pieces", ("libuv", "tokio", "tokio-bufwriter"), connections, requests_each)
    return Workload("small-writes", "ns/request", trials, {"libuv": 5, "tokio": 5}, connections)


def under_client(service, load, size):
    """The counts are taken under the same client."""
    return served(service, load, size, counted=(load, max(size // 5, 1)))


def bulk(kibibytes):
    def trial(impl):
        server = "bulk-tokio" if impl == "tokio" else f"echo-{impl}"
        return under_client(built(server), client("bulk-client", 1), kibibytes)

    return Workload("bulk", "ns/KiB", each(ECHO_PEERS, trial), {"libuv": 1}, rounds=MANY_ROUNDS)


def relay(kibibytes):
    def trial(impl):
        service = before_upstream("echo-mio", lambda address: built(f"relay-{impl}", address))
        return under_client(service, client("bulk-client", 1), kibibytes)

    trials = each(("tokio", "tokio-64k"), trial)
    return Workload("relay", "ns/KiB", trials, {"tokio": 1.3, "tokio-64k": 1.3}, rounds=15)


def udp_echo(sockets, datagrams_each):
    load = echo_client(sockets, is_udp=True)
    trials = each(("tokio",), lambda impl: under_client(built(f"udp-{impl}"), load, datagrams_each))
    return Workload("udp-echo", "ns/datagram", trials, {"tokio": 1.2}, sockets, MANY_ROUNDS)


def kv(name, depth, keys, writes_each, target, connections=50):
    load = redis_benchmark(connections, depth, keys)
    services = {BASELINE: built("kv"), "redis": REDIS}
    # Filling the whole key space would take most of the time under callgrind.
    counted = redis_benchmark(connections, depth, keys // 10), max(writes_each // 10, 1)
    trials = {impl: served(services[impl], load, writes_each, counted=counted) for impl in services}
    return Workload(name, "ns/command", trials, {"redis": target}, connections, MANY_ROUNDS)


def rows(scaled):
    return [
        echo(connections=1, requests_each=scaled(5_000)),
        echo(connections=100, requests_each=scaled(300), most_instructions=1200),
        echo(connections=10_000, requests_each=scaled(5), rounds=11),
        small_writes(connections=100, requests_each=scaled(100)),
        bulk(kibibytes=scaled(300_000)),
        relay(kibibytes=scaled(150_000)),
        udp_echo(sockets=64, datagrams_each=scaled(700)),
        kv("kv", depth=1, keys=scaled(10_000), writes_each=scaled(300), target=1),
        kv("kv-pipelined", depth=16, keys=scaled(10_000), writes_each=scaled(150), target=1.2),
    ]
