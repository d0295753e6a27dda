"""Planning from Python, in one call. docs/embedding.md is the manual."""

import os
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, fields
from typing import Any, TypeAlias, TypedDict, Unpack, cast

from xdsl.context import Context
from xdsl.dialects.builtin import ModuleOp
from xdsl.ir import Operation

from memdialect.analysis.call_graph import Function
from memdialect.analysis.frames.frames import Frames
from memdialect.analysis.frames.live_sets import Memory
from memdialect.analysis.frames.peak_usage import PeakUsage
from memdialect.analysis.frames.scope_usage import bytes_in_scope
from memdialect.analysis.program import Program
from memdialect.diagnostics import LimitExceeded, PlanError
from memdialect.dispatch import Registry
from memdialect.ir.inherent import symbol_name
from memdialect.ir.ops import enclosing_ops
from memdialect.reports import Plan
from memdialect.reports.plan import Buffer, Unplanned
from memdialect.syntax import create_context, verify_module
from memdialect.syntax.limits import room_for_nesting
from memdialect.targets import Target, load_target
from memdialect.transaction import ModuleTransaction
from memdialect.transforms.common.options import ArenaMode, ParallelMode
from memdialect.transforms.common.pass_manager import PassManager
from memdialect.transforms.plan import PlanPass
from memdialect.transforms.report.recorder import Recorder
from memdialect.transforms.report.source_names import known

__all__ = [
    "MemoryUsage",
    "PlanOptions",
    "PlanSources",
    "memory_usage",
    "plan_module",
    "preview_plan",
]

_Path: TypeAlias = str | os.PathLike[str]
_Size: TypeAlias = int | str


class PlanOptions(TypedDict, total=False):
    """The options of `mem-plan`. Where it takes a list, one item will do."""

    target: Target | _Path | None
    assume_borrowed: bool
    entry: str | Iterable[str]
    limit: _Size | Mapping[str, _Size] | Mapping[int, _Size] | Iterable[_Size] | None
    """Of the default memory space, or by the name or number of each space."""
    arena: ArenaMode | None
    parallel: ParallelMode | None
    algorithm: str
    effort: int
    shrink: bool
    recompute: float
    trade_off: bool
    dispatch: bool | None
    registry: Registry | None
    """The variants to dispatch to. Giving one turns `dispatch` on."""
    typed_storage: bool
    out_params: bool
    workspace_io: bool
    state: str | Iterable[str]
    prefix: str | None
    new_barriers: bool
    constants: _Path | Iterable[_Path]
    report: _Path | Iterable[_Path]
    lower: bool


@dataclass(frozen=True)
class MemoryUsage:
    """The bytes that a function needs of one memory space. None where there is no bound."""

    in_scope: int | None
    """The peak of what it has allocated and not yet freed or left the scope of. No callees."""
    live: int | None
    """The peak of the bytes whose contents matter, callees included."""
    planned: int | None
    """The peak of what it takes as it stands: arenas, stack and heap, callees included."""


class PlanSources:
    """Given to `plan_module` or `preview_plan`, it leads from the plan back to the input's ops."""

    def __init__(self) -> None:
        self.entries: list[tuple[Buffer | Unplanned, Operation]] = []
        """Each buffer and unplanned allocation of the plan, with the op that it comes from."""
        self._by_identity: dict[int, Operation] = {}

    def op_of(self, buffer: Buffer | Unplanned) -> Operation:
        """The op that allocates it in the input, or for whose sake a pass has made it."""
        # By identity, since two buffers with no name or location can be equal.
        if id(buffer) not in self._by_identity:
            self._by_identity = {id(each): op for each, op in self.entries}
        return self._by_identity[id(buffer)]


def plan_module(
    module: ModuleOp,
    *,
    ctx: Context | None = None,
    sources: PlanSources | None = None,
    **options: Unpack[PlanOptions],
) -> Plan:
    """
    Rewrite `module` as `mem-plan` does, and return the plan.

    Raises `PlanError`, or its subclass `LimitExceeded`, and then leaves the module as it was.
    """
    plan, transaction, exceeded = _plan_copy(module, ctx, sources, options)
    if exceeded is not None:
        raise exceeded
    transaction.commit()
    return plan


def preview_plan(
    module: ModuleOp,
    *,
    ctx: Context | None = None,
    sources: PlanSources | None = None,
    **options: Unpack[PlanOptions],
) -> Plan:
    """
    The plan that `plan_module` would return, without changing `module`.

    One that exceeds a limit is returned too, with its `failure` set.
    """
    return _plan_copy(module, ctx, sources, options)[0]


def memory_usage(
    module: ModuleOp, *, target: Target | _Path | None = None
) -> dict[str, dict[str, MemoryUsage]]:
    """
    By function and then by memory space, of plain or planned IR. The default space is `""`, and a
    function of a nested module is `"module::function"`.
    """
    with room_for_nesting():
        _check(module)
        program = Program(module, load_target(target))
        # Sharing a frame makes the caller's figures exact, but leaves the callee none of its own.
        together, apart = Frames(program), Frames(program, splice=False)
        usages = {together: PeakUsage(together), apart: PeakUsage(apart)}
        spaces = sorted({"", *usages[apart].spaces})
        figures: dict[str, dict[str, MemoryUsage]] = {}
        for function in (f for f in program.graph.functions.values() if not f.is_external):
            frames = apart if together.shares_caller_frame(function) else together
            frame, usage = frames.of_function(function), usages[frames]
            in_scope = bytes_in_scope(program, function)
            figures[_qualified_name(function, module)] = {
                space: MemoryUsage(
                    known(in_scope.get(space, 0)),
                    known(usage.live(frame, Memory(space)).size),
                    known(usage.planned(frame, Memory(space)).size),
                )
                for space in spaces
            }
        return figures


def _qualified_name(function: Function, module: ModuleOp) -> str:
    names = [function.name]
    for op in enclosing_ops(function.op):
        if op is module:
            break
        names.append(symbol_name(op) or "")
    return "::".join(reversed(names))


class _ReportingPlanPass(PlanPass):
    """It describes the plan even with no file to write it to."""

    @property
    def is_reporting(self) -> bool:
        return True


def _plan_copy(
    module: ModuleOp, ctx: Context | None, sources: PlanSources | None, options: PlanOptions
) -> tuple[Plan, ModuleTransaction, LimitExceeded | None]:
    planner = _planner(options)
    with room_for_nesting():
        _check(module)
        transaction = ModuleTransaction(module)
        manager = PassManager(ctx or create_context(), transaction.module)
        try:
            with transaction.blaming_sources():
                manager.run([planner])
        except LimitExceeded as error:
            if error is not manager.failure:
                raise
    recorder = Recorder.of(manager)
    assert recorder.plan is not None
    if sources is not None:
        sources.entries += ((each, transaction.source_of(op)) for each, op in recorder.names.ops)
    return recorder.plan, transaction, manager.failure


def _check(module: ModuleOp) -> None:
    """Between a host's passes, IR need only satisfy xDSL's verifier, and not MLIR's."""
    try:
        verify_module(module)
    except PlanError as error:
        try:
            module.verify()
        except Exception:  # xDSL's verifiers also assert.
            raise error from None


def _planner(options: PlanOptions) -> PlanPass:
    known_options = sorted(option.name for option in fields(PlanPass))
    for name in options:
        if name not in known_options:
            raise TypeError(f"there is no option '{name}'; there are {', '.join(known_options)}")
    return _ReportingPlanPass(**cast(dict[str, Any], options))
