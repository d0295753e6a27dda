"""Variants for the tensor and activation engines of a NeuronCore, which work on whole tiles."""

from xdsl.dialects import arith
from xdsl.dialects.builtin import AnyFloat, IntegerType
from xdsl.dialects.linalg.ops import IndexOp
from xdsl.ir import Attribute, Operation, SSAValue
from xdsl.ir.affine import AffineMap

from memdialect.dialect import space_name
from memdialect.dispatch.builder import CodeBuilder
from memdialect.dispatch.context import DispatchContext
from memdialect.dispatch.decline import Decline
from memdialect.dispatch.registry import Registry
from memdialect.dispatch.variants.conditions import ON_HOST, SLICEABLE, register_fallback
from memdialect.dispatch.variants.staging import swaps_two_dimensions
from memdialect.ir.linalg import loop_structure
from memdialect.ir.memref import is_memref, memref_type
from memdialect.ir.ops import defining_name, op_name
from memdialect.ir.values import owning_op

_SBUF, _PSUM = "trn.sbuf", "trn.psum"
_BIAS_COLUMNS = 512
_ELEMENTWISE = ("linalg.add", "linalg.generic")


def _is_tile(value: SSAValue, *spaces: str) -> bool:
    type_ = value.type
    return is_memref(type_) and len(type_.shape) == 2 and space_name(type_.memory_space) in spaces


def _bits(element: Attribute) -> int:
    return element.bitwidth if isinstance(element, IntegerType | AnyFloat) else 0


def _partitions(context: DispatchContext, rows: int) -> int:
    """The number of partitions that SBUF and PSUM both have. Declines if `rows` is more."""
    pools = [*context.pools(_SBUF), *context.pools(_PSUM)]
    count = min((pool.partitions for pool in pools if pool.partitions), default=0)
    if rows > count:
        raise Decline(f"{rows} rows do not fit {count} partitions")
    return count


def _fill_identity(builder: CodeBuilder, whole: SSAValue) -> None:
    element = memref_type(whole).element_type
    zero, one = builder.scalar(0, element), builder.scalar(1, element)

    def entry(_: SSAValue) -> SSAValue:
        row, column = (builder.insert(IndexOp(dimension)).result for dimension in (0, 1))
        is_diagonal = builder.insert(arith.CmpiOp(row, column, "eq"))
        return builder.insert(arith.SelectOp(is_diagonal, one, zero)).result

    builder.generic([whole], [(0, 1)], entry)


def _transpose(op: Operation, context: DispatchContext) -> None:
    builder, (source, output) = context.builder, op.operands
    (rows, columns), element = memref_type(source).get_shape(), memref_type(source).element_type
    if _bits(element) < 8:
        raise Decline(f"the tensor engine does not multiply {element}")
    width = min(columns, _partitions(context, rows))
    identity = context.constant("identity", (rows, rows), element, _SBUF, initialize=_fill_identity)
    sums = None
    if not _is_tile(output, _PSUM):
        sums = context.scratch("accumulator", (width, rows), element, _PSUM)
    zero = builder.scalar(0, element)

    def pick(entry: SSAValue, weight: SSAValue, total: SSAValue) -> SSAValue:
        # A product would turn each infinity of the row into NaN, and -0.0 into 0.0.
        is_picked = builder.insert(arith.CmpfOp(weight, zero, "one"))
        return builder.insert(arith.SelectOp(is_picked, entry, total)).result

    transposed = [(2, 0), (2, 1), (0, 1)]
    for offset, length in builder.tiles(columns, width):
        target = builder.subview(output, [offset, 0], [length, rows])
        product = target if sums is None else builder.subview(sums, [0, 0], [length, rows])
        operands = [builder.subview(source, [0, offset], [rows, length]), identity, product]
        builder.fill(zero, product)
        if isinstance(element, IntegerType):
            builder.matmul(operands, transposed)
        else:
            builder.generic(operands, transposed, pick)
        if sums is not None:
            builder.copy(product, target)


