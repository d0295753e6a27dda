"""Dispatches a module: chooses every variant, and only then rewrites."""

from collections import Counter
from collections.abc import Sequence
from itertools import groupby

from xdsl.dialects import memref
from xdsl.dialects.builtin import ArrayAttr, DenseArrayBase, StringAttr, UnitAttr, i64
from xdsl.ir import Block, Region, SSAValue
from xdsl.rewriter import InsertPoint, Rewriter

from memdialect.analysis.program import Program
from memdialect.diagnostics import Note, emit_remark, source_position
from memdialect.dialect import ReleaseOp, WorkspaceOp, YieldOp
from memdialect.dialect.attributes import DISPATCHED, INITIALIZER, VARIANT, WORKSPACE_OF
from memdialect.dispatch.analyses import DispatchAnalyses
from memdialect.dispatch.attempt import FunctionDispatch, VariantAttempt
from memdialect.dispatch.constants import create_constant, replace_placeholder
from memdialect.dispatch.memory import align_for_unseen_code
from memdialect.dispatch.pending import PendingBlock, PendingInsertions, Rank, Site
from memdialect.dispatch.registry import Registry
from memdialect.dispatch.selection import Choice, Moves, Selector
from memdialect.ir.ops import nested_ops, op_name
from memdialect.ir.values import owning_op


def dispatch(
    program: Program, registry: Registry, *, alloc_only: bool = False, moves: Moves | None = None
) -> list[Choice]:
    """Dispatch every op. With `moves`, even an empty one, new buffers get their ops' numbers."""
    analyses, pending = DispatchAnalyses(program), PendingInsertions()
    selector = Selector(registry, moves or {})
    functions = [f for f in program.graph.functions.values() if not f.is_external]
    chosen: dict[FunctionDispatch, list[Choice]] = {}
    try:
        for function in functions:
            state = FunctionDispatch(analyses, pending, function, alloc_only)
            chosen[state] = list(selector.choose_all(state))
            for constant in state.constants.values():
                create_constant(state, constant)
    except BaseException:
        pending.discard_all()
        raise

    choices = [choice for each in chosen.values() for choice in each]
    if moves is not None:
        _number_buffers(choices)
    for state, each in chosen.items():
        _explain(state, each)
    kept = {choice for choice in choices if choice.attempt.changes_nothing}
    for choice in choices:
        _finish_code(choice.attempt)
    if alloc_only:
        # One run would not dispatch the ops that it builds, and so the second of two must not.
        targets = {state.target.name: state.target for state in chosen}
        for op in pending.ops():
            if any(registry.variants(op_name(op), target) for target in targets.values()):
                op.attributes[INITIALIZER] = UnitAttr()
    pending.write()
    # Last to first, so that a result that stands for an earlier op's is replaced in its turn.
    for choice in reversed(choices):
        attempt = choice.attempt
        if alloc_only and choice in kept and attempt.wrapper is None:
            # Wrapped, it could no longer be tiled or done in place.
            attempt.op.attributes[VARIANT] = StringAttr(attempt.variant)
        elif alloc_only:
            _wrap_in_workspace(attempt)
        elif not attempt.is_kept:
            Rewriter.replace_op(attempt.op, [], attempt.results)
    if not alloc_only:
        for op in list(nested_ops(program.module)):
            op.attributes.pop(INITIALIZER, None)
            if isinstance(op, WorkspaceOp):
                op.unwrap()
    return choices


def _buffers(attempt: VariantAttempt) -> dict[str, SSAValue]:
    constants = {name: constant.value for name, (_, constant, _) in attempt.constants.items()}
    return attempt.scratch | {name: value for name, value in constants.items() if value is not None}


def _number_buffers(choices: Sequence[Choice]) -> None:
    served: dict[SSAValue, list[int]] = {}
    for choice in choices:
        for buffer in _buffers(choice.attempt).values():
            served.setdefault(buffer, []).append(choice.number)
    for buffer, numbers in served.items():
        owning_op(buffer).attributes[WORKSPACE_OF] = DenseArrayBase.from_list(i64, numbers)


def _finish_code(attempt: VariantAttempt) -> None:
    """Give new code its constants, and end the lifetime of its scratch."""
    analyses, pending, buffers = attempt.state.analyses, attempt.state.pending, _buffers(attempt)
    for name, (_, _, placeholder) in attempt.constants.items():
        replace_placeholder(pending, placeholder, buffers[name])
    if attempt.calls_unseen_code or attempt.keeps_memory:
        for buffer in buffers.values():
            align_for_unseen_code(analyses, buffer)
    if attempt.scratch and (attempt.keeps_memory or not analyses.is_imported):
        cleanup = pending.add(PendingBlock(Site.after(attempt.anchor, Rank.CLEANUP), attempt.op))
        release = ReleaseOp if analyses.is_imported else memref.DeallocOp.get
        cleanup.builder.insert([release(buffer) for buffer in attempt.scratch.values()])


def _wrap_in_workspace(attempt: VariantAttempt) -> None:
    op, old, anchor = attempt.op, attempt.wrapper, attempt.anchor
    body = Block([YieldOp(op.results)])
    workspace = WorkspaceOp(
        {**attempt.bound, **_buffers(attempt), **attempt.initialized},
        Region(body),
        attempt.variant,
        list(dict.fromkeys([*(old.unnamed if old else ()), *attempt.touched])),
        keeps=attempt.keeps_memory,
    )
    workspace.location = anchor.location
    Rewriter.insert_op(workspace, InsertPoint.before(anchor))
    if old is not None:
        workspace.attributes = old.attributes
        old.unwrap()
    for inner, outer in zip(op.results, workspace.results, strict=True):
        inner.replace_uses_with_if(outer, lambda use: use.operation is not body.last_op)
    op.detach()
    Rewriter.insert_op(op, InsertPoint.at_start(body))


def _describe(choice: Choice) -> str:
    attempt = choice.attempt
    sizes = attempt.state.analyses.program.sizes
    buffers = [
        f"{sizes.static_bytes(type_)} bytes for {name}"
        for name, type_ in attempt.requests.items()
        if type_ is not None
    ]
    text = attempt.variant + (f", with {' and '.join(buffers)}" if buffers else "")
    for why, moves in groupby(choice.moved_from.items(), key=lambda move: move[1]):
        text += f"; moved from {' and '.join(name for name, _ in moves)} {why}"
    return text


def _explain(state: FunctionDispatch, choices: Sequence[Choice]) -> None:
    lines: list[StringAttr] = []
    counts = Counter[str]()
    for choice in choices:
        attempt, description = choice.attempt, _describe(choice)
        name, position = op_name(attempt.op), source_position(attempt.op)
        counts[name] += 1
        where = f"line {position.line}" if position else f"number {counts[name]}"
        lines.append(StringAttr(f"{name} ({where}): {description}"))
        notes = [Note(None, f"not '{each}': {why}") for each, why in choice.refusals.items()]
        notes += [
            Note(attempt.wrapper, f"the workspace '{unused}' is bound, but not asked for")
            for unused in attempt.bound
            if unused not in attempt.requests
        ]
        emit_remark(attempt.op, f"dispatched to {description}", notes)
    attributes = state.function.op.attributes
    # A run that finds only what an earlier one has left has nothing to add.
    has_news = DISPATCHED not in attributes or not all(c.attempt.changes_nothing for c in choices)
    if lines and has_news:
        attributes[DISPATCHED] = ArrayAttr(lines)
