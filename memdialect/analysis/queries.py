"""The public face of the analyses, for hosts that write passes of their own."""

import os
from dataclasses import replace
from itertools import product

from xdsl.dialects.builtin import ModuleOp
from xdsl.ir import Attribute, Operation, SSAValue

from memdialect.analysis.aliasing.origins import OUTSIDE_KINDS, Origin, OriginKind
from memdialect.analysis.dependence.views import View, Views
from memdialect.analysis.liveness.function_memory import FunctionMemory
from memdialect.analysis.program import Program
from memdialect.diagnostics import PlanError
from memdialect.dialect import AllocOp
from memdialect.ir.memref import has_identity_layout, is_memref, memref_type
from memdialect.ir.ops import block_of, nested_ops, parent_of
from memdialect.syntax.limits import room_for_nesting
from memdialect.targets import Target, load_target


class MemoryAnalysis:
    """
    Aliases, lifetimes and sizes in a module, as the planner sees them. Every doubt is answered with
    "may alias" and "is live". Make a new one after changing the module.
    """

    def __init__(
        self,
        module: ModuleOp,
        *,
        target: Target | str | os.PathLike[str] | None = None,
        assume_borrowed: bool = False,
    ) -> None:
        loaded = load_target(target)
        self._program = Program(
            module, replace(loaded, assume_borrowed=True) if assume_borrowed else loaded
        )
        self._neighbours: dict[Operation, tuple[Operation | None, Operation | None]] = {}

    def may_alias(self, first: SSAValue | Operation, second: SSAValue | Operation) -> bool:
        """Whether two memrefs of one function may share a byte."""
        one, other = SSAValue.get(first), SSAValue.get(second)
        memory = self._memory_at(parent_of(block_of(one)))
        if memory is not self._memory_at(parent_of(block_of(other))):
            return True
        views = self._program.get(Views)
        if _are_apart(views.of(one), views.of(other)):
            return False
        origins = memory.aliases.backing(one), memory.aliases.backing(other)
        return not all(origins) or any(_may_overlap(*pair) for pair in product(*origins))

    def is_live(self, memref: SSAValue | Operation, op: Operation) -> bool:
        """Whether what `memref` points into may hold contents that matter while `op` runs."""
        value, memory = SSAValue.get(memref), self._memory_at(op)
        origins = memory.aliases.origins(value)
        return not origins or any(
            origin.kind in OUTSIDE_KINDS or self._is_live(memory, origin, op) for origin in origins
        )

    def live_ops(self, memref: SSAValue | Operation) -> tuple[Operation, ...]:
        """The ops of its function at which `memref` is live, in the order written."""
        value = SSAValue.get(memref)
        function = self._memory_at(parent_of(block_of(value))).aliases.function
        return tuple(op for op in nested_ops(function.op) if self.is_live(value, op))

    def live_at(self, op: Operation) -> tuple[SSAValue, ...]:
        """The results of the allocations of its function that are live while `op` runs."""
        memory = self._memory_at(op)
        return tuple(
            origin.value
            for origin in memory.aliases.all_origins
            if origin.kind not in (*OUTSIDE_KINDS, OriginKind.STORAGE)
            and self._is_live(memory, origin, op)
        )

    def size_of(self, type_: Attribute) -> int | None:
        """The bytes of a memref's contents, or of one array element of any other type."""
        if is_memref(type_):
            return self._program.sizes.static_bytes(type_)
        element = self._program.sizes.element(type_)
        return None if element is None else element.size

    def _memory_at(self, op: Operation) -> FunctionMemory:
        function = self._program.graph.function_of(op)
        if function is None or function.is_external:
            raise PlanError(op, "this is not inside a function of the analysed module")
        with room_for_nesting():
            memory = self._program.memory(function)
            _ = memory.liveness
        return memory

    def _is_live(self, memory: FunctionMemory, origin: Origin, op: Operation) -> bool:
        liveness = memory.liveness
        span = liveness.flow.span

        def is_live_in(first: int, last: int) -> bool:
            return any(start <= last and first < end for start, end in liveness.lifetime(origin))

        # Only an op that concerns memory has steps. Any other lies in a gap between two of those.
        while op is not memory.aliases.function.op:
            before, after = self._neighbours_of(memory, op)
            nearest = before or after
            if nearest is None or span(nearest) == span(parent_of(op)):
                op = parent_of(op)
            elif nearest is op:
                break
            elif before is not None:
                last = span(before)[1]
                return is_live_in(last, last) and liveness.is_needed_after(before, origin)
            else:
                first = span(nearest)[0]
                return is_live_in(first, first) and liveness.is_accessed_before(nearest, origin)
        return is_live_in(*span(op))

    def _neighbours_of(
        self, memory: FunctionMemory, op: Operation
    ) -> tuple[Operation | None, Operation | None]:
        """The last op of its block with steps, up to `op` itself, and the first one of all."""
        if op not in self._neighbours:
            relevant = memory.aliases.relevant_ops.get(block_of(op), [])
            with_steps, before = set(relevant), None
            for each in block_of(op).ops:
                before = each if each in with_steps else before
                self._neighbours[each] = before, next(iter(relevant), None)
        return self._neighbours[op]


def _may_overlap(one: Origin, other: Origin) -> bool:
    kinds = {one.kind, other.kind}
    if one is other or kinds <= {OriginKind.ARGUMENT, OriginKind.FOREIGN}:
        return True
    if kinds == {OriginKind.GLOBAL}:
        names = [each.op.get_attr_or_prop("name") for each in (one, other)]
        return None in names or names[0] == names[1]
    if kinds == {OriginKind.BUFFER}:
        storages = [each.op.operands[0].owner for each in (one, other)]
        is_placed = any(not isinstance(s, AllocOp) or s.position is not None for s in storages)
        return is_placed or storages[0] is storages[1]
    if OriginKind.FOREIGN in kinds:
        return one.is_exposed and other.is_exposed
    return kinds == {OriginKind.ARGUMENT, OriginKind.GLOBAL}


def _are_apart(one: View | None, other: View | None) -> bool:
    """Whether two views of one dense root lie in different ranges of its bytes."""
    if one is None or other is None or one.root is not other.root:
        return False
    ranges = [_byte_range(view) for view in (one, other)]
    if ranges[0] is None or ranges[1] is None or not has_identity_layout(memref_type(one.root)):
        return False
    return ranges[0][1] <= ranges[1][0] or ranges[1][1] <= ranges[0][0]


def _byte_range(view: View) -> tuple[int, int] | None:
    if not isinstance(end := view.offset, int):
        return None
    start = end
    for extent, stride in zip(view.shape, view.strides, strict=True):
        if not isinstance(extent, int) or not isinstance(stride, int) or stride < 0:
            return None
        end += (extent - 1) * stride
    return start, end + view.width
