"""The bytes that a function allocates by lexical scope, without regard to liveness."""

from collections.abc import Iterable

from xdsl.ir import Region

from memdialect.analysis.aliasing.origins import OriginKind
from memdialect.analysis.call_graph import Function
from memdialect.analysis.frames.allocations import UNBOUNDED, size_of, space_of
from memdialect.analysis.program import Program


def bytes_in_scope(program: Program, function: Function) -> dict[str, float]:
    """By space, the peak of what is lexically allocated: nested regions add, siblings do not."""
    aliases = program.memory(function).aliases
    freed = {op: aliases.alias_roots(value) for op, value in aliases.frees}

    def peak_of(regions: Iterable[Region]) -> dict[str, float]:
        peak: dict[str, float] = {}
        for region in regions:
            level: dict[str, float] = {}
            in_force: dict[object, tuple[str, float]] = {}
            for op in (op for block in region.blocks for op in aliases.relevant_ops[block]):
                for origin in aliases.allocations.get(op, ()):
                    if origin.kind is not OriginKind.BUFFER:
                        space = space_of(origin)
                        in_force[origin] = space, size_of(program, origin)
                        level[space] = level.get(space, 0) + in_force[origin][1]
                inner = peak_of(op.regions)
                for space in (*level, *inner):
                    peak[space] = max(peak.get(space, 0), level.get(space, 0) + inner.get(space, 0))
                alias_roots = freed.get(op, ())
                if len(alias_roots) == 1 and alias_roots[0] in in_force:
                    space, size = in_force.pop(alias_roots[0])
                    level[space] -= 0 if size == UNBOUNDED else size
        return peak

    return peak_of([function.body])
