"""Section 4 of Wolpert and Lavine, on the weekly wages of the March 1988 CPS, times 52.

The paper's incomes cover all adults in March 1989, and are not available. These are the wages of
employed men. They conflict with the paper's prior guess, in which two thirds of people do not
work, so the posteriors move further from it than those in the paper.

Run it with `python examples/income.py [folder]`. It writes Figures 2 to 7 to the folder.
"""

import sys
from pathlib import Path

import arviz as az
import matplotlib.pyplot as plt
import numpy as np
import pymc as pm
from scipy import stats
from scipy.special import softmax

import pymc_mrf as mrf

HERE = Path(__file__).parent
SEED = 1989

# Incomes are in thousands of dollars.
CELLS = mrf.Partition([-np.inf, *np.linspace(0, 100, 51), np.inf])
WORKERS = stats.lognorm(0.75, scale=np.exp(10.3) / 1000)
NONWORKERS = stats.expon(scale=3 / np.log(2))
EMPLOYED, NEGATIVE = 1 / 3, 0.001


def load_incomes():
    return np.loadtxt(HERE / "data/cps1988_wages.csv", skiprows=1) * 52 / 1000


def guess_parts(cells):
    """Return the guessed cell masses of nonworkers and of workers."""
    nonworkers = (1 - EMPLOYED) * (1 - NEGATIVE) * np.diff(NONWORKERS.cdf(cells.edges))
    nonworkers[0] = NEGATIVE
    return nonworkers, EMPLOYED * (1 - NEGATIVE) * np.diff(WORKERS.cdf(cells.edges))


def paper_prior():
    guess = sum(guess_parts(CELLS))
    alpha, beta = mrf.elicit_alpha_beta(CELLS, guess)
    # A weak belief in monotonicity up to $20,000, and a strong one above.
    gamma = mrf.elicit_gamma(CELLS, guess, z=2, upper=20)
    gamma += mrf.elicit_gamma(CELLS, guess, z=2.97, lower=20)
    return {"alpha": alpha, "beta": beta, "gamma": gamma}


def four_priors():
    paper, guess = paper_prior(), sum(guess_parts(CELLS))
    return {
        "(a) Markov random field": paper,
        "(b) The same, with gamma / 20": paper | {"gamma": paper["gamma"] / 20},
        "(c) Dirichlet, mass 200": {"alpha": 200 * guess, "beta": 1},
        "(d) Dirichlet, mass 1": {"alpha": guess, "beta": 1},
    }


def income_model(prior, incomes):
    labels = [f"{a:g} to {b:g}" for a, b in zip(CELLS.edges, CELLS.edges[1:], strict=False)]
    with pm.Model(coords={"cell": labels}) as model:
        nu = mrf.MRFLogIntensity("nu", CELLS, **prior, dims="cell")
        mrf.CellCounts("income", nu, observed=CELLS.count(incomes), dims="cell")
    return model


# As in the paper, the two infinite cells are drawn at -1 and 101, as if they were 2 wide.
PLACES = np.arange(-1, 102, 2)


def label(figure, title):
    figure.suptitle(title)
    figure.supxlabel("Income (thousands of dollars); the end cells are open", size="medium")
    figure.supylabel("Density", size="medium")
    return figure


def plot_components():
    figure, axis = plt.subplots(figsize=(7, 4), layout="constrained")
    x = np.linspace(0, 100, 500)
    axis.plot(x, NONWORKERS.pdf(x), label="Nonworkers: exponential")
    axis.plot(x, WORKERS.pdf(x), "--", label="Workers: lognormal")
    axis.legend()
    return label(figure, "Figure 2. The two parts of the prior guess")


def plot_guess():
    figure, axis = plt.subplots(figsize=(7, 4), layout="constrained")
    nonworkers, workers = guess_parts(CELLS)
    axis.bar(PLACES, nonworkers / 2, 1.8, label="Nonworkers")
    axis.bar(PLACES, workers / 2, 1.8, bottom=nonworkers / 2, label="Workers")
    axis.legend()
    return label(figure, "Figure 3. The prior guess on the 52 cells")


def plot_samples(samples):
    figure, axes = plt.subplots(3, figsize=(7, 7), sharex=True, layout="constrained")
    for axis, incomes in zip(axes, samples, strict=True):
        axis.bar(
            PLACES, CELLS.count(incomes) / incomes.size / 2, 1.8, label="Wages of employed men"
        )
        axis.plot(PLACES, sum(guess_parts(CELLS)) / 2, "C1", label="Prior guess for all adults")
        axis.set_title(f"n = {incomes.size:,}")
    axes[0].legend()
    return label(figure, "Figure 5. The data conflict with the prior guess")


def plot_draws(groups, title):
    figure, axes = plt.subplots(2, 2, figsize=(10, 7), sharex=True, layout="constrained")
    for axis, (name, group) in zip(axes.flat, groups.items(), strict=True):
        nu = group["nu"].values[0]
        axis.plot(PLACES, softmax(nu[:: len(nu) // 10], axis=-1).T / 2, linewidth=0.9)
        axis.set(title=name, ylim=(0, None))
    return label(figure, title)


def main(folder):
    print(__doc__.split("\n\n")[1], end="\n\n")
    incomes, rng = load_incomes(), np.random.default_rng(SEED)
    small, large = (rng.choice(incomes, n, replace=False) for n in (50, 2000))
    priors = four_priors()
    figures = {2: plot_components(), 3: plot_guess(), 5: plot_samples([incomes, small, large])}

    groups = {}
    for name, prior in priors.items():
        with income_model(prior, small):
            groups[name] = pm.sample_prior_predictive(10, var_names=["nu"], random_seed=rng).prior
    figures[4] = plot_draws(groups, "Figure 4. Ten draws from each of four priors")

    for number, sample in ((6, small), (7, large)):
        for name, prior in priors.items():
            with income_model(prior, sample):
                groups[name] = pm.sample(random_seed=rng, quiet=True).posterior
        title = f"Figure {number}. Ten draws from each of four posteriors, n = {sample.size}"
        figures[number] = plot_draws(groups, title)

    intensity = np.exp(groups["(a) Markov random field"]["nu"])
    percent = (100 * intensity / intensity.sum("cell")).rename("percent")
    print("The share of wages in every fifth cell, under the paper's prior, n = 2000")
    print(az.summary(percent.isel(cell=slice(1, None, 5)).to_dataset()))

    folder.mkdir(parents=True, exist_ok=True)
    for number, figure in figures.items():
        figure.savefig(folder / f"figure_{number}.png", dpi=110)
    print(f"\nFigures 2 to 7 are in {folder}")


if __name__ == "__main__":
    main(Path(sys.argv[1]) if sys.argv[1:] else HERE / "output")
