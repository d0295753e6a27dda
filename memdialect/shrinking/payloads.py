"""What the scalar body of a structured op computes."""

from collections.abc import Mapping

from xdsl.dialects import arith
from xdsl.dialects.builtin import IntegerType
from xdsl.ir import Block, Operation, SSAValue

from memdialect.analysis.dependence.structured import StructuredOp
from memdialect.ir.arith import integer_op
from memdialect.ir.memref import is_memref
from memdialect.ir.ops import constant_value, nested_ops, op_name

_COMMUTATIVE = ("add", "mul", "min", "max", "and", "or", "xor")
_FREE = ("arith.constant", "linalg.index", "linalg.yield")


def payload(structure: StructuredOp) -> Block | None:
    """The body that defines an op, with an argument for each operand."""
    op = structure.op
    if structure.is_described or structure.behaviour.build_slice or len(op.regions) != 1:
        return None
    if op.get_attr_or_prop("library_call") is not None:
        return None
    blocks = op.regions[0].blocks
    return blocks[0] if len(blocks) == 1 and len(blocks[0].args) == len(op.operands) else None


def is_understood(structure: StructuredOp) -> bool:
    """Whether what an op computes is known, and not only which elements it uses."""
    return _is_memref_copy(structure) or payload(structure) is not None


def _is_memref_copy(structure: StructuredOp) -> bool:
    return op_name(structure.op) == "memref.copy" and not structure.is_described


def _yielded(structure: StructuredOp) -> tuple[Block, SSAValue] | None:
    """The body of an op with one output, and the element that it gives."""
    body = payload(structure)
    if body is None or body.last_op is None or len(body.last_op.operands) != 1:
        return None
    return body, body.last_op.operands[0]


def operation_count(structure: StructuredOp) -> int:
    """The scalar ops of one iteration. An op without any counts as one."""
    return max(1, sum(op_name(inner) not in _FREE for inner in nested_ops(structure.op)))


def needs_offsets(structure: StructuredOp) -> bool:
    """Whether a slice of an op may compute something else if it lies elsewhere."""
    indices = (op_name(inner) == "linalg.index" for inner in nested_ops(structure.op))
    return not is_understood(structure) or any(indices)


def ignores_operand(structure: StructuredOp, position: int) -> bool:
    """Whether the contents of an operand make no difference to what an op writes."""
    if _is_memref_copy(structure):
        return position == 1
    return (body := payload(structure)) is not None and body.args[position].first_use is None


def is_copy(structure: StructuredOp) -> bool:
    """Whether all that an op does is to assign elements of its first operand to its second."""
    found, operands = _yielded(structure), structure.op.operands
    if found is None or len(operands) != 2 or not is_memref(operands[0].type):
        return _is_memref_copy(structure)
    body, result = found
    return len(body.ops) == 1 and result is body.args[0]


def fill_value(structure: StructuredOp) -> SSAValue | None:
    """The scalar, defined outside it, that an op gives to every element, if it does no more."""
    found = _yielded(structure)
    if found is None or len(found[0].ops) != 1:
        return None
    body, result = found
    if result not in body.args:
        return result
    operand = structure.op.operands[body.args.index(result)]
    return None if is_memref(operand.type) else operand


def reduces_in_any_order(structure: StructuredOp) -> bool:
    """Whether it only folds a term into its output, with an exact and commutative operator."""
    if (found := _yielded(structure)) is None:
        return False
    body, result = found
    total, combiner = body.args[-1], result.owner
    decoded = integer_op(combiner)
    if decoded is None or decoded.kind not in _COMMUTATIVE or not isinstance(combiner, Operation):
        return False
    # With `nsw`, a partial sum that overflows in another order would be poison.
    flags = combiner.get_attr_or_prop("overflowFlags")
    wraps = flags is None or (isinstance(flags, arith.IntegerOverflowAttr) and not flags.data)
    return wraps and total in decoded.operands and total.has_one_use() and result.has_one_use()


def is_neutral(structure: StructuredOp, position: int, element: SSAValue) -> bool:
    """
    Whether an iteration that reads `element` from an operand leaves the output as it is.

    So it is for the zero point of a quantized product. Never for floats: `0 * inf` is no zero.
    """
    if (found := _yielded(structure)) is None:
        return False
    body, result = found
    if any(integer_op(inner) is None for inner in body.ops if op_name(inner) not in _FREE):
        return False
    known = dict(zip(body.args, map(constant_value, structure.op.operands), strict=True))
    numbers: dict[SSAValue, int | None] = {**known, body.args[position]: constant_value(element)}
    for inner in body.ops:
        if inner.results:
            numbers[inner.results[0]] = _evaluate(inner, numbers)

    total, last = body.args[-1], integer_op(result.owner)
    type_ = total.type
    if last is None or total not in last.operands or not isinstance(type_, IntegerType):
        return False
    width = type_.bitwidth
    least = 0 if last.is_unsigned else -(1 << width - 1)
    identity = {"add": 0, "max": least, "min": least + (1 << width) - 1}.get(last.kind)
    terms = [_number(value, numbers) for value in last.operands if value is not total]
    if identity is None or len(terms) != 1 or terms[0] is None:
        return False
    return (terms[0] - identity) % (1 << width) == 0


def _number(value: SSAValue, numbers: Mapping[SSAValue, int | None]) -> int | None:
    return constant_value(value) if numbers.get(value) is None else numbers[value]


def _evaluate(op: Operation, numbers: Mapping[SSAValue, int | None]) -> int | None:
    """A number with the bits of the result of `op`, if those of its operands decide them."""
    decoded = integer_op(op)
    if decoded is None or not isinstance(type_ := op.operands[0].type, IntegerType):
        return None
    least = 0 if decoded.is_unsigned else -(1 << type_.bitwidth - 1)
    operands = [
        None if n is None else (n - least) % (1 << type_.bitwidth) + least
        for n in (_number(value, numbers) for value in decoded.operands)
    ]
    match decoded.kind, operands:
        case "cast", [number]:
            return number
        case "mul", _ if 0 in operands:
            return 0
        case "add", [int(left), int(right)]:
            return left + right
        case "sub", [int(left), int(right)]:
            return left - right
        case _:
            return None
