"""The backward slice of the deallocs: flags, pointer comparisons and helper calls."""

from collections.abc import Collection, Iterable, Iterator
from dataclasses import dataclass, field
from typing import NamedTuple, TypeAlias

from xdsl.dialects.builtin import i1
from xdsl.ir import Block, Operation, OpResult, SSAValue

from memdialect.analysis.aliasing.origins import AliasRoot, Origin, OriginKind, Phi
from memdialect.analysis.call_graph import Function
from memdialect.analysis.control_flow import Edge, incoming
from memdialect.analysis.effects import OpTable
from memdialect.analysis.program import Program
from memdialect.ir.cfg import as_guarded_block
from memdialect.ir.ops import blocks_in, is_function, is_terminator, nested_ops, parent_of
from memdialect.ir.values import owning_op
from memdialect.support.graphs import reachable
from memdialect.support.ordered_set import OrderedSet


class _WritesThrough(NamedTuple):
    """The writes to an alias root, and to all that it flows into."""

    root: AliasRoot


_Node: TypeAlias = Operation | SSAValue | AliasRoot | _WritesThrough | Block
"""
An op, a block argument or region result that can be dropped, the contents of a buffer or a phi,
the writes to those, or the choice to run a guarded block.
"""


@dataclass
class DeallocSlice:
    """The code that exists only to decide some deallocs, and can be erased with them."""

    ops: OrderedSet[Operation] = field(default_factory=OrderedSet[Operation])
    phis: list[SSAValue] = field(default_factory=list[SSAValue])
    """Block arguments and region results of ops that stay."""
    guarded_blocks: list[Block] = field(default_factory=list[Block])
    """Blocks that are left with nothing to do."""
    needed: dict[Operation, Function] = field(default_factory=dict[Operation, Function])
    """The deallocs, and the ops behind them, that something which stays needs too."""


def find_dealloc_slice(program: Program, removed: Collection[Operation]) -> DeallocSlice:
    """What is needed by the deallocs in `removed`, and by nothing else."""
    found = DeallocSlice()
    for function in program.functions:
        aliases = program.memory(function).aliases
        frees = [op for op, _ in aliases.frees if op in removed]
        # A dealloc that stands beside its alloc needs nothing.
        if all(
            len(op.operands) == 1
            and op.operands[0].owner in aliases.allocations
            and op.operands[0].owner.parent is op.parent
            for op in frees
        ):
            continue
        ops = list(nested_ops(function.op))
        dependences = _Dependences(program, function, ops)
        for_deallocs = OrderedSet(reachable(frees, dependences.needs))
        roots: list[_Node] = [
            op
            for op in ops
            if op not in removed
            and not _ends_nested_block(program.table, op)
            and (op not in for_deallocs or dependences.has_effect(op))
        ]
        # The pipeline also carries flags that nothing reads; these must not keep the others.
        roots += (v for v in dependences.phis if v not in for_deallocs and v.type != i1)
        needed = set(reachable(roots, dependences.needs))
        found.needed |= {
            n: function for n in for_deallocs if isinstance(n, Operation) and n in needed
        }
        found.guarded_blocks += (
            n for n in for_deallocs if isinstance(n, Block) and n not in needed
        )
        found.phis += (v for v in dependences.phis if v not in needed and owning_op(v) in needed)
        unneeded = (node for node in for_deallocs if node not in needed and node not in removed)
        found.ops.extend(node for node in unneeded if isinstance(node, Operation))
    return found


def _ends_nested_block(table: OpTable, op: Operation) -> bool:
    """Whether `op` is a plain terminator of a nested region, which stays or goes with its op."""
    if op.next_op is not None or op.results or op.regions or op.successors:
        return False
    behaviour = table.of(op)
    does_nothing = behaviour.pure and not (behaviour.writes or behaviour.overwrites)
    return is_terminator(op, if_unknown=does_nothing) and not is_function(parent_of(op))


def _is_visible_outside(origin: Origin) -> bool:
    is_own = origin.kind in (OriginKind.HEAP, OriginKind.STACK)
    return not is_own or origin.summary.captured_by is not None


