"""Edits to function signatures, and to the operands and results of calls and branches."""

from collections.abc import Collection, Mapping, Sequence

from xdsl.dialects.builtin import ArrayAttr, DenseArrayBase, DictionaryAttr, FunctionType, i32
from xdsl.ir import Attribute, BlockArgument, Operation, SSAValue
from xdsl.rewriter import InsertPoint, Rewriter

from memdialect.analysis.call_graph import Function
from memdialect.ir.attributes import argument_attributes, elements, integers
from memdialect.ir.inherent import set_inherent


def set_attribute_list(
    op: Operation, name: str, attributes: Sequence[Mapping[str, Attribute]]
) -> None:
    """Set a list such as `arg_attrs`, which MLIR leaves out when all its entries are empty."""
    set_inherent(op, name, ArrayAttr(map(DictionaryAttr, attributes)) if any(attributes) else None)


def result_types(function: Function) -> tuple[Attribute, ...]:
    signature = function.op.get_attr_or_prop("function_type")
    assert isinstance(signature, FunctionType)
    return signature.outputs.data


def update_signature(function: Function, results: Sequence[Attribute] | None = None) -> None:
    results = result_types(function) if results is None else results
    inputs = [argument.type for argument in function.arguments]
    set_inherent(function.op, "function_type", FunctionType.from_lists(inputs, results))


def _argument_attributes(function: Function) -> list[Mapping[str, Attribute]]:
    return [argument_attributes(function.op, index) for index in range(len(function.arguments))]


def insert_parameter(
    function: Function,
    type_: Attribute,
    name: str | None,
    attributes: Mapping[str, Attribute] | None = None,
    index: int | None = None,
) -> BlockArgument:
    """At the end, unless `index` says otherwise. The caller updates the calls."""
    all_attributes = _argument_attributes(function)
    index = len(all_attributes) if index is None else index
    all_attributes.insert(index, attributes or {})
    argument = function.body.blocks[0].insert_arg(type_, index, function.op.location)
    argument.name_hint = name
    set_attribute_list(function.op, "arg_attrs", all_attributes)
    update_signature(function)
    return argument


def set_parameter_attributes(
    function: Function, argument: BlockArgument, attributes: Mapping[str, Attribute]
) -> None:
    all_attributes = _argument_attributes(function)
    all_attributes[argument.index] = {**all_attributes[argument.index], **attributes}
    set_attribute_list(function.op, "arg_attrs", all_attributes)


def erase_parameter(function: Function, argument: BlockArgument) -> None:
    all_attributes = _argument_attributes(function)
    del all_attributes[argument.index]
    argument.block.erase_arg(argument)
    set_attribute_list(function.op, "arg_attrs", all_attributes)
    update_signature(function)


def append_operands(call: Operation, values: Sequence[SSAValue]) -> None:
    call.operands = (*call.operands, *values)
    if attributes := elements(call.get_attr_or_prop("arg_attrs")):
        set_inherent(
            call, "arg_attrs", ArrayAttr([*attributes, *(DictionaryAttr({}) for _ in values)])
        )


def drop_operands(op: Operation, positions: Collection[int]) -> None:
    def shrink(name: str, start: int) -> None:
        counts: list[int] = []
        for count in integers(op.get_attr_or_prop(name)):
            counts.append(sum(p not in positions for p in range(start, start + count)))
            start += count
        if counts:
            set_inherent(op, name, DenseArrayBase.from_list(i32, counts))

    cases = sum(integers(op.get_attr_or_prop("case_operand_segments")))
    shrink("case_operand_segments", len(op.operands) - cases)
    shrink("operandSegmentSizes", 0)
    op.operands = [value for position, value in enumerate(op.operands) if position not in positions]


def drop_results(op: Operation, indices: Collection[int]) -> Operation:
    """Replace `op` by one that lacks some unused results."""
    kept = [result for result in op.results if result.index not in indices]
    replacement = type(op).create(
        operands=op.operands,
        result_types=[result.type for result in kept],
        properties={name: value for name, value in op.properties.items() if name != "res_attrs"},
        attributes=dict(op.attributes),
        regions=[op.detach_region(region) for region in op.regions],
        location=op.location,
    )
    Rewriter.insert_op(replacement, InsertPoint.before(op))
    for old, new in zip(kept, replacement.results, strict=True):
        new.name_hint = old.name_hint
        old.replace_all_uses_with(new)
    Rewriter.erase_op(op)
    return replacement
