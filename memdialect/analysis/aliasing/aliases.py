"""Which memory each value of a function may point into, and what each op does with it."""

from collections.abc import Iterable
from functools import cache, lru_cache
from itertools import chain

from xdsl.dialects.builtin import (
    ComplexType,
    FixedBitwidthType,
    FunctionType,
    IndexType,
    NoneAttr,
    VectorType,
)
from xdsl.ir import Attribute, Block, Operation, OpResult, Region, SSAValue

from memdialect.analysis.aliasing.addresses import ADDRESS_OF, derived_addresses
from memdialect.analysis.aliasing.alignment import (
    access_alignments,
    argument_alignment,
    element_alignment,
    operand_alignments,
    promised_alignments,
)
from memdialect.analysis.aliasing.async_accesses import follow_transfers
from memdialect.analysis.aliasing.facts import AliasFacts
from memdialect.analysis.aliasing.origins import (
    OUTSIDE_KINDS,
    Access,
    AccessSummary,
    AliasRoot,
    FunctionSummary,
    Origin,
    OriginKind,
    Phi,
)
from memdialect.analysis.aliasing.phi_graph import PhiGraph
from memdialect.analysis.aliasing.streams import Streams
from memdialect.analysis.aliasing.summaries import (
    AliasContext,
    behaviour_of_indirect_call,
    group_fresh_results,
    summarize,
)
from memdialect.analysis.call_graph import Function
from memdialect.analysis.concurrency.execution import may_synchronize
from memdialect.analysis.concurrency.transfers import concerns_transfers
from memdialect.analysis.control_flow import SEQUENTIAL, incoming
from memdialect.analysis.effects import INDIRECT_CALL
from memdialect.dialect import AllocOp, BufferOp, InputsOp, OutputsOp
from memdialect.ir.cfg import block_order
from memdialect.ir.loops import is_sure_to_run
from memdialect.ir.memref import is_memref
from memdialect.ir.ops import (
    block_of,
    is_terminator,
    op_name,
    parent_of,
    select_choices,
    uses_from_outside,
    values_from_above,
)
from memdialect.ir.view_ops import moves_base
from memdialect.support.ordered_set import OrderedSet
from memdialect.targets.behaviour import Behaviour, Control, pick

_KIND_OF_RESULT = {
    "heap": OriginKind.HEAP,
    "stack": OriginKind.STACK,
    "global": OriginKind.GLOBAL,
    "foreign": OriginKind.FOREIGN,
}
_PLAIN_TYPES = (FixedBitwidthType, IndexType, VectorType, ComplexType, FunctionType)
# A select with more becomes a phi, or a chain of them would have quadratically many.
_MOST_ROOTS_OF_SELECT = 4


def may_point(value: SSAValue) -> bool:
    """Whether a value's type could point to memory. Tokens and other unknown types might."""
    return _may_point(type(value.type))


@cache
def _may_point(type_class: type[Attribute]) -> bool:
    return not issubclass(type_class, _PLAIN_TYPES)


@lru_cache(256)
def _load_store_summary(behaviour: Behaviour, count: int, position: int) -> AccessSummary | None:
    """The shared summary of an operand that a pure op only reads or writes, if it is one."""
    places = tuple(range(count))
    others = (behaviour.keeps, behaviour.escapes, behaviour.frees, behaviour.aliases)
    if any(position in pick(places, each) for each in others):
        return None
    read = position in pick(places, behaviour.reads)
    written = position in pick(places, behaviour.writes) + pick(places, behaviour.overwrites)
    is_plain = behaviour.pure and not concerns_transfers(behaviour) and (read or written)
    return AccessSummary(read, written) if is_plain else None


@lru_cache(256)
def _plain_summaries(behaviour: Behaviour, count: int) -> list[tuple[int, AccessSummary]] | None:
    """The shared summaries of the operands of a pure op, reads first, if it keeps none of them."""
    if not behaviour.pure or behaviour.keeps or behaviour.escapes or behaviour.starts:
        return None
    places = tuple(range(count))
    reads = pick(places, behaviour.reads)
    writes = pick(places, behaviour.writes) + pick(places, behaviour.overwrites)
    return [(n, AccessSummary(n in reads, n in writes)) for n in dict.fromkeys(reads + writes)]


def _may_be_passed(argument: SSAValue, operands: Iterable[SSAValue]) -> bool:
    return argument.type.name.endswith("memref") or any(v.type == argument.type for v in operands)


