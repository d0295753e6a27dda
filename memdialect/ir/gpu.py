"""Decodes GPU ops: the operands of a launch, thread indices, and loops mapped to threads."""

import re
from collections.abc import Callable, Iterator, Sequence
from functools import cache
from typing import Literal, NamedTuple, TypeAlias, cast

from xdsl.dialects.builtin import UnregisteredAttr
from xdsl.ir import Attribute, BlockArgument, Operation, SSAValue

from memdialect.ir.attributes import elements, integer
from memdialect.ir.ops import blocks_in, enclosing_ops, op_name, operand_groups

LAUNCH = "gpu.launch"
LAUNCH_FUNC = "gpu.launch_func"
GPU_FUNCTION = "gpu.func"
_KERNEL_ATTRIBUTES = ("gpu.kernel", "nvvm.kernel", "rocdl.kernel", "spirv.entry_point_abi")


@cache
def gpu_address_space(name: str) -> Attribute:
    """`#gpu.address_space<name>`, for which xDSL has no class."""
    kind = "gpu.address_space"
    return UnregisteredAttr.with_name_and_type(kind, False)(kind, False, False, name)


class LaunchOperands(NamedTuple):
    """The operands of a `gpu.launch` or a `gpu.launch_func`. Sizes are along x, y and z."""

    grid_size: tuple[SSAValue, ...]
    block_size: tuple[SSAValue, ...]
    cluster_size: tuple[SSAValue, ...]
    """Empty if it has no clusters."""
    dynamic_shared_size: SSAValue | None
    kernel_arguments: tuple[SSAValue, ...]
    stream: SSAValue | None


def launch_operands(op: Operation) -> LaunchOperands:
    # The tokens that it waits for come first. A `gpu.launch` lacks the last two groups.
    _, *sizes, shared, arguments, stream = (*operand_groups(op), (), ())[:13]
    grid, block, cluster = (sum(sizes[first : first + 3], ()) for first in (0, 3, 6))
    return LaunchOperands(
        grid, block, cluster, next(iter(shared), None), arguments, next(iter(stream), None)
    )


class LaunchArguments(NamedTuple):
    """The arguments of the region of a `gpu.launch`. Those for clusters may be empty."""

    block_ids: Sequence[BlockArgument]
    thread_ids: Sequence[BlockArgument]
    grid_size: Sequence[BlockArgument]
    block_size: Sequence[BlockArgument]
    cluster_ids: Sequence[BlockArgument]
    cluster_size: Sequence[BlockArgument]
    attributions: Sequence[BlockArgument]
    """Workgroup memory, then private memory."""


def launch_arguments(launch: Operation) -> LaunchArguments:
    arguments = launch.regions[0].blocks[0].args
    count = 18 if launch_operands(launch).cluster_size else 12
    triples = [arguments[:count][first : first + 3] for first in range(0, 18, 3)]
    return LaunchArguments._make([*triples, arguments[count:]])


def workgroup_attributions(op: Operation) -> tuple[BlockArgument, ...]:
    """The arguments of a `gpu.launch` or a `gpu.func` that stand for workgroup memory."""
    count = integer(op.get_attr_or_prop("workgroup_attributions"))
    return _attributions(op)[:count] if count else ()


def private_attributions(op: Operation) -> tuple[BlockArgument, ...]:
    """Those that stand for memory of each thread's own."""
    return _attributions(op)[len(workgroup_attributions(op)) :] if op.regions else ()


def _attributions(op: Operation) -> tuple[BlockArgument, ...]:
    if op_name(op) == LAUNCH:
        return tuple(launch_arguments(op).attributions)
    if op_name(op) != GPU_FUNCTION:
        return ()
    first = len(getattr(op.get_attr_or_prop("function_type"), "inputs", ()))
    return tuple(op.regions[0].blocks[0].args[first:])


