"""Allocations, views and accesses of memrefs, and pointers into them."""

# The operands of an action have no static type.
# pyright: reportUnknownLambdaType=false, reportUnknownVariableType=false
# pyright: reportUnknownArgumentType=false, reportUnknownMemberType=false

from collections.abc import Sequence
from dataclasses import replace
from typing import Any

from xdsl.dialects.builtin import UnitAttr, i8
from xdsl.ir import Operation, SSAValue
from xdsl.traits import SymbolTable

from memdialect.interpreter.arrays import StridedArray, TrackedPtr
from memdialect.interpreter.constants import constant_elements, dense_array
from memdialect.interpreter.machine import INTEGERS, Action, Machine, RuleTable, evaluator, packed
from memdialect.interpreter.memory import BufferInstance, TrackedBytes
from memdialect.ir.attributes import shape_of, text
from memdialect.ir.load_store import load_store
from memdialect.ir.memref import has_identity_layout, memref_type, static_strides
from memdialect.ir.ops import op_name
from memdialect.ir.strided import StridedAlgebra, StridedMetadata
from memdialect.ir.view_ops import VIEW_OPS, ViewOp, view_op

RULES = RuleTable()


def new_metadata(
    machine: Machine, value: SSAValue, dynamic_sizes: Sequence[int]
) -> tuple[StridedMetadata[int], int]:
    """The metadata of a new memref, and the bytes that it spans."""
    type_, given = memref_type(value), iter(dynamic_sizes)
    sizes = [next(given) if extent < 0 else extent for extent in type_.get_shape()]
    if min(sizes, default=0) < 0:
        machine.fail(f"the shape {sizes} has a negative size")
    if has_identity_layout(type_):
        metadata = INTEGERS.dense(sizes)
    elif (strided := static_strides(type_)) is not None:
        metadata = StridedMetadata(strided[1], sizes, strided[0])
    else:
        machine.fail(f"cannot allocate a memref with the layout {type_.layout}")
    count = all(sizes) and INTEGERS.position(metadata, [size - 1 for size in sizes]) + 1
    return metadata, count * machine.element_encoding(value).size


def _allocate(machine: Machine, value: SSAValue, dynamic_sizes: Sequence[int]) -> StridedArray:
    """Zeroed memory, as xDSL gives."""
    metadata, size = new_metadata(machine, value, dynamic_sizes)
    buffer = BufferInstance(machine.running, value, TrackedBytes(bytearray(size)), 0, size)
    return StridedArray(TrackedPtr(buffer, 0, machine.element_encoding(value)), metadata)


@RULES.define("memref.alloc memref.alloca")
def _alloc(machine: Machine, op: Operation) -> Action:
    return lambda *sizes: _allocate(machine, op.results[0], sizes)


@RULES.define("memref.realloc bufferization.clone")
def _clone(machine: Machine, op: Operation) -> Action:
    def action(source: StridedArray, *size: int) -> StridedArray:
        shape = zip(size or source.shape, shape_of(op.results[0].type), strict=True)
        new = _allocate(machine, op.results[0], [n for n, static in shape if static < 0])
        common = list(map(min, source.shape, new.shape))
        new.copy_from(StridedArray(source.base, replace(source.metadata, sizes=common)))
        if op_name(op) == "memref.realloc":
            source.buffer.free()
        return new

    return action


@RULES.define("memref.dealloc")
def _dealloc(machine: Machine, op: Operation) -> Action:
    return lambda memref: memref.buffer.free()


@RULES.define("memref.get_global")
def _get_global(machine: Machine, op: Operation) -> Action:
    name, result = text(op.get_attr_or_prop("name")) or "", op.results[0]
    if (definition := SymbolTable.lookup_symbol(op, name)) is None:
        machine.fail(f"the global @{name} is not defined")
    if definition not in machine.globals:
        value = definition.get_attr_or_prop("initial_value")
        if value is None:
            machine.fail(f"the global @{name} is defined outside the module")
        array = machine.globals[definition] = _allocate(machine, result, ())
        if not isinstance(value, UnitAttr):
            elements = constant_elements(machine, value)
            array.copy_from(dense_array(machine, result, array.shape, elements))
    return lambda: machine.globals[definition]


