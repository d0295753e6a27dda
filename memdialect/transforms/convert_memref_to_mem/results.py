"""Moves the storage of a returned buffer from an internal function to its callers."""

from typing import NamedTuple, cast

from xdsl.dialects.builtin import IntegerAttr, i8, i64
from xdsl.ir import Attribute, BlockArgument, Operation, SSAValue

from memdialect.analysis.aliasing.origins import Origin
from memdialect.analysis.call_graph import Function
from memdialect.analysis.program import Program
from memdialect.analysis.sizes.polynomial import Polynomial, Symbol
from memdialect.analysis.sizes.symbolic import depends_only_on_arguments
from memdialect.dialect import LendOp, StorageType
from memdialect.dialect.attributes import ALIGN, SIZE, placement_attributes
from memdialect.ir.builder import dynamic
from memdialect.ir.memref import memref_type
from memdialect.ir.values import owning_op
from memdialect.transforms.common.builder import StorageBuilder, flat_type
from memdialect.transforms.common.rewriting import copy_name
from memdialect.transforms.common.signatures import append_operands, insert_parameter


class OutParameter(NamedTuple):
    """What each caller has to allocate."""

    length: Polynomial
    element: Attribute
    space: Attribute
    alignment: int
    alloc: Operation


def add_out_parameter(
    program: Program, function: Function, origin: Origin, alignment: int, is_typed: bool
) -> tuple[SSAValue, OutParameter]:
    type_ = memref_type(origin.value)
    bound, size = program.storage_bound(origin.value), program.bytes_of(origin.value)
    element = type_.element_type if is_typed else i8
    layout = program.sizes.element(element)
    assert size is not None
    assert layout is not None
    attributes: dict[str, Attribute] = {ALIGN: IntegerAttr(alignment, i64)}
    if bound is not None and not _is_constant_at_each_call(program, function, origin, size):
        attributes[SIZE] = IntegerAttr(bound, i64)
        size = Polynomial.of(bound)
    length = Polynomial({m: factor // layout.size for m, factor in size.terms.items()})
    storage = insert_parameter(function, StorageType(type_.memory_space), "out", attributes)
    return storage, OutParameter(length, element, type_.memory_space, alignment, origin.op)


def _is_constant_at_each_call(
    program: Program, function: Function, origin: Origin, size: Polynomial
) -> bool:
    """If so, each caller allocates what its own call needs, not the maximum over all."""
    if not size.symbols or not depends_only_on_arguments(size, function):
        return False
    counts = (program.symbolic.in_caller(size, function, call) for call in function.callers)
    return origin.op.parent is function.body.first_block and all(
        count is not None and count.constant is not None and count.constant >= 0 for count in counts
    )


def pass_out_parameters(
    program: Program, call: Operation, parameters: list[OutParameter]
) -> list[Operation]:
    """The caller allocates each like any buffer of its own. Gives those allocations."""
    callee = program.graph.callee[call]
    builder = StorageBuilder.before(call)
    lent: list[SSAValue] = []
    allocs: list[Operation] = []
    for parameter in parameters:
        builder.source = parameter.alloc
        count = program.symbolic.in_caller(parameter.length, callee, call)
        assert count is not None
        length = count.constant
        if length is None:
            length = builder.polynomial(_in_operands(parameter.length, call))
        type_ = flat_type(parameter.element, length, parameter.space)
        buffer = builder.allocate(type_, dynamic([length]), parameter.alignment)
        copy_name(parameter.alloc.results[0], buffer)
        allocs.append(owning_op(buffer))
        allocs[-1].attributes |= placement_attributes(parameter.alloc.attributes)
        lent.append(builder.result(LendOp(buffer, parameter.space), "out"))
    append_operands(call, lent)
    return allocs


def _in_operands(size: Polynomial, call: Operation) -> Polynomial:
    """`size` in terms of the call's own operands, which always dominate it."""
    passed = {
        symbol: Symbol(call.operands[cast(BlockArgument, symbol.value).index], symbol.dimension, n)
        for n, symbol in enumerate(size.symbols)
    }
    return size.substitute(lambda symbol: Polynomial.of(passed[symbol]))
