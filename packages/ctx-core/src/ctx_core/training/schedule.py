"""The learning-rate schedule."""

WARM_UP_SHARE = 0.05
START, END = 1 / 25, 1 / 250_000


def one_cycle(step: int, steps: int) -> float:
    """The share of the peak rate at `step`: linearly up over the first 5% of the steps, then linearly down."""
    peak = WARM_UP_SHARE * steps - 1
    if step < peak:
        return START + (1 - START) * step / peak
    peak = max(peak, 0)
    return 1 + (END - 1) * (step - peak) / max(steps - 1 - peak, 1)
