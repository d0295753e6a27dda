"""The regions that the custom forms of named linalg ops leave out."""

from dataclasses import dataclass
from functools import cache
from typing import TypeAlias, cast

from xdsl.dialects.builtin import AnyFloat, ComplexType, IntegerType, f64, i1, i32, i64
from xdsl.ir import Attribute, Block, Region, SSAValue
from xdsl.utils.exceptions import VerifyException

from memdialect.syntax.forms import form_of
from memdialect.syntax.forms.form import Form
from memdialect.syntax.forms.signature import INDEX
from memdialect.syntax.reader import Parts, Reader
from memdialect.syntax.writer import Writer


@dataclass(frozen=True)
class BodyStep:
    """One op of a body. Its operands index the region's arguments followed by the earlier steps."""

    name: str
    operands: tuple[int, ...]
    type: Attribute
    properties: tuple[tuple[str, str], ...] = ()


Formula: TypeAlias = "int | BodyStep | tuple[str | Formula, ...]"
"""The position of an argument, an op without operands, or a function and its arguments."""

_OUTPUT = -1
_MATH = {"abs": "absf"} | {f: f for f in "exp log ceil floor round sqrt rsqrt tanh erf".split()}
_BINARY = {
    # For floats, integers, i1 and complex numbers.
    "add": ("arith.addf", "arith.addi", "arith.ori", "complex.add"),
    "sub": ("arith.subf", "arith.subi", "", "complex.sub"),
    "mul": ("arith.mulf", "arith.muli", "arith.andi", "complex.mul"),
    "div": ("arith.divf", "arith.divsi", "", "complex.div"),
    "div_unsigned": ("", "arith.divui", "", ""),
    "max": ("arith.maximumf", "arith.maxsi", "arith.maxsi", ""),
    "min": ("arith.minimumf", "arith.minsi", "arith.minsi", ""),
    "max_unsigned": ("arith.maximumf", "arith.maxui", "arith.maxui", ""),
    "min_unsigned": ("arith.minimumf", "arith.minui", "arith.minui", ""),
    "powf": ("math.powf", "", "", ""),
}


def _constant(text: str, kind: Attribute) -> BodyStep:
    return BodyStep("arith.constant", (), kind, (("value", f"{text} : {kind}"),))


def _random() -> Formula:
    """Two rounds of a linear congruential generator, scaled to the range of the first inputs."""
    state: Formula = 2
    for dim in (0, 1):
        index = BodyStep("linalg.index", (), INDEX, (("dim", f"{dim} : i64"),))
        seeded = ("add", ("to_i32", index), state)
        scaled = ("mul", seeded, ("to_i32", _constant("1103515245", i64)))
        state = ("add", scaled, ("to_i32", _constant("12345", i64)))
    offset = ("add", ("to_f64", _constant("2147483647", i64)), ("to_f64", state))
    scale = ("mul", ("sub", 1, 0), _constant("2.3283063999999999e-10", f64))
    return ("cast", ("add", ("mul", offset, scale), 0))


def _formula(name: str, inputs: int) -> Formula:
    if name.startswith("pool_"):
        return (name.removeprefix("pool_").replace("sum", "add"), _OUTPUT, ("cast", 0))
    left, right = ("sub", ("cast", 0), ("cast", 2)), ("sub", ("cast", 1), ("cast", 3))
    formulas: dict[str, Formula] = {
        "fill": 0,
        "copy": ("cast", 0),
        "square": ("mul", 0, 0),
        "product": ("add", _OUTPUT, ("mul", ("cast", 0), ("cast", 1))),
        "quantized_product": ("add", _OUTPUT, ("mul", left, right)),
        "random": _random(),
    }
    return formulas.get(name, (name.removesuffix("_signed"), *range(inputs)))


def _arity(name: str) -> int:
    """How many inputs the formula `name` takes."""
    if name in ("random", "select"):
        return 3
    if name == "quantized_product":
        return 4
    is_binary = name.removesuffix("_signed") in _BINARY or name.startswith(("pool_", "product"))
    return 2 if is_binary else 1


