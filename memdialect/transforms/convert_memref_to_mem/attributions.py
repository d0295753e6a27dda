"""Turns the workgroup attributions of a kernel into allocations, so that they are planned too."""

from dataclasses import dataclass

from xdsl.dialects import memref
from xdsl.dialects.builtin import DictionaryAttr, UnitAttr
from xdsl.ir import Operation
from xdsl.pattern_rewriter import PatternRewriter, RewritePattern
from xdsl.rewriter import InsertPoint

from memdialect.analysis.program import Program
from memdialect.dialect.attributes import STATIC_SHARED
from memdialect.ir.attributes import elements, integer
from memdialect.ir.cfg import exits
from memdialect.ir.gpu import workgroup_attributions
from memdialect.ir.inherent import set_inherent
from memdialect.ir.interning import i64_attr
from memdialect.ir.memref import memref_type
from memdialect.transforms.common.builder import StorageBuilder
from memdialect.transforms.common.signatures import set_attribute_list

_COUNT = "workgroup_attributions"
_ATTRIBUTES = "workgroup_attrib_attrs"


@dataclass
class AttributionsToAllocs(RewritePattern):
    """Replaces each static workgroup attribution of a kernel by an alloc and its deallocs."""

    program: Program

    def match_and_rewrite(self, op: Operation, rewriter: PatternRewriter, /) -> None:
        if not op.regions or not (attributions := workgroup_attributions(op)):
            return
        program, body = self.program, op.regions[0]
        kernel = program.execution.kernel_at(op)
        if kernel is None or kernel.is_called:
            return
        builder = StorageBuilder(InsertPoint.at_start(body.blocks[0]), op, rewriter)
        all_attributes = elements(op.get_attr_or_prop(_ATTRIBUTES))
        kept: list[DictionaryAttr] = []
        for number, argument in enumerate(attributions):
            given = all_attributes[number] if number < len(all_attributes) else None
            attributes = given if isinstance(given, DictionaryAttr) else DictionaryAttr({})
            type_ = memref_type(argument)
            # Any other attribute means something to the back end that an allocation would lose.
            if (
                set(attributes.data) - {"llvm.align"}
                or program.sizes.static_bytes(type_) is None
                or not program.execution.is_workgroup_space(type_.memory_space)
            ):
                kept.append(attributes)
                continue
            buffer = builder.allocate(type_, [], integer(attributes.data.get("llvm.align")))
            buffer.name_hint = argument.name_hint
            if not program.target.typed_storage:
                # Such a back end would lower a `memref.alloc` to a `malloc` in each thread.
                op.attributes[STATIC_SHARED] = UnitAttr()
            rewriter.replace_all_uses_with(argument, buffer)
            rewriter.erase_block_argument(argument)
            for end in exits(body):
                StorageBuilder.before(end, rewriter).insert(memref.DeallocOp.get(buffer))
        if len(kept) == len(attributions):
            return
        set_inherent(op, _COUNT, i64_attr(len(kept)))
        set_attribute_list(op, _ATTRIBUTES, [attributes.data for attributes in kept])
        rewriter.notify_op_modified(op)
