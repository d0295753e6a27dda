"""mem-split-lifetimes."""

import math
from dataclasses import dataclass
from functools import reduce

from xdsl.dialects.builtin import DYNAMIC_INDEX
from xdsl.ir import Operation, SSAValue
from xdsl.pattern_rewriter import PatternRewriter, RewritePattern, op_type_rewrite_pattern
from xdsl.rewriter import InsertPoint

from memdialect.analysis.dependence.movable_storage import UnplacedStorage
from memdialect.analysis.dependence.views import Views
from memdialect.analysis.manager import Preserved
from memdialect.dialect import AllocOp, BufferOp
from memdialect.ir.builder import IndexBuilder
from memdialect.ir.values import before_user
from memdialect.transforms.common.pass_manager import ManagedPass, PassManager
from memdialect.transforms.common.rebinding import rebind, retire_all
from memdialect.transforms.common.rewriting import copy_name, derived_from, rewrite_each
from memdialect.transforms.split_lifetimes.splitting import Split, Splitter


@dataclass
class SplitBuffer(RewritePattern):
    """Gives each value that a buffer holds a buffer and a storage of its own."""

    views: Views
    splits: dict[Operation, Split]

    @op_type_rewrite_pattern
    def match_and_rewrite(self, op: BufferOp, rewriter: PatternRewriter, /) -> None:
        if (split := self.splits.pop(op, None)) is None:
            return
        buffer, original, webs, _ = split
        for web in webs:
            storage = self._storage_like(original, buffer, rewriter)
            part = buffer.clone({buffer.storage: storage})
            copy_name(buffer.buffer, part.buffer)
            rewriter.insert(part, before_user(web.allocate_before or buffer))
            for user in dict.fromkeys(user for user, _ in web.accesses):
                rebind(self.views, user, buffer.buffer, part.buffer, rewriter)

    def _storage_like(
        self, original: UnplacedStorage, buffer: BufferOp, rewriter: PatternRewriter
    ) -> SSAValue:
        if original.alloc is not None:
            alloc = rewriter.insert(original.alloc.clone(), InsertPoint.before(original.alloc))
        else:
            size = self._bytes(buffer, rewriter) if original.size is None else original.size
            space = buffer.buffer.type.memory_space
            alloc = AllocOp(size, original.alignment, space, candidates=original.pools)
            rewriter.insert(derived_from(buffer, alloc))
        alloc.storage.name_hint = original.storage.name_hint
        return alloc.storage

    def _bytes(self, buffer: BufferOp, rewriter: PatternRewriter) -> int | SSAValue:
        view, builder = self.views.of(buffer.buffer), IndexBuilder.before(buffer, rewriter)
        assert view is not None
        static = (n for n in buffer.buffer.type.get_shape() if n != DYNAMIC_INDEX)
        return reduce(builder.multiply, buffer.dynamic_sizes, view.width * math.prod(static))


@dataclass(frozen=True, kw_only=True)
class SplitLifetimesPass(ManagedPass):
    """
    Splits a buffer wherever it is fully overwritten without being read.

    Each value that it held gets a buffer of its own, defined as late and in as deep a region as
    possible. A full overwrite is a linalg op, a copy, a call, or a nest of scf or affine loops that
    provably covers the buffer. A masked, conditional, strided or partial write is not, nor is one
    through a select. Storage that is shared, placed or pinned is left alone.
    """

    name = "mem-split-lifetimes"

    def run(self, manager: PassManager) -> Preserved:
        program = manager.analyses.program
        splitter = Splitter(program)
        splits: dict[Operation, Split] = {
            split.buffer: split
            for function in program.functions
            for split in splitter.splits(function)
        }
        rewrite_each(splits, SplitBuffer(splitter.views, dict(splits)))
        retire_all(splitter.views, (op for op, split in splits.items() if split.is_vacated))
        return Preserved.unless(splits)
