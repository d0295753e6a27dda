"""The ops of arith, index, math and complex, on scalars and vectors. xDSL runs only a few."""

# The operands of an action have no static type.
# pyright: reportUnknownLambdaType=false, reportUnknownVariableType=false
# pyright: reportUnknownArgumentType=false, reportUnknownMemberType=false

import math
import operator
from fractions import Fraction
from typing import Any, cast

import numpy as np
from xdsl.dialects.builtin import TensorType, VectorType
from xdsl.ir import Operation

from memdialect.interpreter.arrays import StridedArray
from memdialect.interpreter.constants import constant_elements, dense_array, parsed
from memdialect.interpreter.encodings import IntegerEncoding
from memdialect.interpreter.machine import Action, Machine, RuleTable, plain_scalar
from memdialect.ir.arith import INTEGER_OP_NAMES, integer_op
from memdialect.ir.attributes import integer, shape_of
from memdialect.ir.ops import op_name

RULES = RuleTable()


def _truncated(a: int, b: int) -> int:
    return a // b if (a < 0) == (b < 0) else -(-a // b)


def _fma(a: float, b: float, c: float) -> float:
    """Rounded once. Python has `math.fma` only from 3.13."""
    if not math.isfinite(plain := a * b + c):
        return plain
    return float(Fraction(a) * Fraction(b) + Fraction(c)) or plain


