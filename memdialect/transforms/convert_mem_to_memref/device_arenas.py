"""Allocates the arenas of the space `device` with `gpu.alloc`, and takes that space off again."""

from collections.abc import Container
from dataclasses import dataclass

from xdsl.dialects import gpu, memref
from xdsl.dialects.builtin import MemRefType, NoneAttr, UnregisteredOp
from xdsl.ir import Attribute, Operation
from xdsl.pattern_rewriter import PatternRewriter, RewritePattern, op_type_rewrite_pattern
from xdsl.rewriter import Rewriter

from memdialect.analysis.effects import DEVICE_SPACE
from memdialect.analysis.program import Program
from memdialect.dialect import space_name
from memdialect.ir.memref import is_memref, memref_type
from memdialect.ir.ops import nested_ops, op_name
from memdialect.ir.values import defined_values
from memdialect.transforms.common.builder import StorageBuilder
from memdialect.transforms.common.rewriting import copy_name, rewrite_each
from memdialect.transforms.common.signatures import update_signature

_TOKEN = gpu.AsyncTokenType()


def lower_device_arenas(program: Program) -> None:
    ops = list(nested_ops(program.module))
    values = [value for op in ops for value in defined_values(op)]
    is_async = any(value.type == _TOKEN for value in values)
    on_device = [value for value in values if _is_on_device(value.type)]
    allocator = [
        op
        for op in ops
        if op_name(op) in ("memref.alloc", "memref.dealloc")
        and _is_on_device((op.results or op.operands)[0].type)
    ]
    passed = [f for f in program.functions if any(_is_on_device(a.type) for a in f.arguments)]
    casts = [
        op
        for op in ops
        if op_name(op) == "memref.memory_space_cast" and _is_on_device(op.operands[0].type)
    ]
    for value in on_device:
        old = memref_type(value)
        new = MemRefType(old.element_type, old.shape, old.layout, NoneAttr())
        Rewriter.replace_value_with_new_type(value, new)
    for function in passed:
        update_signature(function)
    for cast in casts:
        if cast.operands[0].type == cast.results[0].type:
            Rewriter.replace_op(cast, [], cast.operands)
    rewrite_each(allocator, ToDeviceAllocator(is_async, set(allocator)))


def _is_on_device(type_: Attribute) -> bool:
    return is_memref(type_) and space_name(type_.memory_space) == DEVICE_SPACE


@dataclass
class ToDeviceAllocator(RewritePattern):
    """Replaces a `memref.alloc` or a `memref.dealloc` by the gpu op, which the host waits for."""

    is_async: bool
    """Upstream lowers only ops that take a token. If none does, `gpu-async-region` comes next."""
    ops: Container[Operation]
    """The allocations and deallocs of device memory."""

    @op_type_rewrite_pattern
    def match_and_rewrite(
        self, op: memref.AllocOp | memref.DeallocOp | UnregisteredOp, rewriter: PatternRewriter, /
    ) -> None:
        if op not in self.ops:
            return
        builder = StorageBuilder.before(op, rewriter)
        after = [builder.result(gpu.WaitOp())] if self.is_async else []
        tokens = [_TOKEN] * self.is_async
        if op.results:
            type_ = memref_type(op.results[0])
            new = builder.insert(gpu.AllocOp(type_, op.operands, False, after, self.is_async))
            copy_name(op.results[0], new.result)
        else:
            operands = [*after, *op.operands]
            new = builder.insert(gpu.DeallocOp.create(operands=operands, result_types=tokens))
        if self.is_async:
            builder.insert(gpu.WaitOp.create(operands=new.results[-1:]))
        rewriter.replace(op, [], new.results[: len(op.results)])
