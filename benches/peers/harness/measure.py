"""Running a row's trials in interleaved rounds."""

from .failure import Failure, blamed_on
from .workload import FEW_ROUNDS


def measure(workload):
    """Returns each implementation's costs, one for each round that it was in."""
    costs = {impl: [] for impl in workload.trials}
    for round_number in range(workload.rounds):
        impls = [impl for impl in costs if round_number < FEW_ROUNDS or impl not in workload.distant]
        # Rotated, so that nobody always runs first.
        first = round_number % len(impls)
        checksums = {}
        for impl in impls[first:] + impls[:first]:
            with blamed_on(workload, impl):
                cost, checksums[impl] = workload.trials[impl].run()
            costs[impl].append(cost)
        if not workload.is_scaling and len(set(checksums.values())) > 1:
            raise Failure(f"{workload.name}: the peers did different work: {checksums}")
    return costs
