"""The induction variables of loops, in one form for scf and affine."""

from collections.abc import Callable, Sequence
from typing import NamedTuple

from xdsl.dialects.builtin import AffineMapAttr
from xdsl.ir import Operation, SSAValue
from xdsl.ir.affine import AffineConstantExpr

from memdialect.ir.affine import Applied, Index, applied
from memdialect.ir.attributes import integer, integers
from memdialect.ir.ops import constant_value, mixed, op_name, operand_groups, parent_of


class Induction(NamedTuple):
    """An induction variable. It runs from the greatest of `lower` to below the least of `upper`."""

    variable: SSAValue
    lower: tuple[Index, ...]
    upper: tuple[Index, ...]
    step: int | SSAValue
    unsigned: bool = False


def inductions(op: Operation) -> list[Induction] | None:
    """The induction variables of a counted loop, serial or parallel."""
    reader = _READERS.get(op_name(op))
    return None if reader is None else reader(op, op.regions[0].blocks[0].args)


def is_sure_to_run(op: Operation) -> bool:
    """Whether `op` is a counted loop whose constant bounds give it at least one iteration."""

    def number(bound: Index) -> int | None:
        if not isinstance(bound, Applied):
            return constant_value(bound)
        return bound.expression.value if isinstance(bound.expression, AffineConstantExpr) else None

    counters = inductions(op) or ()
    pairs = [(number(a), number(b)) for each in counters for a in each.lower for b in each.upper]
    return bool(pairs) and all(a is not None and b is not None and 0 <= a < b for a, b in pairs)


def _scf_for(op: Operation, variables: Sequence[SSAValue]) -> list[Induction]:
    lower, upper, step = op.operands[:3]
    unsigned = op.get_attr_or_prop("unsignedCmp") is not None
    return [Induction(variables[0], (lower,), (upper,), step, unsigned)]


def _scf_parallel(op: Operation, variables: Sequence[SSAValue]) -> list[Induction]:
    return _one_bound_each(variables, *operand_groups(op)[:3])


def _scf_forall(op: Operation, variables: Sequence[SSAValue]) -> list[Induction]:
    names = ("staticLowerBound", "staticUpperBound", "staticStep")
    groups = zip(names, operand_groups(op), strict=False)
    return _one_bound_each(variables, *(mixed(op.get_attr_or_prop(n), g) for n, g in groups))


def _one_bound_each(
    variables: Sequence[SSAValue], *bounds: Sequence[int | SSAValue]
) -> list[Induction]:
    return [
        Induction(variable, (lower,), (upper,), step)
        for variable, lower, upper, step in zip(variables, *bounds, strict=False)
    ]


def _affine_for(op: Operation, variables: Sequence[SSAValue]) -> list[Induction]:
    lower_operands, upper_operands, _ = operand_groups(op)
    lower = applied(op.get_attr_or_prop("lowerBoundMap"), lower_operands)
    upper = applied(op.get_attr_or_prop("upperBoundMap"), upper_operands)
    return [Induction(variables[0], lower, upper, integer(op.get_attr_or_prop("step")) or 1)]


def _affine_parallel(op: Operation, variables: Sequence[SSAValue]) -> list[Induction]:
    lower_map = op.get_attr_or_prop("lowerBoundsMap")
    assert isinstance(lower_map, AffineMapAttr)
    split = lower_map.data.num_dims + lower_map.data.num_symbols

    def grouped(side: str, operands: Sequence[SSAValue]) -> list[tuple[Applied, ...]]:
        bounds = iter(applied(op.get_attr_or_prop(f"{side}BoundsMap"), operands))
        counts = integers(op.get_attr_or_prop(f"{side}BoundsGroups"))
        return [tuple(next(bounds) for _ in range(count)) for count in counts]

    lowers, uppers = grouped("lower", op.operands[:split]), grouped("upper", op.operands[split:])
    return list(map(Induction, variables, lowers, uppers, integers(op.get_attr_or_prop("steps"))))


_READERS: dict[str, Callable[[Operation, Sequence[SSAValue]], list[Induction]]] = {
    "scf.for": _scf_for,
    "scf.parallel": _scf_parallel,
    "scf.forall": _scf_forall,
    "affine.for": _affine_for,
    "affine.parallel": _affine_parallel,
}


def has_room_for_loop(op: Operation) -> bool:
    """Whether a loop could replace `op`. A `memref.alloca_scope` must lower to one block."""
    return op_name(op) != "memref.copy" or op_name(parent_of(op)) != "memref.alloca_scope"