class _Dependences:
    """The data and control dependence graph of one function."""

    def __init__(self, program: Program, function: Function, ops: list[Operation]) -> None:
        self._program = program
        self._aliases = aliases = program.memory(function).aliases
        self._function = function
        self._helpers = program.ownership(function).helpers
        self._writers: dict[AliasRoot, list[Operation]] = {}
        for op in aliases.accesses:
            for root in self._written_by(op):
                self._writers.setdefault(root, []).append(op)
        self._visible_origins = aliases.phi_graph.merged_where(_is_visible_outside)
        self._tenants: dict[AliasRoot, list[Origin]] = {}
        for origin in aliases.all_origins:
            for lender in origin.within:
                self._tenants.setdefault(lender, []).append(origin)
        owners = [op for op in (function.op, *ops) if op.regions]
        self._guarded_blocks = {
            block: guarded.branch
            for op in owners
            for block in blocks_in(op)
            if (guarded := as_guarded_block(block)) is not None
        }
        self._guards = set(self._guarded_blocks.values())
        self._sources: dict[SSAValue, list[Edge]] = {}
        self._targets: dict[Edge, list[SSAValue]] = {}
        for op in owners:
            for value in (*(a for block in blocks_in(op) for a in block.args), *op.results):
                if (edges := incoming(program.table, value)) is not None:
                    self._sources[value] = edges
                    for edge in edges:
                        self._targets.setdefault(edge, []).append(value)
        self._senders = self._guards.union(edge.op for edge in self._targets)

    @property
    def phis(self) -> Iterable[SSAValue]:
        return self._sources

    def has_effect(self, op: Operation) -> bool:
        """Whether it does more than compute results and write to the function's own buffers."""
        callee = self._program.graph.callee.get(op)
        if not (self._program.table.of(op).pure if callee is None else self._is_pure(callee)):
            return True
        return any(
            root.origins.mask & self._visible_origins
            if isinstance(root, Phi)
            else _is_visible_outside(root)
            for root in self._written_by(op)
        )

    def _written_by(self, op: Operation) -> list[AliasRoot]:
        behaviour = self._program.table.of(op)
        # Taking an address counts as a write elsewhere, but changes nothing by itself.
        if behaviour.pure and not (behaviour.writes or behaviour.overwrites):
            return []
        writes = (access for access in self._aliases.accesses.get(op, ()) if access.writes)
        return [root for access in writes for root in self._aliases.alias_roots(access.value)]

    def _is_pure(self, callee: Function) -> bool:
        if callee.is_external or callee.calls:
            return False
        origins = self._program.memory(callee).aliases.all_origins
        return all(origin.kind is OriginKind.ARGUMENT for origin in origins) and all(
            self._program.table.of(op).pure for op in nested_ops(callee.op)
        )

    def _definition(self, value: SSAValue) -> tuple[_Node, ...]:
        if value in self._sources:
            return (value,)
        return (value.op,) if isinstance(value, OpResult) else ()

    def needs(self, node: _Node) -> Iterator[_Node]:
        if isinstance(node, Origin):
            yield from node.within
            yield _WritesThrough(node)
        elif isinstance(node, Phi):
            yield from self._aliases.phi_graph.sources[node]
        elif isinstance(node, _WritesThrough):
            yield from self._writers.get(node.root, ())
            yield from map(_WritesThrough, self._aliases.phi_graph.users.get(node.root, ()))
            yield from map(_WritesThrough, self._tenants.get(node.root, ()))
        elif isinstance(node, Block):
            yield from self._definition(self._guarded_blocks[node].operands[0])
        elif isinstance(node, Operation):
            if node is not self._function.op:
                yield from self._needs_of_op(node)
        else:
            yield owning_op(node)
            for edge in self._sources[node]:
                yield from self._definition(edge.value)
                # A loop's argument and its result share one operand, so they stay or go together.
                yield from self._targets[edge]

    def _needs_of_op(self, op: Operation) -> Iterator[_Node]:
        if (parent := op.parent_op()) is not None:
            yield parent
        if op.parent is not None and op.parent in self._guarded_blocks and op.next_op is not None:
            yield op.parent
        if op.regions and (run := self._helpers.at(op)) is not None:
            # An inlined helper stays or goes whole, even if one of its tables is never read.
            yield from (*nested_ops(op), *run.preparation)
        users = [op]
        if op.regions:
            ends = (block.last_op for block in blocks_in(op))
            users += (end for end in ends if end and _ends_nested_block(self._program.table, end))
        for user in users:
            operands = (*user.operands,)
            if user in self._senders:
                operands = [
                    operand
                    for position, operand in enumerate(operands)
                    if Edge(user, position) not in self._targets
                    and not (position == 0 and user in self._guards)
                ]
            for operand in operands:
                yield from self._definition(operand)
            for access in self._aliases.accesses.get(user, ()):
                if access.reads or not access.writes:
                    yield from self._aliases.alias_roots(access.value)
