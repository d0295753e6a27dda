"""The steps from models to an object file, its header and its reports."""

import re
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field, replace
from typing import Literal

from xdsl.dialects.builtin import ModuleOp
from xdsl.rewriter import InsertPoint, Rewriter

from memdialect.api import PlanOptions, plan_module
from memdialect.diagnostics import PlanError
from memdialect.firmware.cmsis_nn import CmsisKernels
from memdialect.firmware.header import build_header
from memdialect.firmware.models import Model, read_model
from memdialect.firmware.streams import forward_uncut_calls, make_stream, without_placeholders
from memdialect.firmware.toolchain import BUFFERIZE, DECOMPOSE, GENERIC_FORM, Processor, run_passes
from memdialect.firmware.weights import fold_constants
from memdialect.reports import Plan, to_html, to_text
from memdialect.reports.header import macro_stem
from memdialect.syntax import create_context, parse_module, print_module
from memdialect.targets import Pool, Target
from memdialect.transforms.report.sources import source_lines

_IDENTIFIER = re.compile(r"[A-Za-z][A-Za-z0-9_]*")


@dataclass
class Build:
    """One run of `memdialect-build`."""

    name: str
    """Of the files, and the prefix of the arena's symbols."""
    models: Mapping[str, str]
    """The path of each model, by the name of its function."""
    processor: Processor = Processor()
    target_file: str | None = None
    kernels: Literal["loops", "cmsis-nn"] = "loops"
    streams: tuple[str, ...] = ()
    options: PlanOptions = field(default_factory=PlanOptions)
    progress: Callable[[str], None] = print
    files: dict[str, bytes] = field(default_factory=dict[str, bytes])
    """What has been made so far, by file name. Nothing is written here."""

    def run(self) -> Plan:
        self._check_names()
        target = self.processor.target(self.target_file)
        self.processor.check()
        models: list[Model] = []
        for name, path in self.models.items():
            self.progress(f"reading {path}")
            models.append(read_model(path, name))
        if self.kernels == "cmsis-nn":
            target = self._call_cmsis_nn(models, target)
        streams = [make_stream(models, request) for request in dict.fromkeys(self.streams)]
        described = {stream.whole: stream.description for stream in streams}
        target = replace(target, functions={**target.functions, **described})

        self.progress("bufferizing")
        source = f"{self.name}.bufferized.mlir"
        self.files[source] = _bufferized(_joined(models))
        module = parse_module(create_context(), self.files[source], source)

        self.progress("planning")
        plan = plan_module(module, **self._plan_options(target))
        # A file of that name on disk is from an earlier build.
        plan = replace(plan, source_lines=source_lines(plan, self.files))
        plan = without_placeholders(plan, streams)
        forward_uncut_calls(module, streams)

        self.progress(f"compiling for {self.processor.cpu}")
        self.files[f"{self.name}.o"] = self.processor.compile(print_module(module))
        self.files[f"{self.name}.h"] = build_header(self.name, plan, models, streams).encode()
        self.files[f"{self.name}.txt"] = to_text(plan).encode()
        self.files[f"{self.name}.html"] = to_html(plan).encode()
        return plan

    def _check_names(self) -> None:
        for name in (self.name, *self.models):
            if not _IDENTIFIER.fullmatch(name) or name == "main":
                raise PlanError(None, f"'{name}' cannot name a function in C; give another --name")
        if len(set(map(macro_stem, self.models))) < len(self.models):
            raise PlanError(None, f"the models {', '.join(self.models)} would get the same macros")

    def _plan_options(self, target: Target) -> PlanOptions:
        """The arena is named after the build, so that builds link together."""
        options = PlanOptions(shrink=True, arena="global", workspace_io=True, target=target)
        if list(self.models) == [self.name]:
            options["prefix"] = self.name
        elif not target.pools:
            # A prefix would rename the models' functions too.
            options["target"] = replace(target, pools=(Pool(self.name),))
        return {**options, **self.options}

    def _call_cmsis_nn(self, models: list[Model], target: Target) -> Target:
        kernels = CmsisKernels(self.processor.cpu)
        for model in models:
            kernels.replace_layers(model)
        if not kernels.layers:
            why = kernels.left[0] if kernels.left else "it has no tosa.conv2d or depthwise_conv2d"
            raise PlanError(None, f"CMSIS-NN can compute no layer of the model: {why}")
        for reason in kernels.left:
            self.progress(reason)
        self.files[f"{self.name}_cmsis_nn.c"] = kernels.source(list(self.models)).encode()
        return replace(target, functions={**target.functions, **kernels.descriptions})


def _joined(models: list[Model]) -> ModuleOp:
    """All the models in one module, where their entry points share the arena."""
    joined = ModuleOp([])
    for model in models:
        joined.attributes |= model.module.attributes
        Rewriter.inline_block(model.module.body.block, InsertPoint.at_end(joined.body.block))
    return joined


def _bufferized(module: ModuleOp) -> bytes:
    text = run_passes(print_module(module).encode(), DECOMPOSE, "the model", GENERIC_FORM)
    module = parse_module(create_context(), text)
    fold_constants(module)
    return run_passes(print_module(module).encode(), BUFFERIZE, "the model")