def is_marked_as_kernel(op: Operation) -> bool:
    return any(name in op.attributes for name in _KERNEL_ATTRIBUTES)


def runs_per_thread(op: Operation) -> bool:
    """Whether the region of `op` is written for one thread of a GPU, and not for a team."""
    parent = op.parent_op()
    in_gpu_module = parent is not None and op_name(parent) == "gpu.module"
    return op_name(op) == LAUNCH or in_gpu_module or is_marked_as_kernel(op)


def starts_kernel(op: Operation) -> bool:
    """Whether `op` is a `gpu.launch`, or an `scf.forall` that is mapped to blocks."""
    return op_name(op) == LAUNCH or any(axis.level == "block" for axis in mapped_axes(op))


def is_in_launch(op: Operation) -> bool:
    """Whether an op around `op`, in its own function, `starts_kernel`."""
    return any(map(starts_kernel, enclosing_ops(op)))


def is_device_region(op: Operation) -> bool:
    """Whether the region of `op` runs on a GPU, in each thread or for a whole block."""
    return runs_per_thread(op) or starts_kernel(op)


def ops_outside_kernels(
    root: Operation, enters: Callable[[Operation], bool] = lambda _: True
) -> Iterator[Operation]:
    """The ops in `root`, less its kernels and what is inside the ops that `enters` rejects."""
    pending = [root]
    while pending:
        for op in (op for block in blocks_in(pending.pop()) for op in block.ops):
            if not op.regions or not starts_kernel(op):
                yield op
                if op.regions and enters(op):
                    pending.append(op)


Level: TypeAlias = Literal["lane", "thread", "warp", "warpgroup", "block", "cluster"]


class ThreadAxis(NamedTuple):
    """An index that tells threads apart, such as `threadIdx.y`."""

    level: Level
    dimension: int
    """0, 1 and 2 stand for x, y and z."""


LEVEL_OF_ID_OP: dict[str, Level] = {
    "gpu.lane_id": "lane",
    "gpu.thread_id": "thread",
    "gpu.subgroup_id": "warp",
    "gpu.block_id": "block",
    "gpu.cluster_block_id": "block",
    "gpu.cluster_id": "cluster",
}
_MAPPING = re.compile(r"#gpu[.<](lane|thread|warp|warpgroup|block)[< ]\s*(?:linear_dim_)?(\w+)>")


def mapped_axes(op: Operation) -> list[ThreadAxis]:
    """The axis of each induction variable of an `scf.forall`, if it is mapped to a GPU."""
    if op_name(op) != "scf.forall":
        return []
    matches = (_MAPPING.match(str(entry)) for entry in elements(op.get_attr_or_prop("mapping")))
    return [
        ThreadAxis(
            cast(Level, match[1]), int(match[2]) if match[2].isdigit() else "xyz".find(match[2])
        )
        for match in matches
        if match is not None
    ]


def axis_of(value: SSAValue) -> ThreadAxis | None:
    """The axis that `value` is the index along, if it is one."""
    if not isinstance(value, BlockArgument):
        op = cast(Operation, value.owner)
        level = LEVEL_OF_ID_OP.get(op_name(op))
        return None if level is None else ThreadAxis(level, dimension_of(op))
    op = value.block.parent_op()
    if op is None or value.block.prev_block is not None:
        return None
    if op_name(op) == LAUNCH:
        named = launch_arguments(op)
        ids = {"block": named.block_ids, "thread": named.thread_ids, "cluster": named.cluster_ids}
        for level, group in ids.items():
            if value in group:
                return ThreadAxis(cast(Level, level), group.index(value))
    axes = mapped_axes(op)
    return axes[value.index] if value.index < len(axes) else None


def dimension_of(op: Operation) -> int:
    """The x, y or z of an op such as `gpu.thread_id`."""
    match = re.search(r"\b([xyz])>", str(op.get_attr_or_prop("dimension")))
    return 0 if match is None else "xyz".index(match[1])
