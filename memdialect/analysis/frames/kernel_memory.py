"""The shared memory of each kernel: how much of it is static, and how much a launch asks for."""

from typing import NamedTuple

from xdsl.ir import Operation

from memdialect.analysis.frames.allocations import UNBOUNDED
from memdialect.analysis.frames.frames import Extent, Frame, Frames
from memdialect.analysis.frames.live_sets import Memory
from memdialect.analysis.frames.peak_usage import PeakUsage
from memdialect.analysis.frames.shared_variables import PADDING
from memdialect.analysis.program import Program
from memdialect.ir.gpu import LAUNCH, runs_per_thread, starts_kernel
from memdialect.ir.memref import is_memref
from memdialect.ir.ops import op_name
from memdialect.support.units import align_up
from memdialect.targets import Pool

_DYNAMIC_SHARED = "gpu.dynamic_shared_memory"
_LEAST_DYNAMIC_ALIGNMENT = 16


class KernelMemory(NamedTuple):
    """The bytes of shared memory that one block of a kernel takes."""

    frame: Frame
    pool: Pool
    """It has the figures of the memory, however the kernel spells its space."""
    launches: tuple[Operation, ...]
    static: float
    dynamic: float
    """The most that a launch asks for."""
    offsets: dict[str, int]
    """By pool, where its arenas start in dynamic shared memory. Empty if they are static."""
    alignment: int = 1
    """That of dynamic shared memory, if it holds arenas."""

    @property
    def total(self) -> float:
        return self.static + self.dynamic

    @property
    def needs_opt_in(self) -> bool:
        """Whether the driver launches it only after the host has raised its limit."""
        return self.pool.static_capacity is not None and self.total > self.pool.static_capacity


def blocks_per_multiprocessor(pool: Pool, size: float) -> int | None:
    """How many blocks of `size` bytes of shared memory fit at once, if the pool says."""
    if pool.multiprocessor_capacity is None or size in (0, UNBOUNDED):
        return None
    if pool.capacity and size > pool.capacity:
        return 0
    taken = align_up(int(size) + pool.block_overhead, pool.block_granularity)
    return pool.multiprocessor_capacity // taken


def is_dynamic_shared(program: Program, op: Operation) -> bool:
    """Whether `op` gives the start of dynamic shared memory. An array of no size does, as in C."""
    if op_name(op) != "memref.get_global":
        return op_name(op) == _DYNAMIC_SHARED
    type_ = op.results[0].type
    is_shared = program.execution.is_workgroup_space
    return is_memref(type_) and 0 in type_.get_shape() and is_shared(type_.memory_space)


def kernel_memories(frames: Frames, usage: PeakUsage) -> list[KernelMemory]:
    """For each kernel that uses shared memory, in program order."""
    execution = frames.program.execution
    spaces = [space for space in usage.spaces if space in execution.workgroup_spaces]
    kernels = (each for each in reversed(frames.all) if spaces and execution.is_launched(each.op))
    found = [memory for each in kernels if (memory := _lay_out(frames, usage, each, spaces)).total]
    # `ptxas` starts dynamic memory at the greatest alignment that any kernel of a module asks for.
    alignments: dict[Operation | None, int] = {}
    for each in found:
        module = _module_of(each)
        alignments[module] = max(alignments.get(module, 1), each.alignment)
    return [m._replace(static=_rounded(m.static, alignments[_module_of(m)])) for m in found]


def _module_of(memory: KernelMemory) -> Operation | None:
    """Outlining makes a module of each launch."""
    kernel = memory.frame.op
    return kernel if starts_kernel(kernel) else kernel.parent_op()


def _rounded(size: float, alignment: int) -> float:
    return size if size == UNBOUNDED else align_up(int(size), alignment)


def _lay_out(frames: Frames, usage: PeakUsage, frame: Frame, spaces: list[str]) -> KernelMemory:
    program, pools = frames.program, frames.pools
    pool = pools.in_space(spaces[0])[0]
    is_launch = op_name(frame.op) == LAUNCH
    launches = (frame.op,) if is_launch else ()
    if frame.is_function:
        launches = tuple(program.execution.launches_of(frame.function))
    asked = max(map(usage.dynamic_shared_bytes, launches), default=0)
    peaks = [usage.planned(frame, Memory(space)) for space in spaces]
    size = sum(peak.size for peak in peaks)
    arenas = {
        name: extent
        for name, extent in frame.extents.items()
        if pools.by_name[name].space in spaces and pools.by_name[name].lowered_as == "views"
    }
    if pool.static_capacity is None or not arenas or UNBOUNDED in (size, asked):
        return KernelMemory(frame, pool, launches, size, asked, {})

    padding = sum(item.size for peak in peaks for item in peak.items if item.name == PADDING)
    others = int(size - padding) - sum(extent.height for extent in arenas.values())
    # Each variable starts at its own alignment, and may be declared ahead of the arenas.
    static = max(int(size), _in_a_row(others, arenas)[1])
    own = {
        op_name(op)
        for op in program.execution.ops_run_by(frame.op)
        if is_dynamic_shared(program, op)
    }
    # MLIR 22 declares `gpu.dynamic_shared_memory` as one static byte, so it would run over ours.
    must_move = static > pool.static_capacity or _DYNAMIC_SHARED in own
    can_move = runs_per_thread(frame.op) and (launches or not own)
    if not (must_move and can_move):
        return KernelMemory(frame, pool, launches, static, asked, {})
    offsets, dynamic = _in_a_row(int(asked), arenas)
    alignment = max(_LEAST_DYNAMIC_ALIGNMENT, *(extent.alignment for extent in arenas.values()))
    others += _DYNAMIC_SHARED in own
    return KernelMemory(frame, pool, launches, others, dynamic, offsets, alignment)


def _in_a_row(end: int, arenas: dict[str, Extent]) -> tuple[dict[str, int], int]:
    """The offsets of arenas that follow `end` and each other, and where the last one ends."""
    offsets: dict[str, int] = {}
    for name, extent in arenas.items():
        offsets[name] = align_up(end, extent.alignment)
        end = offsets[name] + extent.height
    return offsets, end
