"""The rows that compare phaseloop with itself at a larger size."""

from ..loads import served
from ..services import built
from ..trials import alone
from ..workload import BASELINE, Workload
from .loop import churning, firing
from .sockets import echo_client

SCALE_FACTOR = 10
SCALING_LIMIT = 2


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
        return served(built("echo-phaseloop"), echo_client(size), requests // size)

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


def rows(scaled):
    return [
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
