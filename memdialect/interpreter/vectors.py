"""The vector ops that move values between memory, lanes and scalars."""

# The operands of an action have no static type.
# pyright: reportUnknownLambdaType=false, reportUnknownVariableType=false
# pyright: reportUnknownArgumentType=false, reportUnknownMemberType=false

import operator
from collections.abc import Callable, Iterator
from functools import reduce
from typing import Any

import numpy as np
from xdsl.ir import Operation

from memdialect.interpreter.arithmetic import WITH_NUMPY
from memdialect.interpreter.arrays import StridedArray
from memdialect.interpreter.machine import Action, Machine, RuleTable, evaluator
from memdialect.interpreter.runner_utils import format_number
from memdialect.ir.attributes import integers, shape_of, text
from memdialect.ir.load_store import load_store
from memdialect.ir.ops import mixed, op_name

RULES = RuleTable()

_COMBINERS: dict[str, Callable[[Any, Any], Any]] = {
    "add": operator.add,
    "mul": operator.mul,
    "and": int.__and__,
    "or": int.__or__,
    "xor": int.__xor__,
    "minsi": min,
    "maxsi": max,
    **{kind: WITH_NUMPY[f"arith.{kind}"] for kind in "minimumf minnumf maximumf maxnumf".split()},
}
_PUNCTUATION = {"no_punctuation": "", "comma": ", ", "open": "( ", "close": " )", "newline": "\n"}


def _case(op: Operation, name: str) -> str:
    """`add`, of the property `#vector.kind<add>`."""
    return str(op.get_attr_or_prop(name)).removesuffix(">").replace("<", " ").rpartition(" ")[2]


@RULES.define(
    """vector.load vector.store affine.vector_load affine.vector_store vector.transfer_read
    vector.transfer_write"""
)
def _access(machine: Machine, op: Operation) -> Action:
    position = 0 if op.results else 1
    access = load_store(op, op.operands[position])
    is_transfer = "transfer" in op_name(op)
    # After the indices of a transfer come a read's padding value, and then the mask.
    padding = 0 if access is None else position + 1 + len(access.index_operands)
    if access is None or access.lanes is None or len(op.operands) > padding + 1 - position:
        machine.fail(f"cannot run '{op_name(op)}' with a mask, a permutation or tensors")
    lanes = access.lanes

    def places(memref: StridedArray, operands: tuple[Any, ...]) -> Iterator[int | None]:
        """The element of each lane. A transfer leaves out those that are out of bounds."""
        start = list(map(evaluator(op, operands), access.indices))
        for lane in np.ndindex(*lanes):
            index = list(map(operator.add, start, (0,) * (len(start) - len(lane)) + lane))
            is_skipped = is_transfer and any(map(operator.ge, index, memref.shape))
            yield None if is_skipped else sum(map(operator.mul, index, memref.metadata.strides))

    def load(*operands: Any) -> Any:
        memref = operands[0]
        values = [
            operands[padding] if at is None else memref.first[at] for at in places(memref, operands)
        ]
        return np.array(values, object)

    def store(*operands: Any) -> None:
        vector, memref = operands[:2]
        values = vector.flat if lanes else [vector]
        for at, value in zip(places(memref, operands), values, strict=True):
            if at is not None:
                memref.first[at] = value

    return store if position else load


@RULES.define("vector.broadcast")
def _broadcast(machine: Machine, op: Operation) -> Action:
    return lambda value: np.broadcast_to(np.array(value, object), shape_of(op.results[0].type))


@RULES.define("vector.shape_cast")
def _shape_cast(machine: Machine, op: Operation) -> Action:
    return lambda vector: vector


@RULES.define("vector.extract vector.insert")
def _lane(machine: Machine, op: Operation) -> Action:
    is_insert = op_name(op) == "vector.insert"
    position = mixed(op.get_attr_or_prop("static_position"), op.operands[1 + is_insert :])

    def action(*operands: Any) -> Any:
        index = tuple(map(evaluator(op, operands), position))
        if not is_insert:
            return operands[0][index]
        operands[1][index] = operands[0]
        return operands[1]

    return action


@RULES.define("vector.shuffle")
def _shuffle(machine: Machine, op: Operation) -> Action:
    mask = list(integers(op.get_attr_or_prop("mask")))
    return lambda *vectors: np.concatenate(np.atleast_1d(*vectors))[mask]


@RULES.define("vector.fma")
def _fma(machine: Machine, op: Operation) -> Action:
    return lambda a, b, c: a * b + c


@RULES.define("vector.reduction")
def _reduction(machine: Machine, op: Operation) -> Action:
    kind, fit = _case(op, "kind"), machine.encoding(op.results[0].type).fit
    combine = _COMBINERS.get(kind) or machine.fail(f"cannot run a reduction by {kind}")

    def action(vector: Any, *start: Any) -> Any:
        return reduce(lambda a, b: fit(combine(a, b)), (*start, *vector.flat))

    return action


@RULES.define("vector.print")
def _print(machine: Machine, op: Operation) -> Action:
    literal = text(op.get_attr_or_prop("stringLiteral"))
    end = _PUNCTUATION.get(_case(op, "punctuation"), "\n") if literal is None else literal

    def formatted(value: Any) -> str:
        if np.ndim(value):
            return f"( {', '.join(map(formatted, value))} )"
        encoding = machine.element_encoding(op.operands[0])
        # MLIR prints these without a sign.
        if encoding.type.bitwidth == 1 or op.operands[0].type.name == "index":
            value %= 1 << encoding.type.bitwidth
        return format_number(value)

    return lambda *value: machine.interpreter.print(*map(formatted, value), end=end)
