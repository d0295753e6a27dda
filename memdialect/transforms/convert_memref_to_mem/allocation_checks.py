"""The checks that each heap allocation must pass by itself to be planned."""

import math
from collections.abc import Container, Iterator
from functools import cached_property

from xdsl.ir import Attribute, Operation

from memdialect.analysis.aliasing.origins import Origin, OriginKind
from memdialect.analysis.call_graph import Function
from memdialect.analysis.control_flow import AT_MOST_ONCE, is_always_followed, scope_region
from memdialect.analysis.dependence.loop_carried import (
    enclosing_block,
    lifetime_block,
    multi_buffering_of,
)
from memdialect.analysis.dependence.unfinished_transfers import (
    outlasts_transfers,
    transfer_past_end,
)
from memdialect.analysis.effects import DEVICE_ALLOC
from memdialect.analysis.externals import DEALLOCATORS, how_to_declare
from memdialect.analysis.liveness.function_memory import FunctionMemory
from memdialect.analysis.pools import needs_static_sizes
from memdialect.analysis.program import Program
from memdialect.analysis.sizes.polynomial import Polynomial
from memdialect.analysis.sizes.symbolic import depends_only_on_arguments
from memdialect.diagnostics import PlanError
from memdialect.dialect import ScopeOp, space_name
from memdialect.dialect.attributes import OFFSET, PLANNED_ARENA, UNPLANNED
from memdialect.ir.attributes import text
from memdialect.ir.deallocs import DEALLOCS
from memdialect.ir.gpu import runs_per_thread
from memdialect.ir.memref import memref_type
from memdialect.ir.ops import (
    block_of,
    enclosing_ops,
    is_function,
    nesting_levels,
    op_name,
    region_of,
)
from memdialect.transforms.common.hoisting import Hoisting, is_speculatable_size
from memdialect.transforms.convert_memref_to_mem.certain_ends import certain_ends
from memdialect.transforms.convert_memref_to_mem.refusal import Refusal, advice_on
from memdialect.transforms.convert_memref_to_mem.shared_slots import find_sharings

# Each would become a parameter, and a diamond of calls doubles them at every level.
_MAX_RETURNED = 32
_MAX_PERMANENT_COPIES = 256
_GIVE_BOUND = "give its size a bound with mem.max_shape"


