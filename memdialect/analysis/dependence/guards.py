"""The conditions under which a region runs."""

from collections.abc import Iterable, Iterator
from typing import NamedTuple, TypeAlias

from xdsl.ir import Operation, Region, SSAValue

from memdialect.analysis.program import Program
from memdialect.analysis.sizes.polynomial import Polynomial, Symbol
from memdialect.analysis.sizes.symbolic import is_speculatable
from memdialect.ir.affine import Applied, is_linear
from memdialect.ir.arith import integer_op
from memdialect.ir.loops import inductions
from memdialect.ir.ops import defining_operands, op_name, parent_of
from memdialect.support.graphs import reachable
from memdialect.targets import Control

MAX_RECOMPUTED = 64
"""Past this many ops, a size is not worth computing a second time."""


class BranchGuard(NamedTuple):
    """The branch runs if `condition` is `value`."""

    condition: Polynomial
    value: bool

    @property
    def operands(self) -> tuple[Polynomial, ...]:
        return (self.condition,)


class LoopGuard(NamedTuple):
    """The loop runs if `lower` is less than `upper`."""

    lower: Polynomial
    upper: Polynomial

    @property
    def operands(self) -> tuple[Polynomial, ...]:
        return self.lower, self.upper


Guard: TypeAlias = BranchGuard | LoopGuard


def guards_of(program: Program, region: Region) -> list[Guard] | None:
    """The conditions for `region` to run at least once, given that its op does, if known."""
    op, symbolic = parent_of(region), program.symbolic
    control = program.table.of(op).control
    if control is Control.ONCE or (control is Control.WHILE and region is op.regions[0]):
        return []
    if op_name(op) == "scf.while":
        return _first_test(program, op)
    if op_name(op) == "scf.if":
        return [BranchGuard(symbolic.of(op.operands[0]), region is op.regions[0])]
    if control is not Control.LOOP or not (loop := inductions(op)) or loop[0].unsigned:
        return None
    bounds = [(lower, upper) for lower in loop[0].lower for upper in loop[0].upper]
    if not all(is_linear(bound) for pair in bounds for bound in pair):
        return None
    if any(not isinstance(b, int | Applied) and b.type.name != "index" for b in bounds[0]):
        return None
    guards = [LoopGuard(symbolic.of(lower), symbolic.of(upper)) for lower, upper in bounds]
    return [guard for guard in guards if program.ranges.of(guard.upper - guard.lower).low < 1]


def _first_test(program: Program, loop: Operation) -> list[Guard] | None:
    """For `while (i < n)`, that comparison on the initial values."""
    before = loop.regions[0].blocks[0]
    if before.last_op is None or (sides := less_than(before.last_op.operands[0])) is None:
        return None
    initial = dict[SSAValue, SSAValue](zip(before.args, loop.operands, strict=True))
    guard = LoopGuard(*(program.symbolic.of(initial.get(side, side)) for side in sides))
    is_known = available_inputs(program, guard.operands, loop) is not None
    return [guard] if is_known and sides[0].type.name == "index" else None


def less_than(condition: SSAValue) -> tuple[SSAValue, ...] | None:
    """The lesser and the greater side of a strict, signed comparison."""
    test = integer_op(condition.owner)
    if test is None or test.is_unsigned or test.kind not in ("lt", "gt"):
        return None
    return test.operands if test.kind == "lt" else test.operands[::-1]


def available_inputs(
    program: Program, polynomials: Iterable[Polynomial], op: Operation
) -> list[SSAValue] | None:
    """The values from which the polynomials can be recomputed before `op`, if they can be."""

    def is_recomputed(symbol: Symbol) -> bool:
        return symbol.dimension is None and is_speculatable(symbol.value)

    def operands(symbol: Symbol) -> Iterator[Symbol]:
        if is_recomputed(symbol):
            for operand in defining_operands(symbol.value):
                yield from program.symbolic.of(operand).symbols

    symbols = reachable((symbol for each in polynomials for symbol in each.symbols), operands)
    inputs = [symbol.value for symbol in symbols if not is_recomputed(symbol)]
    is_available = all(program.dominance.is_visible(value, op) for value in inputs)
    return inputs if is_available and len(symbols) <= MAX_RECOMPUTED else None
