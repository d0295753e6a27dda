"""One run of `memdialect-opt`: read, verify, transform and print each piece of the input."""

import os
import re
import sys
import time
from collections.abc import Collection, Generator, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field
from itertools import groupby
from typing import Literal, NamedTuple

from xdsl.context import Context
from xdsl.dialects.builtin import ModuleOp
from xdsl.passes import ModulePass
from xdsl.utils.exceptions import DiagnosticException

from memdialect.analysis.manager import AnalysisManager
from memdialect.cli.anchors import anchored_modules
from memdialect.cli.expectations import check_expectations
from memdialect.cli.messages import Diagnostic, Sources, messages_at
from memdialect.cli.pipeline import PipelineStep, format_pipeline
from memdialect.cli.runtime import long_lived_allocations
from memdialect.diagnostics import Note, PlanError, collect_remarks
from memdialect.syntax import ReadError, create_context, parse_module, print_module, verify_module
from memdialect.transforms.common.pass_manager import PassManager

SPLIT_MARKER = "// -----"


class Settings(NamedTuple):
    """The flags that steer a run."""

    split_marker: str = ""
    """Where the input is split, if it is."""
    output_marker: str = SPLIT_MARKER
    verify_diagnostics: Literal["", "all", "only-expected"] = ""
    verify_each: bool = False
    disable_verify: bool = False
    generic: bool = False
    debuginfo: bool = False
    elide_above: int | None = None
    print_before: Collection[str] = ()
    print_before_all: bool = False
    print_after: Collection[str] = ()
    print_after_all: bool = False
    print_after_change: bool = False
    timing: bool = False
    dump_pipeline: bool = False
    no_remarks: bool = False


class InternalError(Exception):
    """A bug of ours or of xDSL's: `stage` raised the exception that caused this one."""

    def __init__(self, stage: str) -> None:
        super().__init__(stage)
        self.stage = stage