_ON_INTEGERS: dict[str, Action] = {
    **{kind: getattr(operator, kind) for kind in "add sub mul xor eq ne lt le gt ge".split()},
    "and": int.__and__,
    "or": int.__or__,
    "floordiv": int.__floordiv__,
    "div": _truncated,
    "ceildiv": lambda a, b: -(-a // b),
    "rem": lambda a, b: a - b * _truncated(a, b),
    "min": min,
    "max": max,
    "cast": int,
}
_ON_FLOATS: dict[str, Action] = {
    "arith.addf": operator.add,
    "arith.subf": operator.sub,
    "arith.mulf": operator.mul,
    "arith.negf": operator.neg,
    "arith.extf": float,
    "arith.truncf": float,
    "arith.sitofp": float,
    # The result is poison where it does not fit.
    "arith.fptosi": lambda a: int(a) if math.isfinite(a) else 0,
    "arith.fptoui": lambda a: int(a) if math.isfinite(a) else 0,
    "math.absi": abs,
    "math.erf": math.erf,
    "math.fma": _fma,
    "complex.create": complex,
    "complex.re": lambda z: z.real,
    "complex.im": lambda z: z.imag,
    **{f"complex.{name}": getattr(operator, name) for name in ("add", "sub", "mul", "neg")},
}
# Python raises where IEEE 754 gives an infinity or a NaN.
WITH_NUMPY: dict[str, Action] = {
    "arith.divf": np.divide,
    "arith.remf": np.fmod,
    "arith.maximumf": lambda a, b: np.maximum(a, b) if a or b else a + b,
    "arith.minimumf": lambda a, b: np.minimum(a, b) if a or b else -(-a - b),
    "arith.maxnumf": np.fmax,
    "arith.minnumf": np.fmin,
    "math.absf": np.fabs,
    "math.powf": np.power,
    "math.fpowi": np.power,
    "math.roundeven": np.rint,
    "math.round": lambda a: np.trunc(a) + np.trunc(2 * np.modf(a)[0]),
    "math.rsqrt": lambda a: 1 / np.sqrt(a),
    **{f"math.a{name}": getattr(np, f"arc{name}") for name in "sin cos tan tan2".split()},
    **{
        f"math.{name}": getattr(np, name)
        for name in """exp exp2 expm1 log log2 log10 log1p sqrt cbrt sin cos tan sinh cosh tanh
        floor ceil trunc copysign""".split()
    },
}
_ORDERINGS = (operator.eq, operator.gt, operator.ge, operator.lt, operator.le, operator.ne)
"""In the order of the predicates of `arith.cmpf`, first ordered and then unordered."""


def _lanewise(op: Operation, action: Action) -> Action:
    if not isinstance(op.results[0].type, VectorType):
        return action
    return np.frompyfunc(action, len(op.operands), 1)


def _integers(machine: Machine, op: Operation) -> IntegerEncoding:
    return cast(IntegerEncoding, machine.element_encoding(op.operands[0]))


@RULES.define(sorted(INTEGER_OP_NAMES - {"arith.select"}))
def _integer(machine: Machine, op: Operation) -> Action:
    decoded, type_ = integer_op(op), _integers(machine, op)
    assert decoded is not None
    read = type_.unsigned if decoded.is_unsigned else type_.fit
    if decoded.kind in ("shl", "shr"):
        shift = int.__lshift__ if decoded.kind == "shl" else int.__rshift__
        return _lanewise(op, lambda a, b: shift(read(a), min(type_.unsigned(b), type_.width)))
    compute = _ON_INTEGERS[decoded.kind]

    def action(*operands: int) -> int:
        try:
            return compute(*map(read, operands))
        except ZeroDivisionError:
            machine.fail(f"'{op_name(op)}' divides by zero")

    return _lanewise(op, action)


@RULES.define("arith.select")
def _select(machine: Machine, op: Operation) -> Action:
    def chosen(condition: int, if_true: Any, if_false: Any) -> Any:
        return if_true if condition else if_false

    def of_tensors(*tensors: StridedArray) -> StridedArray:
        elements = list(map(chosen, *(each.data for each in tensors)))
        return dense_array(machine, op.results[0], tensors[0].shape, elements)

    if isinstance(op.operands[0].type, TensorType):
        return of_tensors
    return _lanewise(op, chosen) if isinstance(op.operands[0].type, VectorType) else chosen


@RULES.define(_ON_FLOATS)
def _float(machine: Machine, op: Operation) -> Action:
    return _lanewise(op, _ON_FLOATS[op_name(op)])


@RULES.define(WITH_NUMPY)
def _ieee(machine: Machine, op: Operation) -> Action:
    compute = WITH_NUMPY[op_name(op)]

    def action(*operands: float) -> float:
        with np.errstate(all="ignore"):
            return float(compute(*operands))

    return _lanewise(op, action)


@RULES.define("arith.cmpf")
def _cmpf(machine: Machine, op: Operation) -> Action:
    predicate = integer(op.get_attr_or_prop("predicate")) or 0

    def action(a: float, b: float) -> bool:
        if math.isnan(a) or math.isnan(b):
            return predicate > 7
        if predicate in (0, 7, 14, 15):
            return predicate in (7, 15)
        return _ORDERINGS[predicate % 7 - 1](a, b)

    return _lanewise(op, action)


@RULES.define("arith.uitofp math.ctlz")
def _unsigned(machine: Machine, op: Operation) -> Action:
    type_ = _integers(machine, op)
    if op_name(op) == "math.ctlz":
        return _lanewise(op, lambda a: type_.width - type_.unsigned(a).bit_length())
    return _lanewise(op, lambda a: float(type_.unsigned(a)))


@RULES.define("arith.bitcast")
def _bitcast(machine: Machine, op: Operation) -> Action:
    source, result = (machine.element_encoding(each) for each in (*op.operands, *op.results))
    return _lanewise(op, lambda a: result.decode(source.encode(a)))


@RULES.define("arith.constant index.constant llvm.mlir.constant")
def _constant(machine: Machine, op: Operation) -> Action:
    value, result = op.get_attr_or_prop("value"), op.results[0]
    assert value is not None
    if not hasattr(result.type, "element_type"):
        number = plain_scalar(parsed(value))
        return lambda: number
    elements, shape = constant_elements(machine, value), shape_of(result.type)
    if isinstance(result.type, VectorType):
        return lambda: np.array(elements, object).reshape(shape)
    return lambda: dense_array(machine, result, shape, elements)
