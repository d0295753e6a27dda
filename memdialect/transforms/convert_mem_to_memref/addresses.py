"""Memrefs at a known absolute address."""

from xdsl.dialects import arith
from xdsl.dialects.builtin import (
    DenseArrayBase,
    IntAttr,
    IntegerAttr,
    IntegerType,
    MemRefType,
    ModuleOp,
    UnrealizedConversionCastOp,
    i64,
)
from xdsl.ir import Attribute, SSAValue
from xdsl.rewriter import Rewriter

from memdialect.analysis.frames.frames import Frames
from memdialect.dialect import space_name
from memdialect.dialect.attributes import LOWERED_CONSTANTS, LOWERED_POOL
from memdialect.ir.attributes import text
from memdialect.ir.inherent import symbol_name
from memdialect.ir.memref import memref_type
from memdialect.ir.ops import nested_ops, op_name
from memdialect.targets import DataLayout, Pool
from memdialect.transforms.common.builder import StorageBuilder


def pointer_into(type_: MemRefType) -> Attribute:
    """The LLVM type of the address of an element."""
    from xdsl.dialects import llvm

    space = space_name(type_.memory_space)
    if space.isdecimal() or space == "workgroup":
        return llvm.LLVMPointerType(IntAttr(3 if space == "workgroup" else int(space)))
    return llvm.LLVMPointerType()


def at_base(
    builder: StorageBuilder, pool: Pool, type_: MemRefType, layout: DataLayout, start: int = 0
) -> SSAValue:
    """A flat memref at `start` in `pool`. Upstream has no op for that but its LLVM descriptor."""
    from xdsl.dialects import llvm

    def number(value: int, size: int) -> SSAValue:
        width = IntegerType(8 * size)
        return builder.result(arith.ConstantOp(IntegerAttr(value, width, truncate_bits=True)))

    pointer_type = pointer_into(type_)
    address = number((pool.base or 0) + start, layout.pointer_bytes)
    pointer = builder.result(
        llvm.IntToPtrOp.create(operands=[address], result_types=[pointer_type])
    )
    offset, size, stride = (number(n, layout.index_bytes) for n in (0, type_.get_shape()[0], 1))
    row = llvm.LLVMArrayType(1, size.type)
    members = [pointer_type, pointer_type, size.type, row, row]
    descriptor = builder.result(llvm.UndefOp(llvm.LLVMStructType.from_type_list(members)))
    fields = (([0], pointer), ([1], pointer), ([2], offset), ([3, 0], size), ([4, 0], stride))
    for position, value in fields:
        where = DenseArrayBase.from_list(i64, position)
        descriptor = builder.result(llvm.InsertValueOp(where, descriptor, value))
    return builder.result(UnrealizedConversionCastOp.get([descriptor], [type_]))


def _loaded_pools(module: ModuleOp, frames: Frames) -> dict[str | None, Pool]:
    """By the symbol of their globals, which have no value."""
    found: dict[str | None, Pool] = {}
    for op in module.ops:
        if LOWERED_CONSTANTS in op.attributes and op.get_attr_or_prop("initial_value") is None:
            pool = frames.pools.named(text(op.attributes.get(LOWERED_POOL)) or "", op)
            if pool.lowered_as == "addresses":
                found[symbol_name(op)] = pool
    return found


def read_constants_at_base(frames: Frames) -> None:
    """Point the program at each constant pool that the user loads at its base address."""
    module, layout = frames.program.module, frames.program.sizes.layout
    pools = _loaded_pools(module, frames)
    if not pools:
        return
    for op in list(nested_ops(module)):
        if op_name(op) == "memref.get_global":
            if (pool := pools.get(text(op.get_attr_or_prop("name")))) is not None:
                block = at_base(StorageBuilder.before(op), pool, memref_type(op.results[0]), layout)
                Rewriter.replace_op(op, [], [block])
