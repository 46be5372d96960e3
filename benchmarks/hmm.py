"""A three-state Poisson chain beside nutpie: `python -m benchmarks.hmm [peer ...]`.

It reads earthquakes.csv from the folder that PYMC_MRF_DATA names. `z` is the largest gap between
two samplers' posterior means, in Monte Carlo standard errors.
"""

import argparse
import os
from functools import partial
from pathlib import Path

import numpy as np
import pandas as pd
import pymc as pm
import pytensor
import pytensor.tensor as pt
from numba import njit
from pytensor.graph import Apply, Op
from pytensor.link.numba.dispatch import numba_funcify

import pymc_mrf as mrf
from benchmarks.timing import Peer, run_ours

STATES, RATE_PRIOR = 3, (1, 1 / 22)
NAMES = ("rates", "transition")


def series(posterior):
    transition = posterior["transition"].values
    return np.dstack([posterior["rates"].values, transition.reshape(*transition.shape[:2], -1)])


def by_scan(first, transition, emission):
    """These counts, so scaled, are too few to underflow, so no peer pays for rescaling."""

    def advance(seen, chances, matrix):
        return (chances[:, None] * matrix).sum(axis=0) * seen

    chances = pytensor.scan(advance, emission, first, transition, return_updates=False)
    return pt.log(chances[-1].sum())


def by_halving(first, transition, emission):
    """Multiply the periods' matrices in pairs, with no loop in the graph."""
    length = emission.type.shape[0]
    spare = np.tile(np.eye(STATES), (2 ** int(np.ceil(np.log2(length))) - length, 1, 1))
    matrices = pt.concatenate([transition * emission[:, None, :], spare])
    for _ in range(int(np.ceil(np.log2(length)))):
        matrices = (matrices[::2, :, :, None] * matrices[1::2, None, :, :]).sum(axis=2)
    return pt.log((first[:, None] * matrices[0]).sum())


@njit(fastmath=True)
def forward_backward(first, transition, emission):
    length = emission.shape[0]
    ahead, chances = np.zeros((length, STATES)), np.empty((length + 1, STATES))
    chances[0] = first
    for t in range(length):
        for j in range(STATES):
            for i in range(STATES):
                ahead[t, j] += chances[t, i] * transition[i, j]
            chances[t + 1, j] = ahead[t, j] * emission[t, j]
    total = chances[length].sum()
    behind, onward = np.full(STATES, 1 / total), np.empty(STATES)
    by_transition = np.zeros((STATES, STATES))
    for t in range(length - 1, -1, -1):
        for j in range(STATES):
            ahead[t, j] *= behind[j]
            onward[j] = behind[j] * emission[t, j]
        for i in range(STATES):
            behind[i] = 0.0
            for j in range(STATES):
                by_transition[i, j] += chances[t, i] * onward[j]
                behind[i] += transition[i, j] * onward[j]
    return np.array(np.log(total)), behind, by_transition, ahead


class ForwardBackwardOp(Op):
    """The log likelihood and its gradient, from one hand-written numba function."""

    __props__ = ()

    def make_node(self, *inputs):
        return Apply(self, inputs, [pt.dscalar(), *(v.type() for v in inputs)])

    def perform(self, node, inputs, outputs):
        for output, value in zip(outputs, forward_backward(*inputs), strict=True):
            output[0] = value

    def pullback(self, inputs, outputs, cotangents):
        return [cotangents[0] * gradient for gradient in outputs[1:]]


numba_funcify.register(ForwardBackwardOp)(lambda op, **_: forward_backward)
PEERS = {
    "scan": by_scan,
    "halving": by_halving,
    "numba": lambda *inputs: ForwardBackwardOp()(*inputs)[0],
}


def build_peer(log_likelihood, counts):
    steps = pm.HalfFlat("steps", shape=STATES, initval=[13, 7, 10])
    rates = pm.Deterministic("rates", pt.cumsum(steps))
    pm.Potential("prior", pm.logp(pm.Gamma.dist(*RATE_PRIOR), rates))
    matrix = pm.Dirichlet("transition", np.ones((STATES, STATES)))
    # Each state's stationary weight is that of the three spanning trees that lead to it.
    i, j, m = np.array([[0, 1, 2], [1, 2, 0], [2, 0, 1]])
    trees = matrix[j, i] * (matrix[m, i] + matrix[m, j]) + matrix[j, m] * matrix[m, i]
    values, row = np.unique(counts, return_inverse=True)
    y = values[:, None].astype(float)
    emission = pt.exp(y * pt.log(rates) - rates - (y * np.log(y) - y))[row]
    pm.Potential("counts", log_likelihood(trees / trees.sum(), matrix, emission))


def compare(names, seconds):
    counts = pd.read_csv(Path(os.environ["PYMC_MRF_DATA"]) / "earthquakes.csv")["count"].to_numpy()
    with pm.Model() as model:
        chain = mrf.HiddenChain("", counts.size, states=STATES, rate_prior=RATE_PRIOR)
        mrf.ChainCounts("counts", chain, observed=counts)
    ours = run_ours(model, seconds, step=mrf.ForwardBackward, series=series)
    print(ours, flush=True)
    for name in names:
        peer = Peer(name, partial(build_peer, PEERS[name], counts), 20, series=series, names=NAMES)
        for adaptation in ("diag", "low_rank"):
            run = peer.run(adaptation, seconds, patience=60)
            print(f"{run}  z {ours.summary.largest_z(run.summary):.1f}")
            print(f"  {ours.rate / run.rate:.1f} times that", flush=True)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("peers", nargs="*", help=", ".join(PEERS))
    parser.add_argument("--seconds", type=float, default=2, help="CPU time to aim at for each run")
    options = parser.parse_args()
    compare(options.peers or PEERS, options.seconds)
