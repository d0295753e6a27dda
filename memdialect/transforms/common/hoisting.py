"""How early a dynamic size can be computed, and what must guard it there."""

from collections.abc import Sequence
from typing import NamedTuple, cast

from xdsl.ir import Block, Operation, Region, SSAValue

from memdialect.analysis.aliasing.aliases import may_point
from memdialect.analysis.control_flow import scope_region
from memdialect.analysis.dependence.guards import MAX_RECOMPUTED, Guard, available_inputs, guards_of
from memdialect.analysis.program import Program
from memdialect.analysis.sizes.polynomial import Polynomial
from memdialect.ir.memref import has_identity_layout, memref_type, static_strides
from memdialect.ir.ops import block_of, enclosing_ops, nested_ops, op_name, parent_of, region_of
from memdialect.transforms.common.early_exits import EarlyExits


class HoistPoint(NamedTuple):
    """Where to compute a size: after an op of `block`, or else at its start."""

    block: Block
    after: Operation | None
    guards: tuple[Guard, ...] = ()
    """The size is taken as zero unless all of these hold."""
    unguarded: Operation | None = None
    """A loop that it has left although that may not run, so that the size may be garbage."""


def is_speculatable_size(size: Polynomial) -> bool:
    """Whether a size is safe to speculate: it is a multiple of the size of an existing memref."""
    return all(
        factor > 0
        and len(set(monomial)) == len(monomial)
        and len({symbol.value for symbol in monomial}) <= 1
        and all(symbol.dimension is not None and _is_dense(symbol.value) for symbol in monomial)
        for monomial, factor in size.terms.items()
    )


def _is_dense(memref: SSAValue) -> bool:
    """Whether memory stands behind each extent, which a stride of zero would belie."""
    type_ = memref_type(memref)
    strided = static_strides(type_, any_offset=True)
    return has_identity_layout(type_) or (strided is not None and all(strided[0]))


class Hoisting:
    """Finds how far the computation of a dynamic size can be hoisted."""

    def __init__(self, program: Program) -> None:
        self._program = program
        self._dominance = program.dominance
        self._checks: dict[Block, list[tuple[Operation, set[SSAValue] | None]]] = {}
        """The ops that may not return, each with the values that it tests, if it is only those."""

    def earliest(
        self, op: Operation, size: Polynomial, limit: Region | None = None, speculate: bool = False
    ) -> HoistPoint | None:
        """
        The first place, no further out than the scope of `op` or `limit`, at which `size` can be
        computed. None if it cannot be computed anew even where `op` stands. With `speculate`, it
        may leave the body of an `scf.while` that no guard describes.
        """
        program, is_visible = self._program, self._dominance.is_visible
        if (inputs := available_inputs(program, [size], op)) is None:
            return None
        limits = (scope_region(program.table, op), limit)
        is_safe_anywhere = is_speculatable_size(size)
        guards: list[Guard] = []
        unguarded: Operation | None = None
        while True:
            block, region = block_of(op), region_of(op)
            check = None if is_safe_anywhere else self._last_check(op, inputs)
            if check is not None:
                break
            if block.prev_block is not None:
                branch = cast(Operation, region.blocks[0].last_op)
                if not is_safe_anywhere or not all(is_visible(value, branch) for value in inputs):
                    break
                op = branch
                continue
            parent = parent_of(region)
            if region in limits or not all(is_visible(value, parent) for value in inputs):
                break
            added = [] if is_safe_anywhere else guards_of(program, region)
            if added is None and not (speculate and op_name(parent) == "scf.while"):
                break
            tested = (each for guard in added or () for each in guard.operands)
            if (more := available_inputs(program, tested, parent)) is None:
                break
            unguarded = parent if added is None else unguarded
            op, inputs = parent, inputs + more
            guards += added or ()
        owners = (*(value.owner for value in inputs), check)
        local = (each for each in owners if isinstance(each, Operation) and each.parent is block)
        after = max(local, key=self._dominance.position, default=None)
        return HoistPoint(block, after, tuple(guards), unguarded)

    def _last_check(self, op: Operation, inputs: Sequence[SSAValue]) -> Operation | None:
        """The last op before `op`, in its block, that may end the program if a size is garbage."""
        if (block := block_of(op)) not in self._checks:
            exits = self._program.get(EarlyExits)
            self._checks[block] = [
                (each, None if exits.may_exit(each) else self._tested_by(each))
                for each in block.ops
                if any(map(exits.may_stop, (each, *nested_ops(each))))
            ]
        for check, values in reversed(self._checks[block]):
            is_related = values is None or not values.isdisjoint(inputs)
            if is_related and self._dominance.precedes(check, op):
                return check
        return None

    def _tested_by(self, op: Operation) -> set[SSAValue]:
        """The values on which it depends whether `op` returns."""
        pending: list[SSAValue] = []
        for inner in filter(self._program.get(EarlyExits).may_stop, (op, *nested_ops(op))):
            pending += inner.operands
            for outer in enclosing_ops(inner, op):
                pending += outer.operands
        found: set[SSAValue] = set()
        for value in pending:
            if value not in found and len(found) < MAX_RECOMPUTED:
                found.add(value)
                if isinstance(value.owner, Operation) and not may_point(value):
                    pending += value.owner.operands
        return found
