"""Tells the launches of a kernel how much dynamic shared memory its arenas take."""

from xdsl.dialects.builtin import i32
from xdsl.ir import Operation

from memdialect.analysis.frames.kernel_memory import KernelMemory
from memdialect.diagnostics import emit_remark
from memdialect.dialect.attributes import LOWERED_DYNAMIC_SHARED
from memdialect.ir.builder import IndexBuilder
from memdialect.ir.inherent import set_inherent
from memdialect.ir.interning import i64_attr, segments_attr
from memdialect.ir.ops import operand_groups

_SHARED_SIZE_GROUP = 10
"""It comes after the tokens, and the sizes of the grid, the block and the cluster."""


def request_dynamic_shared(memory: KernelMemory) -> None:
    kernel, size = memory.frame.op, int(memory.dynamic)
    for launch in memory.launches:
        _set_size(launch, size)
    if memory.frame.is_function:
        kernel.attributes[LOWERED_DYNAMIC_SHARED] = i64_attr(size)
    message = f"this kernel takes {size} bytes of dynamic shared memory"
    if not memory.launches:
        message += ", which each launch of it must ask for"
    if memory.needs_opt_in:
        message += (
            "; the host must opt in with CU_FUNC_ATTRIBUTE_MAX_DYNAMIC_SHARED_SIZE_BYTES, "
            "as MLIR's CUDA runtime does"
        )
    emit_remark(kernel, message)


def _set_size(launch: Operation, size: int) -> None:
    groups = operand_groups(launch)
    groups[_SHARED_SIZE_GROUP] = (IndexBuilder.before(launch).value(size, i32),)
    launch.operands = [value for group in groups for value in group]
    set_inherent(launch, "operandSegmentSizes", segments_attr(*map(len, groups)))
