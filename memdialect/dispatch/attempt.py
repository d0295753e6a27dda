"""Runs one variant on one op. Nothing that it asks for takes effect unless it is accepted."""

from collections.abc import Callable, Hashable, Iterable
from dataclasses import dataclass, field, replace
from functools import cached_property, partial
from typing import TypeAlias

from xdsl.dialects.builtin import MemRefType, UnrealizedConversionCastOp
from xdsl.ir import Attribute, Block, Operation, SSAValue
from xdsl.utils.exceptions import VerifyException

from memdialect.analysis.aliasing.aliases import may_point
from memdialect.analysis.call_graph import Function
from memdialect.dialect import BufferOp, WorkspaceOp, space_name
from memdialect.dialect.attributes import PROCESSOR
from memdialect.dispatch import memory
from memdialect.dispatch.analyses import DispatchAnalyses
from memdialect.dispatch.builder import CodeBuilder
from memdialect.dispatch.decline import Decline
from memdialect.dispatch.memory import ConstantRequest, Initializer
from memdialect.dispatch.pending import PendingBlock, PendingInsertions, Rank, Site
from memdialect.ir.attributes import text
from memdialect.ir.gpu import launch_operands
from memdialect.ir.ops import op_name
from memdialect.support.graphs import reachable
from memdialect.support.ordered_set import OrderedSet
from memdialect.syntax.forms import form_of
from memdialect.targets import Target

Build: TypeAlias = Callable[[CodeBuilder], SSAValue | None]
Cached: TypeAlias = SSAValue | Attribute


@dataclass(eq=False)
class FunctionDispatch:
    """The state that the dispatches of one function share."""

    analyses: DispatchAnalyses
    pending: PendingInsertions
    function: Function
    alloc_only: bool
    cache: dict[Hashable, list[Cached]] = field(default_factory=lambda: {})
    constants: dict[Hashable, ConstantRequest] = field(default_factory=lambda: {})

    @cached_property
    def target(self) -> Target:
        """The module's target, unless the function says that another processor runs it."""
        target = self.analyses.program.target
        name = text(self.function.op.attributes.get(PROCESSOR)) or target.name
        return target if name == target.name else replace(target, name=name, kind=name)


