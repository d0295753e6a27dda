"""Narrows the lifetime of a buffer that cores share to the barriers around its accesses."""

from bisect import bisect_left, bisect_right
from functools import cache

from xdsl.dialects import memref
from xdsl.ir import Operation, SSAValue
from xdsl.rewriter import InsertPoint, Rewriter

from memdialect.analysis.aliasing.aliases import Aliases
from memdialect.analysis.aliasing.origins import Origin
from memdialect.analysis.program import Program
from memdialect.ir.ops import ancestor_in, block_of, op_name, region_of
from memdialect.transforms.common.builder import StorageBuilder


def end_at_barriers(program: Program) -> bool:
    """
    No core passes a barrier before all have reached it. So an allocation can wait for the last one
    before its first use, and be freed after the first one that follows its last. Tells whether any
    op has moved.
    """
    allocs: dict[Operation, list[Operation]] = {}
    frees: dict[Operation, list[tuple[SSAValue, list[Operation]]]] = {}
    barriers_of, dominance = cache(program.cores.barriers), program.dominance
    for memory in program.memories():
        shared = [origin for origin in memory.aliases.all_origins if _is_only_shared(origin)]
        for origin in shared:
            block, users = block_of(origin.op), _users(memory.aliases, origin)
            if users is None or not (barriers := barriers_of(block)):
                continue
            deallocs = [op for op in users if op_name(op) == "memref.dealloc"]
            users += (op for op, _ in memory.aliases.accesses_of(origin))
            tops = [ancestor_in(region_of(block), op) for op in users if op not in deallocs]
            places = [dominance.position(top) for top in tops if top and top.parent is block]
            if not places or len(places) < len(tops):
                continue
            before = barriers[: bisect_left(barriers, min(places), key=dominance.position)]
            after = barriers[bisect_right(barriers, max(places), key=dominance.position) :]
            if before and dominance.precedes(origin.op, before[-1]):
                allocs.setdefault(before[-1], []).append(origin.op)
            if after and all(dominance.precedes(after[0], dealloc) for dealloc in deallocs):
                frees.setdefault(after[0], []).append((origin.value, deallocs))
    for barrier, ops in allocs.items():
        for op in reversed(ops):
            op.detach()
            Rewriter.insert_op(op, InsertPoint.after(barrier))
    for barrier, buffers in frees.items():
        for buffer, deallocs in buffers:
            for dealloc in deallocs:
                Rewriter.erase_op(dealloc)
            StorageBuilder(InsertPoint.after(barrier), barrier).insert(memref.DeallocOp.get(buffer))
    return bool(allocs or frees)


def _is_only_shared(origin: Origin) -> bool:
    summary = origin.summary
    is_kept = summary.escapes_at or summary.kept_by or origin.is_returned
    return summary.shared_at is not None and not is_kept and op_name(origin.op) == "memref.alloc"


def _users(aliases: Aliases, origin: Origin) -> list[Operation] | None:
    """The users of an allocation and its views, unless it meets others or is freed otherwise."""
    users: list[Operation] = []
    values = [origin.value]
    for value in values:
        if aliases.alias_roots(value) != (origin,):
            return None
        for op in dict.fromkeys(use.operation for use in value.uses):
            users.append(op)
            values += (result for result in op.results if origin in aliases.origins(result))
    frees = map(op_name, aliases.frees_by_origin.get(origin, ()))
    return None if aliases.phis_of(origin) or set(frees) - {"memref.dealloc"} else users
