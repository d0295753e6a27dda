"""Chooses the results to compute in place, each in the storage of an operand at its last use."""

from bisect import bisect_left
from collections.abc import Collection, Sequence
from dataclasses import dataclass
from typing import NamedTuple, cast

from xdsl.ir import Operation, OpResult, SSAValue

from memdialect.analysis.aliasing.origins import Origin
from memdialect.analysis.dependence.footprints import Footprints
from memdialect.analysis.dependence.indexing import is_copy
from memdialect.analysis.dependence.inplace import overlap_op, why_not_in_place
from memdialect.analysis.dependence.movable_storage import (
    UnplacedStorage,
    can_change_storage,
    fits_argument,
    unplaced_storage,
)
from memdialect.analysis.liveness.function_memory import FunctionMemory
from memdialect.analysis.program import Program
from memdialect.analysis.sizes.symbolic import is_speculatable
from memdialect.analysis.sizes.terms import Term
from memdialect.dialect import BufferOp
from memdialect.ir.dominance import ops_to_hoist
from memdialect.ir.memref import memref_type
from memdialect.ir.ops import block_of, constant_value, op_name
from memdialect.support.intervals import Interval, Lifetime
from memdialect.support.ordered_set import OrderedSet
from memdialect.transforms.common.coalescing.candidates import MOST_SOURCES

_NEAREST_SOURCES = 3
_MOST_LATE_OPS = 32


@dataclass(eq=False)
class Chain:
    """Storages that are to be merged into one, the `survivor`."""

    survivor: UnplacedStorage
    members: list[SSAValue]
    live: int = 0
    """One bit for each step at which some tenant is live."""
    doubly_live: int = 0
    """One bit for each step at which two are."""


class Claim(NamedTuple):
    """An `overwrites` operand to add: `result` is computed in the bytes of `source`."""

    source: BufferOp
    result: BufferOp
    early_sizes: Sequence[SSAValue] | None = None
    """If the source does not dominate the result, its dynamic sizes once it is hoisted."""
    late_ops: Collection[Operation] = ()
    """The ops that compute those sizes and must be cloned there."""


def _step_mask(lifetime: Lifetime) -> int:
    return sum(((1 << (end - start)) - 1) << start for start, end in lifetime)


def _common_pools(first: tuple[str, ...], second: tuple[str, ...]) -> tuple[str, ...] | None:
    """The candidate pools of both, or None if they share none. An empty list allows any."""
    if not first or not second:
        return first or second
    return tuple(pool for pool in first if pool in second) or None


def _can_repeat(value: OpResult) -> bool:
    """Whether a part of a size can be computed again, earlier."""
    op = value.op
    is_extent = op_name(op) == "memref.dim" and constant_value(op.operands[1]) is not None
    return is_extent or is_speculatable(value) or constant_value(value) is not None