@RULES.define(VIEW_OPS)
def _view(machine: Machine, op: Operation) -> Action:
    view = view_op(op) or ViewOp("opaque")
    rank, encoding = len(shape_of(op.results[0].type)), machine.element_encoding(op.results[0])

    def action(source: StridedArray, *others: Any) -> Any:
        algebra = StridedAlgebra(evaluator(op, (source, *others)), INTEGERS.add, INTEGERS.multiply)
        metadata = algebra.of_view(view, source.metadata, rank)
        start = source.base.byte
        if view.kind == "bytes":
            start += algebra.number(view.offsets[0])
        if metadata is None:
            # `vector.type_cast` keeps the start, and its result is dense.
            start, metadata = source.first.byte, INTEGERS.dense(shape_of(op.results[0].type))
        result = StridedArray(TrackedPtr(source.buffer, start, encoding), metadata)
        if view.kind != "base":
            return result
        return result, source.metadata.offset, *source.metadata.sizes, *source.metadata.strides

    return action


@RULES.define("memref.distinct_objects")
def _same(machine: Machine, op: Operation) -> Action:
    return lambda *memrefs: packed(op, memrefs)


@RULES.define("memref.prefetch affine.prefetch llvm.intr.stacksave llvm.intr.stackrestore")
def _nothing(machine: Machine, op: Operation) -> Action:
    return lambda *_: None


@RULES.define("memref.dim")
def _dim(machine: Machine, op: Operation) -> Action:
    return lambda memref, dimension: memref.shape[dimension]


@RULES.define("memref.rank")
def _rank(machine: Machine, op: Operation) -> Action:
    return lambda memref: len(memref.shape)


@RULES.define("memref.load memref.store affine.load affine.store")
def _access(machine: Machine, op: Operation) -> Action:
    position = 0 if op.results else 1
    access = load_store(op, op.operands[position])
    assert access is not None

    def action(*operands: Any) -> Any:
        index: Sequence[int] = operands[position + 1 :]
        if access.map is not None:
            index = list(map(evaluator(op, operands), access.indices))
        return operands[1].store(index, operands[0]) if position else operands[0].load(index)

    return action


@RULES.define("memref.copy")
def _copy(machine: Machine, op: Operation) -> Action:
    def action(source: StridedArray, target: StridedArray) -> None:
        if source.shape != target.shape:
            machine.fail(f"'memref.copy' from the shape {source.shape} to {target.shape}")
        target.copy_from(source)

    return action


@RULES.define("memref.extract_aligned_pointer_as_index")
def _address(machine: Machine, op: Operation) -> Action:
    return lambda memref: machine.address_of(memref.base)


@RULES.define("llvm.inttoptr")
def _pointer(machine: Machine, op: Operation) -> Action:
    return lambda address: machine.pointer_to(address, machine.encoding(i8))


@RULES.define("ptr_xdsl.to_ptr")
def _to_ptr(machine: Machine, op: Operation) -> Action:
    return lambda memref: memref.first


@RULES.define("ptr_xdsl.ptradd")
def _ptradd(machine: Machine, op: Operation) -> Action:
    return lambda at, offset: TrackedPtr(at.buffer, at.byte + offset, at.encoding)


@RULES.define("ptr_xdsl.type_offset")
def _type_offset(machine: Machine, op: Operation) -> Action:
    return lambda: machine.encoding(op.properties["elem_type"]).size


@RULES.define("llvm.load ptr_xdsl.load")
def _load_through(machine: Machine, op: Operation) -> Action:
    encoding = machine.encoding(op.results[0].type)
    return lambda at: TrackedPtr(at.buffer, at.byte, encoding)[0]


@RULES.define("llvm.store ptr_xdsl.store")
def _store_through(machine: Machine, op: Operation) -> Action:
    value = 0 if op_name(op) == "llvm.store" else 1
    encoding = machine.encoding(op.operands[value].type)

    def action(*operands: Any) -> None:
        at = operands[1 - value]
        at.buffer.write(at.byte, encoding.encode(operands[value]))

    return action
