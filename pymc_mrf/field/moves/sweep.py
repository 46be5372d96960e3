"""One pass through every kind of move."""

import numpy as np

from pymc_mrf.field.moves.frames import refresh, restore_level
from pymc_mrf.field.moves.hamiltonian import hamiltonian_move
from pymc_mrf.field.moves.local import gibbs_moves, level_move, prepare, segment_move
from pymc_mrf.field.moves.smoothing import draw_local_precisions, patch_moves
from pymc_mrf.field.moves.state import Chain
from pymc_mrf.field.moves.swapping import swap_move
from pymc_mrf.field.moves.target import current
from pymc_mrf.field.names import GIBBS, HAMILTONIAN, LEVEL, SEGMENT, SMOOTHING
from pymc_mrf.mcmc.compiled import kernel


@kernel
def sweep(chain: Chain, repeats: int) -> None:
    """Update `chain.x` in place, `repeats` times over."""
    tuning = chain.tuning[0]
    for _ in range(repeats):
        if np.isfinite(chain.target.patches.df):
            draw_local_precisions(chain)
            if tuning.enabled[SMOOTHING]:
                patch_moves(chain)
                for _ in range(tuning.swaps):
                    swap_move(chain)
        refresh(chain, current(chain))
        if tuning.enabled[HAMILTONIAN]:
            hamiltonian_move(chain)
        segments = int(tuning.segments + chain.rng.random()) * tuning.enabled[SEGMENT]
        sites = int(tuning.sites + chain.rng.random()) * tuning.enabled[GIBBS]
        if segments or sites:
            prepare(chain)
            for _ in range(segments):
                segment_move(chain)
            gibbs_moves(chain, sites)
        if tuning.enabled[LEVEL]:
            level_move(chain)
    restore_level(chain, chain.x)
