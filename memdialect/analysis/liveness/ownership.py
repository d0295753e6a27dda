"""What a dealloc really frees, given the ownership flags of MLIR's deallocation pipeline."""

from collections.abc import Collection, Iterable, Sequence
from typing import TypeAlias

from xdsl.ir import Operation, OpResult, SSAValue

from memdialect.analysis.aliasing.addresses import ADDRESS_OF
from memdialect.analysis.aliasing.aliases import Aliases
from memdialect.analysis.aliasing.origins import FRESH_KINDS, AliasRoot, Origin, OriginKind, Phi
from memdialect.analysis.call_graph import CallGraph, Function
from memdialect.analysis.control_flow import incoming
from memdialect.analysis.effects import OpTable
from memdialect.analysis.liveness.dealloc_helper import DeallocHelpers
from memdialect.analysis.liveness.same_allocation import SameAllocation
from memdialect.ir.arith import integer_op
from memdialect.ir.deallocs import DeallocOperands, free_conditions
from memdialect.ir.dominance import Dominance
from memdialect.ir.ops import (
    block_of,
    constant_value,
    defining_name,
    defining_operands,
    op_name,
    parent_of,
    select_choices,
)
from memdialect.support.bitsets import BitSet, union, unite_reachable
from memdialect.support.graphs import reachable

_Owned: TypeAlias = tuple[AliasRoot, SSAValue | None]
"""An alias root, and the flag that is true if it is owned, or None if it always is."""

FreshResults: TypeAlias = Collection[tuple[Function, int, int | None]]
"""
The results that are new allocations, though by their aliases they need not be: always, or else
whenever the result at the second position, an ownership flag, is true.
"""


_NOT_FRESH = [kind for kind in OriginKind if kind not in FRESH_KINDS]


def _is_in_else(terminator: Operation, condition: SSAValue) -> bool:
    """Whether a terminator ends, and leaves, a branch that runs only if `condition` is false."""
    block, parent = block_of(terminator), parent_of(terminator)
    if op_name(parent) == "scf.if" and not terminator.successors:
        return parent.operands[0] is condition and block.parent is parent.regions[1]
    use = block.first_use if block.has_one_use() else None
    if use is None or op_name(use.operation) != "cf.cond_br" or len(terminator.successors) != 1:
        return False
    return use.operation.operands[0] is condition and use.index == 1


