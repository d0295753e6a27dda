"""Slices that are calls: a kernel or a stream gets dense rows, and is told where they lie."""

from collections.abc import Sequence
from dataclasses import replace

from xdsl.dialects import func, memref
from xdsl.dialects.builtin import DYNAMIC_INDEX, DenseArrayBase, MemRefType, StridedLayoutAttr, i64
from xdsl.ir import Operation, SSAValue
from xdsl.rewriter import InsertPoint, Rewriter

from memdialect.analysis.dependence.structured import StructuredOp
from memdialect.diagnostics import Note, PlanError
from memdialect.dialect.attributes import SLICE_WRITES
from memdialect.ir.builder import IndexBuilder
from memdialect.ir.inherent import find_symbol
from memdialect.ir.memref import is_memref
from memdialect.ir.ops import enclosing_ops, is_function
from memdialect.shrinking.builder import IndexSum, InRange, SliceBuilder
from memdialect.shrinking.step_slices import OperandViews, StepSlice


def emit_slice_call(builder: SliceBuilder, views: OperandViews, piece: StepSlice) -> None:
    """One call of its slice function, for the iterations and the elements that there are."""
    structure, whole = piece.nest.structure, piece.step.loop_nest
    exists = [
        InRange(origin, range(1 - size, extent))
        for origin, size, extent in zip(
            piece.origins, piece.nest.extents, whole.extents, strict=True
        )
    ]
    with builder.only_where(exists):
        origins, counts = list(piece.origins), dict[int, IndexSum]()
        position: list[IndexSum] = []
        for loop in sorted(structure.sliceable):
            end = builder.at_most(origins[loop] + piece.nest.extents[loop], whole.extents[loop])
            origins[loop] = builder.at_least(origins[loop], 0)
            count, grain = end - origins[loop], whole.grains.get(loop, 1)
            position += [origins[loop] * grain, count * grain]
            if count != IndexSum(whole.extents[loop]):
                counts[loop] = count
        piece = replace(piece, origins=tuple(origins))

        operands = list(piece.step.op.operands)
        for number, forms in enumerate(whole.subscripts):
            starts, sizes = piece.starts(number), views.sizes(piece, number, counts)
            bounds = whole.stored.get(number, {})
            for axis, form in enumerate(forms):
                before, moves = IndexSum(), form and structure.sliceable & {*form.factors}
                if (stored := bounds.get(axis)) is not None:
                    first = builder.at_least(starts[axis], stored.start)
                    end = builder.at_most(starts[axis] + sizes[axis], stored.stop)
                    before = first - starts[axis]
                    sizes[axis] = builder.at_least(end - first, 0)
                    starts[axis] = builder.at_most(first, stored.stop - 1)
                    if not moves:
                        starts[axis], sizes[axis] = IndexSum(stored.start), IndexSum(len(stored))
                if moves and number in structure.padded:
                    position += [before, sizes[axis]]
            if number in piece.places:
                operands[number] = views.at(piece.places[number], starts, sizes)
            elif forms:
                starts = [at - bounds.get(a, range(0)).start for a, at in enumerate(starts)]
                operands[number] = builder.slice(operands[number], starts, sizes)
        _call(builder, structure, operands, list(map(builder.index, position)))


def _call(
    builder: IndexBuilder,
    structure: StructuredOp,
    operands: Sequence[SSAValue],
    position: Sequence[SSAValue],
) -> None:
    """Call the `slice_function` of an op on views of its operands, and declare it if need be."""
    arguments = [*(_of_any_shape(builder, operand) for operand in operands), *position]
    name = structure.behaviour.slice_function
    builder.insert(func.CallOp(name, arguments, []))
    declaration = func.FuncOp.external(name, [value.type for value in arguments], [])
    declaration.attributes[SLICE_WRITES] = DenseArrayBase.from_list(i64, list(structure.writes))
    declaration.location = structure.op.location
    _declare(declaration, structure.op)


def _of_any_shape(builder: IndexBuilder, operand: SSAValue) -> SSAValue:
    """One declaration serves every slice. Lowering passes only the address of the first element."""
    if not is_memref(type_ := operand.type):
        return operand
    rank = len(type_.shape)
    layout = StridedLayoutAttr([None] * rank, None)
    loose = MemRefType(type_.element_type, [DYNAMIC_INDEX] * rank, layout, type_.memory_space)
    return builder.result(memref.CastOp.get(operand, loose))


def _declare(declaration: func.FuncOp, user: Operation) -> None:
    caller = next(op for op in enclosing_ops(user) if is_function(op))
    name = declaration.sym_name.data
    assert caller.parent is not None
    known = find_symbol(caller.parent, name)
    if known is None:
        Rewriter.insert_op(declaration, InsertPoint.before(caller))
    elif (known.get_attr_or_prop("function_type"), known.attributes.get(SLICE_WRITES)) != (
        declaration.function_type,
        declaration.attributes[SLICE_WRITES],
    ):
        note = Note(known, "the name is taken here; mem-shrink declares a slice function itself")
        raise PlanError(user, f"@{name} cannot be the slice function of this op", [note])