class Aliases(AliasFacts):
    """Alias analysis of one function, in one scan. A call is read from its callee's summary."""

    def __init__(self, function: Function, context: AliasContext) -> None:
        super().__init__(function)
        self._transfer_ops: dict[Operation, Behaviour] = {}
        self._address_ops: set[Operation | Block] = set()
        self._in_flight: dict[Operation, list[Access]] = {}
        self._context = context
        self._table = context.table
        self._sizes = context.sizes
        self._calls = set(function.calls)
        self._may_wait: dict[str, bool] = {}
        self._terminators_with_regions: list[Operation] = []

        for argument in filter(may_point, function.arguments):
            origin = self._new_origin(OriginKind.ARGUMENT, argument, function.op)
            origin.summary.alignment = argument_alignment(function.op, argument.index)
            self._alias_roots[argument] = (origin,)
        for value in filter(may_point, values_from_above(function.op)):
            self._alias_roots[value] = (self._new_origin(OriginKind.FOREIGN, value, function.op),)
        self._scan_region(function.body, None, ())
        for value, user in uses_from_outside(function.op):
            self.uses.append((value, AccessSummary(read=True, written=True, escapes_at=user)))
        self.phi_graph = PhiGraph(self.all_origins, self.phis.values(), self.alias_roots)
        for op in self._terminators_with_regions:
            # Nothing can be freed after it, and so what its regions use from outside has no end.
            used = (origin for _, a in self.accesses_in(op) for origin in self.origins(a.value))
            outer = (origin for origin in used if not op.is_ancestor(origin.op) or origin.op is op)
            self.uses += ((origin.value, AccessSummary(escapes_at=op)) for origin in outer)
        transferred = self.all_origins if self._in_flight else ()
        self.streams = Streams(transferred, self.accesses, self.backing)
        if self._in_flight:
            follow_transfers(self, self.streams, context, self._transfer_ops, self._in_flight)
        self._summarize_origins()
        self.cluster = context.cores.cluster(function)
        for origin in self.all_origins:
            is_own = self.cluster and origin.kind in (OriginKind.HEAP, OriginKind.BUFFER)
            if is_own and context.cores.is_scratchpad(origin.memory_space):
                origin.summary.synchronized = True
            elif type(origin.memory_space) is not NoneAttr:
                origin.summary.shared_at = context.cores.sync_point(
                    function, origin.op, origin.memory_space
                )
        self.summary = self._summarize()

    def _new_origin(self, kind: OriginKind, value: SSAValue, op: Operation) -> Origin:
        origin = Origin(kind, value, op)
        self.all_origins.append(origin)
        if kind not in OUTSIDE_KINDS:
            self.allocations.setdefault(op, []).append(origin)
        return origin

    def _roots_of_all(self, values: Iterable[SSAValue]) -> tuple[AliasRoot, ...]:
        return tuple(dict.fromkeys(root for value in values for root in self.alias_roots(value)))

    def _define_phi(self, value: SSAValue, op: Operation, passed: Iterable[SSAValue]) -> None:
        """Define a block argument, or the result of an op whose regions yield it."""
        edges = incoming(self._table, value)
        if edges is None:
            foreign = self._new_origin(OriginKind.FOREIGN, value, op)
            self._alias_roots[value] = (*self._roots_of_all(passed), foreign)
        else:
            sources = tuple(edge.value for edge in edges)
            # The first source of a loop's result is its initial value, for when it never runs.
            edges = edges[isinstance(value, OpResult) and is_sure_to_run(value.op) :]
            is_reachable = self._table.blocks.is_reachable
            feasible = tuple(edge.value for edge in edges if is_reachable(block_of(edge.op)))
            phi = self.phis[value] = Phi(value, sources, feasible)
            self._alias_roots[value] = (phi,)

    def _scan_region(
        self, region: Region, control: Control | None, passed: Iterable[SSAValue]
    ) -> bool:
        """Scan a region, and tell whether any of it is relevant. A function has no `control`."""
        ignored = self._context.ignored
        phi_count = len(self.phis)
        is_relevant = False
        for block in block_order(region):
            if control is not None or block.prev_block is not None:
                for argument in filter(may_point, block.args):
                    # What a payload takes is an element, unless it is a memref or an operand.
                    is_element = control is Control.PAYLOAD and not _may_be_passed(argument, passed)
                    self._define_phi(argument, parent_of(region), () if is_element else passed)
            ops = self.relevant_ops[block] = []
            op = block.first_op
            while op is not None:
                following = op.next_op
                relevant = not (ignored and op in ignored) and self._scan_op(op)
                if following is None and (control not in SEQUENTIAL or op.successors):
                    relevant |= self._scan_terminator(op, control)
                if relevant:
                    ops.append(op)
                op = following
            is_relevant |= bool(ops)
        return is_relevant or len(self.phis) > phi_count

    def _scan_terminator(self, op: Operation, control: Control | None) -> bool:
        """Scan a terminator whose operands are not all forwarded to phis."""
        if op.successors and self._table.of(op).pure:
            return False
        if control and not op.regions and self._alias_roots.keys().isdisjoint(op.operands):
            return False
        if not is_terminator(op, if_unknown=True):
            return False  # Its region needs none.
        is_return = control is None and not op.successors
        if is_return:
            self.returns.append(op)
        for value in op.operands:
            if control is Control.PAYLOAD and value.owner is op.parent:
                continue  # The op's own description covers what it hands to its payload.
            if value in self._alias_roots:
                self._use(op, value, AccessSummary() if is_return else AccessSummary(escapes_at=op))
        if is_return:
            self._align(promised_alignments(self.function.op, "res_attrs", op.operands))
        if op.regions:
            self._terminators_with_regions.append(op)
        return op in self.accesses

    def _align(self, demands: Iterable[tuple[SSAValue, int]]) -> None:
        for value, alignment in demands:
            self.uses.append((value, AccessSummary(alignment=alignment)))

    def _use(self, op: Operation, value: SSAValue, summary: AccessSummary) -> None:
        if summary.escapes_at is op:
            summary.escape_sites = (op,)
        if summary.escapes_at or summary.kept_by:
            summary.read = summary.written = True
            summary.alignment = max(summary.alignment, self._sizes.layout.malloc_alignment)
        self.add_access(op, value, summary)

    def _scan_op(self, op: Operation) -> bool:
        alias_roots = self._alias_roots
        if type(op) is AllocOp:
            alias_roots[op.results[0]] = (self._new_origin(OriginKind.STORAGE, op.results[0], op),)
            return True
        if type(op) is BufferOp:
            origin = self._new_origin(OriginKind.BUFFER, op.results[0], op)
            if type(op.operands[0].owner) is not AllocOp:
                origin.within = self.alias_roots(op.operands[0])
                alignment = element_alignment(self._sizes, op.buffer)
                self.uses.append((op.buffer, AccessSummary(alignment=alignment)))
            alias_roots[origin.value] = (origin,)
            return True
        # Hashing an op runs Python code, so the sets are first tested for being empty.
        if self._calls and op in self._calls:
            self._scan_call(op)
            return True
        if self._address_ops and op in self._address_ops:
            return False
        if (name := op_name(op)) == ADDRESS_OF and self._follow_address(op):
            return False
        if op.regions:
            return self._apply(op, self._table.of(op))
        for result in op.results:
            if _may_point(type(result.type)):
                return self._apply(op, self._table.of(op))
        operands = tuple(iter(op.operands))
        places = [n for n, value in enumerate(operands) if value in alias_roots]
        if not places:
            if name not in self._may_wait:
                self._may_wait[name] = self._table.may_wait(op)
            if not self._may_wait[name]:
                return False
        behaviour = self._table.of(op)
        if len(places) == 1 and self._scan_load_store(op, behaviour, operands, places[0]):
            return True
        return self._apply(op, behaviour)

    def _scan_load_store(
        self, op: Operation, behaviour: Behaviour, operands: tuple[SSAValue, ...], place: int
    ) -> bool:
        """Scan a plain access to one memref. Those are most of a program, and need little."""
        memref, summary = operands[place], _load_store_summary(behaviour, len(operands), place)
        if summary is None or not is_memref(memref.type) or operand_alignments(op, behaviour):
            return False
        if access_alignments(self._sizes, op, operands) != (1, 1):
            return False
        self.add_access(op, memref, summary)
        return True

    def _follow_address(self, op: Operation) -> bool:
        """Make a raw address an alias of its buffer, if it does not escape."""
        values = derived_addresses(self._context.externals, op.results[0], self._context.ignored)
        for value in values or ():
            self._alias_roots[value] = self._roots_of_all((value, op.operands[0]))
            self._address_ops.add(value.owner)
        if values is not None and op.results[0].first_use is not None:
            self.uses.append((op.operands[0], AccessSummary(compared=True)))
        return values is not None

    def _apply(self, op: Operation, behaviour: Behaviour, is_unseen: bool = False) -> bool:
        operands, first_access = tuple(iter(op.operands)), len(self._in_order)
        uses_memory = not self._alias_roots.keys().isdisjoint(operands)
        asked = widest = 1
        if uses_memory or op.results:
            asked, widest = access_alignments(self._sizes, op, operands)
        if widest > 1:
            memrefs = (value for value in operands if value in self._alias_roots)
            self.uses += ((value, AccessSummary(vector_alignment=widest)) for value in memrefs)
        if is_unseen or (behaviour.results == "foreign" and not behaviour.pure):
            # Code that cannot be seen may rely on what malloc would have given.
            asked = max(asked, self._sizes.layout.malloc_alignment)
        if uses_memory:
            self._use_operands(op, behaviour, operands, asked)
            self._align(operand_alignments(op, behaviour))
        freed = pick(operands, behaviour.frees) if uses_memory else ()
        for value in freed:
            self._free(op, value)

        first_use = len(self.uses)
        is_relevant = False
        if op.regions:
            is_relevant = self._scan_regions(op, behaviour)
            if op.next_op is not None:  # A terminator may get more accesses yet.
                self._spans[op] = range(first_access, len(self._in_order))
        if concerns_transfers(behaviour):
            self._transfer_ops[op] = behaviour
        if behaviour.starts:
            starts = pick(operands, behaviour.starts)
            captured = (Access(v, u.read, u.written) for v, u in self.uses[first_use:])
            given = (access for access in self.accesses.get(op, ()) if access.value in starts)
            self._in_flight[op] = [*given, *captured]
        aliased = self._roots_of_all(pick(operands, behaviour.aliases)) if behaviour.aliases else ()
        for result in op.results:
            if not may_point(result) and behaviour.results != "heap":
                if aliased and len(op.results) == 1 and behaviour.results == "views":
                    self._alias_roots[result] = aliased  # an address
            elif op.regions:
                self._define_phi(result, op, operands)
                is_relevant = True
            else:
                self._define(op, result, behaviour, aliased, asked)
                is_relevant |= bool(aliased) and result in self.phis
        return is_relevant or bool(freed) or op in self.accesses or op in self.allocations

    def _use_operands(
        self, op: Operation, behaviour: Behaviour, operands: tuple[SSAValue, ...], alignment: int
    ) -> None:
        plain = _plain_summaries(behaviour, len(operands)) if alignment == 1 else None
        if plain is not None and len(set(operands)) == len(operands):
            for position, summary in plain:
                if (value := operands[position]) in self._alias_roots:
                    self.add_access(op, value, summary)
            return
        reads = OrderedSet(pick(operands, behaviour.reads))
        writes = OrderedSet(pick(operands, behaviour.writes) + pick(operands, behaviour.overwrites))
        keeps = OrderedSet(pick(operands, behaviour.keeps))
        escapes = OrderedSet(pick(operands, behaviour.escapes))
        for value in OrderedSet(
            chain(reads, writes, keeps, escapes, pick(operands, behaviour.starts))
        ):
            if value in self._alias_roots:
                summary = AccessSummary(
                    read=value in reads,
                    written=value in writes,
                    exposed=type(op) is InputsOp or type(op) is OutputsOp,
                    kept_by=op if value in keeps else None,
                    escapes_at=op if value in escapes else None,
                    alignment=alignment,
                )
                self._use(op, value, summary)

    def _define(
        self,
        op: Operation,
        result: SSAValue,
        behaviour: Behaviour,
        aliased: tuple[AliasRoot, ...],
        alignment: int,
    ) -> None:
        if behaviour.results != "views":
            is_token = len(op.results) > 1 and not result.type.name.endswith("memref")
            kind = OriginKind.FOREIGN if is_token else _KIND_OF_RESULT[behaviour.results]
            origin = self._new_origin(kind, result, op)
            self._alias_roots[result] = (*aliased, origin)
            if aliased:
                self.uses.append((result, AccessSummary(shifted=True)))
            if origin.kind is OriginKind.HEAP and op in self.accesses:
                self._use(op, result, AccessSummary(written=True))  # a clone is initialized
            return
        self._alias_roots[result] = aliased
        if len(aliased) > _MOST_ROOTS_OF_SELECT and (choices := tuple(select_choices(result))):
            self.phis[result] = Phi(result, choices, choices)
            self._alias_roots[result] = (self.phis[result],)
        alignment = max(alignment, element_alignment(self._sizes, result))
        self.uses.append((result, AccessSummary(alignment=alignment, shifted=moves_base(op))))

    def _free(self, op: Operation, value: SSAValue) -> None:
        if value in self._alias_roots:
            self.frees.append((op, value))
            self.uses.append((value, AccessSummary(freed_by=op)))

    def _scan_regions(self, op: Operation, behaviour: Behaviour) -> bool:
        control = behaviour.control
        first_use, first_origin = len(self.uses), len(self.all_origins)
        is_relevant = False
        for region in op.regions:
            is_relevant |= self._scan_region(region, control, op.operands)
        if control not in (Control.PARALLEL, Control.UNKNOWN):
            return is_relevant
        is_unknown = self._table.is_unknown(op)
        borrows = is_unknown and self._table.assume_borrowed and op not in self._calls
        # An unknown region may still be running afterwards, with all that it has captured.
        outlasts = control is Control.UNKNOWN and not behaviour.starts and not borrows
        is_concurrent = control is Control.PARALLEL or borrows
        if outlasts or (is_concurrent and may_synchronize(self._table, op)):
            summary = AccessSummary(kept_by=op) if outlasts else AccessSummary(synchronized=True)
            if is_unknown and not self._table.assume_borrowed:
                summary = AccessSummary(escapes_at=op, escape_sites=(op,))
            inner = set(self.all_origins[first_origin:])
            for value in dict.fromkeys(value for value, _ in self.uses[first_use:]):
                for alias_root in self.alias_roots(value):
                    if alias_root not in inner and not op.is_ancestor(alias_root.value.owner):
                        self.uses.append((alias_root.value, summary))
        return is_relevant

    def _scan_call(self, op: Operation) -> None:
        context = self._context
        if (external := context.externals.callee(op)) is not None:
            self._apply(op, context.externals.behaviour(external, len(op.operands)), is_unseen=True)
            self._align(promised_alignments(external.op, "arg_attrs", op.operands))
        elif (callee := context.graph.callee.get(op)) is not None:
            self._apply_summary(op, context.summaries[callee])
        else:
            behaviour, aligned = behaviour_of_indirect_call(context, op)
            self.uses += ((value, aligned) for value in op.operands)
            self._apply(op, behaviour)
        arguments = op.operands[op_name(op) == INDIRECT_CALL :]
        self._align(promised_alignments(op, "arg_attrs", arguments))
        self._align(promised_alignments(op, "res_attrs", op.results))

    def _apply_summary(self, op: Operation, callee: FunctionSummary) -> None:
        for index, summary in callee.arguments.items():
            value = op.operands[index]
            if value in self._alias_roots:
                self._use(op, value, summary.without_free())
                if summary.freed_by is not None:
                    self._free(op, value)
        returned = self._returned_origins(op, callee)
        for index, source in callee.results.items():
            result = op.results[index]
            alias_roots = self._roots_of_all(op.operands[i] for i in source.arguments)
            if source.fresh:
                alias_roots += (returned[index],)
            if source.is_global:
                alias_roots += (self._new_origin(OriginKind.GLOBAL, result, op),)
            if source.is_foreign:
                alias_roots += (self._new_origin(OriginKind.FOREIGN, result, op),)
            self._alias_roots[result] = alias_roots
            if source.fresh:
                # Only the new buffer is initialized, and not an argument that may be returned.
                returned[index].summary.written = True
                self._record(op, Access(result, reads=False, writes=True))

    def _returned_origins(self, op: Operation, callee: FunctionSummary) -> dict[int, Origin]:
        """The origins of a call's results. Those that may be one allocation share an origin."""
        origins: dict[int, Origin] = {}
        for indices, fresh in group_fresh_results(callee):
            origin = self._new_origin(OriginKind.RETURNED, op.results[indices[0]], op)
            origin.fresh = tuple(fresh)
            for allocation in fresh:
                origin.summary.include(allocation.summary.without_free())
            origins |= dict.fromkeys(indices, origin)
        return origins

    def _summarize_origins(self) -> None:
        """Join each use into the summaries of the origins that it may reach."""
        through_phis: dict[Phi, AccessSummary] = {}
        for value, summary in self.uses:
            for root in self._alias_roots.get(value, ()):
                if isinstance(root, Phi):
                    through_phis.setdefault(root, AccessSummary()).include(summary)
                else:
                    root.include(summary)
        for origin, summary in self.phi_graph.spread(through_phis).items():
            origin.include(summary)

    def _summarize(self) -> FunctionSummary:
        sources: dict[int, OrderedSet[Origin]] = {}
        for op in self.returns:
            for index, value in enumerate(op.operands):
                if may_point(value):
                    sources.setdefault(index, OrderedSet()).extend(self.backing(value))
        for origin in chain(*sources.values()):
            origin.is_returned = True
        return summarize(self.function, self.all_origins, sources)
