"""What the step must know before anything heavy is imported."""

from pytensor.graph.basic import Variable

OP_NAME = "mrf_log_intensity"
MOVES = ("hamiltonian", "segment", "gibbs", "level", "smoothing")
HAMILTONIAN, SEGMENT, GIBBS, LEVEL, SMOOTHING = range(len(MOVES))
ACCEPTANCE_STATS = [f"mrf_accept_{move}" for move in MOVES]


def is_field(variable: Variable) -> bool:
    op = getattr(variable.owner, "op", None)
    return getattr(getattr(op, "core_op", op), "name", None) == OP_NAME
