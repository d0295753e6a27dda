"""Replaces each planned `memref.alloc` by storage and a buffer."""

from collections.abc import Container, Iterable
from dataclasses import dataclass, field

from xdsl.dialects import memref
from xdsl.dialects.builtin import UnitAttr, UnregisteredOp
from xdsl.ir import Operation, SSAValue
from xdsl.pattern_rewriter import PatternRewriter, RewritePattern, op_type_rewrite_pattern
from xdsl.rewriter import InsertPoint

from memdialect.analysis.aliasing.origins import Origin
from memdialect.analysis.call_graph import Function
from memdialect.analysis.control_flow import concurrent_region
from memdialect.analysis.dependence.loop_carried import lifetime_block
from memdialect.analysis.frames.allocations import UNBOUNDED, size_of, space_of
from memdialect.analysis.program import Program
from memdialect.analysis.sizes.type_sizes import shape_over
from memdialect.diagnostics import PlanError
from memdialect.dialect import AllocOp, BufferOp
from memdialect.dialect.attributes import (
    INPUT_BYTES,
    OFFSET,
    PARTITION,
    PERMANENT,
    POOLS,
    UNPLANNED,
    set_bytes_by_space,
)
from memdialect.ir.attributes import elements, integer, text
from memdialect.ir.builder import Number
from memdialect.ir.inherent import stated_alignment
from memdialect.ir.memref import memref_type
from memdialect.ir.ops import op_name
from memdialect.transforms.common.builder import StorageBuilder
from memdialect.transforms.common.hoisting import Hoisting, HoistPoint
from memdialect.transforms.common.rewriting import copy_name, derived_from, rewrite_each
from memdialect.transforms.convert_memref_to_mem.loop_carried import coalesce_loop_carried
from memdialect.transforms.convert_memref_to_mem.multi_buffer import multi_buffer_carried
from memdialect.transforms.convert_memref_to_mem.results import (
    OutParameter,
    add_out_parameter,
    pass_out_parameters,
)
from memdialect.transforms.convert_memref_to_mem.shared_slots import share_slots
from memdialect.transforms.convert_memref_to_mem.slots import Planned

_ON_STORAGE = (POOLS, OFFSET, PARTITION, UNPLANNED, "alignment", "operandSegmentSizes")
# Each slot of a long chain of selects would otherwise follow the rest of that chain.
_MOST_SELECTS = 4


def _allocated(program: Program, origins: Iterable[Origin]) -> dict[str, float]:
    """By memory space, the sizes added up."""
    sizes: dict[str, float] = {}
    for origin in origins:
        sizes[space_of(origin)] = sizes.get(space_of(origin), 0) + size_of(program, origin)
    return sizes


@dataclass
class BufferConverter:
    """Converts one function at a time. Callees go first, since callers allocate their results."""

    program: Program
    planned: Planned
    permanent: set[Operation]
    is_typed: bool
    consumed: Container[Operation]
    """The allocations that a callee freed. They may now be held until it returns."""
    extended: Planned = field(default_factory=lambda: {})
    _out_parameters: dict[Function, list[OutParameter]] = field(default_factory=lambda: {})
    _changed_summaries: set[Function] = field(default_factory=lambda: set[Function]())

    def convert(self, function: Function) -> None:
        program, planned = self.program, self.planned
        memory = program.memory(function)
        given = [origin for origin in memory.aliases.all_origins if origin.op in planned]
        before = _allocated(program, given)
        for call in function.calls:
            callee = program.graph.callee.get(call)
            if callee is not None and (parameters := self._out_parameters.get(callee)):
                allocs = pass_out_parameters(program, call, parameters)
                planned |= {
                    new: planned[p.alloc] or (p.alloc,)
                    for new, p in zip(allocs, parameters, strict=True)
                }
                self.permanent.update(allocs if call in self.permanent else ())
        if not self._changed_summaries.isdisjoint(program.graph.callees(function)):
            memory = program.reanalyze(function)
            self._changed_summaries.add(function)
        for step in (coalesce_loop_carried, share_slots, multi_buffer_carried):
            if memory.aliases.phis and step(program, memory, planned):
                memory = program.reanalyze(function)

        origins = [origin for origin in memory.aliases.all_origins if origin.op in planned]
        pattern = AllocToBuffer(program, self.permanent)
        hoisting = Hoisting(program)
        for origin in origins:
            pattern.origins[origin.op] = origin
            if program.storage_bound(origin.value) is None and not origin.is_returned:
                block, size = lifetime_block(memory.aliases, origin), program.bytes_of(origin.value)
                if block is not origin.op.parent and size is not None:
                    pattern.hoist_points[origin.op] = hoisting.earliest(
                        origin.op, size, block.parent
                    )
        returned = [origin for origin in origins if origin.is_returned]
        for origin in returned:
            pattern.lent[origin.op], parameter = add_out_parameter(
                program, function, origin, _alignment(program, origin), self.is_typed
            )
            self._out_parameters.setdefault(function, []).append(parameter)
        own = [o for o in origins if not o.is_returned and _unused_views(program, o.op) is None]
        after = before if own == given else _allocated(program, own)
        if after != before and UNBOUNDED not in before.values():
            # Reports compare with what the input allocated, not with what the import made of it.
            sizes = {space: int(before.get(space, 0)) for space in after | before}
            set_bytes_by_space(function.op, INPUT_BYTES, sizes)
        rewrite_each(pattern.origins, pattern)
        for op, storage in pattern.storages.items():
            # A phi keeps all its incoming buffers live, so their lifetimes may grow.
            if planned[op] or op in self.consumed or memory.aliases.phis_of(pattern.origins[op]):
                self.extended[storage] = planned[op] or (op,)
        if returned:
            program.reanalyze(function)
            self._changed_summaries.add(function)


