"""Checks what a program needs against the capacities of its pools and spaces."""

from collections.abc import Iterator, Mapping, Sequence

from memdialect.analysis.frames.allocations import UNBOUNDED
from memdialect.analysis.frames.frames import Frame, Frames
from memdialect.analysis.frames.kernel_memory import KernelMemory, kernel_memories
from memdialect.analysis.frames.live_sets import LiveItem, LiveSet, Memory
from memdialect.analysis.frames.peak_usage import PeakUsage
from memdialect.analysis.pools import describe_space
from memdialect.diagnostics import LimitExceeded, Note
from memdialect.ir.gpu import runs_per_thread, starts_kernel
from memdialect.targets.target import WORKGROUP_SPACES

_MAX_LISTED = 12


def check_limits(frames: Frames, limits: Mapping[str, int], advice: Sequence[Note] = ()) -> None:
    """Check the capacities of pools, and `limits` by memory space. Reaching a limit is fine."""
    usage = PeakUsage(frames)
    for space in usage.spaces:
        frames.pools.in_space(space)  # It may be another name for a memory that has a capacity.
    allowed = {Memory(p.space, p.name): p.capacity for p in frames.pools.by_name.values()}
    default = [p for p in frames.pools.by_name.values() if not p.space and not p.read_only]
    if len(default) == 1 and default[0].base is None:
        # It is the only memory, so the stack, the heap and the globals are in it too.
        allowed[Memory("")] = default[0].capacity
    for space, limit in limits.items():
        allowed[Memory(space)] = min(limit, allowed.get(Memory(space)) or limit)
    roots = frames.roots
    for memory, limit in allowed.items():
        if not limit or memory.space not in usage.spaces:
            continue
        frame = max(roots, key=lambda root: usage.planned(root, memory).size, default=None)
        if (usage.planned(frame, memory) if frame else usage.static(memory)).size > limit:
            raise _exceeded(frame, memory, limit, usage, advice)
    for kernel in kernel_memories(frames, usage):
        _check_kernel(kernel, [space for space in usage.spaces if space in WORKGROUP_SPACES])


def _check_kernel(kernel: KernelMemory, spaces: Sequence[str]) -> None:
    """Check all of a kernel's shared memory, with its padding and however its space is spelt."""
    pool, op = kernel.pool, kernel.frame.op
    is_declared = kernel.frame.is_on_gpu or starts_kernel(op)
    if pool.capacity and is_declared and pool.capacity < kernel.total < UNBOUNDED:
        what, needed, allowed = "shared memory", int(kernel.total), pool.capacity
        why = "that includes the padding that aligns its variables"
        if len(spaces) > 1:
            why = (
                "buffers share bytes only if they spell their memory space alike, "
                f"and here are {' and '.join(map(repr, spaces))}"
            )
    elif pool.static_capacity and is_declared and pool.static_capacity < kernel.static < UNBOUNDED:
        what, needed, allowed = "static shared memory", int(kernel.static), pool.static_capacity
        why = "only buffers that are planned at offsets can move to dynamic shared memory"
        if not runs_per_thread(op):
            why = (
                "only a launch can ask for dynamic shared memory, so map the loops before planning"
            )
        elif kernel.frame.extents and not kernel.offsets:
            why = "it has dynamic shared memory already, and no launch here says how much"
    else:
        return
    raise LimitExceeded(
        op,
        f"this kernel needs {needed} bytes of {what}, but only {allowed} are allowed; {why}",
        space=pool.space,
        needed=needed,
        allowed=allowed,
    )


def _innermost(peak: LiveSet) -> Iterator[LiveSet]:
    """The peak, then that of the largest call or region at it, and so on."""
    while True:
        yield peak
        largest = max(peak.items, key=lambda item: item.size, default=None)
        if largest is None or largest.inner is None:
            return
        peak = largest.inner


def _describe(peak: LiveSet, item: LiveItem) -> Note:
    op, name = item.op, item.name
    if (live := peak.tenants(item)) and (hint := live[0].value.name_hint):
        op, name = live[0].op, f"%{hint}"
    size = "an unknown number of" if item.size == UNBOUNDED else int(item.size)
    return Note(op, f"live at the peak: {name}, {size} bytes")


def _exceeded(
    frame: Frame | None, memory: Memory, limit: int, usage: PeakUsage, advice: Sequence[Note]
) -> LimitExceeded:
    planned = usage.planned(frame, memory) if frame else usage.static(memory)
    live = usage.live(frame, memory) if frame else planned
    where = describe_space(memory.space)
    if memory.pool is not None:
        where = f"pool @{memory.pool}" + (f" ({where})" if memory.space else "")
    name = f"@{frame.function.name}" if frame else "the module"
    if planned.size == UNBOUNDED:
        unknown = [
            item for peak in _innermost(planned) for item in peak.items if item.size == UNBOUNDED
        ]
        return LimitExceeded(
            unknown[-1].op,
            f"{name} may use {limit} bytes of {where}, but the size of {unknown[-1].name} "
            "has no bound; a dynamic size can be given one with mem.max_shape",
            space=memory.space,
            needed=None,
            allowed=limit,
        )

    peaks = list(_innermost(live))
    items = sorted(((p, item) for p in peaks for item in p.items), key=lambda each: -each[1].size)
    notes = [_describe(*each) for each in items[:_MAX_LISTED]]
    if rest := items[_MAX_LISTED:]:
        notes.append(Note(None, f"and {len(rest)} smaller ones"))
    if live.size < planned.size:
        notes.append(
            Note(
                None,
                f"{int(live.size)} bytes are live at the peak; the rest is padding, gaps, "
                "and memory that is held while it is not in use",
            )
        )
    return LimitExceeded(
        peaks[-1].op or planned.op or (frame and frame.op),
        f"{name} needs {int(planned.size)} bytes of {where}, but only {limit} are allowed",
        [*notes, *advice],
        space=memory.space,
        needed=int(planned.size),
        allowed=limit,
    )
