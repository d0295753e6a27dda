"""Which ops and calls do no more than compute, and access the memory that they are given."""

from collections.abc import Iterator

from xdsl.ir import Operation

from memdialect.analysis.aliasing.origins import Access, Origin, OriginKind
from memdialect.analysis.call_graph import Function
from memdialect.analysis.program import Program
from memdialect.ir.ops import nested_ops


class SideEffects:
    """Infers MLIR's `memory(argmem)` for the functions of a module."""

    def __init__(self, program: Program) -> None:
        self._program = program
        self._confined: set[Function] = set()
        for function in program.functions:
            if self._is_confined_function(function):
                self._confined.add(function)

    def is_confined(self, op: Operation) -> bool:
        """Whether the accesses that alias analysis lists are all the effects of `op`."""
        return all(map(self._has_no_other_effect, (op, *nested_ops(op))))

    def outside_accesses(
        self, function: Function, op: Operation
    ) -> Iterator[tuple[Origin, Access]]:
        """The accesses in `op` to memory that an argument or a mutable global may overlap."""
        aliases = self._program.memory(function).aliases
        for _, access in aliases.accesses_in(op):
            for origin in aliases.backing(access.value):
                if origin.is_exposed and not self._program.is_constant(function, origin):
                    yield origin, access

    def _has_no_other_effect(self, op: Operation) -> bool:
        graph = self._program.graph
        if self._program.externals.callee(op) is not None:
            return self._program.externals.behaviour_of(op).pure
        if op in graph.may_run:
            return graph.callee.get(op) in self._confined
        return self._program.table.of(op).pure

    def _is_confined_function(self, function: Function) -> bool:
        if function.is_recursive or len(function.body.blocks) > 1:
            return False
        aliases = self._program.memory(function).aliases
        return all(map(self._has_no_other_effect, nested_ops(function.op))) and all(
            self._is_own(function, origin) for origin in aliases.all_origins
        )

    def _is_own(self, function: Function, origin: Origin) -> bool:
        """Whether only the function and its caller reach some memory, or it never changes."""
        if origin.kind is OriginKind.GLOBAL:
            return self._program.is_constant(function, origin)
        return origin.kind is not OriginKind.FOREIGN and origin.summary.captured_by is None
