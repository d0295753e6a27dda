"""Which heap allocations can be planned. Those that may share a dealloc share one verdict."""

from collections.abc import Container
from dataclasses import dataclass, field
from typing import TypeAlias

from xdsl.ir import Operation
from xdsl.utils.disjoint_set import IntDisjointSet

from memdialect.analysis.aliasing.aliases import Aliases
from memdialect.analysis.aliasing.origins import Origin, OriginKind
from memdialect.analysis.call_graph import Function
from memdialect.analysis.program import Program
from memdialect.ir.deallocs import DEALLOCS
from memdialect.ir.ops import op_name
from memdialect.support.bitsets import BitSet, union
from memdialect.support.ordered_set import OrderedSet
from memdialect.transforms.convert_memref_to_mem.allocation_checks import AllocationChecks
from memdialect.transforms.convert_memref_to_mem.refusal import Refusal, advice_on

_Node: TypeAlias = Origin | Operation
"""An allocation or an argument, or an op that frees some."""


@dataclass
class Verdict:
    """Which allocations are planned, and what becomes of the deallocs."""

    refused: dict[Operation, Refusal] = field(default_factory=dict[Operation, Refusal])
    planned: OrderedSet[Operation] = field(default_factory=OrderedSet[Operation])
    kept_deallocs: set[Operation] = field(default_factory=set[Operation])
    releases: dict[Operation, list[Origin]] = field(default_factory=lambda: {})
    """The deallocs that become a `mem.release`, each with the captured buffers that it ends."""
    permanent: set[Operation] = field(default_factory=set[Operation])
    """Allocations, and calls that return one, whose bytes no other buffer may ever have."""


def decide(
    program: Program, needed_deallocs: set[Operation], too_costly: Container[Operation]
) -> Verdict:
    """Decide on each allocation. `needed_deallocs` and those in `too_costly` must stay."""
    return _Decision(program, needed_deallocs, too_costly).verdict


class _TiedOrigins:
    """
    The groups of origins that deallocs have tied together so far. Each dealloc in a chain of phis
    may free all that came before, and one tie to their group says as much as one to each.
    """

    def __init__(self, aliases: Aliases) -> None:
        self._graph = aliases.phi_graph
        self._leaders = IntDisjointSet(size=len(aliases.all_origins) + len(aliases.phis))
        self._groups: dict[int, int] = {}
        """By the bit of its leader, the mask of each group of several origins."""
        self._never_freed = aliases.mask_of(OriginKind.GLOBAL, OriginKind.STACK)

    def join(self, origins: BitSet[Origin], *, is_tie: bool) -> BitSet[Origin]:
        """Make one group of `origins`. Gives those of them that need a tie for that."""
        mask = origins.mask & ~self._never_freed
        if not is_tie or mask.bit_count() < 2:
            return self._graph.as_origins(mask)
        members: list[int] = []
        joined = 0
        while mask:
            members.append(bit := mask.bit_length() - 1)
            leader = self._leaders[bit]
            joined |= self._groups.pop(leader, 1 << bit)
            mask ^= mask & joined
        for bit in members[1:]:
            self._leaders.union(members[0], bit)
        self._groups[self._leaders[members[0]]] = joined
        return self._graph.as_origins(union(1 << bit for bit in members))


class _Decision:
    """Ties allocations to the deallocs that may free them, and spreads refusals along the ties."""

    def __init__(
        self, program: Program, needed_deallocs: set[Operation], too_costly: Container[Operation]
    ) -> None:
        checks = AllocationChecks(program, too_costly)
        self._program = program
        self._ties: dict[_Node, list[_Node]] = {}
        self._refusals: dict[_Node, Refusal] = {}
        for function in program.functions:
            self._tie_frees(function)
            for origin, refusal in checks.refusals(function):
                for fresh in origin.fresh:
                    self._tie(origin, fresh)
                if refusal is not None:
                    self._refusals.setdefault(origin, refusal)
        self._spread_refusals()
        for op in (op for op in self._ties if isinstance(op, Operation) and op in needed_deallocs):
            self._refusals.setdefault(op, Refusal("its dealloc computes a result that is used", op))
        self._spread_refusals()
        self.verdict = Verdict(releases=checks.releases, permanent=checks.permanent)
        for function in program.functions:
            self._record(function)

    def _tie(self, first: _Node, second: _Node) -> None:
        self._ties.setdefault(first, []).append(second)
        self._ties.setdefault(second, []).append(first)

    def _tie_frees(self, function: Function) -> None:
        program = self._program
        aliases = program.memory(function).aliases
        ownership = program.ownership(function)
        tied = _TiedOrigins(aliases)
        for op, value in aliases.frees:
            callee = program.graph.callee.get(op)
            if callee is not None and callee.is_recursive and not program.really_frees(op):
                continue
            freeing: list[_Node] = [op]
            if callee is not None and not callee.is_external:
                inner = program.memory(callee).aliases
                passed = zip(op.operands, callee.arguments, strict=True)
                freeing = [
                    origin
                    for operand, argument in passed
                    for origin in inner.origins(argument)
                    if operand is value and origin.summary.freed_by is not None
                ]
            elif op_name(op) not in DEALLOCS:
                name = f"@{callee.name}" if callee else f"'{op_name(op)}'"
                self._refusals[op] = Refusal(f"{name} may free or move it", op)
            for origin in tied.join(ownership.freed(op, value), is_tie=bool(freeing)):
                for each in freeing:
                    self._tie(origin, each)
                if origin.kind is OriginKind.FOREIGN:
                    reason = "it shares a dealloc with memory that comes from elsewhere"
                    self._refusals.setdefault(origin, Refusal(reason, op))
                elif origin.kind is OriginKind.ARGUMENT and not function.is_internal:
                    reason = f"it is freed by @{function.name}, which others may call too"
                    self._refusals.setdefault(origin, Refusal(reason, op, advice_on(function)))

    def _spread_refusals(self) -> None:
        pending = list(self._refusals)
        for node in pending:
            refusal = self._refusals[node]
            for other in self._ties.get(node, ()):
                if other not in self._refusals:
                    self._refusals[other] = _inherited(refusal, node, other)
                    pending.append(other)

    def _record(self, function: Function) -> None:
        verdict = self.verdict
        aliases = self._program.memory(function).aliases
        for origin in aliases.all_origins:
            if origin.kind is OriginKind.HEAP and origin in self._refusals:
                verdict.refused[origin.op] = self._refusals[origin]
            elif origin.kind is OriginKind.HEAP:
                verdict.planned.add(origin.op)
        in_storage = aliases.mask_of(OriginKind.BUFFER)
        for op, value in aliases.frees:
            if op in self._refusals or (in_storage and aliases.origin_set(value).mask & in_storage):
                verdict.kept_deallocs.add(op)
                verdict.releases.pop(op, None)


def _inherited(refusal: Refusal, source: _Node, other: _Node) -> Refusal:
    """The refusal of a tied node. A reason stays true along a call, but not across a dealloc."""
    if isinstance(source, Origin) and source.kind in (OriginKind.HEAP, OriginKind.RETURNED):
        if not isinstance(other, Origin):
            return refusal.spread("it shares a dealloc with", source.op)
    return refusal