class AllocationChecks:
    """Checks one function at a time. Callees go first, since their results have their sizes."""

    def __init__(self, program: Program, too_costly: Container[Operation]) -> None:
        self.releases: dict[Operation, list[Origin]] = {}
        """For each dealloc, the captured buffers that it is sure to end."""
        self.permanent: set[Operation] = set()
        """The captured allocations that have no such end, and need bytes of their own."""
        self._program = program
        self._too_costly = too_costly
        self._hoisting = Hoisting(program)
        self._sizes: dict[Origin, list[Polynomial]] = {}
        """The sizes of the buffers that stand for an origin: one, or more for slots and results."""

    def refusals(self, function: Function) -> Iterator[tuple[Origin, Refusal | None]]:
        """Each allocation and each allocating call, with the first check that it fails."""
        memory = self._program.memory(function)
        ends = certain_ends(memory.aliases)
        returned, slots = 0, self._returned_slots(memory)
        for origin in memory.aliases.all_origins:
            if origin.kind not in (OriginKind.HEAP, OriginKind.RETURNED):
                continue
            refusal = (
                self._check_type(origin)
                or self._check_memory_kind(origin, memory)
                or self._check_end(origin, ends.get(origin, []))
                or self._check_lifetime(origin, memory)
                or self._check_return(origin, function)
            )
            if refusal is None and origin.op in self._too_costly:
                how = "yielded or passed to another block"
                if origin.is_returned or origin.summary.freed_by in self._program.graph.callee:
                    how = "returned" if origin.is_returned else "freed by a callee"
                refusal = Refusal(f"it is {how}, so a plan would hold it longer and raise the peak")
            if refusal is None and origin.is_returned:
                if origin in slots:
                    self._sizes[origin] = self._sizes[origin][:1] * slots[origin]
                returned += len(self._sizes[origin])
                if returned > _MAX_RETURNED:
                    refusal = Refusal(f"@{function.name} may return too many different allocations")
            if refusal is not None:
                self._sizes[origin] = []
            yield origin, refusal

    def _returned_slots(self, memory: FunctionMemory) -> dict[Origin, int]:
        """Of many returned allocations that will share slots, the first counts for all of those."""
        origins = memory.aliases.all_origins
        returned = {o.op for o in origins if o.is_returned and o.kind is OriginKind.HEAP}
        if len(returned) < 2 or not memory.aliases.function.is_internal:
            return {}
        return {
            origin: 0 if number else sharing.slots
            for sharing in find_sharings(self._program, memory, returned)
            for number, origin in enumerate(sharing.live_roots)
        }

    def _check_type(self, origin: Origin) -> Refusal | None:
        program, op = self._program, origin.op
        if origin.kind is OriginKind.RETURNED:
            callee = program.graph.callee[op]
            if not callee.is_internal:
                return Refusal(f"@{callee.name} returns it")
            inner = [size for fresh in origin.fresh for size in self._sizes.get(fresh, ())]
            sizes = (program.symbolic.in_caller(s, callee, op) if s.symbols else s for s in inner)
            self._sizes[origin] = [size for size in sizes if size is not None]
            return None
        if op_name(op) == DEVICE_ALLOC:
            return Refusal(text(op.attributes.get(UNPLANNED)) or "", is_explained=True)
        if op_name(op) == "bufferization.clone":
            return Refusal(f"it is a clone, and {origin.value.type} cannot be allocated")
        if op_name(op) != "memref.alloc":
            advice = "allocate it with memref.alloc, or with an op that `allocates`"
            return Refusal(f"'{op_name(op)}' makes it", advice=advice)
        type_ = memref_type(origin.value)
        if program.sizes.element(type_.element_type) is None:
            return Refusal(
                f"the size of {type_.element_type} is not known", advice="declare it in the target"
            )
        size = program.bytes_of(origin.value)
        if size is None:
            return Refusal(f"its layout {type_.layout} is not supported", advice="normalize it")
        bound = program.storage_bound(origin.value)
        if bound is None and not size.symbols:
            raise PlanError(op, f"the size of {type_} does not fit 63 bits")
        self._sizes[origin] = [size if bound is None else Polynomial.of(bound)]
        return None

    def _check_memory_kind(self, origin: Origin, memory: FunctionMemory) -> Refusal | None:
        if origin.kind is not OriginKind.HEAP:
            return None
        program, type_ = self._program, memref_type(origin.value)
        if (kernel := program.execution.sharing_kernel(origin.op, type_.memory_space)) is not None:
            if kernel.is_called:
                return Refusal("it is shared memory outside a kernel", advice="inline the function")
            if program.storage_bound(origin.value) is None:
                return Refusal("it is shared memory", advice="bound its size with mem.max_shape")
            if origin.is_returned or multi_buffering_of(memory, origin) is not None:
                return Refusal("it is shared memory, but outlives its next allocation")
        if space_name(type_.memory_space) == "global":
            if any(map(runs_per_thread, enclosing_ops(origin.op))):
                return Refusal("a thread of a kernel has no stack in global memory")
        pool = program.pool_like(type_.memory_space)
        if pool is not None and not pool.flat and not type_.has_static_shape():
            return Refusal(f"its shape is dynamic, and pool @{pool.name} is not flat")
        if pool and origin.is_returned and (not pool.flat or pool.lowered_as == "attributes"):
            return Refusal("it is returned", advice="allocate it in the caller and pass it in")
        return None

    def _check_end(self, origin: Origin, ends: list[Operation]) -> Refusal | None:
        """Check a captured allocation: it needs a certain dealloc, or else bytes of its own."""
        program, op, summary = self._program, origin.op, origin.summary
        if summary.captured_by is None:
            return None
        if is_always_followed(program.table, op, ends):
            # Even its dealloc comes too soon for a transfer that nothing waits for.
            is_too_soon = summary.never_awaited and outlasts_transfers(program, origin)
            if not is_too_soon or summary.escapes_at is not None:
                for dealloc in (end for end in ends if op_name(end) in DEALLOCS):
                    self.releases.setdefault(dealloc, []).append(origin)
            return None
        if (start := transfer_past_end(program, origin)) is not None:
            return Refusal(
                f"'{op_name(start)}' may still be using it when its region ends",
                start,
                "wait for that transfer and free the buffer there, or allocate it further out",
            )
        captor = summary.escapes_at or summary.in_flight_since
        space = origin.memory_space
        kernel = program.execution.sharing_kernel(op, space)
        owner = None if program.table.blocks.is_on_cycle(block_of(origin.value)) else op.parent_op()
        ends_with_owner = isinstance(owner, ScopeOp) or (kernel is not None and owner is kernel.op)
        if ends_with_owner or (captor is None and summary.shared_at is None):
            return None
        if captor is not None and kernel is None:
            if program.has_heap(space) or origin.is_returned or not self._has_own_bytes(op, space):
                return self._without_end(captor, is_repeated=not program.has_heap(space))
            if summary.escapes_at and (free := self._blind_free):
                return Refusal("its address escapes, and so may be what is freed elsewhere", free)
        elif kernel is None and not (self._has_own_bytes(op, space) or self._follows_barrier(op)):
            return Refusal(
                "another core may still be using it when it is allocated again",
                summary.shared_at,
                "free it, put a barrier after its last use, or declare its pool private",
            )
        if not origin.is_returned:
            self.permanent.add(op)
        return None

    def _follows_barrier(self, op: Operation) -> bool:
        """Whether all cores have left the last run of its block before any gets to `op`."""
        barriers = self._program.cores.barriers(block_of(op))
        return bool(barriers) and self._program.dominance.precedes(barriers[0], op)

    @cached_property
    def _blind_free(self) -> Operation | None:
        """An op that frees a pointer which cannot be traced to its allocation."""
        program = self._program
        for function in program.functions:
            is_open = function.is_entry or function.address_taken_at is not None
            ownership = program.ownership(function)
            for op, value in program.memory(function).aliases.frees:
                kinds = {origin.kind for origin in ownership.freed(op, value)}
                if OriginKind.FOREIGN in kinds or (is_open and OriginKind.ARGUMENT in kinds):
                    if program.really_frees(op):
                        return op
            for call in function.calls:
                callee = program.externals.callee(call)
                if callee is not None and DEALLOCATORS.fullmatch(callee.name):
                    return call
        return None

    def _without_end(self, captor: Operation, is_repeated: bool) -> Refusal:
        unseen = self._program.externals.undeclared_name(captor)
        how = (
            f"{unseen} may keep it"
            if unseen
            else f"its address escapes through '{op_name(captor)}'"
        )
        if self._program.table.of(captor).starts:
            how = f"'{op_name(captor)}' may still be using it"
        again = ", though it may be allocated again" if is_repeated else ""
        advice = "free it with a memref.dealloc on every path"
        advice += f", or {how_to_declare(unseen)}" if unseen else ""
        return Refusal(f"{how} and it has no known end{again}", captor, advice, bool(unseen))

    def _has_own_bytes(self, op: Operation, space: Attribute) -> bool:
        """Whether static bytes can stand for each allocation that `op` makes."""
        function = self._program.graph.function_of(op)
        assert function is not None
        runs = self._runs.get(function, math.inf) if _runs_once(self._program, op) else math.inf
        # Each call gets a frame of its own, unless the buffer is to be a global or has one address.
        is_global = text(self._program.module.attributes.get(PLANNED_ARENA)) == "argument"
        pool = self._program.pool_like(space)
        has_one_place = is_global or (pool is not None and needs_static_sizes(pool))
        return runs <= (1 if has_one_place else _MAX_PERMANENT_COPIES)

    @cached_property
    def _runs(self) -> dict[Function, float]:
        """How often each function runs, if each run can have a frame of its own."""
        program = self._program
        runs: dict[Function, float] = {}
        for function in reversed(program.functions):
            callers = ((call, program.graph.function_of(call)) for call in function.callers)
            count = sum(
                runs.get(caller, math.inf) if caller and _runs_once(program, call) else math.inf
                for call, caller in callers
            )
            is_unknown = function.address_taken_at is not None or runs_per_thread(function.op)
            has_one_frame = not function.is_internal and count > 1
            runs[function] = math.inf if is_unknown or has_one_frame else max(count, 1)
        return runs

    def _check_lifetime(self, origin: Origin, memory: FunctionMemory) -> Refusal | None:
        """Check that storage can be allocated where it dominates all the uses of `origin`."""
        sizes = self._sizes[origin]
        op, block = origin.op, lifetime_block(memory.aliases, origin)
        if (multi_buffering := multi_buffering_of(memory, origin)) is not None:
            if (user := origin.summary.captured_by) is not None:
                return Refusal(f"a loop carries it, and '{op_name(user)}' may keep it", user)
            if multi_buffering.induction is None and origin.summary.shifted:
                return Refusal("a loop carries a shifted view of it", multi_buffering.before)
            if OFFSET in op.attributes:
                return Refusal("a loop keeps several of it alive, but it has one pin")
            # The slots are allocated before the loop, and its results may be one of them.
            block = enclosing_block(block, multi_buffering.before)
            self._sizes[origin] = sizes * multi_buffering.slots
        if not scope_region(self._program.table, op).is_ancestor(block):
            return Refusal("it outlives the scope that allocates it")
        if block is op.parent:
            return None
        for size in (size for size in sizes if size.symbols):
            point = self._hoisting.earliest(op, size, block.parent)
            if point is None or point.block not in (block, region_of(block).first_block):
                return Refusal("it outlives the region that computes its size", advice=_GIVE_BOUND)
        return None

    def _check_return(self, origin: Origin, function: Function) -> Refusal | None:
        if not origin.is_returned:
            return None
        if not function.is_internal:
            reason = f"@{function.name} returns it, so it is the caller's to free"
            advice = "set out-params=true" if function.is_entry else ""
            return Refusal(reason, advice=advice_on(function) or advice)
        for size in (size for size in self._sizes[origin] if size.symbols):
            if not depends_only_on_arguments(size, function) or not (
                is_speculatable_size(size) or self._is_always_reached(origin.op, size, function)
            ):
                reason = f"@{function.name} returns it, and a caller cannot tell its size"
                return Refusal(reason, advice=_GIVE_BOUND)
        return None

    def _is_always_reached(self, op: Operation, size: Polynomial, function: Function) -> bool:
        if op.parent is not function.body.first_block:
            return False
        hoist_point = self._hoisting.earliest(op, size)
        return hoist_point is not None and hoist_point.after is None


def _runs_once(program: Program, op: Operation) -> bool:
    """Whether `op` runs at most once in a call of its function."""
    table = program.table
    return all(
        (is_function(outer) or table.of(outer).control in AT_MOST_ONCE)
        and not table.blocks.is_on_cycle(block_of(inner))
        for inner, outer in nesting_levels(op)
    )
