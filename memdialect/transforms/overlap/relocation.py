"""
Keeps the shifts of a chain from adding up. Each result lies a little below its source, so buffers
of one size drift down the pool, until a copy moves one of them back to the top.
"""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from math import inf

from xdsl.dialects import arith, memref, scf
from xdsl.dialects.builtin import IndexType
from xdsl.ir import Block, Operation, SSAValue
from xdsl.pattern_rewriter import PatternRewriter, RewritePattern, op_type_rewrite_pattern
from xdsl.rewriter import InsertPoint

from memdialect import packing
from memdialect.analysis.dependence.views import Views
from memdialect.analysis.frames.frames import Frames, Storage
from memdialect.dialect import AllocOp, BufferOp
from memdialect.ir.builder import IndexBuilder
from memdialect.ir.memref import memref_type
from memdialect.ir.ops import nested_ops
from memdialect.packing.overlap_stacks import Overlap, pressure_of
from memdialect.support.intervals import intersect
from memdialect.transforms.common.rebinding import rebind
from memdialect.transforms.common.rewriting import copy_name
from memdialect.transforms.overlap.pairing import Pair

_WORTHWHILE = 64
"""A copy has to save this share of the peak: one part in so many."""


def drifted_sources(frames: Frames, pairs: Sequence[Pair]) -> Iterator[Pair]:
    """The pairs whose source would lie so far from the top of its pool that the pool would grow."""
    for frame in frames.all:
        pools: dict[str, list[Storage]] = {}
        for storage in frame.storages:
            if storage.size:
                pools.setdefault(storage.candidates[0].name, []).append(storage)
        for storages in pools.values():
            yield from (pair for pair in _drifted(storages, pairs) if _can_move(frames, pair))


def _drifted(storages: Sequence[Storage], pairs: Sequence[Pair]) -> Iterator[Pair]:
    buffers = {
        str(n): packing.Buffer(str(n), s.size or 0, s.lifetime) for n, s in enumerate(storages)
    }
    name_of = {tenant: str(n) for n, storage in enumerate(storages) for tenant in storage.tenants}
    overlaps = {
        Overlap(name_of[pair.source], name_of[pair.result], pair.shifts): pair
        for pair in pairs
        if pair.source in name_of and pair.result in name_of
    }
    pressure = pressure_of(list(buffers.values()), list(overlaps))
    depths: dict[str, int] = {}
    for overlap in sorted(pressure.needed, key=lambda each: buffers[each.result].lifetime):
        if overlap.shifts.high == inf:
            continue
        source, result = buffers[overlap.source], buffers[overlap.result]
        common = intersect(source.lifetime, result.lifetime)
        sinks_by = source.size - result.size - int(overlap.shifts.high)
        depth = depths.get(source.name, 0)
        # What else is live then may fill the gap above the two.
        gap = 0 if depth >= result.size else max(0, min(depth, depth + sinks_by))
        others = (b for b in buffers.values() if b not in (source, result))
        for size in sorted((b.size for b in others if intersect(b.lifetime, common)), reverse=True):
            gap -= size if size <= gap else 0
        level = max(
            n for step, n in pressure.levels.items() if intersect(common, ((step, step + 1),))
        )
        if (level + gap - pressure.peak) * _WORTHWHILE > pressure.peak:
            depth = 0
            yield overlaps[overlap]
        depths[result.name] = 0 if depth >= result.size else max(0, depth + sinks_by)


def _can_move(frames: Frames, pair: Pair) -> bool:
    """Whether the run accesses the source only through views, which can be made again."""
    program, source = frames.program, pair.source
    function = program.graph.function_of(source.op)
    assert function is not None
    aliases = program.memory(function).aliases
    return not source.summary.exposed and all(
        program.get(Views).is_view_of(access.value, source.value)
        for _, access in aliases.accesses_of(source)
    )


@dataclass
class RelocateSource(RewritePattern):
    """Copies a buffer to a new one just before the loop that consumes it, last element first."""

    views: Views
    pairs: dict[Operation, Pair]

    @op_type_rewrite_pattern
    def match_and_rewrite(self, op: BufferOp, rewriter: PatternRewriter, /) -> None:
        if (pair := self.pairs.pop(op, None)) is None:
            return
        old, type_ = op.storage.owner, memref_type(op.buffer)
        assert isinstance(old, AllocOp)
        storage = rewriter.insert(old.clone(), InsertPoint.after(old)).storage
        builder = IndexBuilder(InsertPoint.before(pair.run[0]), op, rewriter)
        moved = builder.result(BufferOp(storage, type_))
        copy_name(op.buffer, moved)
        _copy_backwards(builder, op.buffer, moved)
        inside = {each for top in pair.run for each in (top, *nested_ops(top))}
        for user in self.views.users(op.buffer):
            if user in inside and not isinstance(user, BufferOp):
                rebind(self.views, user, op.buffer, moved, rewriter)


def _copy_backwards(builder: IndexBuilder, source: SSAValue, target: SSAValue) -> None:
    count = memref_type(source).element_count()
    source, target = (builder.reinterpret(each, [count]) for each in (source, target))
    lower, upper, step, last = map(builder.value, (0, count, 1, count - 1))
    with builder.inside(body := Block(arg_types=[IndexType()])):
        index = builder.result(arith.SubiOp(last, body.args[0]))
        element = builder.result(memref.LoadOp.get(source, [index]))
        builder.insert([memref.StoreOp.get(element, target, [index]), scf.YieldOp()])
    builder.insert(scf.ForOp(lower, upper, step, [], body))
