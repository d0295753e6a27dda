"""Allocates the memory that each thread of a GPU kernel has to itself."""

from xdsl.dialects.builtin import IntegerAttr, MemRefType, NoneAttr, i64
from xdsl.ir import Attribute, Operation, SSAValue
from xdsl.rewriter import InsertPoint

from memdialect.ir.gpu import gpu_address_space, runs_per_thread, starts_kernel
from memdialect.ir.ops import enclosing_ops, op_name, parent_of
from memdialect.targets import Target
from memdialect.transforms.common.builder import StorageBuilder
from memdialect.transforms.common.memref_ops import static_alloca

_AMDGPU_PRIVATE = IntegerAttr(5, i64)


def thread_owner(builder: StorageBuilder, target: Target) -> Operation | None:
    """The op around the insertion point that each thread runs, or will once it is mapped."""
    owner = parent_of(builder.insertion_point.block)
    around = (owner, *enclosing_ops(owner))
    loops = filter(starts_kernel, reversed(around) if target.is_llvm_gpu else ())
    return next(filter(runs_per_thread, around), None) or next(loops, None)


def in_thread(
    builder: StorageBuilder, owner: Operation, type_: MemRefType, alignment: int
) -> SSAValue:
    """
    An alloca at the start of `owner`, where its size is static. A thread runs the iterations of a
    parallel loop one by one, so they need no copy each.
    """
    if builder.insertion_point.block is not (entry := owner.regions[0].blocks[0]):
        builder = StorageBuilder(InsertPoint.at_start(entry), builder.source)
    space = type_.memory_space
    stack = _stack_space(owner) if isinstance(space, NoneAttr) else space
    on_stack = MemRefType(type_.element_type, type_.shape, type_.layout, stack)
    return builder.in_space(builder.result(static_alloca(on_stack, alignment)), space)


def _stack_space(owner: Operation) -> Attribute:
    """AMD has no stack in the default space. Only a GPU's own lowering knows the named spaces."""
    if starts_kernel(owner) or op_name(parent_of(owner)) == "gpu.module":
        return gpu_address_space("private")
    return _AMDGPU_PRIVATE if "rocdl.kernel" in owner.attributes else NoneAttr()
