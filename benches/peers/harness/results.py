"""The figures that every form of the report shows."""

from dataclasses import dataclass
from itertools import groupby
from statistics import median
from typing import Optional

from .counts import Counts
from .interval import median_interval
from .workload import BASELINE, Workload


@dataclass(frozen=True)
class Result:
    workload: Workload
    impl: str
    # One for each round. There are none if the row was only counted.
    costs: list
    baseline_costs: list
    counts: Counts

    @property
    def median(self) -> Optional[float]:
        return median(self.costs) if self.costs else None

    @property
    def ratios(self):
        """One for each round, so that the machine's drift between rounds cancels."""
        pairs = () if self.impl == BASELINE else zip(self.costs, self.baseline_costs)
        return [cost / baseline for cost, baseline in pairs]

    @property
    def ratio(self) -> Optional[float]:
        return median(self.ratios) if self.ratios else None

    @property
    def interval(self) -> Optional[tuple]:
        return median_interval(self.ratios)

    @property
    def target(self) -> Optional[float]:
        return self.workload.targets.get(self.impl) if self.costs else None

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
    def ratio_places(self):
        return 2 if self.ratio < 10 else 1

    @property
    def ratio_text(self):
        if self.ratio is None:
            return ""
        places = self.ratio_places
        # A near miss must not be rounded into the target.
        while self.misses_target and round(self.ratio, places) == self.target:
            places += 1
        return f"{self.ratio:,.{places}f}"

    @property
    def interval_text(self):
        return " to ".join(f"{end:,.{self.ratio_places}f}" for end in self.interval or ())

    @property
    def count_texts(self):
        calls = self.counts.system_calls
        calls_text = "" if calls is None else f"{calls:,.{3 if calls < 1 else 2}f}"
        return calls_text, cost_text(self.counts.instructions)

    @property
    def verdict(self):
        verdicts = []
        if self.target is not None:
            bound = "" if self.is_peer else "at most "
            unit = f" {self.workload.unit.partition('/')[0]}" if self.impl == BASELINE else ""
            verdicts.append((f"{bound}{self.target:,g}{unit}", self.misses_target))
        most, counted = self.workload.most_instructions, self.counts.instructions
        if self.impl == BASELINE and most and counted:
            verdicts.append((f"at most {most:,} instructions", counted > most))
        return "; ".join(f"{aim}, {'missed' if is_missed else 'met'}" for aim, is_missed in verdicts)


def results_of(workload, costs, counts):
    return [
        Result(workload, impl, costs[impl], costs[BASELINE], counts.get(impl, Counts()))
        for impl in costs
        if costs[impl] or impl in counts
    ]


def by_workload(results):
    return [list(row) for _, row in groupby(results, lambda result: result.workload.name)]


def cost_text(cost):
    if cost is None:
        return ""
    return f"{cost:,.1f}" if cost < 1000 else f"{cost:,.0f}"
