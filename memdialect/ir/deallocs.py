"""Decodes the ops that free a memref, and the conditions under which they do."""

from collections.abc import Sequence
from typing import NamedTuple

from xdsl.ir import Operation, SSAValue

from memdialect.ir.cfg import as_guarded_block
from memdialect.ir.ops import block_of, constant_value, op_name, operand_groups, parent_of

CONDITIONAL_DEALLOC = "bufferization.dealloc"
DEALLOCS = ("memref.dealloc", CONDITIONAL_DEALLOC)


class DeallocOperands(NamedTuple):
    """The operands of a `bufferization.dealloc`."""

    memrefs: Sequence[SSAValue]
    conditions: Sequence[SSAValue]
    retained: Sequence[SSAValue]

    @staticmethod
    def of(op: Operation) -> "DeallocOperands":
        return DeallocOperands(*operand_groups(op))


def free_conditions(op: Operation, memref: SSAValue) -> list[SSAValue]:
    """Flags of which one holds if `op` frees `memref`: its own, or that of the branch around it."""
    if op_name(op) == CONDITIONAL_DEALLOC:
        memrefs, conditions, _ = DeallocOperands.of(op)
        return [flag for each, flag in zip(memrefs, conditions, strict=True) if each is memref]
    if op_name(parent := parent_of(op)) == "scf.if" and op.parent_region() is parent.regions[0]:
        return [parent.operands[0]]
    guarded = as_guarded_block(block_of(op))
    return [guarded.branch.operands[0]] if guarded and guarded.is_taken_if else []


def is_sure_to_free(op: Operation, memref: SSAValue) -> bool:
    """Whether `op` is a dealloc that frees its operand `memref` each time that it runs."""
    if op_name(op) != CONDITIONAL_DEALLOC:
        return op_name(op) in DEALLOCS
    is_true = constant_value(free_conditions(op, memref)[0])
    return bool(is_true) and not DeallocOperands.of(op).retained