@dataclass(frozen=True)
class ImpliedBody:
    """The scalar region of a named linalg op, to build when parsing and to match when printing."""

    arguments: tuple[Attribute, ...]
    steps: tuple[BodyStep, ...]
    result: int

    def build(self, reader: Reader) -> Region:
        block = Block(arg_types=self.arguments)
        values: list[SSAValue] = list(block.args)
        for step in self.steps:
            properties = {key: reader.attribute_from(text) for key, text in step.properties}
            parts = Parts([[values[i] for i in step.operands]], [step.type], properties)
            block.add_op(op := reader.implied(step.name, parts))
            values.append(op.results[0])
        block.add_op(reader.implied("linalg.yield", Parts([[values[self.result]]])))
        return Region(block)

    def matches(self, out: Writer, block: Block) -> bool:
        *ops, last = block.ops
        values: list[SSAValue] = list(block.args)
        if len(ops) != len(self.steps) or block.arg_types != self.arguments:
            return False
        for op, step in zip(ops, self.steps, strict=True):
            defaults = cast(Form, form_of(step.name)).defaults
            written = {key: out.text(value) for key, value in op.properties.items()}
            if (
                (op.name, op.result_types) != (step.name, (step.type,))
                or list(op.operands) != [values[i] for i in step.operands]
                or defaults | written != defaults | dict(step.properties)
                or op.attributes
            ):
                return False
            values.append(op.results[0])
        return list(last.operands) == [values[self.result]] and not last.attributes


@cache
def body_of(name: str, arguments: tuple[Attribute, ...], unsigned: bool) -> ImpliedBody:
    if len(arguments) != _arity(name) + 1:
        raise VerifyException(f"needs {_arity(name)} inputs and one output")
    types = list(arguments)
    steps: list[BodyStep] = []
    sign = "u" if unsigned or (name.startswith("pool_") and name.endswith("unsigned")) else "s"

    def emit(step: BodyStep) -> int:
        steps.append(step)
        types.append(step.type)
        return len(types) - 1

    def evaluate(formula: Formula) -> int:
        if isinstance(formula, int):
            return formula % len(arguments)
        if isinstance(formula, BodyStep):
            return emit(formula)
        function = cast(str, formula[0])
        operands = tuple(evaluate(cast("Formula", each)) for each in formula[1:])
        kind = types[operands[-1]]
        if target := {"cast": arguments[-1], "to_i32": i32, "to_f64": f64}.get(function):
            if kind == target:
                return operands[0]
            return emit(BodyStep(_conversion(kind, target, sign), operands, target))
        if function == "reciprocal":
            function, operands = "div", (emit(_constant("1.000000e+00", kind)), *operands)
        return emit(BodyStep(_scalar_op(function, kind), operands, kind))

    result = evaluate(_formula(name, len(arguments) - 1))
    return ImpliedBody(arguments, tuple(steps), result)


def _scalar_op(function: str, kind: Attribute) -> str:
    if function in ("select", "negf"):
        return f"arith.{function}"
    if function in _MATH:
        return f"math.{_MATH[function]}"
    floats, integers, booleans, complexes = _BINARY.get(function, ("",) * 4)
    name = floats if isinstance(kind, AnyFloat) else booleans if kind == i1 else integers
    if not (name := complexes if isinstance(kind, ComplexType) else name):
        raise VerifyException(f"'{function}' is not defined on {kind}")
    return name


def _conversion(source: Attribute, target: Attribute, sign: str) -> str:
    widens = getattr(source, "bitwidth", 0) < getattr(target, "bitwidth", 0)
    if isinstance(target, IntegerType):
        if isinstance(source, AnyFloat):
            return f"arith.fpto{sign}i"
        if source == INDEX:
            return "arith.index_cast"
        if isinstance(source, IntegerType):
            return f"arith.ext{sign}i" if widens else "arith.trunci"
    elif isinstance(target, AnyFloat):
        if isinstance(source, IntegerType):
            return f"arith.{sign}itofp"
        if isinstance(source, AnyFloat):
            return "arith.extf" if widens else "arith.truncf"
    raise VerifyException(
        f"cannot convert {source} to {target}; print the input with --mlir-print-op-generic"
    )
