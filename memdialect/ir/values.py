"""Where SSA values are defined."""

from collections.abc import Container

from xdsl.ir import Block, Operation, SSAValue
from xdsl.rewriter import InsertPoint

from memdialect.ir.ops import blocks_in, defining_name, defining_operands, op_name, parent_of


def defined_values(op: Operation) -> tuple[SSAValue, ...]:
    """The results of `op`, and then the arguments of its blocks."""
    if not op.regions:
        return op.results
    return (*op.results, *(argument for block in blocks_in(op) for argument in block.args))


def owning_op(value: SSAValue) -> Operation:
    """The op that has `value` as a result, or as an argument of one of its blocks."""
    return parent_of(value.owner) if isinstance(value.owner, Block) else value.owner


def after_definition(value: SSAValue) -> InsertPoint:
    owner = value.owner
    return InsertPoint.at_start(owner) if isinstance(owner, Block) else InsertPoint.after(owner)


def look_through(value: SSAValue, names: Container[str]) -> SSAValue:
    """Follow first operands back, for as long as an op of one of these names defines the value."""
    while defining_name(value) in names:
        value = defining_operands(value)[0]
    return value


def holds_one_op(op: Operation) -> bool:
    """Whether nothing can be added to the region of `op`."""
    return op_name(op) == "vector.mask"


def before_user(op: Operation) -> InsertPoint:
    """The last point at which an operand of `op` can be made."""
    parent = parent_of(op)
    return InsertPoint.before(parent if holds_one_op(parent) else op)
