"""The figures that every form of the report shows."""

from dataclasses import dataclass
from itertools import groupby
from statistics import median
from typing import Optional

from .workload import BASELINE, Workload


@dataclass(frozen=True)
class Result:
    workload: Workload
    impl: str
    costs: list
    baseline: float

    @property
    def median(self):
        return median(self.costs)

    @property
    def spread(self):
        return (max(self.costs) - min(self.costs)) / self.median

    @property
    def ratio(self):
        return self.median / self.baseline

    @property
    def target(self) -> Optional[float]:
        return self.workload.targets.get(self.impl)

    @property
    def is_peer(self):
        return not self.impl.startswith(BASELINE)

    @property
    def misses_target(self):
        if self.target is None:
            return False
        if self.impl == BASELINE:
            return self.median > self.target
        return self.ratio < self.target if self.is_peer else self.ratio > self.target

    @property
    def ratio_text(self):
        places = 2 if self.ratio < 10 else 1
        # A near miss must not be rounded into the target.
        while self.misses_target and round(self.ratio, places) == self.target:
            places += 1
        return f"{self.ratio:,.{places}f}"

    @property
    def verdict(self):
        if self.target is None:
            return ""
        bound = "" if self.is_peer else "at most "
        unit = f" {self.workload.unit.partition('/')[0]}" if self.impl == BASELINE else ""
        return f"{bound}{self.target:,g}{unit}, {'missed' if self.misses_target else 'met'}"


def results_of(workload, costs):
    return [Result(workload, impl, costs[impl], median(costs[BASELINE])) for impl in costs]


def by_workload(results):
    return [list(row) for _, row in groupby(results, lambda result: result.workload.name)]


def cost_text(cost):
    return f"{cost:,.1f}" if cost < 1000 else f"{cost:,.0f}"
