"""Refuses input that is still on tensors, or whose `mem.` attributes are malformed."""

from collections.abc import Iterable

from xdsl.dialects.builtin import (
    FunctionType,
    IndexType,
    IntegerAttr,
    IntegerType,
    TensorType,
    UnrankedTensorType,
    i64,
)
from xdsl.ir import Attribute, Operation

from memdialect.analysis.program import Program
from memdialect.diagnostics import PlanError, emit_remark
from memdialect.dialect import space_name
from memdialect.dialect.attributes import BANK, MAX_SHAPE, MAX_VALUE, OFFSET, PARTITION, POOLS
from memdialect.ir.attributes import argument_attributes, elements, integer, integers, text
from memdialect.ir.memref import is_memref, memref_type
from memdialect.ir.ops import op_name
from memdialect.support.suggestions import suggestion
from memdialect.verification.memory_kinds import check_shape_fits, pinned_offset

_TENSORS = (TensorType, UnrankedTensorType)
_ALLOC_ATTRIBUTES = [POOLS, OFFSET, BANK, PARTITION, MAX_SHAPE]


def check_input(program: Program, ops: Iterable[Operation]) -> None:
    """Check the `ops` of the module and its signatures. A pinned bank becomes a pinned offset."""
    for op in ops:
        name = op_name(op)
        if name == "memref.alloc":
            _check_alloc(program, op)
        for result in op.results:
            if type(result.type) in _TENSORS and not _may_make_tensors(program, name):
                raise _still_on_tensors(op)
    for function in program.functions:
        signature = function.op.get_attr_or_prop("function_type")
        if isinstance(signature, FunctionType):
            if any(type(type_) in _TENSORS for type_ in (*signature.inputs, *signature.outputs)):
                raise _still_on_tensors(function.op)
        for argument in function.arguments:
            attributes = argument_attributes(function.op, argument.index)
            _check_bounds(function.op, attributes.get(MAX_SHAPE), argument.type)
            if MAX_VALUE in attributes:
                _check_maximum(program, function.op, attributes[MAX_VALUE], argument.type)


def _may_make_tensors(program: Program, name: str) -> bool:
    return (
        name == "arith.constant"
        or name.startswith("bufferization.to_")
        or name in program.target.ops
    )


def _still_on_tensors(op: Operation) -> PlanError:
    return PlanError(
        op,
        "this program is still on tensors; bufferize it first, as with "
        "mlir-opt --one-shot-bufferize=bufferize-function-boundaries",
    )


def _check_alloc(program: Program, op: Operation) -> None:
    if program.graph.function_of(op) is None:
        emit_remark(op, "this allocation stays on the heap: it is not inside a function")
    attributes, pools = op.attributes, program.pools
    for name in attributes:
        if name.startswith("mem.") and name not in _ALLOC_ATTRIBUTES:
            if hint := suggestion(name, _ALLOC_ATTRIBUTES):
                raise PlanError(op, f"unknown attribute '{name}'{hint}")
    names = [text(element) for element in elements(attributes.get(POOLS))]
    if POOLS in attributes and (not names or None in names):
        raise PlanError(op, f'{POOLS} is a list of pool names, such as ["sram", "dram"]')
    for name in filter(None, names):
        pools.named(name, op)
    offset = integer(attributes.get(OFFSET))
    if OFFSET in attributes and (offset is None or not 0 <= offset < 1 << 63):
        raise PlanError(op, f"{OFFSET} is an offset in bytes, and is not negative")
    _check_bounds(op, attributes.get(MAX_SHAPE), op.results[0].type)
    check_shape_fits(program, op)
    if PARTITION in attributes and OFFSET not in attributes and BANK not in attributes:
        raise PlanError(op, f"{PARTITION} is part of a pin, and needs {OFFSET}")
    if OFFSET in attributes or BANK in attributes:
        space = space_name(memref_type(op.results[0]).memory_space)
        pool = pools.named(names[0] or "", op) if names else pools.in_space(space)[0]
        attributes[OFFSET] = IntegerAttr(pinned_offset(op, pool), i64)
        attributes.pop(BANK, None)


def _check_bounds(op: Operation, bounds: Attribute | None, type_: Attribute) -> None:
    if bounds is None:
        return
    declared = integers(bounds)
    shape = type_.get_shape() if is_memref(type_) else None
    if shape is None or len(declared) != len(shape):
        raise PlanError(op, f"{MAX_SHAPE} gives one bound for each dimension of a memref")
    if any(bound < max(extent, 0) for bound, extent in zip(declared, shape, strict=True)):
        raise PlanError(op, f"{MAX_SHAPE} is negative, or less than a static extent")


def _check_maximum(program: Program, op: Operation, bound: Attribute, type_: Attribute) -> None:
    if not isinstance(type_, IntegerType | IndexType) or (integer(bound) or 0) < 1:
        raise PlanError(op, f"{MAX_VALUE} is a positive bound on an integer argument")
    bits = 8 * program.sizes.layout.index_bytes if isinstance(type_, IndexType) else type_.bitwidth
    # A greater one would let a negative value pass its check.
    if (integer(bound) or 0) >> (bits - 1):
        raise PlanError(op, f"{MAX_VALUE} on an {type_} is at most {(1 << (bits - 1)) - 1}")
