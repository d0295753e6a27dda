"""What alias analysis has found in one function, and the indices that answer questions on it."""

from collections.abc import Iterable, Iterator, Sequence
from functools import cached_property
from itertools import chain
from typing import TypeAlias

from xdsl.ir import Block, Operation, SSAValue

from memdialect.analysis.aliasing.origins import (
    Access,
    AccessSummary,
    AliasRoot,
    OpAccess,
    Origin,
    OriginKind,
    Phi,
    with_lenders,
)
from memdialect.analysis.aliasing.phi_graph import PhiGraph
from memdialect.analysis.call_graph import Function
from memdialect.ir.cfg import block_order
from memdialect.support.bitsets import BitSet, union

_MOST_ORIGINS_OF_ACCESS = 32

_AccessesByRoot: TypeAlias = dict[AliasRoot, list[tuple[int, OpAccess]]]
"""Each access comes with its position in program order."""


class AliasFacts:
    """The origins, phis and accesses of one function. `Aliases` fills them in."""

    phi_graph: PhiGraph

    def __init__(self, function: Function) -> None:
        self.function = function
        self.all_origins: list[Origin] = []
        self.phis: dict[SSAValue, Phi] = {}
        self.allocations: dict[Operation, list[Origin]] = {}
        self.accesses: dict[Operation, list[Access]] = {}
        """In program order. An op has only its own, and not those in its regions."""
        self.uses: list[tuple[SSAValue, AccessSummary]] = []
        """What is done through each value, which ends up in the summaries of its origins."""
        self.frees: list[tuple[Operation, SSAValue]] = []
        self.returns: list[Operation] = []
        self.relevant_ops: dict[Block, list[Operation]] = {}
        """For each block, the ops that have, or contain, an allocation, an access or a call."""
        self.waits_of: dict[Operation, list[Operation]] = {}
        """For each transfer that is over before it starts again, the waits that may end it."""
        self._alias_roots: dict[SSAValue, tuple[AliasRoot, ...]] = {}
        self._in_order: list[OpAccess] = []
        self._spans: dict[Operation, range] = {}
        """For an op with regions, where its accesses are in `_in_order`, if they are together."""
        self._by_root: dict[Operation, _AccessesByRoot] = {}
        self._masks: dict[tuple[OriginKind, ...], int] = {}

    def _record(self, op: Operation, access: Access) -> None:
        self.accesses.setdefault(op, []).append(access)
        self._in_order.append((op, access))

    def add_access(self, op: Operation, value: SSAValue, summary: AccessSummary) -> None:
        self.uses.append((value, summary))
        self._record(op, Access(value, summary.read, summary.written))

    def insert_late(self, ops: set[Operation]) -> None:
        """Make `ops` relevant after the scan, and put all accesses back in program order."""
        for block in {op.parent for op in ops}:
            if block is not None and block in self.relevant_ops:
                known = ops.union(self.relevant_ops[block])
                self.relevant_ops[block] = [op for op in block.ops if op in known]
        self._spans.clear()
        self.accesses = {op: self.accesses[op] for op, _ in self.accesses_in(self.function.op)}

    def alias_roots(self, value: SSAValue) -> tuple[AliasRoot, ...]:
        return self._alias_roots.get(value, ())

    def origins(self, value: SSAValue) -> tuple[Origin, ...]:
        """Everything that `value` may point into."""
        alias_roots = self._alias_roots.get(value, ())
        if len(alias_roots) == 1 and type(alias_roots[0]) is Origin:
            return alias_roots[0].origins
        return tuple(dict.fromkeys(origin for root in alias_roots for origin in root.origins))

    def origin_set(self, value: SSAValue) -> BitSet[Origin]:
        """The same as `origins`, in a time that does not depend on their number."""
        return self.phi_graph.as_origins(self.phi_graph.origin_mask(self.alias_roots(value)))

    def mask_of(self, *kinds: OriginKind) -> int:
        """The mask of all its origins of some kinds."""
        if kinds not in self._masks:
            origins = (origin for origin in self.all_origins if origin.kind in kinds)
            self._masks[kinds] = self.phi_graph.origin_mask(origins)
        return self._masks[kinds]

    def backing(self, value: SSAValue) -> Sequence[Origin]:
        """The origins of `value`, and those that lend them their storage."""
        origins = self.origins(value)
        has_no_lender = not origins or (len(origins) == 1 and not origins[0].within)
        return origins if has_no_lender else with_lenders(origins)

    def phis_of(self, origin: Origin) -> BitSet[Phi]:
        """The phis that may point into `origin`."""
        return self.phi_graph.as_phis(self.phi_graph.reached_by(origin))

    def accesses_of(self, origin: Origin) -> Sequence[OpAccess]:
        """The accesses that may reach `origin`, in program order."""
        if origin not in self._ambiguous:
            return self.accesses_by_origin.get(origin, ())
        tenants = [each for each in self._in_lent_storage if origin in with_lenders((each,))]
        return self.accesses_through(self.function.op, self.with_phis([origin, *tenants]))

    @cached_property
    def accesses_by_origin(self) -> dict[Origin, list[OpAccess]]:
        """
        `accesses_of` each origin that is worth a rewrite. One is left out if some access may reach
        it and very many others too, since there are quadratically many such pairs.
        """
        found: dict[Origin, list[OpAccess]] = {}
        ambiguous = self._ambiguous
        for op, accesses in self.accesses.items():
            for access in accesses:
                if not ambiguous or not self._is_wide(access.value):
                    for origin in self.backing(access.value):
                        found.setdefault(origin, []).append((op, access))
        for origin in ambiguous:
            found.pop(origin, None)
        return found

    def _is_wide(self, value: SSAValue) -> bool:
        return any(len(root.origins) > _MOST_ORIGINS_OF_ACCESS for root in self.alias_roots(value))

    @cached_property
    def _ambiguous(self) -> set[Origin]:
        if len(self.phi_graph.merged_origins) <= _MOST_ORIGINS_OF_ACCESS:
            return set()
        values = (access.value for accesses in self.accesses.values() for access in accesses)
        roots = (
            root for value in values if self._is_wide(value) for root in self.alias_roots(value)
        )
        return set(with_lenders(self.phi_graph.as_origins(self.phi_graph.origin_mask(roots))))

    @cached_property
    def _in_lent_storage(self) -> list[Origin]:
        return [origin for origin in self.all_origins if origin.within]

    def with_phis(self, origins: Sequence[Origin]) -> list[AliasRoot]:
        """`origins`, and the phis that may point into any of them."""
        return [*origins, *self.phi_graph.as_phis(union(map(self.phi_graph.reached_by, origins)))]

    def accesses_through(self, op: Operation, alias_roots: Iterable[AliasRoot]) -> list[OpAccess]:
        """Those of `accesses_in(op)` whose value has one of `alias_roots`."""
        by_root = self.accesses_by_root(op)
        found = dict(chain.from_iterable(by_root.get(root, ()) for root in alias_roots))
        return [found[position] for position in sorted(found)]

    def accesses_by_root(self, op: Operation) -> _AccessesByRoot:
        """An index of `accesses_in(op)`, for a nest that is asked about many of its buffers."""
        if (by_root := self._by_root.get(op)) is None:
            by_root = self._by_root[op] = {}
            for numbered in enumerate(self.accesses_in(op)):
                for root in self.alias_roots(numbered[1][1].value):
                    by_root.setdefault(root, []).append(numbered)
        return by_root

    @cached_property
    def frees_by_origin(self) -> dict[Origin, list[Operation]]:
        """The ops that may free each origin, whatever their conditions are."""
        found: dict[Origin, list[Operation]] = {}
        for op, value in self.frees:
            for origin in self.origins(value):
                found.setdefault(origin, []).append(op)
        return found

    def accesses_in(self, op: Operation) -> Iterator[OpAccess]:
        """The accesses of `op` and of all that it contains, in program order."""
        if (span := self._spans.get(op)) is None:
            return self._walk_accesses(op)
        return map(self._in_order.__getitem__, span)

    def _walk_accesses(self, op: Operation) -> Iterator[OpAccess]:
        pending = [op]
        while pending:
            current = pending.pop()
            for access in self.accesses.get(current, ()):
                yield current, access
            for region in current.regions[::-1]:
                for block in block_order(region)[::-1]:
                    pending += reversed(self.relevant_ops.get(block, ()))
