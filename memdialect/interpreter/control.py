"""The loops, branches and affine ops that xDSL does not run, or runs only in part."""

# The operands of an action have no static type.
# pyright: reportUnknownLambdaType=false, reportUnknownVariableType=false
# pyright: reportUnknownArgumentType=false, reportUnknownMemberType=false

import operator
from collections.abc import Callable, Iterable, Sequence
from itertools import product
from typing import Any, cast

from xdsl.dialects.builtin import AffineSetAttr
from xdsl.interpreter import ReturnedValues, Successor
from xdsl.ir import Operation

from memdialect.dialect.attributes import frame_offsets
from memdialect.interpreter.frames import FrameInstance
from memdialect.interpreter.machine import Action, Machine, RuleTable, evaluator, packed
from memdialect.ir.affine import applied_map
from memdialect.ir.attributes import integers, text
from memdialect.ir.loops import inductions
from memdialect.ir.ops import op_name, operand_groups

RULES = RuleTable()


def _points(op: Operation) -> Callable[[Sequence[Any]], Iterable[tuple[int, ...]]]:
    """From the operands of a counted loop to the values of its induction variables."""
    loops = inductions(op) or ()

    def points(operands: Sequence[Any]) -> Iterable[tuple[int, ...]]:
        number = evaluator(op, operands)
        ranges = [
            range(max(map(number, each.lower)), min(map(number, each.upper)), number(each.step))
            for each in loops
        ]
        # `product` would first list a range, which may be endless in effect.
        return zip(ranges[0]) if len(ranges) == 1 else product(*ranges)

    return points


@RULES.define("affine.for")
def _for(machine: Machine, op: Operation) -> Action:
    points, body = _points(op), machine.region(op.regions[0])

    def action(*operands: Any) -> Any:
        carried = operands[len(operands) - len(op.results) :]
        for point in points(operands):
            carried = body(*point, *carried)
        return packed(op, carried)

    return action


@RULES.define("scf.parallel scf.forall affine.parallel")
def _parallel(machine: Machine, op: Operation) -> Action:
    """Iterations run in turn, each in a frame of its own."""
    points, body = _points(op), machine.region(op.regions[0])
    if op.results and op_name(op) != "scf.parallel":
        machine.fail(f"cannot run '{op_name(op)}' with results")
    end = op.regions[0].block.last_op
    reductions = [machine.region(each) for each in end.regions] if end and op.results else []

    def action(*operands: Any) -> Any:
        totals = operands[len(operands) - len(op.results) :]
        for point in points(operands):
            with machine.inside(FrameInstance(machine.frame, frame_offsets(op)), op):
                parts = zip(reductions, totals, body(*point), strict=True)
                totals = [combine(total, part)[0] for combine, total, part in parts]
        return packed(op, totals)

    return action


@RULES.define("scf.execute_region memref.alloca_scope mem.workspace")
def _once(machine: Machine, op: Operation) -> Action:
    body = machine.region(op.regions[0])
    return lambda *_: packed(op, body())


@RULES.define("affine.if")
def _if(machine: Machine, op: Operation) -> Action:
    condition = cast(AffineSetAttr, op.get_attr_or_prop("condition")).data
    then, otherwise = map(machine.region, op.regions)

    def action(*operands: int) -> Any:
        inputs = operands[: condition.num_dims], operands[condition.num_dims :]
        is_taken = all(
            getattr(operator, each.kind.name)(each.lhs.eval(*inputs), each.rhs.eval(*inputs))
            for each in condition.constraints
        )
        return packed(op, then() if is_taken else otherwise())

    return action


@RULES.define("affine.apply affine.min affine.max")
def _apply(machine: Machine, op: Operation) -> Action:
    results = applied_map(op)
    pick = max if op_name(op) == "affine.max" else min
    return lambda *operands: pick(map(evaluator(op, operands), results))


@RULES.define(
    """scf.reduce scf.reduce.return scf.forall.in_parallel memref.alloca_scope.return affine.yield
    linalg.yield mem.yield"""
)
def _yield(machine: Machine, op: Operation) -> Action:
    return lambda *operands: ReturnedValues(machine.wrap(op.operands, operands))


@RULES.define("cf.switch")
def _switch(machine: Machine, op: Operation) -> Action:
    cases = integers(op.get_attr_or_prop("case_values"))
    counts = (len(operand_groups(op)[1]), *integers(op.get_attr_or_prop("case_operand_segments")))

    def action(flag: int, *operands: Any) -> Successor:
        taken = cases.index(flag) + 1 if flag in cases else 0
        block, start = op.successors[taken], sum(counts[:taken])
        return Successor(block, machine.wrap(block.args, operands[start : start + counts[taken]]))

    return action


@RULES.define("cf.assert")
def _assert(machine: Machine, op: Operation) -> Action:
    message = text(op.get_attr_or_prop("msg"))
    return lambda holds: None if holds else machine.fail(f"assertion failed: {message}")
