"""Finds the copies that are only read, while their source stays as it is."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from typing import NamedTuple

from xdsl.ir import Operation
from xdsl.pattern_rewriter import PatternRewriter, RewritePattern

from memdialect.analysis.aliasing.origins import Origin, OriginKind
from memdialect.analysis.dependence.indexing import is_copy
from memdialect.analysis.dependence.movable_storage import (
    UnplacedStorage,
    can_change_storage,
    can_rewrite_uses,
    is_shared_by_threads,
    unplaced_storage,
)
from memdialect.analysis.dependence.side_effects import SideEffects
from memdialect.analysis.dependence.views import Views
from memdialect.analysis.liveness.function_memory import FunctionMemory
from memdialect.analysis.program import Program
from memdialect.dialect import BufferOp, space_name
from memdialect.dialect.attributes import POOLS
from memdialect.ir.inherent import stated_alignment
from memdialect.ir.memref import is_memref
from memdialect.ir.ops import block_of
from memdialect.transforms.common.copies.substitution import (
    can_substitute,
    is_only_live_tenant,
    substitute,
)
from memdialect.transforms.common.rebinding import retire
from memdialect.transforms.common.rewriting import raise_alignment


class ReadOnlyCopy(NamedTuple):
    """A copy from some of `source` to all of `target`, which ops up to `last` only read."""

    copy: Operation
    source: Origin
    target: Origin
    last: Operation
    is_free: bool
    """Whether reading the source instead is sure to keep no more bytes live."""
    realigned: tuple[Operation, int] | None
    """The storage or the global of the source, if it must get the alignment of the target."""


class ReadOnlyCopies:
    """The read-only copies of one function."""

    def __init__(self, program: Program, memory: FunctionMemory) -> None:
        self._program = program
        self._memory = memory
        self._aliases = memory.aliases
        self._views = program.get(Views)

    def __iter__(self) -> Iterator[ReadOnlyCopy]:
        """Each is legal alone, and together with others unless one's target is another's source."""
        for target, uses in self._aliases.accesses_by_origin.items():
            copy = uses[0][0]
            if len(uses) > 1 and not any(a.writes for _, a in uses[1:]) and is_copy(copy):
                if copy.operands[1] is target.value and (found := self._read_only(copy, target)):
                    yield found

    def _read_only(self, copy: Operation, target: Origin) -> ReadOnlyCopy | None:
        program, aliases, value = self._program, self._aliases, copy.operands[0]
        storage = self._storage(target) if can_rewrite_uses(target) else None
        if storage is None or storage.is_lent or aliases.phis_of(target) or target.is_returned:
            return None
        source, *others = aliases.alias_roots(value) or (None,)
        if others or not isinstance(source, Origin) or source is target:
            return None
        if not is_memref(value.type):
            return None
        space = value.type.memory_space
        if space != target.memory_space or program.is_shaped(space):
            return None
        block, dominance = block_of(copy), program.dominance
        readers = [block.find_ancestor_op_in_block(op) for op, _ in aliases.accesses_of(target)[1:]]
        if not all(op is not None and dominance.precedes(copy, op) for op in readers):
            return None
        users = (use.operation for use in target.value.uses)
        if not all(isinstance(op, BufferOp) or dominance.is_visible(value, op) for op in users):
            return None
        last = max(filter(None, readers), key=dominance.position)
        if not can_substitute(aliases, target.value, value.type):
            return None
        if source.kind is OriginKind.BUFFER:
            lasting = self._lasting_storage(source, storage, copy, last)
            if lasting is None:
                return None
            is_free = self._outlives(source, last) or self._views.whole(value) is source.value
            owner, has = lasting.alloc, lasting.alignment
        elif self._stays_outside(source, storage, copy, last):
            is_free = True
            owner, has = program.global_of(aliases.function, source), 1
            if owner is not None:
                has = stated_alignment(owner) or 1
                owner = owner if self._is_constant(source) else None
        else:
            return None
        element = program.sizes.element(value.type.element_type)
        needed = target.summary.needed_alignment(storage.alignment)
        if element is not None and needed <= element.alignment:
            return ReadOnlyCopy(copy, source, target, last, is_free, None)
        if self._views.whole(value) is not source.value or (needed > has and owner is None):
            return None
        realigned = (owner, needed) if owner is not None and needed > has else None
        return ReadOnlyCopy(copy, source, target, last, is_free, realigned)

    def _storage(self, origin: Origin) -> UnplacedStorage | None:
        if not can_change_storage(origin) or is_shared_by_threads(self._program, origin.op):
            return None
        return unplaced_storage(self._program, origin.op.operands[0])

    def _outlives(self, source: Origin, last: Operation) -> bool:
        return self._memory.liveness.is_needed_after(last, source)

    def _lasting_storage(
        self, source: Origin, wanted: UnplacedStorage, copy: Operation, last: Operation
    ) -> UnplacedStorage | None:
        """The storage of a buffer that can keep its contents until `last`, where the copy would."""
        storage = self._storage(source)
        if not storage or storage.pools != wanted.pools or storage.attributes != wanted.attributes:
            return None
        block, position = block_of(copy), self._program.dominance.position
        for op, access in self._aliases.accesses_of(source):
            top = block.find_ancestor_op_in_block(op) if access.writes else None
            if top is not None and position(copy) < position(top) <= position(last):
                return None
        return storage if is_only_live_tenant(self._memory, source, copy, last) else None

    def _stays_outside(
        self, source: Origin, wanted: UnplacedStorage, copy: Operation, last: Operation
    ) -> bool:
        """Whether an argument or a global is as good to read as the copy, until `last`."""
        program, function = self._program, self._aliases.function
        if source.kind not in (OriginKind.ARGUMENT, OriginKind.GLOBAL) or source.summary.freed_by:
            return False
        # The copy may be there to bring the data into a faster memory.
        if wanted.pools or len(program.pools.in_space(space_name(source.memory_space))) > 1:
            return False
        if program.execution.kernel_of(copy) or program.execution.is_run_by_each_thread(function):
            return False
        if self._is_constant(source):
            declared = program.global_of(function, source)
            has_own_memory = any(pool.read_only for pool in program.pools.by_name.values())
            return not has_own_memory and declared is not None and POOLS not in declared.attributes
        if source.kind is OriginKind.ARGUMENT and not self._is_held_anyway(source, copy, last):
            return False
        effects, op = program.get(SideEffects), copy
        while op is not last:
            op = op.next_op
            assert op is not None
            writes = (access.writes for _, access in effects.outside_accesses(function, op))
            if not effects.is_confined(op) or any(writes):
                return False
        return True

    def _is_held_anyway(self, argument: Origin, copy: Operation, last: Operation) -> bool:
        """Whether no caller would hold more bytes than the copy has, if `argument` lived longer."""
        function = self._aliases.function
        if not function.callers or self._outlives(argument, last):
            return True
        index = function.arguments.index(argument.value)
        passed = (call.operands[index] for call in function.callers)
        return self._views.whole(copy.operands[0]) is argument.value and all(
            (root := self._views.whole(value)) is not None and isinstance(root.owner, Operation)
            for value in passed
        )

    def _is_constant(self, origin: Origin) -> bool:
        declared = self._program.global_of(self._aliases.function, origin)
        names = ("constant", "initial_value")
        return declared is not None and all(declared.get_attr_or_prop(n) is not None for n in names)


def independent(copies: Iterable[ReadOnlyCopy]) -> Iterator[ReadOnlyCopy]:
    """Some that can be removed together."""
    sources: set[Origin] = set()
    targets: set[Origin] = set()
    for each in copies:
        if each.source not in targets and each.target not in sources:
            sources.add(each.source)
            targets.add(each.target)
            yield each


@dataclass
class ReadSource(RewritePattern):
    """Erases a copy, and makes the ops that read its target read its source instead."""

    views: Views
    copies: dict[Operation, ReadOnlyCopy]

    def match_and_rewrite(self, op: Operation, rewriter: PatternRewriter, /) -> None:
        if (found := self.copies.pop(op, None)) is None:
            return
        source = op.operands[0]
        rewriter.erase(op)
        substitute(found.target.value, source, rewriter)
        retire(self.views, found.target.op, rewriter)
        if found.realigned is not None:
            raise_alignment(*found.realigned, rewriter)
