"""One pass through every kind of move of a sparse block."""

from pymc_mrf.field.names import GIBBS, HAMILTONIAN, LEVEL, SEGMENT
from pymc_mrf.field.sparse.moves.frames import lift
from pymc_mrf.field.sparse.moves.local import local_move
from pymc_mrf.field.sparse.moves.state import Block, Frame
from pymc_mrf.field.sparse.moves.target import predict
from pymc_mrf.mcmc.compiled import kernel
from pymc_mrf.mcmc.hamiltonian import whole_move

# Now and then a trajectory takes shorter steps, which free a chain from an empty cell's steep wall.
CAREFUL_SHARE, CAREFUL_BELOW = 0.1, 1.0


@kernel
def sweep(block: Block, frame: Frame, lifts: bool) -> float:
    """Update `block.x` in place. If `lifts`, go on to `lift` it, and return what that does."""
    tuning, rng, size = block.tuning[0], block.rng, block.x.size
    rates, usual = tuning.rate, tuning.step_size
    is_careful = not tuning.gain and usual < CAREFUL_BELOW and rng.random() < CAREFUL_SHARE
    if is_careful:
        tuning.step_size = usual / 3
    if rates[HAMILTONIAN]:
        whole_move(block, frame, size)
    if is_careful:
        tuning.step_size = usual
    is_predicted = False
    for move in (SEGMENT, GIBBS, LEVEL):
        site = int(rng.random() * size)
        for _ in range(int(rates[move] + rng.random())):
            if not is_predicted:
                predict(block.target, block.x, block.work.predictor)
                is_predicted = True
            site = (site + 1) % size if move == GIBBS else int(rng.random() * size)
            local_move(block, move, site)
    return lift(block, frame) if lifts else 0.0