class Ownership:
    """Traces the ownership flags of one function back to the allocations that they stand for."""

    def __init__(
        self,
        aliases: Aliases,
        table: OpTable,
        graph: CallGraph,
        dominance: Dominance,
        fresh: FreshResults,
    ) -> None:
        self._aliases = aliases
        self._table = table
        self._dominance = dominance
        self._graph = graph
        self._fresh = fresh
        self._phi_graph = aliases.phi_graph
        self._masks: dict[_Owned, int] = {}
        self.helpers = DeallocHelpers(graph, dominance)

    def freed(self, op: Operation, value: SSAValue) -> BitSet[Origin]:
        """The origins that `op` may free through `value`."""
        owned = self._owned(value, free_conditions(op, value) or [None])
        given = self._aliases.mask_of(OriginKind.ARGUMENT, OriginKind.FOREIGN)
        if not owned.mask & given:
            return owned
        # Equal addresses trace one of these to another, and both are then the same allocation.
        return self._phi_graph.as_origins(owned.mask | self._aliases.origin_set(value).mask & given)

    def is_fresh(self, value: SSAValue, flag: SSAValue | None = None) -> bool:
        """Whether this function or a callee has allocated `value`, always or if `flag` holds."""
        return all(origin.kind in FRESH_KINDS for origin in self._owned(value, [flag]))

    def sharing_address(
        self,
        memref: SSAValue,
        condition: SSAValue,
        others: Iterable[SSAValue],
        same: SameAllocation,
    ) -> list[SSAValue]:
        """Those of `others` that may have the address of `memref`, if `condition` holds."""
        aliases, numbering = self._aliases, self._phi_graph.numbering
        if not (owned := self._owned(memref, [condition]).mask):
            return []
        # Memory that comes from elsewhere may be anything but a fresh allocation.
        if owned & aliases.mask_of(*_NOT_FRESH):
            return list(others)
        roots = union(map(same.as_mask, aliases.alias_roots(memref)))
        return [
            other
            for other in others
            if (origins := aliases.origin_set(other).mask) & aliases.mask_of(OriginKind.FOREIGN)
            or (origins & owned and roots & numbering.mask(aliases.alias_roots(other)))
        ]

    def _owned(self, value: SSAValue, conditions: Sequence[SSAValue | None]) -> BitSet[Origin]:
        """The origins that `value` may have when one of the conditions is true."""
        pairs = [pair for condition in conditions for pair in self._pairs(value, condition)]
        if all(flag is None and isinstance(root, Origin) for root, flag in pairs):
            mask = self._phi_graph.origin_mask(root for root, _ in pairs)
        else:
            masks = unite_reachable(pairs, self._expand, self._masks)
            mask = union(masks[pair] for pair in pairs)
        return self._phi_graph.as_origins(mask)

    def _expand(self, pair: _Owned) -> tuple[int, list[_Owned]]:
        root, flag = pair
        if flag is not None and (earlier := self._trace(root, flag)) is not None:
            return 0, earlier
        if isinstance(root, Origin):
            return self._phi_graph.origin_mask((root,)), []
        if flag is not None:
            return 0, self._sources_if(root, flag)
        if defining_name(root.value) == "scf.if":
            condition, (if_true, if_false) = defining_operands(root.value)[0], root.sources
            return 0, self._pairs(if_true, condition) + self._pairs(if_false, None)
        return 0, [pair for source in root.feasible for pair in self._pairs(source, None)]

    def _sources_if(self, phi: Phi, flag: SSAValue) -> list[_Owned]:
        """What a phi is if `flag` holds. Once canonicalized, its flag is its branch condition."""
        edges = incoming(self._table, phi.value) or []
        taken = [edge.value for edge in edges if not _is_in_else(edge.op, flag)]
        if len(taken) == len(edges) or not all(
            self._dominance.is_visible(flag, edge.op) for edge in edges
        ):
            return [(phi, None)]
        return [pair for value in taken for pair in self._pairs(value, None)]

    def _pairs(self, value: SSAValue, flag: SSAValue | None) -> list[_Owned]:
        alias_roots = self._aliases.alias_roots(value)
        if self._fresh and len(alias_roots) > 1:
            alias_roots = self._roots_past_calls(value, flag)
        return [(alias_root, flag) for alias_root in alias_roots]

    def _roots_past_calls(self, value: SSAValue, flag: SSAValue | None) -> list[AliasRoot]:
        """The alias roots of `value`, without the arguments of calls whose result is fresh."""
        found: list[AliasRoot] = []
        for each in reachable([value], self._viewed):
            roots = self._aliases.alias_roots(each)
            if isinstance(each, OpResult) and self._is_fresh_result(each, flag):
                found += (root for root in roots if root in self._aliases.allocations[each.op])
            elif not self._viewed(each):
                found += roots
        return found

    def _is_fresh_result(self, result: OpResult, flag: SSAValue | None) -> bool:
        callee = self._graph.callee.get(result.op)
        own = flag.index if isinstance(flag, OpResult) and flag.op is result.op else None
        return any((callee, result.index, each) in self._fresh for each in (None, own))

    def _viewed(self, value: SSAValue) -> Sequence[SSAValue]:
        """The operands that a view or a select takes its memory from."""
        is_view = isinstance(value, OpResult) and self._table.is_view(value.op)
        return defining_operands(value)[:1] if is_view else select_choices(value)

    def _trace(self, alias_root: AliasRoot, flag: SSAValue) -> list[_Owned] | None:
        """Follow a flag one definition back: if it holds, `alias_root` is one of these, owned."""
        if constant_value(flag) == 0:
            return []
        if isinstance(alias_root, Phi) and alias_root.value.owner is flag.owner:
            flags = incoming(self._table, flag)
            if flags is None:
                return None
            together = zip(alias_root.sources, flags, strict=True)
            return [pair for source, edge in together for pair in self._pairs(source, edge.value)]
        match defining_name(flag):
            case "arith.ori":
                return [(alias_root, operand) for operand in defining_operands(flag)]
            case "arith.select":
                return [(alias_root, operand) for operand in defining_operands(flag)[1:]]
            case "arith.andi":
                left, right = defining_operands(flag)
                for test, rest in ((left, right), (right, left)):
                    if (same := self._equal_to(alias_root, test)) is not None:
                        return self._pairs(same, rest)
                return [(alias_root, right if defining_name(left) == "arith.cmpi" else left)]
            case "bufferization.dealloc":
                assert isinstance(flag, OpResult)
                dealloc = DeallocOperands.of(flag.op)
                return self._retained(alias_root, dealloc, flag.index)
            case "memref.load":
                return self._trace_helper_result(alias_root, flag)
            case _:
                return None

    def _equal_to(self, alias_root: AliasRoot, test: SSAValue) -> SSAValue | None:
        """The memref that `test` finds to have the address of `alias_root`."""
        if (comparison := integer_op(test.owner)) is None or comparison.kind != "eq":
            return None
        if any(defining_name(side) != ADDRESS_OF for side in comparison.operands):
            return None
        left, right = (defining_operands(side)[0] for side in comparison.operands)
        if self._aliases.alias_roots(left) == (alias_root,):
            return right
        return left if self._aliases.alias_roots(right) == (alias_root,) else None

    def _retained(
        self, alias_root: AliasRoot, dealloc: DeallocOperands, index: int
    ) -> list[_Owned] | None:
        retained = dealloc.retained[index : index + 1]
        if not retained or self._aliases.alias_roots(retained[0]) != (alias_root,):
            return None
        together = zip(dealloc.memrefs, dealloc.conditions, strict=True)
        return [pair for memref, flag in together for pair in self._pairs(memref, flag)]

    def _trace_helper_result(self, alias_root: AliasRoot, flag: SSAValue) -> list[_Owned] | None:
        if (run := self.helpers.using(defining_operands(flag)[0])) is None:
            return None
        if flag in run.frees:
            return [(alias_root, run.operands.conditions[run.frees[flag]])]
        index = run.owns.get(flag)
        return None if index is None else self._retained(alias_root, run.operands, index)