class Folder:
    """Folds one function."""

    def __init__(self, program: Program, memory: FunctionMemory, is_typed: bool) -> None:
        self._program = program
        self._footprints = program.get(Footprints)
        self._views = self._footprints.views
        self._memory = memory
        self._is_typed = is_typed
        self._dominance = program.dominance
        self._chains: dict[SSAValue, Chain | None] = {}
        self._hoisted_before: dict[BufferOp, BufferOp] = {}
        """For a `mem.buffer` that is to be hoisted, the op before which it will stand."""

    def choose(self) -> list[Claim]:
        """The last comes first, so that a result has its final place before its source moves."""
        liveness = self._memory.liveness
        born_at: dict[int, list[Origin]] = {}
        for origin in filter(can_change_storage, self._memory.aliases.all_origins):
            lifetime = liveness.lifetime(origin)
            if lifetime and cast(BufferOp, origin.op).overwrites is None:
                born_at.setdefault(lifetime[0][0], []).append(origin)
        claims: list[Claim] = []
        for step in sorted(born_at, reverse=True):
            op = liveness.flow.steps[step].op
            if not (dying := self._dying_in(op)):
                continue
            options = {
                result: self._sources(result, self._nearest(op, result, dying))
                for result in born_at[step]
            }
            # The result with the least choice picks first.
            for result in sorted(options, key=lambda each: len(options[each])):
                folded = (self._fold(source, result) for source in options[result])
                if (claim := next(filter(None, folded), None)) is not None:
                    claims.append(claim)
        return claims

    def chains(self) -> list[Chain]:
        """The storages that the chosen claims join."""
        chains = OrderedSet(self._chains.values())
        return [chain for chain in chains if chain and len(chain.members) > 1]

    def _size(self, origin: Origin) -> Term | None:
        view = self._views.of(origin.value)
        return view and view.size

    def _dying_in(self, op: Operation) -> dict[Term | None, list[Origin]]:
        """The buffers of which `op` is the last reader, by size."""
        aliases, liveness = self._memory.aliases, self._memory.liveness
        if op is aliases.function.op:
            return {}
        read = (a.value for _, a in aliases.accesses_in(op) if a.reads)
        dying: dict[Term | None, list[Origin]] = {}
        for origin in OrderedSet(o for value in read for o in aliases.origins(value)):
            if can_change_storage(origin) and not liveness.is_needed_after(op, origin):
                dying.setdefault(self._size(origin), []).append(origin)
        dying.pop(None, None)
        for origins in (each for each in dying.values() if len(each) > MOST_SOURCES):
            origins.sort(key=lambda origin: self._positions(op, origin)[1])
        return dying

    def _positions(self, op: Operation, origin: Origin) -> Interval:
        """Where `origin` first and last comes among the accesses in `op`."""
        aliases = self._memory.aliases
        by_root = aliases.accesses_by_root(op)
        lists = [by_root[root] for root in aliases.with_phis([origin]) if root in by_root]
        first = min((each[0][0] for each in lists), default=0)
        return first, max((each[-1][0] for each in lists), default=0)

    def _nearest(
        self, op: Operation, result: Origin, dying: dict[Term | None, list[Origin]]
    ) -> list[Origin]:
        """The buffers to try for `result`. Of very many, those that die just before it is born."""
        origins = dying.get(self._size(result), [])
        if len(origins) <= MOST_SOURCES:
            return origins
        birth = self._positions(op, result)[0]
        end = bisect_left(origins, birth, key=lambda origin: self._positions(op, origin)[1])
        return origins[max(0, end - _NEAREST_SOURCES) : end][::-1]

    def _sources(self, result: Origin, dying: list[Origin]) -> list[Origin]:
        sources: list[Origin] = []
        for source in dying:
            old, new = cast(BufferOp, source.op), cast(BufferOp, result.op)
            if old is new or old.storage.type != new.storage.type or not self._may_share(old, new):
                continue
            op = overlap_op(self._memory, source, result)
            if not isinstance(op, Operation) or op.is_ancestor(old) or op.is_ancestor(new):
                continue
            if is_copy(op) and self._pools(old) != self._pools(new):
                continue  # It is there to move the data.
            if not why_not_in_place(self._footprints, self._memory, op, source.value, result.value):
                sources.append(source)
        return sources

    def _may_share(self, source: BufferOp, result: BufferOp) -> bool:
        """Whether the types of two buffers allow one storage."""
        old, new = memref_type(source.results[0]), memref_type(result.results[0])
        if self._program.is_shaped(old.memory_space):
            return old == new and tuple(source.dynamic_sizes) == tuple(result.dynamic_sizes)
        return not self._is_typed or old.element_type == new.element_type

    def _pools(self, buffer: BufferOp) -> tuple[str, ...] | None:
        chain = self._chain(buffer.storage)
        return chain and chain.survivor.pools

    def _chain(self, storage: SSAValue) -> Chain | None:
        if storage not in self._chains:
            self._chains[storage] = self._start_chain(storage)
        return self._chains[storage]

    def _start_chain(self, storage: SSAValue) -> Chain | None:
        if (survivor := unplaced_storage(self._program, storage)) is None:
            return None
        chain = Chain(survivor, [storage])
        liveness = self._memory.liveness
        for use in storage.uses:
            (tenant,) = self._memory.aliases.origins(use.operation.results[0])
            if liveness.carriers(tenant) or tenant.summary.compared:
                return None
            steps = _step_mask(liveness.lifetime(tenant))
            chain.doubly_live |= chain.live & steps
            chain.live |= steps
        return chain

    def _fold(self, source: Origin, result: Origin) -> Claim | None:
        old, new = cast(BufferOp, source.op), cast(BufferOp, result.op)
        first, second = self._chain(old.storage), self._chain(new.storage)
        if first is None or second is None or first is second:
            return None
        lifetime = self._memory.liveness.lifetime
        overlap = _step_mask(lifetime(source)) & _step_mask(lifetime(result))
        # `overwrites` lets two tenants overlap: not a third, nor two results of one op.
        if (
            first.live & second.live != overlap
            or (first.doubly_live | second.doubly_live) & overlap
        ):
            return None
        survivor = self._merged_storage(first.survivor, second.survivor)
        claim = survivor and self._claim(old, new)
        if survivor is None or claim is None:
            return None
        if claim.early_sizes is not None:
            self._hoisted_before[old] = self._hoisted_before.get(new, new)
        if len(first.members) < len(second.members):
            first, second = second, first
        first.survivor = survivor
        first.members += second.members
        first.live |= second.live
        first.doubly_live |= second.doubly_live | overlap
        self._chains.update(dict.fromkeys(second.members, first))
        return claim

    def _merged_storage(
        self, source: UnplacedStorage, result: UnplacedStorage
    ) -> UnplacedStorage | None:
        pools = _common_pools(source.pools, result.pools)
        if pools is None or source.sharing_scope != result.sharing_scope:
            return None
        if source.alloc is None or result.alloc is None:
            lent, local = (source, result) if source.alloc is None else (result, source)
            fits = fits_argument(self._views, local, lent)
            return lent if fits and pools == lent.pools else None
        if source.alloc.attributes != result.alloc.attributes:
            return None
        if self._dominance.precedes(source.alloc, result.alloc):
            survivor = source
        elif self._dominance.precedes(result.alloc, source.alloc):
            survivor = result
        else:
            return None
        # A size that was hoisted may count as zero on the paths where only the other is used.
        sizes = [self._views.index(each.alloc.size) for each in (source, result) if each.alloc]
        if sizes[0] != sizes[1]:
            return None
        return survivor._replace(alignment=max(source.alignment, result.alignment), pools=pools)

    def _claim(self, source: BufferOp, result: BufferOp) -> Claim | None:
        anchor = self._hoisted_before.get(result, result)
        position = self._hoisted_before.get(source, source)
        if self._dominance.precedes(position, anchor):
            return Claim(source, result)
        # Hoisted out of its loop, it would be live all through it.
        if position is not source or self._memory.table.blocks.is_on_cycle(block_of(source)):
            return None
        if not self._dominance.precedes(anchor, source):
            return None
        available = {self._views.index(size): size for size in anchor.dynamic_sizes}
        sizes = [available.get(self._views.index(size), size) for size in source.dynamic_sizes]
        late = ops_to_hoist(self._dominance, sizes, anchor, _can_repeat, _MOST_LATE_OPS)
        return None if late is None else Claim(source, result, sizes, late)
