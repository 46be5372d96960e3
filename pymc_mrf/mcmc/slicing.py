"""Slice sampling along a line, for any chain whose family registers `log_along`."""

from typing import Any

from pymc_mrf.mcmc.compiled import generic, kernel

MAX_WIDTHS = 40


@generic
def log_along(chain: Any, line: Any, step: float) -> Any:
    """Return the log target at a step along the line, up to a constant."""


@kernel
def slice_step(chain: Any, line: Any) -> float:
    """Return a step from Neal's slice sampler, which steps out and then shrinks."""
    rng, width = chain.rng, 3.0 * line.spread
    floor = log_along(chain, line, 0.0) - rng.standard_exponential()
    left = -width * rng.random()
    right = left + width
    leftwards = int(MAX_WIDTHS * rng.random())
    for _ in range(leftwards):
        if not log_along(chain, line, left) > floor:
            break
        left -= width
    for _ in range(MAX_WIDTHS - 1 - leftwards):
        if not log_along(chain, line, right) > floor:
            break
        right += width
    while right - left > 1e-14 * width:
        step = left + (right - left) * rng.random()
        if log_along(chain, line, step) > floor:
            return step
        left, right = (step, right) if step < 0.0 else (left, step)
    return 0.0
