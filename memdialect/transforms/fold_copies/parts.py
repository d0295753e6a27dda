"""Finds the temporaries that end by being copied to a part of a larger buffer."""

from collections.abc import Iterator
from typing import NamedTuple

from xdsl.ir import Operation, OpResult, SSAValue

from memdialect.analysis.aliasing.origins import Origin, OriginKind
from memdialect.analysis.dependence.indexing import is_copy
from memdialect.analysis.dependence.movable_storage import (
    UnplacedStorage,
    are_alike,
    can_change_storage,
    can_rewrite_uses,
    future_storage,
    is_shared_by_threads,
    unplaced_storage,
)
from memdialect.analysis.dependence.side_effects import SideEffects
from memdialect.analysis.dependence.views import Views
from memdialect.analysis.liveness.function_memory import FunctionMemory
from memdialect.analysis.program import Program
from memdialect.dialect import BufferOp, space_name
from memdialect.ir.attributes import argument_attributes
from memdialect.ir.dominance import Dominance, ops_to_hoist
from memdialect.ir.memref import has_identity_layout, is_memref, memref_type
from memdialect.ir.ops import block_of, constant_value, op_name
from memdialect.transforms.common.copies.substitution import can_substitute, is_only_live_tenant


class Stretch(NamedTuple):
    """A buffer that can live in the target of a copy, and the first op that accesses it."""

    buffer: Origin
    start: Operation


class Part(NamedTuple):
    """A copy to a part of `whole`, whose source can be computed there."""

    copy: Operation
    whole: Origin
    stretches: list[Stretch]
    """The source, then the buffer that it overwrites in place, and so on."""


