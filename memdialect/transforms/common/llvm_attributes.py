"""Drops the aliasing and memory-effect attributes for LLVM that a shared arena makes untrue."""

from xdsl.dialects.builtin import ArrayAttr, DictionaryAttr, ModuleOp
from xdsl.ir import Operation, SSAValue
from xdsl.rewriter import Rewriter

from memdialect.analysis.aliasing.origins import OriginKind
from memdialect.analysis.call_graph import Function
from memdialect.analysis.frames.frames import Frames
from memdialect.analysis.program import Program
from memdialect.dialect import StorageType
from memdialect.ir.attributes import elements, text
from memdialect.ir.inherent import set_inherent
from memdialect.ir.ops import nested_ops, op_name
from memdialect.transforms.common.signatures import set_attribute_list

_EFFECTS = ("memory_effects", "llvm.readnone")
_EFFECT_NAMES = frozenset(
    """readnone readonly writeonly argmemonly inaccessiblememonly
    inaccessiblemem_or_argmemonly""".split()
)
_ON_ACCESSES = "alias_scopes noalias_scopes tbaa access_groups invariant invariantGroup".split()
"""`free` and `malloc` used to keep such accesses from passing those of the next buffer."""


def drop_distinct_objects(program: Program) -> bool:
    """Remove each `memref.distinct_objects` that two views of one arena may reach."""
    ops = [
        op
        for function in program.functions
        for op in program.memory(function).aliases.accesses
        if op_name(op) == "memref.distinct_objects"
        and sum(_may_be_in_arena(program, function, value) for value in op.operands) > 1
    ]
    for op in ops:
        Rewriter.replace_op(op, [], op.operands)
    return bool(ops)


def _may_be_in_arena(program: Program, function: Function, value: SSAValue) -> bool:
    is_given_by_user = not function.callers and not program.graph.may_run
    is_given_by_user &= function.address_taken_at is None
    return not all(
        origin.kind is OriginKind.STACK or (origin.kind is OriginKind.ARGUMENT and is_given_by_user)
        for origin in program.memory(function).aliases.origins(value)
    )


def drop_invalid_attributes(frames: Frames) -> None:
    program = frames.program
    has_static_arenas = frames.arena_mode != "alloc" or bool(frames.fixed_pools)
    using_arenas = program.graph.reaching(lambda each: each.allocates or _is_lent(each))
    for function in program.functions:
        for op in (function.op, *function.callers):
            # An argument's bytes may go to other buffers while it runs.
            is_timed = frames.shares_caller_frame(function) or function in frames.phases
            if is_timed or _is_lent(function):
                _drop_noalias(op)
            if function in using_arenas and (has_static_arenas or function.is_internal):
                _drop_effects(op)
    if any(o.summary.escapes_at or o.summary.compared for o in program.origins(OriginKind.BUFFER)):
        _drop_alias_metadata(program.module)


def _is_lent(function: Function) -> bool:
    return not function.is_external and any(
        type(argument.type) is StorageType for argument in function.arguments
    )


def _drop_noalias(op: Operation) -> None:
    for name in ("arg_attrs", "res_attrs"):
        listed = elements(op.get_attr_or_prop(name))
        attributes = [each.data for each in listed if isinstance(each, DictionaryAttr)]
        if any("llvm.noalias" in each for each in attributes):
            kept = [{k: v for k, v in each.items() if k != "llvm.noalias"} for each in attributes]
            set_attribute_list(op, name, kept)


def _drop_effects(op: Operation) -> None:
    """The function now also accesses an arena, which is an argument or a global."""
    for name in _EFFECTS:
        set_inherent(op, name, None)
    if listed := elements(op.get_attr_or_prop("passthrough")):
        kept = [each for each in listed if text(each) not in _EFFECT_NAMES]
        set_inherent(op, "passthrough", ArrayAttr(kept) if kept else None)


def _drop_alias_metadata(module: ModuleOp) -> None:
    for op in list(nested_ops(module)):
        if op_name(op).startswith(("llvm.", "rocdl.", "ptr.")):
            for name in _ON_ACCESSES:
                set_inherent(op, name, None)
            tags = map(text, elements(op.get_attr_or_prop("op_bundle_tags")))
            if op_name(op) == "llvm.intr.assume" and "separate_storage" in tags:
                Rewriter.erase_op(op)
            elif op_name(op) == "llvm.intr.invariant.start":
                # On a path with no end, the promise lasted until the memory was freed.
                ends = [use.operation for use in op.results[0].uses]
                if all(op_name(end) == "llvm.intr.invariant.end" for end in ends):
                    for each in (*ends, op):
                        Rewriter.erase_op(each)