def _constant_of(op: Operation, value: SSAValue) -> Attribute | None:
    """What a value in the payload always is, if it is a constant or an operand that is one."""
    payload = op.regions[0].block
    if value.owner is payload:
        value = op.operands[payload.args.index(value)]
    if defining_name(value) == "arith.constant" and isinstance(value.type, IntegerType | AnyFloat):
        return owning_op(value).get_attr_or_prop("value")
    return None


def _bias(op: Operation) -> tuple[Operation, int, Attribute] | None:
    """The first addition of a constant in the payload, which operand that is, and its value."""
    for inner in op.regions[0].block.ops:
        if op_name(inner) in ("arith.addf", "arith.addi"):
            for position, operand in enumerate(inner.operands):
                if (value := _constant_of(op, operand)) is not None:
                    return inner, position, value
    return None


def _is_elementwise_on_tiles(op: Operation, context: DispatchContext) -> bool:
    structure, payload = loop_structure(op), op.regions[0].block
    if structure is None or payload.last_op is None or len(payload.last_op.operands) != 1:
        return False
    is_simple = all(
        op_name(inner).startswith(("arith.", "math.")) or inner is payload.last_op
        for inner in payload.ops
    )
    return is_simple and all(
        (_is_tile(operand, _SBUF, _PSUM) and indexing == AffineMap.identity(2))
        or isinstance(operand.type, IntegerType | AnyFloat)
        for operand, indexing in zip(op.operands, structure[0], strict=True)
    )


def _is_safe_in_place(op: Operation, context: DispatchContext) -> bool:
    """Whether each input is the output itself, and so read where written, or is apart from it."""
    inputs, outputs = op.operands[:-1], op.operands[-1:]
    return all(a is b or not context.may_overlap(a, b) for a in inputs for b in outputs)


def _add_bias_tile(op: Operation, context: DispatchContext) -> None:
    builder, found = context.builder, _bias(op)
    assert found is not None
    addition, position, value = found
    element = addition.results[0].type
    rows, columns = memref_type(op.operands[-1]).get_shape()
    _partitions(context, rows)
    width = min(columns, _BIAS_COLUMNS)

    def fill(builder: CodeBuilder, whole: SSAValue) -> None:
        constant = arith.ConstantOp.create(result_types=[element], properties={"value": value})
        builder.fill(builder.insert(constant).result, whole)

    # By its text, since 0.0 and -0.0 are equal as numbers.
    tile = context.constant("bias", (rows, width), element, _SBUF, initialize=fill, key=str(value))

    def payload(bias: SSAValue, *arguments: SSAValue) -> SSAValue:
        block = op.regions[0].block
        values = dict[SSAValue, SSAValue](zip(block.args, arguments, strict=True))
        *steps, end = block.ops
        for step in steps:
            copy = builder.insert(step.clone(values))
            if step is addition:
                copy.operands[position] = bias
        return values.get(end.operands[0], end.operands[0])

    for offset, length in builder.tiles(columns, width):
        operands = [builder.subview(tile, [0, 0], [rows, length])]
        operands += [
            builder.subview(each, [0, offset], [rows, length]) if is_memref(each.type) else each
            for each in op.operands
        ]
        subscripts = [(0, 1) if is_memref(each.type) else () for each in operands]
        builder.generic(operands, subscripts, payload)


def register(registry: Registry) -> None:
    registry.variant(
        "linalg.transpose",
        "identity-matmul",
        target="trainium",
        priority=10,
        predicates={
            **SLICEABLE,
            **ON_HOST,
            "two dimensions, swapped": swaps_two_dimensions,
            "a source in SBUF": lambda op, _: _is_tile(op.operands[0], _SBUF),
        },
    )(_transpose)
    registry.variant(
        _ELEMENTWISE,
        "bias-tile",
        target="trainium",
        priority=10,
        predicates={
            **SLICEABLE,
            **ON_HOST,
            "an output that overlaps no input": _is_safe_in_place,
            "elementwise arithmetic on tiles in SBUF or PSUM": _is_elementwise_on_tiles,
            "the addition of a constant": lambda op, _: _bias(op) is not None,
        },
    )(_add_bias_tile)
    register_fallback(registry, ("linalg.transpose", *_ELEMENTWISE), "trainium")
