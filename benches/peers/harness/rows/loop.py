"""The rows of a loop with no clients: timers, dispatch, turns, channels and guards."""

from ..processes import client_cpu
from ..trials import alone, repeating
from ..workload import MANY_ROUNDS, Workload, each

TIMER_PEERS = ("libuv", "libev", "tokio", "tokio-delayqueue")


def repeated(program, peers, count, *arguments, counted_size=None):
    """Trials of the programs `program-IMPL`."""

    def trial(impl):
        return repeating(f"{program}-{impl}", count, *arguments, counted_size=counted_size)

    return each(peers, trial)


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
    trials = repeated("dispatch", peers, closures, width, counted_size=closures // 50)
    return Workload("dispatch", "ns/closure", trials, {"tokio": 8, "calloop": 3})


def empty_turn(turns):
    trials = repeated("turns", ("libuv", "libev"), turns, counted_size=turns // 30)
    return Workload("empty-turn", "ns/turn", trials, {"libev": 1.2}, rounds=MANY_ROUNDS)


def lateness(timers):
    targets = {"libuv": 10, "tokio": 10, "calloop": 0.8}
    trials = each(targets, lambda impl: alone(f"lateness-{impl}", (timers,), 1, timers))
    return Workload("timer-lateness", "ns late", trials, targets)


def channel(messages):
    trials = repeated("channel", ("tokio", "tokio-unbounded"), messages, client_cpu())
    return Workload("channel", "ns/message", trials, {"tokio": 1.5})


def guard(calls):
    trials = repeated("guard", ("tower",), calls, counted_size=calls // 25)
    targets = {"tower": 0.7}
    return Workload("guard", "ns/call", trials, targets, rounds=MANY_ROUNDS, most_instructions=3000)


def rows(scaled):
    return [
        fire("timers-fire", "fire", scaled(1_000_000), {"libev": 1.5, "libuv": 5, "tokio": 3}),
        churn("restart", 100_000, scaled(4_000_000), {"libev": 1.3, "libuv": 10}),
        churn("cancel", 100_000, scaled(1_000_000), {"libev": 1, "libuv": 5}),
        fire("set-timeout", "clock", scaled(1_000_000), {}),
        dispatch(closures=scaled(5_000_000), width=1_000),
        empty_turn(turns=scaled(300_000)),
        lateness(timers=scaled(300)),
        channel(messages=scaled(2_000_000)),
        guard(calls=scaled(500_000)),
    ]
