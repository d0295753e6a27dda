"""Turns the ops of a block into steps."""

from dataclasses import replace

from xdsl.ir import Block, Operation, SSAValue
from xdsl.traits import NoTerminator

from memdialect.analysis.dependence.structured import StructuredOp, structured_op
from memdialect.dialect import BufferOp
from memdialect.ir.memref import is_memref
from memdialect.ir.ops import is_terminator, nested_ops, op_name
from memdialect.shrinking.assertions import EffectOrder, only_message
from memdialect.shrinking.buffers import ALREADY_PLANNED, BlockBuffers, static_view, viewed
from memdialect.shrinking.loop_nests import (
    NotSliceable,
    in_written_order,
    read_loop_nest,
    with_windows,
    writes_apart,
)
from memdialect.shrinking.model import (
    BlockBuffer,
    LoopNest,
    Padding,
    ScheduleStep,
    StaticView,
    StepAccess,
    same_elements,
)
from memdialect.support.ordered_set import OrderedSet
from memdialect.targets.behaviour import Behaviour, Control


def terminator_of(block: Block) -> Operation | None:
    """The last op of a block, if it has to stay last."""
    last, parent = block.last_op, block.parent_op()
    is_due = parent is not None and not parent.has_trait(NoTerminator, value_if_unregistered=False)
    return last if last is not None and is_terminator(last, if_unknown=is_due) else None


class BlockSteps:
    """
    The steps of a block, in the order written.

    Constants, views, allocations and the like are not steps, unless they need a step's result:
    they may run at any earlier time.
    """

    def __init__(self, block: Block, buffers: BlockBuffers) -> None:
        self._buffers = buffers
        self.steps: list[ScheduleStep] = []
        self._aliases = buffers.aliases
        self._table = buffers.program.table
        self._results: dict[SSAValue, BlockBuffer] = {}
        self._effects = EffectOrder()
        self._terminator = terminator_of(block)
        for op in block.ops:
            if (step := self._step(op)) is not None:
                self.steps.append(step)

    def _step(self, op: Operation) -> ScheduleStep | None:
        structure = structured_op(self._buffers.program, op)
        behaviour = self._table.of(op) if structure is None else structure.behaviour
        inner = list(nested_ops(op))
        operands = OrderedSet(value for user in (op, *inner) for value in user.operands)
        needs = [StepAccess(self._results[v], False) for v in operands if v in self._results]
        uses = list(self._aliases.accesses_in(op))
        is_last = op is self._terminator
        written = (b for _, use in uses if use.writes for b in self._buffers.underlying(use.value))
        is_visible = any(buffer.aliases for buffer in written)

        if isinstance(op, BufferOp) and self._buffers.is_shared(op.buffer):
            step = ScheduleStep(op, [], obstacle=ALREADY_PLANNED, barrier=True)
        elif isinstance(op, BufferOp) and self._buffers.reaches_phi(op.buffer):
            # It ends what the previous iteration left there, so the last read has to come first.
            writes = [StepAccess(buffer, True) for buffer in self._buffers.underlying(op.buffer)]
            step = ScheduleStep(op, writes)
        elif behaviour.pure and not (needs or uses or op.regions or is_last):
            return None
        else:
            step = self._with_effects(op, behaviour, structure, inner, is_visible=is_visible)
        if any(self._buffers.is_shared(use.value) for _, use in uses):
            step.obstacle, step.barrier = "it uses storage that is already shared or placed", True
        step.barrier |= is_last

        if step.obstacle is None:
            try:
                step.nest = read_loop_nest(structure)
                uses = [(user, use) for user, use in uses if user is not op]
            except NotSliceable as reason:
                step.obstacle = str(reason)
        touched = OrderedSet((use.value, use.writes) for _, use in uses)
        if is_last:
            touched.extend((value, False) for value in op.operands)
        accesses = [
            StepAccess(buffer, writes)
            for value, writes in touched
            for buffer in self._buffers.underlying(value)
        ]
        if step.nest is not None:
            step.nest, accesses = self._with_operands(op, step.nest, accesses)
        for result in op.results:
            self._results[result] = BlockBuffer()
            accesses.append(StepAccess(self._results[result], True))
        return replace(step, accesses=[*step.accesses, *accesses, *needs])

    def _with_effects(
        self,
        op: Operation,
        behaviour: Behaviour,
        structure: StructuredOp | None,
        inner: list[Operation],
        *,
        is_visible: bool,
    ) -> ScheduleStep:
        """A step for `op`, with what its effects and those of its regions forbid."""
        effects = [user for user in inner if not self._table.of(user).pure]
        if behaviour.stream and structure is not None and not inner:
            name = op_name(op), op.get_attr_or_prop("callee")
            return ScheduleStep(op, self._effects.stream(name))
        if not behaviour.pure or any(isinstance(user, BufferOp) for user in inner):
            return ScheduleStep(op, [], obstacle="it has no indexing maps", barrier=True)
        is_structured = behaviour.control is Control.PAYLOAD
        message = only_message(effects) if is_structured and not is_visible else None
        if effects and message is None:
            only_checks = is_structured and not any(
                effect.reads or effect.writes or effect.overwrites or effect.frees
                for effect in map(self._table.of, effects)
            )
            order = self._effects.other_effect()
            return ScheduleStep(op, order, obstacle="its body has effects", barrier=not only_checks)

        in_body = [use for user in inner for use in self._aliases.accesses.get(user, ())]
        computes_addresses = in_body or not (is_structured or structure)
        order = self._effects.guarded_load() if computes_addresses else []
        if message is not None:
            order += self._effects.assertion(message)
        elif is_visible:
            order += self._effects.visible_write()
        if is_structured and any(
            user.regions and self._table.of(user).control is Control.PAYLOAD for user in inner
        ):
            return ScheduleStep(op, order, obstacle="its body holds another structured op")
        if is_structured and any(use.writes for use in in_body):
            return ScheduleStep(op, order, obstacle="its body writes to memory")
        return ScheduleStep(op, order)

    def _with_operands(
        self, op: Operation, nest: LoopNest, in_body: list[StepAccess]
    ) -> tuple[LoopNest, list[StepAccess]]:
        """Add the accesses of a nest's operands, and drop the dimensions that they rule out."""
        outputs = [n for n in nest.structure.writes if is_memref(op.operands[n].type)]
        accesses = [
            self._access(nest, position, operand, buffer, position in outputs)
            for position, operand in enumerate(op.operands)
            for buffer in self._buffers.underlying(operand)
        ]
        accesses += in_body
        results = (n for n in outputs if n not in nest.structure.scratch)
        apart = all(writes_apart(nest, n, op.operands[n]) for n in results)
        overlaps = any(
            write is not other
            and write.buffer.alias_class is other.buffer.alias_class
            and not (write.buffer is other.buffer and same_elements(other, write))
            for write in accesses
            if write.writes
            for other in accesses
        )
        return nest if apart and not overlaps else in_written_order(nest), accesses

    def _access(
        self, nest: LoopNest, position: int, operand: SSAValue, buffer: BlockBuffer, writes: bool
    ) -> StepAccess:
        is_direct = buffer.shape is not None and viewed(operand) is buffer.value
        view = static_view(operand) if is_direct else None
        access = StepAccess(buffer, writes, position, view)
        access.is_scratch = position in nest.structure.scratch
        if view is not None and (bounds := nest.stored.get(position)):
            offset = view.offset - sum(view.strides[a] * part.start for a, part in bounds.items())
            access.view = StaticView(offset, nest.shapes[position], view.strides)
            access.padding = Padding(None, bounds)
        return with_windows(nest, access)
