"""The tail of HTTP latency, at one rate for all the servers of a row."""

import sys
from functools import cache
from statistics import median

from .http1 import HELLO
from .http_load import http_client, requesting
from .loads import served
from .trials import Trial

CALIBRATIONS = 3


def at_half_load(services, connections, requests):
    """Returns a trial for each service. `requests` is the number on each connection."""
    full_load = http_client(HELLO, connections)

    @cache
    def rate():
        """Half of what the dearest server could answer with a whole CPU."""
        trials = [served(service, full_load, requests) for service in services.values()]
        cost_ns = max(median(trial.run().cost for _ in range(CALIBRATIONS)) for trial in trials)
        per_second = round(0.5e9 / cost_ns)
        print(f"\nHalf of full load is {per_second:,} requests a second.", file=sys.stderr)
        return per_second

    def trial_of(service):
        def run():
            paced = requesting("latency-client", HELLO, 1, connections, rate())
            total = connections * requests
            sample = served(service, paced, total).run()
            # The client reports the percentile, which the load has divided like a total cost.
            return sample._replace(cost=sample.cost * total)

        return Trial((*service.programs, *full_load.programs, "latency-client"), run)

    return {impl: trial_of(service) for impl, service in services.items()}
