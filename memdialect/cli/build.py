"""The `memdialect-build` command."""

import argparse
import re
import sys
import time
from collections.abc import Sequence
from pathlib import Path

from memdialect.api import PlanOptions
from memdialect.cli.messages import Diagnostic, Sources, messages_at
from memdialect.cli.runtime import INTERRUPTED, call_with_deep_stack
from memdialect.diagnostics import PlanError, collect_remarks
from memdialect.firmware.build import Build
from memdialect.firmware.toolchain import Processor
from memdialect.reports.phrases import count
from memdialect.support.files import write_together
from memdialect.syntax import ReadError

__all__ = ["main"]

_PROGRAM = "memdialect-build"


def _parser() -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(
        _PROGRAM, description="Builds an object file that runs models in one static arena."
    )
    add = parser.add_argument
    add("models", nargs="+", metavar="[FUNCTION=]MODEL", help="a .tflite, TOSA or linalg file")
    add("-o", "--output", default=".", metavar="FOLDER", help="where the files go (default: .)")
    add("--name", help="of the files, and of a single model's function (default: the model's)")
    add("--cpu", default="host", help="host, or a Cortex-M such as cortex-m4 (default: host)")
    add("--float-abi", choices=("soft", "softfp", "hard"), default="soft", help="as in gcc")
    add("--optimize", choices=("speed", "size"), default="speed", help="fast code, or small")
    add("--kernels", choices=("loops", "cmsis-nn"), default="loops", help="for int8 layers")
    add("--limit", action="append", metavar="SIZE", help="the RAM to fit (default: the least)")
    add("--recompute", type=float, metavar="FACTOR", help="allow this multiple of the arithmetic")
    add("--trade-off", action="store_true", help="report bytes against work for several limits")
    add("--target", metavar="FILE", help="a target file with the chip's memories")
    add("--state", action="append", metavar="OUTPUT=INPUT", help="carry this from call to call")
    add("--stream", action="append", metavar="TENSOR", help="pass this, such as input0, by rows")
    add("-q", "--quiet", action="store_true", help="show no progress")
    return parser


def _functions(parser: argparse.ArgumentParser, flags: argparse.Namespace) -> dict[str, str]:
    """The path of each model, by the name of its function."""
    if len(flags.models) > 1 and flags.name is None:
        parser.error("several models need a --name for their files")
    paths: dict[str, str] = {}
    for model in flags.models:
        name, equals, path = model.partition("=")
        if not (equals and name.isidentifier()) or Path(model).exists():
            stem = re.sub(r"[^A-Za-z0-9]+", "_", Path(model).name.partition(".")[0])
            name, path = (flags.name if len(flags.models) == 1 else None) or stem, model
        if name in paths:
            parser.error(f"two models are called {name}; name each, as in first={path}")
        paths[name] = path
    return paths


def main(argv: Sequence[str] | None = None) -> int:
    """Run the command on `argv`, or on the process's arguments, and return its exit status."""
    parser, start = _parser(), time.monotonic()
    flags = parser.parse_args(argv)
    models = _functions(parser, flags)

    def progress(step: str) -> None:
        if not flags.quiet:
            print(f"[{time.monotonic() - start:5.1f} s] {step}", file=sys.stderr, flush=True)

    options = PlanOptions(limit=flags.limit, state=flags.state or (), trade_off=flags.trade_off)
    if flags.recompute is not None:
        options["recompute"] = flags.recompute
    build = Build(
        flags.name or next(iter(models)),
        models,
        Processor(flags.cpu, flags.float_abi, flags.optimize),
        flags.target,
        flags.kernels,
        tuple(flags.stream or ()),
        options,
        progress,
    )
    try:
        with collect_remarks():  # The reports have them.
            plan = call_with_deep_stack(build.run)
        _write(Path(flags.output), build)
    except KeyboardInterrupt:
        return INTERRUPTED
    except ReadError as error:
        messages = [Diagnostic("error", None, error.message)]
    except PlanError as error:
        messages = messages_at("error", error.op, error.message, error.notes)
    else:
        ram = sum(pool.size for pool in plan.pools)
        progress(f"wrote {', '.join(sorted(build.files))}; the arena takes {count(ram)} bytes")
        return 0
    sys.stderr.write("".join(map(Sources(build.files, _PROGRAM).format, messages)))
    return 1


def _write(folder: Path, build: Build) -> None:
    files = {folder / name: data for name, data in build.files.items()}
    try:
        for path in filter(Path.exists, files):
            if any(map(path.samefile, build.models.values())):
                raise PlanError(None, f"'{path}' is a model; give another -o or --name")
        folder.mkdir(parents=True, exist_ok=True)
        write_together(files)
    except OSError as error:
        where = error.filename or folder
        raise PlanError(None, f"cannot write '{where}': {error.strerror or error}") from error


if __name__ == "__main__":
    sys.exit(main())
