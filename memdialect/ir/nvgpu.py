"""Decodes the ops by which the threads of an NVIDIA kernel load tiles and signal each other."""

from xdsl.ir import Operation

from memdialect.ir.ops import block_of, constant_value, enclosing_ops, op_name, operand_groups

TMA_LOAD = "nvgpu.tma.async.load"
MBARRIER_INIT = "nvgpu.mbarrier.init"
MBARRIER_WAIT = "nvgpu.mbarrier.try_wait.parity"

_BRANCHES = ("scf.if", "scf.index_switch", "affine.if")
_NAMED_BARRIER = "nvvm.barrier"
_WAITS = ("mbarrier.try", "mbarrier.test", "cluster.wait")
_SIGNALS = (
    *("mbarrier.arrive", "mbarrier.complete", "barrier.arrive", "cluster.arrive"),
    *("tma.async.load", "cp.async.mbarrier", "cp.async.bulk.shared", "cp.async.bulk.tensor.shared"),
)


def _is_one_of(op: Operation, prefixes: tuple[str, ...]) -> bool:
    dialect, _, rest = (name := op_name(op)).partition(".")
    return name == _NAMED_BARRIER or (dialect in ("nvgpu", "nvvm") and rest.startswith(prefixes))


def waits_for_signal(op: Operation) -> bool:
    """Whether a thread may stay at `op` until some other threads have got to another op."""
    return _is_one_of(op, _WAITS)


def signals(op: Operation) -> bool:
    """Whether `op` may be what such a thread is waiting for."""
    return _is_one_of(op, _SIGNALS)


def is_tma_load(op: Operation) -> bool:
    return op_name(op) == TMA_LOAD


def may_miss_its_phase(load: Operation) -> bool:
    """
    Whether every thread issues a TMA load on an mbarrier that counts one arrival. The first load
    then ends the phase, while those of the other threads may still be in flight.
    """
    is_guarded = bool(operand_groups(load)[6]) or any(
        op_name(op) in _BRANCHES or block_of(op).prev_block is not None
        for op in (load, *enclosing_ops(load))
        if op.parent is not None
    )
    inits = (use.operation for use in load.operands[1].uses)
    counts = (constant_value(op.operands[1]) for op in inits if op_name(op) == MBARRIER_INIT)
    return not is_guarded and 1 in counts


def reaches_other_blocks(op: Operation) -> bool:
    """Whether `op` addresses the shared memory of other blocks of its cluster."""
    return op_name(op) == "nvvm.mapa" or (is_tma_load(op) and bool(operand_groups(op)[5]))


def is_awaited_in_other_branch(load: Operation) -> bool:
    """Whether threads that go another way, as consumers do, wait on the mbarriers of `load`."""
    waits = [u.operation for u in load.operands[1].uses if op_name(u.operation) == MBARRIER_WAIT]
    others = (r for op in enclosing_ops(load) for r in op.regions if not r.is_ancestor(load))
    return any(region.is_ancestor(wait) for region in others for wait in waits)