class PartFinder:
    """The parts of one function. Each is legal alone, and with others of the same whole."""

    def __init__(self, program: Program, memory: FunctionMemory) -> None:
        self._program = program
        self._memory = memory
        self._aliases = memory.aliases
        self._views = program.get(Views)
        self._dominance = program.dominance

    def __iter__(self) -> Iterator[Part]:
        for source, uses in self._aliases.accesses_by_origin.items():
            copy = uses[-1][0]
            if len(uses) > 1 and is_copy(copy) and copy.operands[0] is source.value:
                if (part := self._part(source, copy)) is not None:
                    yield part

    def _part(self, source: Origin, copy: Operation) -> Part | None:
        target = copy.operands[1]
        whole, *others = self._aliases.alias_roots(target) or (None,)
        if others or not isinstance(whole, Origin) or whole is source or not is_memref(target.type):
            return None
        storage = self._storage_of_whole(whole)
        if storage is None or (box := self._box(target, whole)) is None:
            return None
        earliest = self._earliest(copy, whole, box)
        if whole.kind is OriginKind.ARGUMENT:
            # A copy to all of an argument is how a caller's buffer is written only once.
            if self._views.whole(target) is not None:
                return None
            earliest = max(earliest, self._after_possible_aliases(copy, whole))
        stretches: list[Stretch] = []
        buffer, successor = source, None
        while (start := self._start(buffer, successor, copy, storage)) is not None:
            if self._dominance.position(start) < earliest:
                break
            is_tenant = whole.kind is OriginKind.BUFFER
            if is_tenant and not is_only_live_tenant(self._memory, whole, start, copy):
                break
            stretches.append(Stretch(buffer, start))
            assert isinstance(buffer.op, BufferOp)
            overwritten = buffer.op.overwrites
            if overwritten is None or overwritten.type != source.value.type:
                break
            (buffer,), successor = self._aliases.origins(overwritten), buffer.op
        return Part(copy, whole, stretches) if stretches else None

    def _storage_of_whole(self, whole: Origin) -> UnplacedStorage | None:
        """The storage of a buffer that may start to live earlier."""
        program, op = self._program, whole.op
        if not is_memref(type_ := whole.value.type) or program.sizes.static_bytes(type_) is None:
            return None
        if not has_identity_layout(type_) or program.is_shaped(type_.memory_space):
            return None
        if self._aliases.phis_of(whole) or whole.summary.captured_by or whole.summary.synchronized:
            return None
        if whole.kind is OriginKind.HEAP and op_name(op) == "memref.alloc":
            # What an entry point returns stays on the heap.
            heap = future_storage(program, whole)
            return heap and heap._replace(attributes={})
        if whole.kind is OriginKind.ARGUMENT:
            return self._storage_of_argument(whole)
        if not can_change_storage(whole) or is_shared_by_threads(program, op):
            return None
        return unplaced_storage(program, op.operands[0])

    def _storage_of_argument(self, whole: Origin) -> UnplacedStorage | None:
        """An argument stands for ordinary storage, unless it may be in another kind of memory."""
        program, function = self._program, self._aliases.function
        index = function.arguments.index(whole.value)
        is_write_only = "llvm.writeonly" in argument_attributes(function.op, index)
        if is_write_only or function.op.get_attr_or_prop("memory_effects") is not None:
            return None
        if len(program.pools.in_space(space_name(whole.memory_space))) > 1:
            return None
        if program.execution.is_run_by_each_thread(function) or whole.summary.freed_by:
            return None
        # A caller's buffer then starts to live earlier, which the budget takes to be of this size.
        if any(self._views.whole(call.operands[index]) is None for call in function.callers):
            return None
        return UnplacedStorage(whole.value, None, 1, (), (function.body, None), {})

    def _after_possible_aliases(self, copy: Operation, whole: Origin) -> int:
        """The first position in its block from which nothing else that `whole` may be is used."""
        effects, function = self._program.get(SideEffects), self._aliases.function
        op = copy
        while (op := op.prev_op) is not None:
            others = (origin is not whole for origin, _ in effects.outside_accesses(function, op))
            if any(others) or not effects.is_confined(op):
                return self._dominance.position(op) + 1
        return 0

    def _box(self, view: SSAValue, whole: Origin) -> list[range] | None:
        """For each dimension of `whole`, the indices in a view that is a constant box of it."""
        part, outer = self._views.of(view), self._views.of(whole.value)
        if part is None or outer is None or (part.root, part.width) != (whole.value, outer.width):
            return None
        extents = {stride: n for stride, n in zip(part.strides, part.shape, strict=True) if n != 1}
        offset, box = part.offset, list[range]()
        if not isinstance(offset, int) or len(extents) != sum(n != 1 for n in part.shape):
            return None
        for stride, size in zip(outer.strides, outer.shape, strict=True):
            count = 1 if size == 1 else extents.pop(stride, 1)
            if not (isinstance(stride, int) and isinstance(size, int) and isinstance(count, int)):
                return None
            start, offset = divmod(offset, stride or 1)
            if not 0 <= start <= size - count:
                return None
            box.append(range(start, start + count))
        return None if extents or offset else box

    def _earliest(self, copy: Operation, whole: Origin, box: list[range]) -> int:
        """The first position in its block from which no op before `copy` touches `box`."""
        block, position = block_of(copy), self._dominance.position
        earliest = 0
        for op, access in self._aliases.accesses_of(whole):
            top = block.find_ancestor_op_in_block(op)
            if top is None or not earliest <= position(top) < position(copy):
                continue
            other = self._box(self._enclosing_box(access.value, whole), whole)
            # A callee could cast its way out of the view that it is given.
            is_confined = other is not None and op not in self._program.graph.may_run
            pairs = zip(box, other or box, strict=True)
            if not is_confined or all(a.start < b.stop and b.start < a.stop for a, b in pairs):
                earliest = position(top) + 1
        return earliest

    def _enclosing_box(self, view: SSAValue, whole: Origin) -> SSAValue:
        """The nearest box that `view` is a subview of, such as the part that a loop tiles."""
        while self._box(view, whole) is None and isinstance(op := view.owner, Operation):
            if op_name(op) != "memref.subview":
                break
            view = op.operands[0]
        return view

    def _start(
        self, buffer: Origin, successor: Operation | None, copy: Operation, wanted: UnplacedStorage
    ) -> Operation | None:
        """The first op that accesses `buffer`, if the target of `copy` can stand for it."""
        program, block, target = self._program, block_of(copy), copy.operands[1]
        is_local = buffer.op.parent is block and not self._aliases.phis_of(buffer)
        if not is_local or not can_rewrite_uses(buffer):
            return None
        storage = unplaced_storage(program, buffer.op.operands[0])
        if storage is None or storage.is_lent or not isinstance(storage.size, int):
            return None
        if not are_alike(storage, wanted) or is_shared_by_threads(program, buffer.op):
            return None
        element = program.sizes.element(memref_type(target).element_type)
        summary = buffer.summary
        if element is None or max(summary.alignment, summary.vector_alignment) > element.alignment:
            return None
        users = [use.operation for use in buffer.value.uses]
        if any(isinstance(user, BufferOp) and user is not successor for user in users):
            return None
        if not can_substitute(self._aliases, buffer.value, memref_type(target)):
            return None
        tops = [block.find_ancestor_op_in_block(op) for op, _ in self._aliases.accesses_of(buffer)]
        if not tops or not all(
            top is copy or (top and self._dominance.precedes(top, copy)) for top in tops
        ):
            return None
        # The target has to exist wherever the buffer does.
        late = late_ops(self._views, self._dominance, target, buffer.op)
        return None if late is None else tops[0]


def late_ops(
    views: Views, dominance: Dominance, target: SSAValue, point: Operation
) -> list[Operation] | None:
    """The ops to hoist so that `target` is defined at `point`, in order, if all of them can be."""

    def can_hoist(value: OpResult) -> object:
        if value.op.parent is not point.parent or value.op is point:
            return False
        is_allocation = op_name(value.op) in ("mem.alloc", "mem.buffer", "memref.alloc")
        return is_allocation or views.source(value) or constant_value(value) is not None

    late = ops_to_hoist(dominance, [target], point, can_hoist)
    return late and sorted(late, key=dominance.position)
