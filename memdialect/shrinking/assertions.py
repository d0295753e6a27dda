"""
Keeps a program that fails an assertion failing in the same way.

Assertions with one message may run in any order, since nobody can tell which of them failed. So
the ops that check for a division by zero in every layer of a PyTorch model can share a loop.
"""

from collections.abc import Hashable, Sequence

from xdsl.ir import Attribute, Operation

from memdialect.ir.ops import op_name
from memdialect.shrinking.model import BlockBuffer, StepAccess

_WRITE = "a write that others can see"


def only_message(effects: Sequence[Operation]) -> Attribute | None:
    """The message of some ops, if all are assertions that say the same."""
    messages = {
        op.get_attr_or_prop("msg") if op_name(op) == "cf.assert" else None for op in effects
    }
    return messages.pop() if len(messages) == 1 else None


class EffectOrder:
    """
    Orders a block's side effects: each run of effects of one kind depends on the run before.

    Each method gives the dependences of the next step, as accesses to buffers of no size.
    """

    def __init__(self) -> None:
        self._kind: Hashable = _WRITE
        self._run: list[BlockBuffer] = []
        self._previous_run: list[BlockBuffer] = []
        self._streams: dict[Hashable, BlockBuffer] = {}

    def assertion(self, message: Attribute) -> list[StepAccess]:
        return self._join(message)

    def visible_write(self) -> list[StepAccess]:
        return self._join(_WRITE)

    def stream(self, name: Hashable) -> list[StepAccess]:
        """Each stream keeps its own order. Different ones may take turns."""
        turn = self._streams.setdefault(name, BlockBuffer())
        return [*self._join(_WRITE), StepAccess(turn, True)]

    def other_effect(self) -> list[StepAccess]:
        return self._join(object())

    def guarded_load(self) -> list[StepAccess]:
        """The dependences of a load, whose index only an earlier assertion may keep in bounds."""
        checks = self._previous_run if self._kind == _WRITE else self._run
        return [StepAccess(done, False) for done in checks]

    def _join(self, kind: Hashable) -> list[StepAccess]:
        if kind != self._kind:
            self._kind, self._previous_run, self._run = kind, self._run, []
        self._run.append(BlockBuffer())
        waits = [StepAccess(done, False) for done in self._previous_run]
        return [StepAccess(self._run[-1], True), *waits]
