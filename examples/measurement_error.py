"""One simulated study from Green's 2001 slides: a skewed covariate, seen with large errors.

A regression on the surrogate flattens the slope, and the validation group alone is too small.
Run it with `python examples/measurement_error.py [folder]`.
"""

import sys
from pathlib import Path

import numpy as np
import pandas as pd
from scipy.special import expit

import pymc_mrf as mrf

HERE = Path(__file__).parent
WEIGHTS, MEANS, SIGMAS = np.array([[0.6, 0.2, 0.2], [0.19, 1.05, 1.63], [0.08, 0.2, 0.48]])
INTERCEPT, SLOPE, ERROR_PRECISION = -0.8, 0.4, 3.0
SUBJECTS, VALIDATED = 300, 30


def simulate(rng):
    """Return the outcomes, the surrogates, the true values as recorded, and all of those."""
    group = rng.choice(3, SUBJECTS, p=WEIGHTS)
    x = rng.normal(MEANS[group], SIGMAS[group])
    y = rng.random(SUBJECTS) < expit(INTERCEPT + SLOPE * x)
    u = rng.normal(x, ERROR_PRECISION**-0.5)
    return y, u, np.where(np.arange(SUBJECTS) < VALIDATED, x, np.nan), x


def main(folder):
    y, u, true, x = simulate(np.random.default_rng(2001))
    options = {"calibrate": False, "random_seed": 2001}
    fits = {
        "Mixture prior": mrf.fit_measurement_error(y, u, true, **options),
        "Normal prior": mrf.fit_measurement_error(y, u, true, prior="normal", **options),
    }
    # With `true` known for everyone, the fit is an ordinary logistic regression on it.
    others = {
        "Surrogate taken as true": mrf.fit_measurement_error(y, u, u, prior="normal", **options),
        "Every x known": mrf.fit_measurement_error(y, u, x, prior="normal", **options),
    }
    slopes = {name: fit.summary().loc["slope"] for name, fit in (fits | others).items()}
    print(fits["Mixture prior"], f"\nThe slope, whose true value is {SLOPE}", sep="\n")
    print(pd.DataFrame(slopes).T.iloc[:, :4])

    folder.mkdir(parents=True, exist_ok=True)
    fits["Mixture prior"].plot().savefig(folder / "measurement_error_risk.png")
    densities = {name: fit.covariate for name, fit in fits.items()}
    mrf.plot_densities(densities).savefig(folder / "measurement_error_covariate.png")
    print(f"\nThe figures are in {folder}")


if __name__ == "__main__":
    main(Path(sys.argv[1]) if sys.argv[1:] else HERE / "output")