def _alignment(program: Program, origin: Origin) -> int:
    asked = stated_alignment(origin.op) or 1
    return program.alignment_of(memref_type(origin.value), origin.summary, asked)


def _unused_views(program: Program, alloc: Operation) -> list[Operation] | None:
    """`alloc` and its views, each before its users, if nothing else uses any of them."""
    found, seen, selects = [alloc], {alloc}, 0
    for op in found:
        for user in dict.fromkeys(use.operation for r in op.results for use in r.uses):
            if user.regions or not user.results:
                return None
            behaviour = program.table.of(user)
            if not behaviour.pure or behaviour.reads or behaviour.writes or user in seen:
                return None
            selects += op_name(user) == "arith.select"
            if selects > _MOST_SELECTS:
                return None
            found.append(user)
            seen.add(user)
    return found


@dataclass
class AllocToBuffer(RewritePattern):
    """Replaces each `memref.alloc` in `origins` by a `mem.alloc` and a `mem.buffer`."""

    program: Program
    permanent: set[Operation]
    origins: dict[Operation, Origin] = field(default_factory=lambda: {})
    storages: dict[Operation, Operation] = field(default_factory=lambda: {})
    lent: dict[Operation, SSAValue] = field(default_factory=lambda: {})
    """Storage that the caller passes."""
    hoist_points: dict[Operation, HoistPoint | None] = field(default_factory=lambda: {})
    """Where dynamic storage goes, if its buffer outlives the region of its alloc."""

    @op_type_rewrite_pattern
    def match_and_rewrite(
        self, op: memref.AllocOp | UnregisteredOp, rewriter: PatternRewriter, /
    ) -> None:
        if op not in self.origins:
            return
        if (unused := _unused_views(self.program, op)) is not None:
            for each in reversed(unused):
                rewriter.erase(each)
            return
        storage = self.lent.get(op) or self._storage(op, rewriter)
        attributes = {
            name: value for name, value in op.attributes.items() if name not in _ON_STORAGE
        }
        buffer = BufferOp(storage, op.results[0].type, op.operands, attributes=attributes)
        copy_name(op.results[0], buffer.buffer)
        rewriter.replace(op, derived_from(op, buffer))

    def _storage(self, op: Operation, rewriter: PatternRewriter) -> SSAValue:
        program, buffer = self.program, op.results[0]
        builder = StorageBuilder.before(op, rewriter)
        kernel = program.execution.sharing_kernel(op, memref_type(buffer).memory_space)
        if kernel is not None and concurrent_region(program.table, op).parent is not kernel.op:
            # The thread block shares one, even if the alloc is in a loop over threads.
            builder.insertion_point = InsertPoint.at_start(kernel.op.regions[0].blocks[0])
        size: Number | None = program.storage_bound(buffer)
        pin = integer(op.attributes.get(OFFSET))
        if size is None and pin is not None:
            raise PlanError(op, "a pinned buffer needs a bound on its size; give it mem.max_shape")
        if (hoist_point := self.hoist_points.get(op)) is not None:
            exact = program.bytes_of(buffer)
            assert exact is not None
            block, after = hoist_point.block, hoist_point.after
            builder.insertion_point = InsertPoint(block, after.next_op if after else block.first_op)
            size = builder.guarded(exact, hoist_point.guards, program.symbolic)
        elif size is None:
            shape = shape_over(memref_type(buffer), op.operands)
            exact = program.sizes.bytes_of(memref_type(buffer), shape)
            assert exact is not None
            size = builder.polynomial(exact)
        storage = AllocOp(
            size,
            _alignment(program, self.origins[op]),
            memref_type(buffer).memory_space,
            candidates=[text(name) or "" for name in elements(op.attributes.get(POOLS))],
            offset=pin,
            attributes={PERMANENT: UnitAttr()} if op in self.permanent else None,
        )
        if PARTITION in op.attributes:
            storage.attributes[PARTITION] = op.attributes[PARTITION]
        self.storages[op] = storage
        return builder.result(storage, buffer.name_hint and f"{buffer.name_hint}_storage")
