"""Checks that a plan can run with no heap, as `arena=global` and `arena=argument` promise."""

from typing import NoReturn

from xdsl.ir import Operation

from memdialect.analysis.aliasing.origins import OriginKind
from memdialect.analysis.call_graph import Function
from memdialect.analysis.control_flow import concurrent_region
from memdialect.analysis.effects import DEVICE_SPACE
from memdialect.analysis.frames.allocations import UNBOUNDED, size_of, space_of, static_data
from memdialect.analysis.frames.frames import Frame, Frames, takes_pools
from memdialect.diagnostics import Note, PlanError
from memdialect.dialect.attributes import ON_STACK, UNPLANNED
from memdialect.ir.attributes import text
from memdialect.ir.ops import op_name
from memdialect.support.intervals import intersect


def concurrently_called(frames: Frames) -> dict[Function, Operation]:
    """The functions that may be running twice at once, each with a call that makes it so."""
    program = frames.program
    found: dict[Function, Operation] = {}
    for component in reversed(program.graph.components):
        for function in component * len(component):
            for call in function.calls:
                is_concurrent = concurrent_region(program.table, call) is not function.body
                if cause := call if is_concurrent else found.get(function):
                    for callee in program.graph.may_run[call]:
                        found.setdefault(callee, cause)
    return found


def _an_allocation(frame: Frame) -> Operation:
    """Some storage that makes `frame` need an arena."""
    while not (placed := [storage for storage in frame.storages if storage.pool is not None]):
        frame = next(n.frame for n in frame.nested if n.in_parent_arena and n.frame.extents)
    return placed[0].op


def check_needs_no_heap(frames: Frames, *, placed: bool) -> None:
    """Refuse whatever needs a heap. Unless `placed`, only what no placement could avoid."""
    mode = frames.arena_mode

    def refuse(op: Operation, reason: str, cause: Operation | None = None) -> NoReturn:
        notes = [] if cause is None else [Note(cause, "because of this")]
        raise PlanError(op, f"arena={mode} allows no heap, but {reason}", notes)

    for data in static_data(frames.program):
        if frames.program.table.of(data.op).results == "heap" and data.space != DEVICE_SPACE:
            refuse(data.op, "this allocation cannot be planned: it is not inside a function")
    for frame in reversed(frames.all):
        for origin in (each.origin for each in frame.unplanned):
            op = origin.op
            if origin.kind is OriginKind.HEAP and space_of(origin) != DEVICE_SPACE:
                reason = text(op.attributes.get(UNPLANNED)) or "run convert-memref-to-mem first"
                refuse(op, f"this allocation cannot be planned: {reason}")
            if origin.kind is OriginKind.FOREIGN and origin.summary.freed_by is not None:
                refuse(op, f"'{op_name(op)}' allocates this", origin.summary.freed_by)
            is_unbounded = size_of(frames.program, origin) == UNBOUNDED
            if is_unbounded and origin.kind is not OriginKind.RETURNED:
                refuse(op, f"the size of what '{op_name(op)}' may allocate here has no bound")
        for storage in frame.storages:
            if storage.size is None or (storage.pool and storage.fixed_offset is None):
                refuse(
                    storage.op,
                    "the size of this allocation has no bound; declare one with mem.max_shape "
                    "on it or on the argument that it follows, or mem.max on an index argument",
                )
            if storage.arena:
                refuse(storage.op, "this storage is in an arena of its own")
    if not placed:
        return

    concurrent = concurrently_called(frames)
    components = {f: component for component in frames.program.graph.components for f in component}
    for frame in reversed(frames.measure().all):
        function = frame.function
        if frame.is_on_gpu:
            continue
        for storage in frame.storages:
            is_passed = mode == "argument" and not storage.is_permanent
            if storage.pool is None and (is_passed or storage.function.is_recursive):
                refuse(storage.op, "this storage has no address in a pool")
        if frame.in_parent_arena or frames.fixed_pools.issuperset(frame.extents):
            continue
        if not frame.is_function:
            if ON_STACK not in frame.op.attributes:
                reason = "each iteration allocates this anew; use parallel=slices or parallel=stack"
                refuse(_an_allocation(frame), reason, frame.op)
        elif mode == "argument" and not takes_pools(function):
            if function.is_recursive or function.has_fixed_signature:
                why = "is recursive" if function.is_recursive else "has its address taken"
                if op_name(function.op) != "func.func":
                    why = f"is a '{op_name(function.op)}'"
                reason = f"@{function.name} {why}, so it cannot be given a pool; use arena=alloc"
                refuse(_an_allocation(frame), reason, function.address_taken_at)
        elif mode == "global" and function in concurrent:
            reason = (
                f"@{function.name} may run on several threads at once; "
                "leave it out of entry=, and call it directly, so that each gets its own bytes"
            )
            refuse(_an_allocation(frame), reason, concurrent[function])
        elif function.is_recursive:
            for call in (n for n in frame.nested if _reenters(n.frame, components[function])):
                for owner in (each.owner for each in frame.placed):
                    if intersect(owner.lifetime, call.lifetime):
                        reason = (
                            f"this buffer is live while @{function.name} calls itself, so each "
                            "level needs its own; make the recursion a loop, or use arena=alloc"
                        )
                        refuse(owner.op, reason, call.op)


def _reenters(frame: Frame, cycle: list[Function]) -> bool:
    if frame.is_function:
        return frame.function in cycle
    return any(_reenters(nested.frame, cycle) for nested in frame.nested)
