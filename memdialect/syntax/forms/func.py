"""The builtin, func and cf dialects."""

from collections.abc import Sequence
from dataclasses import replace
from typing import cast

from xdsl.dialects.builtin import (
    ArrayAttr,
    DenseIntOrFPElementsAttr,
    DictionaryAttr,
    FunctionType,
    i32,
)
from xdsl.ir import Attribute, Block, Operation, Region, SSAValue
from xdsl.parser import Parser

from memdialect.ir.attributes import elements, integers
from memdialect.syntax.forms.form import Form, check_block, each, other_attributes, yield_form
from memdialect.syntax.forms.properties import (
    ANY,
    FLAG,
    STRING,
    SYMBOL,
    SYMBOL_NAME,
    Property,
    array_of,
    instance_of,
    integer_array,
    integer_list,
    string_of,
)
from memdialect.syntax.forms.signature import Match, demand, demand_types
from memdialect.syntax.reader import Parts, Reader
from memdialect.syntax.writer import Writer

VISIBILITY = Property(
    lambda value: STRING.accepts(value) and string_of(value) in ("public", "private", "nested"),
    is_required=False,
)
DICTIONARIES = array_of(instance_of(DictionaryAttr)).optional
FUNCTION = {
    "function_type": instance_of(FunctionType),
    "arg_attrs": DICTIONARIES,
    "res_attrs": DICTIONARIES,
}


def read_parameters(
    reader: Reader, attributes: dict[str, Attribute], key: str, *, variadic: bool = False
) -> tuple[list[Parser.Argument], list[Attribute], bool]:
    """
    `(%a: A {x}, ...)` or `(A {x}, ...)`, and whether it ends in an ellipsis, which `variadic`
    allows. The dictionaries go to `attributes[key]`.
    """
    arguments: list[Parser.Argument] = []
    types: list[Attribute] = []
    dictionaries: list[DictionaryAttr] = []

    def parameter() -> None:
        if variadic and reader.accept("..."):
            demand(reader.at(")"), "expected ')' after '...'")
            return
        name = reader.new_name() if reader.at_value() else None
        if name:
            reader.require(":")
        types.append(reader.parse_type())
        dictionaries.append(DictionaryAttr(reader.attribute_dictionary()))
        location = reader.parse_optional_location()
        if name:
            arguments.append(reader.Argument(name, types[-1], location))

    count = len(reader.bracketed("(", parameter, ")"))
    if any(dictionary.data for dictionary in dictionaries):
        attributes[key] = ArrayAttr(dictionaries)
    return arguments, types, count > len(types)


def read_results(reader: Reader, attributes: dict[str, Attribute]) -> list[Attribute]:
    """`A` or `(A {x}, ...)`."""
    if reader.at("("):
        return read_parameters(reader, attributes, "res_attrs")[1]
    return [reader.parse_type()]


def read_header(reader: Reader, attributes: dict[str, Attribute]) -> list[Parser.Argument]:
    """`@name(...) -> ...`, into `attributes`."""
    attributes["sym_name"] = reader.parse_symbol_name()
    arguments, inputs, _ = read_parameters(reader, attributes, "arg_attrs")
    outputs = read_results(reader, attributes) if reader.accept("->") else []
    attributes["function_type"] = FunctionType.from_lists(inputs, outputs)
    return arguments


def dictionary_texts(out: Writer, op: Operation, key: str, count: int) -> list[str]:
    if key not in op.properties:
        return [""] * count
    texts = [out.dictionary(cast(DictionaryAttr, d).data) for d in elements(op.properties[key])]
    demand(any(texts) and len(texts) == count, f"cannot show '{key}'")
    return texts


def types_text(out: Writer, op: Operation, key: str, types: Sequence[Attribute]) -> str:
    """`A {x}, ...`, with the dictionaries of the property `key`."""
    extras = dictionary_texts(out, op, key, len(types))
    return ", ".join(out.text(kind) + extra for kind, extra in zip(types, extras, strict=True))


def parameters_text(out: Writer, op: Operation, inputs: Sequence[Attribute]) -> str:
    """The parameters of a function, with their names if it has a body."""
    if (block := op.regions[0].first_block) is None:
        return types_text(out, op, "arg_attrs", inputs)
    extras = dictionary_texts(out, op, "arg_attrs", len(inputs))
    return ", ".join(map(out.argument, block.args, extras))


