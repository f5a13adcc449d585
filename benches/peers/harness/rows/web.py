"""The rows of HTTP and WebSocket servers."""

from .. import http2, websocket
from ..http1 import CLOSING_HELLO, FILE, HELLO, USER
from ..http_load import h2load, http_client
from ..latency import at_half_load
from ..loads import client, served
from ..lockstep import lockstep
from ..services import NODE, WS, before_upstream, built, nginx, nginx_proxy, with_file
from ..workload import BASELINE, MANY_ROUNDS, Workload, each

PHASELOOP, HYPER = built("hello-phaseloop"), built("hello-hyper")
# In requests or messages. Node's compiler needs this many to settle.
NODE_WARM_UP = 30_000
HOUR = 3600


def trials_of(services, load, size, counted_load):
    counted = counted_load, max(size // 10, 1)
    return {impl: served(service, load, size, counted=counted) for impl, service in services.items()}


def on_node(service, load, size, warm_up):
    """It has no counts, which its compiler and its collector would blur."""
    return served(service, load, size, warm_up // load.operations)


def http1_trials(services, get, connections, writes_each, is_in_lockstep=True):
    load = http_client(get, connections)
    counted_load = lockstep(get, connections, get.depth) if is_in_lockstep else load
    return trials_of(services, load, writes_each, counted_load)


def requests(name, trials, targets, connections, rounds=MANY_ROUNDS, distant=()):
    # A proxy, or a server of files, has two descriptors for each connection.
    return Workload(name, "ns/request", trials, targets, 2 * connections, rounds, distant)


def http_hello(connections, requests_each, node_warm_up):
    services = {BASELINE: PHASELOOP, "hyper": HYPER, "nginx": nginx(connections)}
    trials = http1_trials(services, HELLO, connections, requests_each)
    trials["node"] = on_node(NODE, http_client(HELLO, connections), requests_each, node_warm_up)
    targets = {"hyper": 1.05, "nginx": 1.05, "node": 3}
    return requests("http-hello", trials, targets, connections, rounds=41, distant=("node",))


def http_pipelined(connections, writes_each, depth):
    hyper = built("hello-hyper-pipelined")
    services = {BASELINE: PHASELOOP, "hyper": hyper, "nginx": nginx(connections)}
    trials = http1_trials(services, HELLO._replace(depth=depth), connections, writes_each)
    return requests("http-pipelined", trials, {"hyper": 1, "nginx": 3}, connections)


def http_close(callers, requests_each):
    services = {BASELINE: PHASELOOP, "hyper": HYPER, "nginx": nginx(2 * callers)}
    trials = http1_trials(services, CLOSING_HELLO, callers, requests_each, is_in_lockstep=False)
    return requests("http-close", trials, {"hyper": 1, "nginx": 1}, callers)


def routed_json(connections, requests_each):
    services = each(("axum",), lambda impl: built(f"routed-{impl}"))
    trials = http1_trials(services, USER, connections, requests_each)
    return requests("routed-json", trials, {"axum": 1}, connections)


def gateway(connections, requests_each):
    proxies = {
        BASELINE: lambda upstream: built("gateway", upstream),
        "nginx": lambda upstream: nginx_proxy(connections, upstream),
    }
    services = {impl: before_upstream("upstream-hyper", proxies[impl]) for impl in proxies}
    trials = http1_trials(services, HELLO, connections, requests_each, is_in_lockstep=False)
    return requests("gateway", trials, {"nginx": 1}, connections)


def static_file(name, age, sendfile_settings, targets, connections, requests_each):
    def nginx_with(sendfile):
        return with_file(FILE, lambda root: nginx(connections, "files", root=root, sendfile=sendfile), age)

    services = {BASELINE: with_file(FILE, lambda root: built("files-phaseloop", f"{root}/static"), age)}
    services |= {impl: nginx_with(sendfile) for impl, sendfile in sendfile_settings.items()}
    trials = http1_trials(services, FILE, connections, requests_each, is_in_lockstep=False)
    return requests(name, trials, targets, connections)


def popular_file(connections, requests_each):
    return static_file("static-file", HOUR, {"nginx": "on"}, {"nginx": 1}, connections, requests_each)


def uncached_file(connections, requests_each):
    # `Files` does not keep a file whose time has yet to come.
    peers = {"nginx": "on", "nginx-copying": "off"}
    return static_file("static-file-uncached", -HOUR, peers, {}, connections, requests_each)


def latency_p99(connections, requests_each):
    trials = at_half_load({BASELINE: PHASELOOP, "hyper": HYPER}, connections, requests_each)
    return Workload("latency-p99", "ns", trials, {"hyper": 1}, connections, MANY_ROUNDS)


def http2_hello(connections, streams, batches):
    services = {BASELINE: PHASELOOP, "hyper": built("hello-hyper-http2")}
    counted_load = lockstep(http2.Gets(HELLO, streams), connections, streams)
    trials = trials_of(services, h2load(HELLO, connections, streams), batches, counted_load)
    return requests("http2-hello", trials, {"hyper": 0.95}, connections)


def websocket_echo(connections, batches, depth, node_warm_up):
    services = each(("tokio-tungstenite",), lambda impl: built(f"websocket-{impl}"))
    load = client("websocket-client", connections, connections, depth)
    counted = lockstep(websocket.Echoes(depth), connections, depth), max(batches // 10, 1)
    trials = {impl: served(services[impl], load, batches * depth, counted=counted) for impl in services}
    trials["ws"] = on_node(WS, load, batches * depth, node_warm_up)
    name = "websocket-echo" if depth == 1 else f"websocket-echo-{depth}-deep"
    targets = {"tokio-tungstenite": 1, "ws": 2}
    return Workload(name, "ns/message", trials, targets, connections, MANY_ROUNDS, ("ws",))


def rows(scaled):
    warm_up = scaled(NODE_WARM_UP)
    return [
        http_hello(connections=100, requests_each=scaled(300), node_warm_up=warm_up),
        http_pipelined(connections=100, writes_each=scaled(50), depth=16),
        http_close(callers=32, requests_each=scaled(250)),
        routed_json(connections=100, requests_each=scaled(300)),
        gateway(connections=100, requests_each=scaled(120)),
        popular_file(connections=8, requests_each=scaled(100)),
        uncached_file(connections=8, requests_each=scaled(30)),
        latency_p99(connections=100, requests_each=scaled(200)),
        http2_hello(connections=10, streams=16, batches=scaled(300)),
        websocket_echo(100, batches=scaled(300), depth=1, node_warm_up=warm_up),
        websocket_echo(100, batches=scaled(150), depth=16, node_warm_up=10 * warm_up),
    ]
