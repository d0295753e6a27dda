"""Queries on any op, registered or not."""

from collections.abc import Container, Iterator, Sequence
from itertools import pairwise
from typing import cast

from xdsl.dialects.builtin import DYNAMIC_INDEX, UnregisteredOp
from xdsl.ir import Attribute, Block, Operation, Region, SSAValue
from xdsl.traits import CallableOpInterface, IsolatedFromAbove, IsTerminator

from memdialect.ir.attributes import integer, integers, text


def op_name(op: Operation) -> str:
    """The name of an op as it is written, which for an unregistered one is not its `name`."""
    name = op.name
    return cast(UnregisteredOp, op).op_name.data if name == UnregisteredOp.name else name


def defining_name(value: SSAValue) -> str:
    """The name of the op that `value` is a result of, or "" for a block argument."""
    owner = value.owner
    return op_name(owner) if isinstance(owner, Operation) else ""


def defining_operands(value: SSAValue) -> Sequence[SSAValue]:
    """The operands of the op that `value` is a result of."""
    return cast(Operation, value.owner).operands


def select_choices(value: SSAValue) -> Sequence[SSAValue]:
    """The two values that an `arith.select` chooses between. Empty for any other value."""
    return defining_operands(value)[1:] if defining_name(value) == "arith.select" else ()


def operand_groups(op: Operation) -> list[tuple[SSAValue, ...]]:
    """The operands, cut up as `operandSegmentSizes` says."""
    operands = tuple(op.operands)
    groups: list[tuple[SSAValue, ...]] = []
    start = 0
    for count in integers(op.get_attr_or_prop("operandSegmentSizes")):
        groups.append(operands[start : start + count])
        start += count
    return groups


def is_function(op: Operation) -> bool:
    """Whether `op` has a name, a signature and a body, as `func.func` and `llvm.func` do."""
    if len(op.regions) != 1:
        return False
    properties, attributes = op.properties, op.attributes
    if "sym_name" not in properties and "sym_name" not in attributes:
        return False
    if "function_type" in properties or "function_type" in attributes:
        return True
    return op.has_trait(CallableOpInterface, value_if_unregistered=False)


def is_module(op: Operation) -> bool:
    """Whether `op` holds functions or modules as `gpu.module` does."""
    if not op.regions or op.operands or is_function(op):
        return False
    inner = (each for block in blocks_in(op) for each in block.ops)
    return op_name(op) in ("builtin.module", "gpu.module") or any(
        is_function(each) or is_module(each) for each in inner
    )


def values_from_above(function: Operation) -> list[SSAValue]:
    """What a function uses of the module around it, as a `csl.func` may."""
    if function.has_trait(IsolatedFromAbove, value_if_unregistered=False):
        return []
    used = dict.fromkeys(value for op in nested_ops(function) for value in op.operands)
    return [value for value in used if not function.is_ancestor(value.owner)]


def uses_from_outside(function: Operation) -> list[tuple[SSAValue, Operation]]:
    """Its values that other functions use, with their users. xDSL's CSL pipeline leaves such."""
    if function.has_trait(IsolatedFromAbove, value_if_unregistered=False):
        return []
    ops = dict.fromkeys(nested_ops(function))
    values = (result for op in ops for result in op.results)
    return [(value, u.operation) for value in values for u in value.uses if u.operation not in ops]


def nested_ops(root: Operation) -> Iterator[Operation]:
    """Like `Operation.walk` without `root`, but an op costs the same at any depth."""
    pending: list[Operation | None] = []
    _push_blocks(root, pending)
    while pending:
        op = pending.pop()
        while op is not None:
            yield op
            if op.regions:
                pending.append(op.next_op)
                _push_blocks(op, pending)
                break
            op = op.next_op


def _push_blocks(op: Operation, stack: list[Operation | None]) -> None:
    """Push the first op of each block, so that they come off in order."""
    for region in op.regions[::-1]:
        block = region.last_block
        while block is not None:
            stack.append(block.first_op)
            block = block.prev_block


def block_of(node: SSAValue | Operation) -> Block:
    """The block that holds an attached op, or that defines a value."""
    owner = node if isinstance(node, Operation) else node.owner
    block = owner if isinstance(owner, Block) else owner.parent
    assert block is not None
    return block


def region_of(node: Operation | Block) -> Region:
    region = node.parent_region()
    assert region is not None
    return region


def parent_of(node: Operation | Block | Region) -> Operation:
    parent = node.parent_op()
    assert parent is not None
    return parent


def blocks_in(op: Operation) -> list[Block]:
    """The blocks of all the regions of `op`."""
    return [block for region in op.regions for block in region.blocks]


def enclosing_ops(op: Operation, top: Operation | None = None) -> Iterator[Operation]:
    """The ops around `op`, innermost first, up to and including `top` or else its function."""
    while op is not top and (parent := op.parent_op()) is not None:
        yield (op := parent)
        if top is None and is_function(op):
            return


def nesting_levels(
    op: Operation, top: Operation | None = None
) -> Iterator[tuple[Operation, Operation]]:
    """Each of `enclosing_ops`, after its child that is or holds `op`."""
    return pairwise((op, *enclosing_ops(op, top)))


def ancestor_in(region: Region, op: Operation) -> Operation | None:
    """`op`, or the op around it, that stands directly in `region`."""
    current: Operation | None = op
    while current is not None and current.parent_region() is not region:
        current = current.parent_op()
    return current


def constant_value(value: int | SSAValue) -> int | None:
    """The number that an integer constant stands for."""
    if isinstance(value, int):
        return value
    if defining_name(value) not in ("arith.constant", "index.constant", "llvm.mlir.constant"):
        return None
    return integer(cast(Operation, value.owner).get_attr_or_prop("value"))


def mixed(static: Attribute | None, dynamic: Sequence[SSAValue]) -> list[int | SSAValue]:
    """MLIR's `getMixedValues`: an array of numbers, with operands in place of the dynamic ones."""
    operands = iter(dynamic)
    return [next(operands) if number == DYNAMIC_INDEX else number for number in integers(static)]


def is_terminator(op: Operation, *, if_unknown: bool) -> bool:
    """Whether `op` must end its block. `if_unknown` is the answer for an unregistered op."""
    return op.has_trait(IsTerminator, value_if_unregistered=if_unknown)


def symbol_names(block: Block) -> set[str]:
    """The names that the ops of a module's block define."""
    return {name for op in block.ops if (name := text(op.get_attr_or_prop("sym_name")))}


def fresh_symbol(name: str, taken: Container[str | None]) -> str:
    """`name`, with as many underscores after it as it takes to be unused."""
    while name in taken:
        name += "_"
    return name
