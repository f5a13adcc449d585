"""How far a median can be trusted."""

from math import comb

CONFIDENCE = 0.95


def median_interval(samples):
    """Two of the samples, between which the true median lies with at least `CONFIDENCE`.

    Each sample falls below the true median with a chance of one half, whatever their distribution.
    Fewer than six samples give None.
    """
    ordered, interval, chance_outside = sorted(samples), None, 0
    for skipped in range(len(ordered) // 2):
        chance_outside += 2 * comb(len(ordered), skipped) / 2 ** len(ordered)
        if chance_outside > 1 - CONFIDENCE:
            break
        interval = ordered[skipped], ordered[-1 - skipped]
    return interval
