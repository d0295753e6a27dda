"""Keeps the arenas on the heap from raising the peak that the input had."""

import itertools
from collections import Counter
from typing import TYPE_CHECKING

from xdsl.rewriter import InsertPoint, Rewriter

from memdialect.analysis.call_graph import Function
from memdialect.analysis.frames.callbacks import unbounded_calls
from memdialect.analysis.frames.dynamic_sizes import SCALES
from memdialect.analysis.frames.frames import Frames
from memdialect.analysis.frames.live_sets import Memory
from memdialect.analysis.frames.peak_usage import PeakUsage
from memdialect.analysis.program import Program
from memdialect.diagnostics import emit_remark
from memdialect.dialect import AllocOp
from memdialect.dialect.attributes import INPUT_PEAKS, bytes_by_space
from memdialect.transforms.assign_addresses.independent_sizes import (
    IndependentSizes,
    has_independent_sizes,
)
from memdialect.transforms.common.rewriting import derived_from

if TYPE_CHECKING:
    from memdialect.transforms.assign_addresses.heap_blocks import HeapBlock


def split_arenas(program: Program, algorithm: str, only_recursion: bool) -> bool:
    """Split the arenas that would raise the peak, and tell whether there were any."""
    costly = _costly_functions(program, only_recursion)
    blocks: list[HeapBlock] = []
    if costly:
        from memdialect.transforms.assign_addresses.heap_blocks import HeapBlocks

        frames = Frames(program, splice=False)
        for space, roots in costly.items():
            blocks += HeapBlocks(frames, space, algorithm).below(roots)
        _allocate(frames, blocks)
    for function, name in itertools.product(program.functions, INPUT_PEAKS):
        function.op.attributes.pop(name, None)
    counts = Counter(next(iter(block.offsets)).function for block in blocks)
    for function, count in counts.items():
        amount = (
            "a block that is held only while it is"
            if count == 1
            else f"{count} blocks that are held only while they are"
        )
        emit_remark(
            function.op,
            f"the buffers of @{function.name} are in {amount} needed: one arena for the whole "
            "call would raise the peak, or never be freed",
        )
    return bool(blocks)


def sink_own_blocks(frames: Frames) -> bool:
    """Sink unplaced storage to its first use, or a recursion would hold it at each level."""
    if not any(function.is_recursive for function in frames.program.functions):
        return False
    from memdialect.transforms.assign_addresses.heap_blocks import HeapBlocks

    moves = [
        (storage.op, blocks.allocation_point([storage]))
        for frame in frames.all
        for storage in frame.storages
        if storage.function.is_recursive
        and not frame.is_on_gpu
        and (blocks := HeapBlocks(frames, storage.candidates[0].space, "auto")).can_move(storage)
    ]
    for op, before in moves:
        if op is not before:
            op.detach()
            Rewriter.insert_op(op, InsertPoint.before(before))
    return bool(moves)


def _costly_functions(program: Program, only_recursion: bool) -> dict[str, set[Function]]:
    """By memory space, the functions whose arena is held for too long."""
    if not any(function.allocates for function in program.functions):
        return {}
    unbounded = set(map(program.graph.function_of, unbounded_calls(program)))
    roots = [function for function in program.functions if not function.is_internal]
    found: dict[str, set[Function]] = {}
    for name, scale in zip(INPUT_PEAKS, SCALES, strict=True):
        recorded = {f: bytes_by_space(f.op, name) for f in roots if not only_recursion}
        if not any(recorded.values()) and not unbounded:
            continue
        usage = PeakUsage(program.get(Frames), scale)
        for function, space in itertools.product(roots, usage.spaces):
            peak = usage.planned(program.get(Frames).of_function(function), Memory(space)).size
            allowed = recorded[function].get(space, peak) if function in recorded else peak
            if peak > (0 if function in unbounded else allowed):
                found.setdefault(space, set()).add(function)
    is_dynamic = not only_recursion and any(INPUT_PEAKS[-1] in f.op.attributes for f in roots)
    if is_dynamic and program.get(has_independent_sizes):
        sizes = IndependentSizes(frames := program.get(Frames))
        for function in roots:
            for space in bytes_by_space(function.op, INPUT_PEAKS[-1]):
                if sizes.holds_idle_bytes(frames.of_function(function), Memory(space)):
                    found.setdefault(space, set()).add(function)
    return found


def _allocate(frames: Frames, blocks: "list[HeapBlock]") -> None:
    last = max((storage.arena for storage in frames.storages), default=0)
    replaced: dict[AllocOp, AllocOp] = {}
    for number, block in enumerate(blocks, last + 1):
        for storage, offset in block.offsets.items():
            old, pool = storage.op, storage.candidates[0]
            new = replaced[old] = AllocOp(
                old.size,
                max(storage.alignment, pool.step),
                old.space,
                pool=pool.name,
                arena=number,
                offset=offset,
                attributes=old.attributes,
            )
            Rewriter.insert_op(derived_from(old, new), InsertPoint.before(block.before))
    for old, new in replaced.items():
        Rewriter.replace_op(old, [], [new.storage])
