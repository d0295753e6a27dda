"""The loop nest that an op stands for, whether it is a linalg op, a copy or described by a host."""

from collections.abc import Sequence
from dataclasses import replace
from typing import NamedTuple, cast

from xdsl.dialects import arith
from xdsl.dialects.builtin import DYNAMIC_INDEX
from xdsl.ir import Operation
from xdsl.ir.affine import AffineDimExpr, AffineExpr, AffineMap, AffineSymExpr
from xdsl.rewriter import InsertPoint, Rewriter

from memdialect.analysis.dependence.indexing import operand_maps
from memdialect.analysis.externals import DIRECT_CALLS
from memdialect.analysis.program import Program
from memdialect.diagnostics import PlanError
from memdialect.ir.affine import LinearForm, fold_affine
from memdialect.ir.attributes import shape_of
from memdialect.ir.linalg import assigning_op, index_ops, loop_structure
from memdialect.ir.memref import is_memref
from memdialect.ir.ops import op_name
from memdialect.targets.behaviour import ELEMENTWISE, Behaviour, OpSlice, SliceRule, pick

_WITH_WRITTEN_BODY = ("linalg.generic", "linalg.map", "linalg.reduce")
"""The body of any other op follows from its name, so a slice's offset cannot be added in it."""


class StructuredOp(NamedTuple):
    """
    An op as a perfect loop nest. At each point of its loops it reads one element of each operand
    in `reads`, and then writes one of each in `writes`.
    """

    op: Operation
    behaviour: Behaviour
    """For a call, that of its callee."""
    maps: tuple[AffineMap, ...]
    """From the loops to the subscripts of each operand. A symbol may be any index."""
    reductions: frozenset[int]
    is_described: bool = False
    """Its maps come from its `behaviour`, which promises no order of the points."""

    @property
    def reads(self) -> tuple[int, ...]:
        return pick(tuple(range(len(self.maps))), self.behaviour.reads)

    @property
    def writes(self) -> tuple[int, ...]:
        return _written(self.behaviour, len(self.maps))

    @property
    def scratch(self) -> tuple[int, ...]:
        return pick(tuple(range(len(self.maps))), self.behaviour.scratch)

    @property
    def padded(self) -> tuple[int, ...]:
        return tuple(sorted(set(pick(tuple(range(len(self.maps))), self.behaviour.padded))))

    @property
    def bounds(self) -> dict[int, int]:
        """The trip counts that the op states. Other loops run over a whole axis of an operand."""
        return {loop: n for loop, n in enumerate(self.behaviour.bounds) if n is not None}

    @property
    def extents(self) -> tuple[int | None, ...]:
        """The trip count of each loop, if it is a constant."""
        known = self.bounds
        for operand, indexing in zip(self.op.operands, self.maps, strict=True):
            for subscript, extent in zip(indexing.results, shape_of(operand.type), strict=False):
                if isinstance(subscript, AffineDimExpr) and extent != DYNAMIC_INDEX:
                    known.setdefault(subscript.position, extent)
        return tuple(map(known.get, range(self.maps[0].num_dims)))

    @property
    def initializes(self) -> bool:
        """Whether it starts a reduction by itself, and so may write before it has read anything."""
        results = {*self.writes} - {*self.scratch}
        return self.is_described and bool(self.reductions) and not results <= {*self.reads}

    @property
    def sliceable(self) -> frozenset[int]:
        """The loops that `build_slice` can cut, so that the slices, run in order, do the same."""
        op, loops = self.op, tuple(range(self.maps[0].num_dims))
        if op.results:
            return frozenset()
        if self.is_described:
            if op_name(op) in DIRECT_CALLS and not self.behaviour.slice_function:
                return frozenset()
            declared = frozenset(pick(loops, self.behaviour.sliceable))
            return declared - self.reductions if self.initializes else declared
        fixed = () if op_name(op) in _WITH_WRITTEN_BODY else index_ops(op).values()
        return frozenset(loops).difference(fixed)

    def build_slice(self, part: OpSlice) -> Sequence[Operation]:
        """New ops, in no block yet, that run only `part` of the loops. `op` stays as it is."""
        default: SliceRule = _clone_onto if self.is_described else _slice_of_upstream_op
        built = (self.behaviour.build_slice or default)(self.op, part)
        ops = [built] if isinstance(built, Operation) else list(built)
        for each in ops:
            each.location = self.op.location
        return ops


def structured_op(program: Program, op: Operation) -> StructuredOp | None:
    """`op` as a loop nest, if its indexing maps are known and fit its operands."""
    behaviour = _behaviour(program, op)
    if behaviour.indexing_maps is not None:
        described = _described(op, behaviour)
        return described if isinstance(described, StructuredOp) else None
    if not (maps := operand_maps(op)):
        return None
    _, kinds = loop_structure(op) or (maps, ())
    reductions = frozenset(loop for loop, kind in enumerate(kinds) if kind != "parallel")
    return StructuredOp(op, behaviour, tuple(maps), reductions)


def why_maps_are_unused(program: Program, op: Operation) -> str | None:
    """What is wrong with the indexing maps that describe `op`, if it has any."""
    behaviour = _behaviour(program, op)
    described = None if behaviour.indexing_maps is None else _described(op, behaviour)
    return described if isinstance(described, str) else None