def header_text(out: Writer, op: Operation) -> str:
    kind = function_type(op)
    name = string_of(op.properties.get("sym_name") or op.attributes["sym_name"])
    text = f" {out.symbol(name)}({parameters_text(out, op, kind.inputs.data)})"
    has_results = kind.outputs.data or "res_attrs" in op.properties
    return f"{text} -> {results_text(out, op, kind.outputs.data)}" if has_results else text


def results_text(out: Writer, op: Operation, outputs: Sequence[Attribute]) -> str:
    if "res_attrs" not in op.properties:
        return out.result_types(outputs)
    return f"({types_text(out, op, 'res_attrs', outputs)})"


def function_type(op: Operation) -> FunctionType:
    return cast(FunctionType, op.properties["function_type"])


def check_return(match: Match) -> None:
    function = cast(Operation, match.op.parent_op())
    demand_types(match["values"], function_type(function).outputs.data, "its operands")


def _read_func(reader: Reader) -> Parts:
    visibility = reader.parse_optional_visibility_keyword()
    attributes: dict[str, Attribute] = {"sym_visibility": visibility} if visibility else {}
    arguments = read_header(reader, attributes)
    attributes |= reader.keyword_dictionary()
    body = reader.parse_optional_region(arguments or None)
    demand(body is None or body.first_block, "the body of a function cannot be empty")
    return Parts(attributes=attributes, regions=[body or Region()])


def _write_func(out: Writer, match: Match) -> None:
    op = match.op
    if visibility := op.properties.get("sym_visibility"):
        out.write(f" {string_of(visibility)}")
    others = other_attributes(op, "sym_name", "sym_visibility", *FUNCTION)
    out.write(header_text(out, op) + out.dictionary(others, " attributes "))
    if op.regions[0].first_block:
        out.region(op.regions[0])


def _check_func(match: Match) -> None:
    op = match.op
    kind = function_type(op)
    if op.regions[0].first_block:
        check_block(op.regions[0], kind.inputs.data, None)
    for key, types in (("arg_attrs", kind.inputs), ("res_attrs", kind.outputs)):
        if key in op.properties:
            demand(
                len(elements(op.properties[key])) == len(types), f"has '{key}' of a wrong length"
            )


def _check_branches(op: Operation, arguments: Sequence[Sequence[SSAValue]]) -> None:
    demand(len(arguments) == len(op.successors), "has the wrong number of successors")
    for block, values in zip(op.successors, arguments, strict=True):
        demand_types(values, block.arg_types, "the values passed to a block")


_Destination = tuple[Block, list[SSAValue]]


def read_destination(reader: Reader) -> _Destination:
    return reader.parse_successor(), reader.typed_values() if reader.at("(") else []


def read_case(reader: Reader) -> tuple[int, _Destination]:
    value = reader.parse_integer()
    reader.require(":")
    return value, read_destination(reader)


def _read_switch(reader: Reader) -> Parts:
    flag = reader.typed_value()
    reader.require(",", "[", "default", ":")
    default = read_destination(reader)
    cases = reader.separated(lambda: read_case(reader)) if reader.accept(",") else []
    reader.require("]")
    return switch_parts(reader, flag, default, cases)


def switch_parts(
    reader: Reader, flag: SSAValue, default: _Destination, cases: Sequence[tuple[int, _Destination]]
) -> Parts:
    """A switch whose dictionary comes next."""
    attributes = reader.attribute_dictionary()
    destinations = [default, *(destination for _, destination in cases)]
    passed, *others = (values for _, values in destinations)
    attributes["case_operand_segments"] = integer_array([len(values) for values in others], i32)
    if cases:
        attributes["case_values"] = reader.attribute_from(
            f"dense<{[value for value, _ in cases]}> : vector<{len(cases)}x{flag.type}>"
        )
    operands = [[flag], passed, [value for values in others for value in values]]
    return Parts(operands, (), attributes, (), [block for block, _ in destinations])


