"""What a row of the benchmark is."""

from dataclasses import dataclass, field
from typing import Optional

from .counts import COUNTING_PROGRAMS

BASELINE = "phaseloop"
# For a ratio that is far from its target, and for one that is close to it.
FEW_ROUNDS, MANY_ROUNDS = 7, 25


@dataclass(frozen=True)
class Workload:
    name: str
    unit: str
    # By implementation, with the baseline first.
    trials: dict
    # For a peer, the least ratio wanted; for a variant of the baseline, the greatest. For the
    # baseline itself, the greatest cost, in the row's unit.
    targets: dict = field(default_factory=dict)
    descriptors: int = 0
    rounds: int = FEW_ROUNDS
    # Peers that are so far behind, or so slow to start, that they leave after `FEW_ROUNDS`.
    distant: tuple = ()
    # The baseline's limit for each operation.
    most_instructions: Optional[int] = None
    # Such a row compares the baseline with itself at a larger size.
    is_scaling: bool = False

    @property
    def countables(self):
        return {impl: trial.countable for impl, trial in self.trials.items() if trial.countable}

    @property
    def programs(self):
        trials = (trial for trial in self.trials.values() if self.rounds or trial.countable)
        programs = {program for trial in trials for program in trial.programs}
        return programs | COUNTING_PROGRAMS if self.countables else programs


def each(peers, trial_of):
    return {impl: trial_of(impl) for impl in (BASELINE, *peers)}
