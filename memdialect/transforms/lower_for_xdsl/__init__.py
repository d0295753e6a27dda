"""mem-lower-for-xdsl."""

from dataclasses import dataclass
from typing import Literal, TypeAlias, get_args

from xdsl.pattern_rewriter import RewritePattern

from memdialect.analysis.manager import Preserved
from memdialect.diagnostics import PlanError
from memdialect.ir.ops import nested_ops
from memdialect.transforms.common.copy_loops import CopyToLoops
from memdialect.transforms.common.options import check_choice
from memdialect.transforms.common.pass_manager import ManagedPass, PassManager
from memdialect.transforms.common.rewriting import erase_unused, rewrite_each
from memdialect.transforms.lower_for_xdsl.heap import AllocToCall, CLibrary, DeallocToCall
from memdialect.transforms.lower_for_xdsl.pointers import Locator
from memdialect.transforms.lower_for_xdsl.views import (
    AccessThroughPointer,
    FoldMetadata,
    ViewToPointer,
)

BackEnd: TypeAlias = Literal["ptr", "llvm", "riscv"]


@dataclass(frozen=True, kw_only=True)
class LowerForXdslPass(ManagedPass):
    """
    Lowers those ops of a planned program that xDSL's own back ends cannot.

    Views become pointer arithmetic, and copies within a memory space become loops. Run it after
    `mem-plan`, and before `convert-memref-to-ptr`, `convert-memref-to-riscv` or the Snitch
    pipeline.
    """

    name = "mem-lower-for-xdsl"

    to: BackEnd = "ptr"
    """The back end. `ptr` gives the ops of `ptr_xdsl`; `llvm` lowers allocations and globals too.
    `riscv`, which serves Snitch as well, does so for RISC-V."""

    def initialize(self, manager: PassManager) -> None:
        check_choice("back end", self.to, get_args(BackEnd))

    def run(self, manager: PassManager) -> Preserved:
        module, target = manager.analyses.module, manager.analyses.target
        for op in nested_ops(module):
            if op.name.startswith("mem."):
                raise PlanError(op, "this op is not lowered yet; run convert-mem-to-memref first")
        locator = Locator(manager.analyses.program.sizes, is_for_riscv=self.to == "riscv")
        patterns: list[RewritePattern] = [
            CopyToLoops.for_target(target, keeps_contiguous=False),
            AccessThroughPointer(locator),
            FoldMetadata(locator),
            ViewToPointer(locator),
        ]
        if self.to != "ptr":
            library = CLibrary()
            patterns += [DeallocToCall(locator, library), AllocToCall(locator, library)]
        # Each of these dialects takes long to import.
        if self.to == "llvm":
            from memdialect.transforms.lower_for_xdsl.llvm import llvm_patterns

            patterns += llvm_patterns(locator)
        elif self.to == "riscv":
            from memdialect.transforms.lower_for_xdsl.riscv import riscv_patterns

            patterns += riscv_patterns()
        for pattern in patterns:
            rewrite_each(nested_ops(module), pattern)
        erase_unused(locator.perhaps_unused, locator.perhaps_unused.__contains__)
        return Preserved.NOTHING
