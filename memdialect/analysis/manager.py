"""The cache of analyses that the passes of one pipeline share."""

from dataclasses import replace
from enum import Enum, auto
from typing import NamedTuple

from xdsl.dialects.builtin import ModuleOp

from memdialect.analysis.call_graph import CallGraph
from memdialect.analysis.pools import Pools
from memdialect.analysis.program import Program
from memdialect.targets import Target, load_target


class Preserved(Enum):
    """The analyses that are still valid after a change to the IR."""

    NOTHING = auto()
    CALL_GRAPH = auto()
    """Functions and calls are the same ops, and each function allocates in the same spaces."""
    LIVENESS = auto()
    """Only attributes have changed, such as constant offsets, and so no alias and no lifetime."""
    ALL = auto()

    @staticmethod
    def unless(changed: object) -> "Preserved":
        return Preserved.NOTHING if changed else Preserved.ALL


class AnalysisOptions(NamedTuple):
    """The pass options on which the results of analyses depend."""

    target: str | Target | None = None
    assume_borrowed: bool = False
    new_barriers: bool = True


class AnalysisManager:
    """Keeps the `Program` of one module until a pass invalidates it."""

    def __init__(self, module: ModuleOp) -> None:
        self.module = module
        self.target = load_target(None)
        self._options = AnalysisOptions()
        self._program: Program | None = None
        self._graph: CallGraph | None = None

    @property
    def program(self) -> Program:
        """The analyses of the module as it is. Each is computed when it is first asked for."""
        if self._program is None:
            self._program = Program(
                self.module, self.target, graph=self._graph, new_barriers=self._options.new_barriers
            )
            self._graph = self._program.graph
        return self._program

    def configure(self, options: AnalysisOptions) -> None:
        """Analyse with these options from now on."""
        if options == self._options:
            return
        if options[:2] != self._options[:2]:
            target = load_target(options.target)
            self.target = (
                replace(target, assume_borrowed=True) if options.assume_borrowed else target
            )
        self._options = options
        self.invalidate(Preserved.CALL_GRAPH)

    def configure_like(self, other: "AnalysisManager") -> None:
        """The same, without reading a target file a second time."""
        self.target, self._options = other.target, other._options
        self.invalidate(Preserved.CALL_GRAPH)

    def invalidate(self, preserved: Preserved = Preserved.NOTHING) -> None:
        """Drop what a change to the IR has made stale."""
        if preserved is Preserved.NOTHING:
            self._graph = None
        if preserved is Preserved.ALL or self._program is None:
            return
        # They refer back to the program, which would otherwise wait for the garbage collector.
        self._program.forget_derived()
        if preserved is Preserved.LIVENESS:
            self._program.pools = Pools(self.module, self.target)
        else:
            self._program = None