def _switch_arguments(match: Match) -> list[Sequence[SSAValue]]:
    sizes = integers(match.op.properties["case_operand_segments"])
    demand(sum(sizes) == len(match["cases"]) and min(sizes, default=0) >= 0, "has wrong segments")
    values = iter(match["cases"])
    return [match["default"], *([next(values) for _ in range(size)] for size in sizes)]


def switch_destinations(out: Writer, match: Match) -> list[tuple[str, str]]:
    """The text of each label, `default` first, and of where it leads."""
    op, kind = match.op, out.text(match.types["T"])
    labels = ["default"]
    if cases := op.properties.get("case_values"):
        demand(isinstance(cases, DenseIntOrFPElementsAttr), "has cases that are not decoded")
        labels += map(str, integers(cases))
        demand(out.text(cases).endswith(f"vector<{len(labels) - 1}x{kind}>"), "has other types")
    return [
        (label, out.label(block) + (out.typed_values(values) if values else ""))
        for label, block, values in zip(
            labels, op.successors, _switch_arguments(match), strict=True
        )
    ]


def write_cases(out: Writer, cases: Sequence[tuple[str, str]]) -> None:
    out.write("[")
    for index, (label, destination) in enumerate(cases):
        out.write("," if index else "")
        out.new_line(1)
        out.write(f"{label}: {destination}")
    out.new_line()
    out.write("]")


def _write_switch(out: Writer, match: Match) -> None:
    out.write(f" {out.values(match['flag'])} : {out.text(match.types['T'])}, ")
    write_cases(out, switch_destinations(out, match))
    out.write(out.dictionary(match.op.attributes))


def _inputs(function: FunctionType) -> list[Attribute]:
    return list(function.inputs)


def _outputs(function: FunctionType) -> list[Attribute]:
    return list(function.outputs)


_CALL = {"arg_attrs": DICTIONARIES, "res_attrs": DICTIONARIES}

BRANCH = Form(
    "cf.br",
    "values:Ts*",
    " ^{(%values : !Ts)}#",
    check=lambda match: _check_branches(match.op, [match["values"]]),
    successors=1,
    terminator=True,
)
CONDITIONAL_BRANCH = Form(
    "cf.cond_br",
    "condition:i1 true:Ts* false:Rs*",
    " %condition{ weights($branch_weights)}, ^{(%true : !Ts)}, ^{(%false : !Rs)}#",
    {"branch_weights": integer_list(i32).optional},
    lambda match: _check_branches(match.op, [match["true"], match["false"]]),
    successors=2,
    terminator=True,
)
SWITCH = Form(
    "cf.switch",
    "flag:T default:Ts* cases:Rs*",
    (_read_switch, _write_switch),
    {"case_values": ANY.optional, "case_operand_segments": integer_list(i32)},
    lambda match: _check_branches(match.op, _switch_arguments(match)),
    successors=None,
    terminator=True,
)

FORMS = each(
    Form(
        "builtin.module",
        "",
        "{ $sym_name}#attributes&",
        {"sym_name": SYMBOL_NAME.optional, "sym_visibility": VISIBILITY},
        lambda match: check_block(match.op.regions[0], (), None),
        regions=1,
        ends_in="",
        isolated=True,
    ),
    Form("builtin.unrealized_conversion_cast", "in:Ts* -> Rs*", "{ %in : !Ts} to !Rs#"),
    Form(
        "func.func",
        "",
        (_read_func, _write_func),
        {"sym_name": STRING, "sym_visibility": VISIBILITY, "no_inline": FLAG, **FUNCTION},
        _check_func,
        regions=1,
        isolated=True,
    ),
    Form(
        "func.call",
        "arguments:Ts* -> Rs*",
        " $callee(%arguments)# : !fn",
        {"callee": SYMBOL, "no_inline": FLAG, **_CALL},
    ),
    Form(
        "func.call_indirect",
        "callee:G arguments:inputs(G)* -> outputs(G)*",
        " %callee(%arguments)# : !G",
        _CALL,
        functions={"inputs": _inputs, "outputs": _outputs},
    ),
    Form("func.constant", "-> G", "# $value : !G", {"value": SYMBOL}, pure=True),
    replace(yield_form("func.return", "func.func"), check=check_return),
    Form("cf.assert", "condition:i1", " %condition, $msg#", {"msg": STRING}),
    BRANCH,
    CONDITIONAL_BRANCH,
    SWITCH,
)