@dataclass
class Driver:
    """Reads a module, runs the pipeline on it and prints the result."""

    steps: Sequence[PipelineStep]
    settings: Settings
    name: str
    data: bytes
    failed: bool = field(default=False, init=False)
    _seconds: dict[tuple[str, ...], float] = field(default_factory=lambda: {}, init=False)
    """By the names of a stage and of those around it."""
    _running: tuple[str, ...] = field(default=(), init=False)

    def run(self) -> str:
        """The output of the pieces that got through. Messages go to standard error."""
        sources = Sources({self.name: self.data})
        outputs: list[str] = []
        for piece, first_line in self._pieces():
            messages: list[Diagnostic] = []
            try:
                outputs.append(self._process(piece, first_line, messages))
                if self.settings.verify_diagnostics:
                    text = piece.decode("utf-8", "replace")
                    allows_others = self.settings.verify_diagnostics == "only-expected"
                    messages = check_expectations(
                        text, self.name, first_line, messages, allows_others=allows_others
                    )
                self.failed |= any(message.severity == "error" for message in messages)
            finally:
                sys.stderr.write("".join(map(sources.format, messages)))
        if self.settings.timing:
            sys.stderr.write(_timing_report(self._seconds))
        return f"{self.settings.output_marker}\n".join(outputs)

    def _pieces(self) -> Iterator[tuple[bytes, int]]:
        """Each piece with the number of its first line."""
        line, pieces = 1, [self.data]
        if marker := os.fsencode(self.settings.split_marker):
            # A comment that only starts like the marker, such as a longer rule, is no marker.
            ending = rb"(?=[ \t\r]*(?:$|//))" if marker.startswith(b"//") else b""
            pieces = re.split(re.escape(marker) + ending, self.data, flags=re.MULTILINE)
        for piece in pieces:
            yield piece, line
            line += piece.count(b"\n")

    def _process(self, piece: bytes, first_line: int, messages: list[Diagnostic]) -> str:
        try:
            with self._stage("read"), long_lived_allocations():
                ctx = create_context()
                module = parse_module(ctx, piece, self.name, first_line=first_line)
            self._verify(module)
            with collect_remarks() as remarks:
                try:
                    self._transform(ctx, module)
                finally:
                    if not self.settings.no_remarks:
                        for each in remarks:
                            messages += messages_at("remark", each.op, each.message, each.notes)
            if self.steps and not self.settings.verify_each:
                only = self.steps[0].module_pass if len(self.steps) == 1 else None
                self._verify_result(module, only)
            with self._stage("print"):
                return self._print(module, is_verified=not self.settings.disable_verify)
        except ReadError as error:
            messages.append(Diagnostic("error", error.position, error.message))
        except PlanError as error:
            messages += messages_at("error", error.op, error.message, error.notes)
        return ""

    def _transform(self, ctx: Context, module: ModuleOp) -> None:
        ran: list[PipelineStep] = []
        try:
            for anchors, steps in groupby(self.steps, key=lambda step: step.anchors):
                passes = [step.module_pass for step in steps]
                for index, scope in enumerate(anchored_modules(module, anchors)):
                    with scope as anchored:
                        manager = PassManager(ctx, anchored, [self])
                        try:
                            manager.run(passes)
                        finally:
                            if index == 0:
                                ran += (PipelineStep(each, anchors) for each in manager.history)
        finally:
            if self.settings.dump_pipeline:
                sys.stderr.write(format_pipeline(ran) + "\n")

    @contextmanager
    def around(self, pass_: ModulePass, analyses: AnalysisManager) -> Generator[None]:
        """The driver is the instrumentation of its pass managers."""
        settings, module = self.settings, analyses.module.get_toplevel_object()
        assert isinstance(module, ModuleOp)
        prints_after = settings.print_after_all or pass_.name in settings.print_after
        if settings.print_before_all or pass_.name in settings.print_before:
            self._dump(f"Before {pass_.name}", module)
        before = self._print(module) if prints_after and settings.print_after_change else None
        with self._stage(pass_.name):
            yield
        if prints_after and (before is None or before != self._print(module)):
            self._dump(f"After {pass_.name}", module)
        if settings.verify_each:
            self._verify_result(module, pass_)

    def _dump(self, title: str, module: ModuleOp) -> None:
        with self._stage("print"):
            sys.stderr.write(f"// -----// IR Dump {title} //----- //\n{self._print(module)}\n")

    def _verify(self, module: ModuleOp) -> None:
        if not self.settings.disable_verify:
            with self._stage("verify"):
                verify_module(module)

    def _verify_result(self, module: ModuleOp, culprit: ModulePass | None) -> None:
        try:
            self._verify(module)
        except PlanError as error:
            which = f"'{culprit.name}'" if culprit else "a pass; --verify-each names it"
            blame = Note(None, f"the input was valid, so this is a bug in {which}")
            raise PlanError(error.op, error.message, [*error.notes, blame]) from error

    def _print(self, module: ModuleOp, is_verified: bool = False) -> str:
        text = print_module(
            module,
            generic=self.settings.generic,
            debuginfo=self.settings.debuginfo,
            elide_above=self.settings.elide_above,
            assume_verified=is_verified,
        )
        return text if text.endswith("\n") else text + "\n"

    @contextmanager
    def _stage(self, name: str) -> Generator[None]:
        """Time a stage, and sort what it raises into the user's mistakes and bugs."""
        self._running = path = (*self._running, name)
        self._seconds.setdefault(path, 0)
        start = time.perf_counter()
        try:
            yield
        except (ReadError, PlanError, InternalError, MemoryError, BrokenPipeError):
            raise
        except DiagnosticException as error:
            # This is how xDSL's passes refuse a program.
            raise PlanError(None, f"{name}: {error}") from error
        except Exception as error:
            raise InternalError(name) from error
        finally:
            self._seconds[path] += time.perf_counter() - start
            self._running = path[:-1]


def _timing_report(seconds: dict[tuple[str, ...], float]) -> str:
    total = sum(spent for path, spent in seconds.items() if len(path) == 1)
    rows = [
        f"  {spent:8.4f} ({spent / (total or 1):6.1%}){'  ' * len(path)}{path[-1]}\n"
        for path, spent in (*seconds.items(), (("Total",), total))
    ]
    return "Execution time report\n  ----Wall Time----  ----Name----\n" + "".join(rows)
