"""What a row of the benchmark is."""

from dataclasses import dataclass, field

BASELINE = "phaseloop"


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
    # Such a row compares the baseline with itself at a larger size.
    is_scaling: bool = False

    @property
    def programs(self):
        return {program for trial in self.trials.values() for program in trial.programs}


def each(peers, trial_of):
    return {impl: trial_of(impl) for impl in (BASELINE, *peers)}
