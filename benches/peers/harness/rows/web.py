"""The rows of HTTP and WebSocket servers."""

from ..http1 import CLOSING_HELLO, FILE, HELLO, USER
from ..http_load import h2load, http_client
from ..latency import at_half_load
from ..loads import client, served
from ..services import NODE, WS, before_upstream, built, nginx, nginx_proxy, with_file
from ..workload import BASELINE, Workload, each

PHASELOOP, HYPER = built("hello-phaseloop"), built("hello-hyper")
HTTP2_SERVERS = {BASELINE: PHASELOOP, "hyper": built("hello-hyper-http2")}
# In requests or messages. Node's compiler needs this many to settle.
NODE_WARM_UP = 50_000


def trials_of(services, load, size, node_warm_up=NODE_WARM_UP):
    def trial(service):
        is_node = "node" in service.programs
        return served(service, load, size, node_warm_up // load.operations if is_node else None)

    return {impl: trial(service) for impl, service in services.items()}


def http1(name, services, get, connections, writes_each, targets, **options):
    trials = trials_of(services, http_client(get, connections), writes_each, **options)
    return Workload(name, "ns/request", trials, targets, 2 * connections)


def http_hello(connections, requests_each, node_warm_up):
    services = {BASELINE: PHASELOOP, "hyper": HYPER, "nginx": nginx(connections), "node": NODE}
    targets = {"hyper": 1.05, "nginx": 1.05, "node": 3}
    return http1(
        "http-hello", services, HELLO, connections, requests_each, targets, node_warm_up=node_warm_up
    )


def http_pipelined(connections, writes_each, depth):
    hyper = built("hello-hyper-pipelined")
    services = {BASELINE: PHASELOOP, "hyper": hyper, "nginx": nginx(connections)}
    get, targets = HELLO._replace(depth=depth), {"hyper": 1, "nginx": 3}
    return http1("http-pipelined", services, get, connections, writes_each, targets)


def http_close(callers, requests_each):
    services = {BASELINE: PHASELOOP, "hyper": HYPER, "nginx": nginx(2 * callers)}
    targets = {"hyper": 1, "nginx": 1}
    return http1("http-close", services, CLOSING_HELLO, callers, requests_each, targets)


def routed_json(connections, requests_each):
    services = each(("axum",), lambda impl: built(f"routed-{impl}"))
    return http1("routed-json", services, USER, connections, requests_each, {"axum": 1})


def gateway(connections, requests_each):
    proxies = {
        BASELINE: lambda upstream: built("gateway", upstream),
        "nginx": lambda upstream: nginx_proxy(connections, upstream),
    }
    services = {impl: before_upstream("upstream-hyper", proxies[impl]) for impl in proxies}
    return http1("gateway", services, HELLO, connections, requests_each, {"nginx": 1})


def static_file(connections, requests_each):
    services = {
        BASELINE: with_file(FILE, lambda root: built("files-phaseloop", f"{root}/static")),
        "nginx": with_file(FILE, lambda root: nginx(connections, "files", root=root)),
    }
    return http1("static-file", services, FILE, connections, requests_each, {"nginx": 1})


def latency_p99(connections, requests_each):
    trials = at_half_load({BASELINE: PHASELOOP, "hyper": HYPER}, connections, requests_each)
    return Workload("latency-p99", "ns", trials, {"hyper": 1}, connections)


def http2_hello(connections, streams, batches):
    trials = trials_of(HTTP2_SERVERS, h2load(HELLO, connections, streams), batches)
    return Workload("http2-hello", "ns/request", trials, {"hyper": 0.95}, connections)


def websocket_name(depth):
    return "websocket-echo" if depth == 1 else f"websocket-echo-{depth}-deep"


def websocket_echo(connections, messages_each, depth, node_warm_up):
    services = {**each(("tokio-tungstenite",), lambda impl: built(f"websocket-{impl}")), "ws": WS}
    load = client("websocket-client", connections, connections, depth)
    trials = trials_of(services, load, messages_each, node_warm_up)
    targets = {"tokio-tungstenite": 1, "ws": 2}
    return Workload(websocket_name(depth), "ns/message", trials, targets, connections)


def rows(scaled):
    warm_up = scaled(NODE_WARM_UP)
    return [
        http_hello(connections=100, requests_each=scaled(300), node_warm_up=warm_up),
        http_pipelined(connections=100, writes_each=scaled(100), depth=16),
        http_close(callers=32, requests_each=scaled(250)),
        routed_json(connections=100, requests_each=scaled(300)),
        gateway(connections=100, requests_each=scaled(120)),
        static_file(connections=8, requests_each=scaled(100)),
        latency_p99(connections=100, requests_each=scaled(200)),
        http2_hello(connections=10, streams=16, batches=scaled(400)),
        websocket_echo(100, messages_each=scaled(1_000), depth=1, node_warm_up=warm_up),
        websocket_echo(100, messages_each=scaled(8_000), depth=16, node_warm_up=4 * warm_up),
    ]