def _behaviour(program: Program, op: Operation) -> Behaviour:
    """A linalg op keeps its effects, and the function that it names says how that is sliced."""
    own, library = program.externals.behaviour_of(op), program.externals.library_function(op)
    if library is None or not (maps := operand_maps(op)):
        return own
    if isinstance(library.sliceable, tuple) and library.indexing_maps is None:
        if any(not -maps[0].num_dims <= loop < maps[0].num_dims for loop in library.sliceable):
            raise PlanError(op, "`sliceable` of its library call names a loop that it lacks")
    return replace(
        own,
        indexing_maps=library.indexing_maps or tuple(maps),
        bounds=library.bounds,
        sliceable=library.sliceable,
        slice_function=library.slice_function,
        build_slice=library.build_slice,
        padded=library.padded,
    )


def _written(behaviour: Behaviour, count: int) -> tuple[int, ...]:
    positions = tuple(range(count))
    return tuple(
        sorted({*pick(positions, behaviour.writes), *pick(positions, behaviour.overwrites)})
    )


def _described(op: Operation, behaviour: Behaviour) -> StructuredOp | str:
    """The loop nest that a description gives `op`, or why it does not fit."""
    if behaviour.starts or behaviour.keeps or behaviour.escapes or behaviour.frees:
        return "it does more with its operands than read and write them"
    shapes = {i: shape_of(v.type) for i, v in enumerate(op.operands) if is_memref(v.type)}
    positions = tuple(range(len(op.operands)))
    scratch = {i: shapes.pop(i) for i in pick(positions, behaviour.scratch) if i in shapes}
    if not shapes:
        return "it takes no ranked memref"
    if {*pick(positions, behaviour.padded)} & {*_written(behaviour, len(positions))}:
        return "it writes a padded operand"
    if behaviour.indexing_maps == ELEMENTWISE:
        given = (AffineMap.identity(max(map(len, shapes.values()))),) * len(shapes)
    else:
        given = cast(Sequence[AffineMap], behaviour.indexing_maps)
    if len(given) != len(shapes) and (scratch or len(given) != len(op.operands)):
        return f"there are {len(given)} maps for {len(shapes)} memrefs"
    loops = given[0].num_dims
    by_position = dict(
        zip(shapes, given, strict=True) if len(given) == len(shapes) else enumerate(given)
    )
    maps = tuple(by_position.get(i, AffineMap(loops, 0, ())) for i in range(len(op.operands)))
    for position, indexing in enumerate(maps):
        if len(indexing.results) != (rank := len(shapes.get(position, ()))):
            return f"operand {position} has rank {rank}, but its map gives {len(indexing.results)}"
    # Any point may use any element of the scratch.
    maps = tuple(
        AffineMap(loops, 1, (AffineSymExpr(0),) * len(scratch[i])) if i in scratch else indexing
        for i, indexing in enumerate(maps)
    )
    outputs = [maps[i].results for i in _written(behaviour, len(maps)) if i in shapes]
    if any(_has_symbol(subscript) for output in outputs for subscript in output):
        return "the map of an operand that it writes has a symbol"
    moving = [{loop for each in output for loop in each.used_dims()} for output in outputs]
    reductions = frozenset(d for d in range(loops) if not (moving and all(d in m for m in moving)))
    structure = StructuredOp(op, behaviour, maps, reductions, is_described=True)
    return _misfit(structure, shapes) or structure


def _has_symbol(subscript: AffineExpr) -> bool:
    return fold_affine(subscript, lambda x: isinstance(x, AffineSymExpr), lambda _, a, b: a or b)


def _misfit(structure: StructuredOp, shapes: dict[int, tuple[int, ...]]) -> str | None:
    """No verifier has compared a description with the shapes, as one has for a linalg op."""
    extents, bounds = structure.extents, structure.bounds
    for position, shape in shapes.items():
        for subscript, size in zip(structure.maps[position].results, shape, strict=True):
            if size == DYNAMIC_INDEX or (form := LinearForm.of(subscript)) is None:
                continue
            if isinstance(subscript, AffineDimExpr) and subscript.position not in bounds:
                if (extent := extents[subscript.position]) != size:
                    return f"loop {subscript.position} runs over both {extent} and {size} elements"
            elif all(extents[loop] for loop in form.factors):
                travels = [n * ((extents[loop] or 1) - 1) for loop, n in form.factors.items()]
                low = form.constant + sum(min(travel, 0) for travel in travels)
                high = form.constant + sum(max(travel, 0) for travel in travels)
                if (low < 0 or high >= size) and position not in structure.padded:
                    return f"the subscript {subscript} leaves operand {position}"
    return None


def _clone_onto(op: Operation, part: OpSlice) -> Operation:
    clone = op.clone()
    clone.operands = part.operands
    return clone


def _slice_of_upstream_op(op: Operation, part: OpSlice) -> Operation:
    if op_name(op) == "memref.copy":
        from xdsl.dialects.linalg.ops import CopyOp

        # Lowered, a strided memref.copy calls MLIR's runtime library.
        return assigning_op(CopyOp, *part.operands)
    clone = _clone_onto(op, part)
    for inner, loop in index_ops(clone).items():
        if loop in part.offsets:
            shifted = arith.AddiOp(inner.results[0], part.offsets[loop])
            Rewriter.insert_op(shifted, InsertPoint.after(inner))
            inner.results[0].replace_uses_with_if(
                shifted.result, lambda use, shifted=shifted: use.operation is not shifted
            )
    return clone
