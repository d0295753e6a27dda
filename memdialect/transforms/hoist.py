"""mem-hoist."""

from collections import Counter
from dataclasses import dataclass, field

from xdsl.dialects import arith
from xdsl.ir import Block, Operation, SSAValue
from xdsl.pattern_rewriter import PatternRewriter, RewritePattern, op_type_rewrite_pattern
from xdsl.rewriter import InsertPoint

from memdialect.analysis.control_flow import scope_region
from memdialect.analysis.frames.dynamic_sizes import opens_block
from memdialect.analysis.manager import Preserved
from memdialect.analysis.program import Program
from memdialect.diagnostics import emit_remark
from memdialect.dialect import AllocOp
from memdialect.dialect.attributes import SPECULATIVE
from memdialect.ir.interning import i64_attr
from memdialect.ir.ops import block_of, nested_ops, op_name
from memdialect.transforms.common.builder import StorageBuilder
from memdialect.transforms.common.hoisting import Hoisting, HoistPoint
from memdialect.transforms.common.pass_manager import ManagedPass, PassManager
from memdialect.transforms.common.rewriting import erase_unused_arithmetic, move_op, rewrite_each


@dataclass(frozen=True, kw_only=True)
class HoistPass(ManagedPass):
    """
    Moves storage out of loops and branches, and up to the start of its block.

    Storage never leaves a parallel region, an unknown region or a `mem.scope`, and never moves
    above an operand of its size, or an op that may end the program if that size is garbage. A
    dynamic size hoisted out of a branch or a loop is guarded, so that it is zero when that does not
    run. Where an `scf.while` allows no such guard, the storage gets an allocation of its own.
    Buffers stay where they are, so no lifetime changes.
    """

    name = "mem-hoist"

    def run(self, manager: PassManager) -> Preserved:
        program = manager.analyses.program
        hoisting = Hoisting(program)
        points = {
            storage: hoist_point
            for function in program.functions
            if function.allocates
            for storage in nested_ops(function.op)
            if type(storage) is AllocOp
            and (hoist_point := _destination(program, hoisting, storage))
        }
        arrivals = Counter(hoist_point.block for hoist_point in points.values())
        pattern = MoveStorage(program)
        for storage, hoist_point in points.items():
            if arrivals[hoist_point.block] > 1 or not _stays(storage, hoist_point):
                pattern.add(storage, hoist_point)
        has_moved = rewrite_each(pattern.hoist_points, pattern)
        erase_unused_arithmetic(program.table, pattern.old_sizes)
        return Preserved.CALL_GRAPH if has_moved else Preserved.ALL


def _destination(program: Program, hoisting: Hoisting, storage: AllocOp) -> HoistPoint | None:
    scope = scope_region(program.table, storage)
    if not storage.operands and storage.arena is None:
        return HoistPoint(scope.blocks[0], None)
    if storage.position is not None:
        return None
    hoist_point = hoisting.earliest(storage, program.symbolic.of(storage.size), speculate=True)
    owner = (hoist_point.block if hoist_point else storage).parent_op()
    if owner is not None and owner is not scope.parent:
        emit_remark(
            storage,
            f"this storage is allocated each time '{op_name(owner)}' runs its region: its size, "
            "or whether it is needed, is not known outside",
        )
    return hoist_point


def _stays(storage: AllocOp, hoist_point: HoistPoint) -> bool:
    """Whether hoisting would only compute its size a second time."""
    is_there = hoist_point == HoistPoint(block_of(storage), None) and opens_block(storage)
    return is_there and bool(storage.operands)


@dataclass
class MoveStorage(RewritePattern):
    """Moves a `mem.alloc` to its hoist point, and computes its size again there."""

    program: Program
    hoist_points: dict[Operation, HoistPoint] = field(default_factory=lambda: {})
    old_sizes: list[SSAValue] = field(default_factory=lambda: [])
    _loops: dict[Operation, int] = field(default_factory=lambda: {})
    _builders: dict[tuple[Block, Operation | None], StorageBuilder] = field(
        default_factory=lambda: {}
    )

    def add(self, storage: AllocOp, hoist_point: HoistPoint) -> None:
        self.hoist_points[storage] = hoist_point
        if (hoist_point.block, hoist_point.after) not in self._builders:
            # Insert before an op that stays, so that storage arrives in program order.
            anchor = (
                hoist_point.block.first_op
                if hoist_point.after is None
                else hoist_point.after.next_op
            )
            while isinstance(anchor, AllocOp) and not anchor.operands and anchor.arena is None:
                anchor = anchor.next_op
            self._builders[hoist_point.block, hoist_point.after] = StorageBuilder(
                InsertPoint(hoist_point.block, anchor), storage
            )

    @op_type_rewrite_pattern
    def match_and_rewrite(self, op: AllocOp, rewriter: PatternRewriter, /) -> None:
        if (hoist_point := self.hoist_points.pop(op, None)) is None:
            return
        builder = self._builders[hoist_point.block, hoist_point.after]
        builder.source, builder.rewriter = op, rewriter
        if not isinstance(size := op.size, int):
            symbolic = self.program.symbolic
            op.operands[0] = builder.value(
                builder.guarded(symbolic.of(size), hoist_point.guards, symbolic)
            )
            self.old_sizes.append(size)
            if hoist_point.unguarded is not None:
                op.operands[0] = builder.result(arith.MaxSIOp(op.operands[0], builder.value(0)))
                number = self._loops.setdefault(hoist_point.unguarded, len(self._loops))
                op.attributes[SPECULATIVE] = i64_attr(number)
            rewriter.notify_op_modified(op)
        if builder.insertion_point.insert_before is op:
            builder.insertion_point = InsertPoint.after(op)
        else:
            self._step_anchors_past(op)
            move_op(op, builder.insertion_point, rewriter)

    def _step_anchors_past(self, op: Operation) -> None:
        if not op.operands:
            return
        for builder in self._builders.values():
            if builder.insertion_point.insert_before is op:
                builder.insertion_point = InsertPoint.after(op)
