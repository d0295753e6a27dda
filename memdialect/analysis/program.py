"""The analyses of one module. They describe the IR as it was when they were first asked for."""

from collections import defaultdict
from collections.abc import Callable, Container, Iterator
from functools import cached_property
from itertools import product
from typing import TypeVar, cast

from xdsl.dialects.builtin import MemRefType, ModuleOp, i1
from xdsl.ir import Attribute, Operation, SSAValue

from memdialect.analysis.aliasing.aliases import Aliases, may_point
from memdialect.analysis.aliasing.origins import AccessSummary, FunctionSummary, Origin, OriginKind
from memdialect.analysis.aliasing.storage_argument_pools import StorageArgumentPools
from memdialect.analysis.aliasing.summaries import AliasContext
from memdialect.analysis.call_graph import CallGraph, Function
from memdialect.analysis.concurrency.cores import Cores
from memdialect.analysis.concurrency.execution import Execution
from memdialect.analysis.effects import OpTable
from memdialect.analysis.externals import Externals
from memdialect.analysis.liveness.function_memory import FunctionMemory
from memdialect.analysis.liveness.ownership import FreshResults, Ownership
from memdialect.analysis.liveness.shared_memory import SharedAccesses
from memdialect.analysis.pools import Pools
from memdialect.analysis.sizes.polynomial import Polynomial
from memdialect.analysis.sizes.ranges import Ranges
from memdialect.analysis.sizes.symbolic import Symbolic
from memdialect.analysis.sizes.type_sizes import (
    Sizes,
    data_layout_of,
    index_room_of,
    specified_bits,
)
from memdialect.dialect import space_name
from memdialect.dialect.attributes import ASSUME_BORROWED, OFFSET, PLANNED_ARENA, TYPED_STORAGE
from memdialect.ir.attributes import text
from memdialect.ir.dominance import Dominance
from memdialect.ir.memref import memref_type
from memdialect.ir.values import owning_op
from memdialect.support.graphs import reachable
from memdialect.targets import Pool, Target

# A size that is clamped to the range of an i32 has a bound, but not one worth allocating.
MOST_BYTES_ON_A_GUESS = 256 << 20
# With a heap the true size can be had, so a bound stands in for it only if that wastes little.
_MOST_WASTE_BESIDE_A_HEAP = 64 << 10

_Analysis = TypeVar("_Analysis")


