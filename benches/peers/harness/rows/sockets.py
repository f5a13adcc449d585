"""The rows of servers on plain TCP and UDP."""

from ..kv_load import redis_benchmark
from ..loads import client, served
from ..services import REDIS, before_upstream, built
from ..workload import BASELINE, Workload, each

ECHO_PEERS = ("libuv", "libev", "tokio", "mio")


def echo_client(connections, is_udp=False):
    return client("echo-client", connections, connections, str(is_udp).lower())


def echo(connections, requests_each):
    def trial(impl):
        return served(built(f"echo-{impl}"), echo_client(connections), requests_each)

    targets = {"mio": 0.95, "libuv": 1, "tokio": 1}
    trials = each(ECHO_PEERS, trial)
    return Workload(f"echo-{connections}", "ns/request", trials, targets, connections)


def small_writes(connections, requests_each):
    def trial(impl):
        return served(built(f"pieces-{impl}"), echo_client(connections), requests_each)

    trials = each(("libuv", "tokio", "tokio-bufwriter"), trial)
    return Workload("small-writes", "ns/request", trials, {"libuv": 5, "tokio": 5}, connections)


def bulk(kibibytes):
    def trial(impl):
        server = "bulk-tokio" if impl == "tokio" else f"echo-{impl}"
        return served(built(server), client("bulk-client", 1), kibibytes)

    return Workload("bulk", "ns/KiB", each(ECHO_PEERS, trial), {"libuv": 1})


def relay(kibibytes):
    def trial(impl):
        service = before_upstream("echo-mio", lambda address: built(f"relay-{impl}", address))
        return served(service, client("bulk-client", 1), kibibytes)

    return Workload("relay", "ns/KiB", each(("tokio", "tokio-64k"), trial), {"tokio": 1.3})


def udp_echo(sockets, datagrams_each):
    def trial(impl):
        return served(built(f"udp-{impl}"), echo_client(sockets, is_udp=True), datagrams_each)

    return Workload("udp-echo", "ns/datagram", each(("tokio",), trial), {"tokio": 1.2}, sockets)


def kv(name, depth, keys, writes_each, target, connections=50):
    load = redis_benchmark(connections, depth, keys)
    services = {BASELINE: built("kv"), "redis": REDIS}
    trials = {impl: served(service, load, writes_each) for impl, service in services.items()}
    return Workload(name, "ns/command", trials, {"redis": target}, connections)


def rows(scaled):
    return [
        echo(connections=1, requests_each=scaled(10_000)),
        echo(connections=100, requests_each=scaled(500)),
        echo(connections=10_000, requests_each=scaled(10)),
        small_writes(connections=100, requests_each=scaled(200)),
        bulk(kibibytes=scaled(500_000)),
        relay(kibibytes=scaled(200_000)),
        udp_echo(sockets=64, datagrams_each=scaled(700)),
        kv("kv", depth=1, keys=scaled(10_000), writes_each=scaled(300), target=1),
        kv("kv-pipelined", depth=16, keys=scaled(10_000), writes_each=scaled(150), target=1.2),
    ]
