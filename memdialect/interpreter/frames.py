"""Where each frame lies in its pools while the program runs."""

from collections import Counter
from collections.abc import Mapping
from dataclasses import dataclass, field

from xdsl.dialects.builtin import ModuleOp, SymbolRefAttr
from xdsl.ir import Operation

from memdialect.dialect.attributes import ENTRY, frame_offsets
from memdialect.interpreter.memory import Duration, TrackedBytes
from memdialect.ir.inherent import is_private, symbol_name
from memdialect.ir.ops import is_function, nested_ops, op_name
from memdialect.support.graphs import reachable


@dataclass(frozen=True)
class StorageInstance:
    """The value of a `!mem.storage`."""

    memory: TrackedBytes
    start: int
    size: int
    duration: Duration


@dataclass(eq=False)
class FrameInstance:
    """One execution of a function, a parallel body or a `mem.scope`."""

    parent: "FrameInstance | None" = None
    offsets: Mapping[str, int] = field(default_factory=dict[str, int])
    """Where it starts in its parent's part of these pools."""
    is_in_parent: bool = False
    """In other pools it starts where its parent does, and has no arena of its own."""
    duration: Duration = field(default_factory=Duration)
    unplaced: dict[Operation, TrackedBytes] = field(default_factory=lambda: {})
    """The bytes of static storage that has no address yet."""
    _arenas: dict[str, TrackedBytes] = field(default_factory=lambda: {})
    _numbered: dict[tuple[str, int], tuple[TrackedBytes, set[Operation]]] = field(
        default_factory=lambda: {}
    )

    def start_in(self, pool: str) -> tuple[TrackedBytes, int]:
        if self.parent is None or not (self.is_in_parent or pool in self.offsets):
            return self._arenas.setdefault(pool, TrackedBytes()), 0
        arena, start = self.parent.start_in(pool)
        return arena, start + self.offsets.get(pool, 0)

    def numbered_arena(self, pool: str, number: int, member: Operation) -> TrackedBytes:
        """The arena is allocated anew when one of its `mem.alloc`s runs again."""
        known = self._numbered.get((pool, number))
        if known is None or member in known[1]:
            known = self._numbered[pool, number] = TrackedBytes(), set()
        known[1].add(member)
        return known[0]


class CallSites:
    """Tells which functions are given their caller's arenas. The IR only implies that."""

    def __init__(self, module: ModuleOp) -> None:
        self._calls = Counter[str]()
        self._address_taken: set[str] = set()
        self._callees: dict[str, set[str]] = {}
        self._recursive: dict[str, bool] = {}
        for outer in module.ops:
            callees = self._callees.setdefault(_name(outer), set())
            for op in (outer, *nested_ops(outer)):
                named = (*op.properties.values(), *op.attributes.values())
                symbols = [each.string_value() for each in named if type(each) is SymbolRefAttr]
                if op_name(op) == "func.call":
                    self._calls.update(symbols)
                    callees.update(symbols)
                elif not op.name.startswith("mem."):
                    self._address_taken.update(symbols)

    def frame(
        self, function: Operation, call: Operation | None, parent: FrameInstance
    ) -> FrameInstance:
        if call is None or call.get_attr_or_prop("callee") is None:
            return FrameInstance()
        is_internal = self._is_internal(function)
        shares_frame = is_internal and self._calls[_name(function)] == 1
        return FrameInstance(parent, {} if shares_frame else frame_offsets(call), is_internal)

    def _is_internal(self, function: Operation) -> bool:
        name = _name(function)
        return (
            op_name(function) == "func.func"
            and is_private(function)
            and ENTRY not in function.attributes
            and name not in self._address_taken
            and not self._is_recursive(name)
        )

    def _is_recursive(self, name: str) -> bool:
        if name not in self._recursive:
            reached = reachable(self._callees.get(name, ()), lambda f: self._callees.get(f, ()))
            self._recursive[name] = name in reached
        return self._recursive[name]


def _name(op: Operation) -> str:
    return (is_function(op) and symbol_name(op)) or ""