class Program:
    """
    The analyses of one module, for one target.

    Ops in `ignored` count as already erased. `graph` saves a scan, if it is still valid. With
    `new_barriers`, the lifetimes of shared memory may count on barriers that are not there yet.
    """

    def __init__(
        self,
        module: ModuleOp,
        target: Target,
        ignored: Container[Operation] = (),
        graph: CallGraph | None = None,
        new_barriers: bool = True,
    ) -> None:
        self.module = module
        self.target = target
        self.table = OpTable(
            target.ops, target.assume_borrowed or ASSUME_BORROWED in module.attributes
        )
        self.pools = pools = Pools(module, target)
        self._pool_of_space = pools.one_of_each_space()
        self._spaces_without_heap = {
            space
            for space in self._pool_of_space
            if space and all(pool.lowered_as != "views" for pool in pools.in_space(space))
        }
        self._allows_heap = text(module.attributes.get(PLANNED_ARENA)) in (None, "alloc")
        partitioned = {space for space, pool in self._pool_of_space.items() if pool.partitions}
        layout = data_layout_of(module, target)
        self.sizes = Sizes(
            target, layout, specified_bits(module), partitioned, index_room_of(module, layout)
        )
        self.graph = graph or CallGraph(module)
        self.externals = Externals(target, self.table, self.graph)
        self.new_barriers = new_barriers
        self._ignored = ignored
        self._memory: dict[Function, FunctionMemory] = {}
        self._derived: dict[Callable[[Program], object], object] = {}
        self.dominance = Dominance()

    def get(self, analysis: Callable[["Program"], _Analysis]) -> _Analysis:
        """The one instance of an analysis that is built on this class, such as `Views`."""
        if analysis not in self._derived:
            self._derived[analysis] = analysis(self)
        return cast(_Analysis, self._derived[analysis])

    def forget_derived(self) -> None:
        """Drop what may depend on the attributes or the order of ops."""
        self._derived.clear()
        self.dominance = Dominance()

    @cached_property
    def functions(self) -> list[Function]:
        """The functions that have a body, callees first."""
        return self.graph.bottom_up()

    @cached_property
    def symbolic(self) -> Symbolic:
        return Symbolic(self.table, self.graph)

    @cached_property
    def ranges(self) -> Ranges:
        return Ranges(self.table, self.graph, self.symbolic, 8 * self.sizes.layout.index_bytes)

    @cached_property
    def storage_argument_pools(self) -> StorageArgumentPools:
        return StorageArgumentPools(self.graph)

    @cached_property
    def execution(self) -> Execution:
        return Execution(self.table, self.graph, self.target, self._pool_of_space.values())

    @cached_property
    def cores(self) -> Cores:
        private = {space for space, pool in self._pool_of_space.items() if pool.private}
        return Cores(self.graph, self.execution, self.externals, private)

    @cached_property
    def alias_context(self) -> AliasContext:
        summaries = defaultdict[Function, FunctionSummary](FunctionSummary)
        return AliasContext(
            self.externals, self.cores, self.table, self.sizes, self.graph, summaries, self._ignored
        )

    @property
    def has_typed_storage(self) -> bool:
        """Whether the target or an earlier pass has ruled that a block holds one element type."""
        return self.target.typed_storage or TYPED_STORAGE in self.module.attributes

    def pool_like(self, space: Attribute) -> Pool | None:
        """A pool of `space`, if any is declared. All are alike in their kind of memory."""
        return self._pool_of_space.get(space_name(space)) if self._pool_of_space else None

    def is_flat(self, space: Attribute) -> bool:
        """Whether memory in `space` has byte offsets."""
        pool = self.pool_like(space)
        return pool is None or pool.flat

    def is_shaped(self, space: Attribute) -> bool:
        """Whether, in `space`, the shape of a buffer decides where its elements are."""
        pool = self.pool_like(space)
        return pool is not None and (not pool.flat or pool.partitions is not None)

    def memory(self, function: Function) -> FunctionMemory:
        """The first call scans every function, so that later rewrites cannot mix in."""
        if not self._memory:
            for component in self.graph.components:
                if not component[0].is_external:
                    self._analyze_together(component)
        return self._memory[function]

    def memories(self) -> list[FunctionMemory]:
        """That of each of `functions`."""
        return list(map(self.memory, self.functions))

    def origins(self, *kinds: OriginKind) -> Iterator[Origin]:
        """The origins of some kinds, in all functions."""
        return (o for each in self.memories() for o in each.aliases.all_origins if o.kind in kinds)

    def reanalyze(self, function: Function) -> FunctionMemory:
        """Look again at a function that has been rewritten. Its calls must be the same ops."""
        if function in self._memory:
            self.forget_derived()
        aliases = Aliases(function, self.alias_context)
        self.alias_context.summaries[function] = aliases.summary
        self._memory[function] = FunctionMemory(
            aliases, self.table, self.graph, self.execution, self.new_barriers
        )
        return self._memory[function]

    @cached_property
    def has_shared_memory(self) -> bool:
        spaces = (space for function in self.functions for space in function.storage_spaces)
        return any(map(self.execution.is_workgroup_space, spaces))

    def shared_accesses(self) -> list[SharedAccesses]:
        """For each kernel. A program without shared memory is not even scanned."""
        functions = self.functions if self.has_shared_memory or self.target.barrier_op else ()
        return [accesses for function in functions for accesses in self.memory(function).shared]

    def ownership(self, function: Function) -> Ownership:
        return self._ownership(function, self.get(Program._fresh_results))

    def _ownership(self, function: Function, fresh: FreshResults) -> Ownership:
        aliases = self.memory(function).aliases
        return Ownership(aliases, self.table, self.graph, self.dominance, fresh)

    def _fresh_results(self) -> FreshResults:
        fresh: set[tuple[Function, int, int | None]] = set()
        for function in self.functions:
            aliases = self.memory(function).aliases
            ownership = self._ownership(function, fresh)
            exits = [tuple(op.operands) for op in aliases.returns]
            flags = {n for values in exits for n, value in enumerate(values) if value.type == i1}
            for (index, result), flag in product(aliases.summary.results.items(), (None, *flags)):
                if result.fresh and (result.arguments or result.is_global or result.is_foreign):
                    if all(
                        ownership.is_fresh(values[index], None if flag is None else values[flag])
                        for values in exits
                    ):
                        fresh.add((function, index, flag))
        return fresh

    def really_frees(self, op: Operation) -> bool:
        """A dealloc in a callee may be guarded by ownership flags that rule the argument out."""
        pending, seen = [op], {op}
        while pending:
            callee = self.graph.callee.get(pending.pop())
            if callee is None or callee.is_external:
                return True
            aliases = self.memory(callee).aliases
            ownership = self.ownership(callee)
            for inner, value in aliases.frees:
                freed = ownership.freed(inner, value)
                if inner not in seen and any(
                    origin.kind is OriginKind.ARGUMENT for origin in freed
                ):
                    seen.add(inner)
                    pending.append(inner)
        return False

    def alignment_of(self, type_: MemRefType, summary: AccessSummary, asked: int = 1) -> int:
        """What an allocation needs, given its uses and the alignment that it asks for."""
        element = self.sizes.element(type_.element_type)
        needed = summary.needed_alignment(self.sizes.layout.malloc_alignment)
        return max(asked, needed, element.alignment if element else 1)

    def global_of(self, function: Function, origin: Origin) -> Operation | None:
        """The `memref.global` that an origin of `function` is, if that is known."""
        name = origin.op.get_attr_or_prop("name") if origin.kind is OriginKind.GLOBAL else None
        return self.graph.symbol(function, name)

    def is_constant(self, function: Function, origin: Origin) -> bool:
        """Whether an origin of `function` is a constant global."""
        declared = self.global_of(function, origin)
        return declared is not None and declared.get_attr_or_prop("constant") is not None

    def bytes_of(self, memref: SSAValue) -> Polynomial | None:
        """The exact size of an allocation, or None if its type has no known size."""
        type_ = memref_type(memref)
        if (size := self.sizes.static_bytes(type_)) is not None:
            return Polynomial.of(size)
        return self.sizes.bytes_of(type_, self.symbolic.shape(memref))

    def most_bytes_of(self, memref: SSAValue) -> int | None:
        """An upper bound on the size of an allocation."""
        type_ = memref_type(memref)
        if (size := self.sizes.static_bytes(type_)) is not None:
            return size
        shape = self.ranges.greatest_shape(memref)
        if shape is None:
            return None
        bound = self.sizes.bytes_of(type_, [Polynomial.of(extent) for extent in shape])
        exact = self.bytes_of(memref)
        if bound is None or bound.constant is None or exact is None:
            return None
        return int(max(0, min(bound.constant, self.ranges.of(exact).high)))

    def has_heap(self, space: Attribute) -> bool:
        """Whether the lowered program may still allocate in `space`."""
        return self._allows_heap and space_name(space) not in self._spaces_without_heap

    def storage_bound(self, memref: SSAValue) -> int | None:
        """The constant size to give an allocation, if it has a bound that is worth allocating."""
        if (size := self.sizes.static_bytes(memref_type(memref))) is not None:
            return size if size < 1 << 63 else None
        bound = self.most_bytes_of(memref)
        if bound is None or bound >= 1 << 63:
            return None
        exact = self.bytes_of(memref)
        if exact is None or not exact.symbols:
            return bound
        if bound <= MOST_BYTES_ON_A_GUESS and self._wants_static_size(memref):
            return bound
        inferred = self._inferred_ranges.of(exact)
        is_declared = inferred.high > bound
        # A recursion would waste it again at each level.
        function = self.graph.function_of(owning_op(memref))
        allowed = 0 if function in self._held_in_recursion else _MOST_WASTE_BESIDE_A_HEAP
        return bound if is_declared or bound - max(inferred.low, 0) <= allowed else None

    @cached_property
    def _held_in_recursion(self) -> set[Function]:
        """The recursive functions, and those that may return a buffer to one."""

        def makers(function: Function) -> Iterator[Function]:
            calls = (call for call in function.calls if any(map(may_point, call.results)))
            return (callee for call in calls for callee in self.graph.may_run[call])

        return set(reachable((each for each in self.functions if each.is_recursive), makers))

    def _wants_static_size(self, memref: SSAValue) -> bool:
        op, space = owning_op(memref), memref_type(memref).memory_space
        # `mem-assign-addresses` declares a bare pool for a space that had none.
        is_described = (pool := self.pool_like(space)) and pool != Pool(pool.name, pool.space)
        is_fixed_memory = is_described or OFFSET in op.attributes
        return is_fixed_memory or not self.has_heap(space) or bool(self.execution.kernel_of(op))

    @cached_property
    def _inferred_ranges(self) -> Ranges:
        bits = self.ranges.index_bits
        return Ranges(self.table, self.graph, self.symbolic, bits, uses_declarations=False)

    def _analyze_together(self, component: list[Function]) -> None:
        """Functions that call each other start from doing nothing, and repeat until stable."""
        changed = True
        while changed:
            changed = False
            for function in component:
                before = self.alias_context.summaries[function]
                after = self.reanalyze(function).aliases.summary
                changed |= function.is_recursive and before.facts() != after.facts()
