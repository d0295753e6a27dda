"""The `mem` dialect. Buffers lie at the addresses that the plan gives, and share those bytes."""

# The operands of an action have no static type.
# pyright: reportUnknownLambdaType=false, reportUnknownVariableType=false
# pyright: reportUnknownArgumentType=false, reportUnknownMemberType=false

from typing import Any, cast

from xdsl.ir import Operation

from memdialect.dialect import AllocOp, BufferOp, InputsOp, PoolOp
from memdialect.dialect.attributes import PERMANENT
from memdialect.interpreter.arrays import StridedArray, TrackedPtr
from memdialect.interpreter.frames import FrameInstance, StorageInstance
from memdialect.interpreter.machine import Action, Machine, RuleTable, evaluator
from memdialect.interpreter.memory import BufferInstance, Duration, TrackedBytes
from memdialect.interpreter.memrefs import new_metadata
from memdialect.support.units import align_up

RULES = RuleTable()


@RULES.define("mem.alloc")
def _alloc(machine: Machine, op: Operation) -> Action:
    assert isinstance(op, AllocOp)
    pool = None if op.pool is None else op.pool.string_value()

    def place(operands: tuple[Any, ...]) -> tuple[TrackedBytes, int]:
        frame = machine.frame
        if pool is None or op.position is None:
            fresh = TrackedBytes()
            return frame.unplaced.setdefault(op, fresh) if isinstance(op.size, int) else fresh, 0
        if op.arena is None:
            arena, base = frame.start_in(pool)
        else:
            arena, base = frame.numbered_arena(pool, op.arena.value.data, op), 0
        offset = evaluator(op, operands)(op.position)
        if below := operands[len(operands) - len(op.above) :]:
            ends = (each.start + each.size - base for each in below)
            offset = align_up(max(offset, *ends), op.alignment.value.data)
        return arena, base + offset

    def action(*operands: Any) -> StorageInstance:
        size = evaluator(op, operands)(op.size)
        duration = Duration() if PERMANENT in op.attributes else machine.frame.duration
        return StorageInstance(*place(operands), size, duration)

    return action


def _is_partitioned(machine: Machine, op: BufferOp) -> bool:
    return any(
        isinstance(pool, PoolOp)
        and "partitions" in pool.attributes
        and pool.space == op.buffer.type.memory_space
        for pool in machine.interpreter.module.ops
    )


@RULES.define("mem.buffer")
def _buffer(machine: Machine, op: Operation) -> Action:
    assert isinstance(op, BufferOp)
    if _is_partitioned(machine, op):
        machine.fail("cannot run a buffer in a partitioned memory")
    encoding = machine.element_encoding(op.buffer)

    def action(storage: StorageInstance, *others: Any) -> StridedArray:
        metadata, size = new_metadata(machine, op.buffer, others[: len(op.dynamic_sizes)])
        buffer = BufferInstance(
            machine.running,
            op.buffer,
            storage.memory,
            storage.start,
            size,
            storage.duration,
            storage.size,
        )
        return StridedArray(TrackedPtr(buffer, 0, encoding), metadata)

    return action


@RULES.define("mem.scope")
def _scope(machine: Machine, op: Operation) -> Action:
    def action() -> None:
        with machine.inside(FrameInstance(machine.frame, is_in_parent=True), op):
            machine.interpreter.run_ssacfg_region(op.regions[0], ())

    return action


@RULES.define("mem.lend")
def _lend(machine: Machine, op: Operation) -> Action:
    def action(lent: StridedArray) -> StorageInstance:
        buffer = lent.buffer
        size = min(lent.size * lent.first.size, buffer.limit - lent.first.byte)
        return StorageInstance(buffer.memory, buffer.start + lent.first.byte, size, buffer.duration)

    return action


@RULES.define("mem.release")
def _release(machine: Machine, op: Operation) -> Action:
    """A later access is an error only if the bytes have indeed been reused."""
    return lambda _: None


@RULES.define("mem.inputs mem.outputs")
def _boundary(machine: Machine, op: Operation) -> Action:
    names = [name.data for name in cast(InputsOp, op).names]

    def fill(*buffers: StridedArray) -> None:
        for name, buffer in zip(names, buffers, strict=True):
            given = machine.inputs.get(name)
            if given is None or given.shape != buffer.shape:
                machine.fail(f"the input '{name}' needs a value of the shape {buffer.shape}")
            for index in buffer.indices():
                buffer.store(index, given.load(index))

    def keep(*buffers: StridedArray) -> None:
        machine.outputs = {name: each.copy() for name, each in zip(names, buffers, strict=True)}

    return fill if isinstance(op, InputsOp) else keep