class VariantAttempt:
    """The code and the workspace that one variant, given by name, has produced for one op."""

    def __init__(self, state: FunctionDispatch, op: Operation, variant: str) -> None:
        self.state = state
        self.op = op
        self.variant = variant
        parent = op.parent_op()
        self.wrapper = parent if isinstance(parent, WorkspaceOp) else None
        self.anchor: Operation = self.wrapper or op
        """The op before which the new code goes."""
        self.bound = self.wrapper.bindings if self.wrapper else {}
        self.is_kept = False
        self.results: list[SSAValue] = []

        self.requests: dict[str, MemRefType | None] = {}
        """All the names that it has used, with the type of those that are buffers."""
        self.mismatches: list[str] = []
        """The names of the bound workspace that it could not use."""
        self.scratch: dict[str, SSAValue] = {}
        self.constants: dict[str, tuple[Hashable, ConstantRequest, SSAValue]] = {}
        """With the key of each, and its placeholder until its size is known."""
        self.initialized: dict[str, SSAValue | None] = {}
        self.touched = OrderedSet[SSAValue]()
        """Memory that must count as used by the op, though it is bound to no name."""
        self.calls_unseen_code = self.keeps_memory = False

        self._analyses, self._pending = state.analyses, state.pending
        self._blocks: list[PendingBlock] = []
        self._private: set[SSAValue] = set()
        self._cached: dict[Hashable, list[Cached]] = {}
        self._allocations = self._open(Site.before(self.anchor, Rank.SCRATCH))
        is_dry_run = state.alloc_only
        self._views = self._open(Site.before(self.anchor, Rank.VIEWS), is_dry_run)
        self.body = self._building = self._open(Site.before(self.anchor, Rank.BODY), is_dry_run)

    @property
    def changes_nothing(self) -> bool:
        return self.is_kept and not any(code.block.first_op for code in self._blocks)

    def request_scratch(self, name: str, type_: MemRefType, alignment: int) -> SSAValue:
        pool = self._analyses.program.pool_like(type_.memory_space)
        is_partitioned = pool is not None and pool.partitions is not None
        if (bound := self._bound_buffer(name, type_, alignment, is_partitioned)) is None:
            builder = self._allocations.builder
            value = memory.allocate(self._analyses, builder, name, type_, alignment)
            self.scratch[name] = value
        elif is_partitioned:
            value = memory.leading_view(self._views.builder, bound, type_.get_shape())
        else:
            value = self._views.builder.reinterpret(bound, type_.get_shape())
        self._private.add(value)
        return value

    def request_constant(
        self, name: str, key: Hashable, type_: MemRefType, alignment: int, initialize: Initializer
    ) -> SSAValue:
        if (bound := self._bound_buffer(name, type_, alignment, by_dimension=True)) is not None:
            value = memory.leading_view(self._views.builder, bound, type_.get_shape())
        else:
            execution = self._analyses.program.execution
            region = self._analyses.entry_region(self.anchor)
            if kernel := execution.sharing_kernel(self.anchor, type_.memory_space):
                if kernel.is_called or kernel.op is not region.parent:
                    raise Decline(f"not all threads of the block are sure to initialise '{name}'")
            placeholder = UnrealizedConversionCastOp.get([], [memory.leading_view_type(type_)])
            value = self._views.builder.insert(placeholder).results[0]
            kind = (type_.element_type, len(type_.shape), space_name(type_.memory_space))
            constant = ConstantRequest(name, type_, alignment, initialize, region, [self.anchor])
            self.constants[name] = ((region, key, kind), constant, value)
        self._private.add(value)
        return value

    def request_device_init(self, name: str, build: Build) -> SSAValue | None:
        block = self._analyses.entry_region(self.anchor).blocks[0]
        return self._initialize(name, Site.at_start(block, Rank.DEVICE), build)

    def request_after_definition(
        self, name: str, buffer: SSAValue, build: Build
    ) -> SSAValue | None:
        code = self._pending.block_defining(buffer)
        if code is self.body:
            raise ValueError("the implementation has defined this buffer itself; build after it")
        if code in (self._allocations, self._views):
            site = Site.before(self.anchor, Rank.AFTER_SCRATCH)
        elif code is not None:
            site = code.site
        elif isinstance(buffer.owner, Block):
            site = Site.at_start(buffer.owner, Rank.AFTER_DEFINITION)
        else:
            site = Site.after(buffer.owner, Rank.AFTER_DEFINITION)
        return self._initialize(name, site, build)

    def request_host_init(self, build: Build) -> SSAValue | None:
        function, execution = self.state.function, self._analyses.program.execution
        kernel = execution.kernel_of(self.op)
        if kernel is not None and kernel.op is not function.op:
            site = Site.before(kernel.op, Rank.BODY)
        else:
            site = Site.at_start(function.body.blocks[0], Rank.HOST)
        code = self._open(site, self.state.alloc_only)
        if kernel is None or kernel.op is not function.op:
            return self._build(code, build)
        code.launches = execution.launches_of(function)
        if not code.launches:
            raise Decline(f"it needs host initialisation, and nothing launches @{function.name}")
        passed = function.arguments[: len(launch_operands(code.launches[0]).kernel_arguments)]
        value = self._build(code, build)
        if value is not None or any(each not in passed for each in code.captured()):
            raise Decline(f"only its arguments can pass between the host and @{function.name}")
        return None

    def lookup(self, key: Hashable) -> Cached | None:
        site = self._building.site
        for entries in (self._cached.get(key, []), self.state.cache.get(key, [])):
            # Ops come in program order, so a value that no longer dominates never will again.
            while entries and not self._is_visible(entries[-1], self.body.site):
                entries.pop()
            if entries and self._is_visible(entries[-1], site):
                return entries[-1]
        return None

    def remember(self, key: Hashable, value: Cached) -> None:
        if isinstance(value, SSAValue) and not self._private.isdisjoint(self._sources([value])):
            raise ValueError("workspace ends with its op and cannot be cached; use `constant`")
        self._cached.setdefault(key, []).append(value)

    def check(self) -> None:
        """Verify the new code. Raises `ValueError` if it is invalid, and `Decline` if unsafe."""
        if not self.is_kept:
            types = [result.type for result in self.results]
            if types != list(self.op.result_types):
                raise ValueError("it did not return one value of the right type for each result")
            if not self._private.isdisjoint(self._sources(self.results)):
                raise ValueError("workspace ends with its op and cannot be a result")
            if not self.results and self.body.block.first_op is None:
                raise ValueError("it built nothing; to leave the op as it is, call `keep`")
        for code in self._blocks:
            check_code(self._pending, code, self.results if code is self.body else ())
        self._examine_memory()

    def accept(self) -> None:
        """Share its cache entries and constants with later dispatches."""
        for key, entries in self._cached.items():
            self.state.cache.setdefault(key, []).extend(entries)
        for name, (key, request, value) in self.constants.items():
            constant = self.state.constants.setdefault(key, request)
            if constant is not request:
                constant.grow(request)
            self.constants[name] = (key, constant, value)

    def discard(self) -> None:
        for code in self._blocks:
            self._pending.discard(code)

    def _open(self, site: Site, is_dry_run: bool = False) -> PendingBlock:
        self._blocks.append(self._pending.add(PendingBlock(site, self.op, is_dry_run=is_dry_run)))
        return self._blocks[-1]

    def _is_visible(self, value: Cached, site: Site) -> bool:
        return not isinstance(value, SSAValue) or self._pending.is_visible(value, site)

    def _record_request(self, name: str, type_: MemRefType | None) -> None:
        if name in self.requests:
            raise ValueError(f"it asked for '{name}' twice")
        self.requests[name] = type_

    def _bound_buffer(
        self, name: str, type_: MemRefType, alignment: int, by_dimension: bool
    ) -> SSAValue | None:
        self._record_request(name, type_)
        if name not in self.bound:
            if self._analyses.is_placed and self.wrapper and self.wrapper.variant:
                raise Decline(f"the plan is made, and has no workspace '{name}'")
            memory.check_can_exist(self._analyses.program, type_)
            return None
        bound = self.bound[name]
        fault = memory.mismatch(bound, type_, by_dimension)
        if fault is None and bound is not None:
            fault = memory.misalignment(self._analyses.program, bound, alignment)
            overlaps = partial(self._analyses.overlaps.may_overlap, self.state.function, bound)
            others = [self.bound.get(n) for n, t in self.requests.items() if n != name and t]
            if any(overlaps(other) for other in (*self.op.operands, *others) if other is not None):
                fault = "may overlap an operand of the op, or other workspace"
        if fault is not None:
            self.mismatches.append(name)
            raise Decline(f"the workspace '{name}' {fault}")
        return bound

    def _initialize(self, name: str, site: Site, build: Build) -> SSAValue | None:
        self._record_request(name, None)
        if name in self.bound:
            return self.bound[name]
        code = self._open(site)
        value = self._build(code, build)
        # What builds on the host's initialisation has to wait for it.
        needed = [*code.captured(), *([] if value is None else [value])]
        code.is_dry_run = any(map(self._pending.is_dry_run, needed))
        if not code.is_dry_run:
            self.initialized[name] = value
        return value

    def _build(self, code: PendingBlock, build: Build) -> SSAValue | None:
        outer, self._building = self._building, code
        try:
            value = build(code.builder)
        finally:
            self._building = outer
        self._pending.add(code)
        return value

    def _sources(self, values: Iterable[SSAValue]) -> list[SSAValue]:
        """The memory among `values`, and all that new code has derived it from."""

        def sources(value: SSAValue) -> Iterable[SSAValue]:
            op = value.owner
            if isinstance(op, Block | BufferOp) or not self._pending.block_defining(value):
                return ()
            return filter(may_point, op.operands)

        return reachable(filter(may_point, values), sources)

    def _examine_memory(self) -> None:
        """Find what a plan must know of the new code, and refuse what would break one."""
        analyses, function, pending = self._analyses, self.state.function, self._pending
        for op in self.body.block.walk():
            if any(map(may_point, op.operands)):
                behaviour = analyses.behaviour(function, op)
                self.calls_unseen_code |= behaviour.results == "foreign" and not behaviour.pure
                self.keeps_memory |= bool(behaviour.keeps or behaviour.escapes or behaviour.starts)
        bound = set(self.wrapper.operands if self.wrapper else ())
        operands = {value for op in self.op.walk() for value in op.operands}
        named = {*self.bound.values(), *self.scratch.values(), *self.initialized.values()}
        for code in self._blocks:
            # Code elsewhere stretches the lifetime of all that it touches.
            is_beside = code.site.following is self.anchor or code.site.rank is Rank.BODY
            for value in self._sources(code.captured()):
                is_live = is_beside and (value in operands or value in bound)
                if not is_live and not pending.block_defining(value):
                    if analyses.is_imported and analyses.is_planned(function, value):
                        raise Decline("it would touch a buffer outside its planned lifetime")
                is_known = value in operands and not (self.calls_unseen_code or self.keeps_memory)
                if code.is_dry_run and not is_known and value not in named:
                    if not pending.is_dry_run(value) and pending.is_visible(value, self.body.site):
                        self.touched.add(value)
        if not self.changes_nothing and analyses.works_in_place(function, self.op):
            raise Decline("its operands are overwritten in place, which needs the op's own order")


def check_code(
    pending: PendingInsertions, code: PendingBlock, results: Iterable[SSAValue] = ()
) -> None:
    """Verify pending code. Raises `ValueError` if it would make the module invalid."""
    for op in code.block.walk():
        try:
            form.verify(op) if (form := form_of(op.name)) else op.verify_()
        except VerifyException as error:
            raise ValueError(f"it built an invalid '{op_name(op)}': {error}") from None
    for value in (*code.captured(), *results):
        if not pending.is_visible(value, code.site):
            name = f"%{value.name_hint}" if value.name_hint else f"a value of type {value.type}"
            raise ValueError(f"it uses {name} where that is not defined")
