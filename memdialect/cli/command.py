"""From flags to an exit status: the input, the output, and what goes wrong outside the program."""

import argparse
import sys
from collections.abc import Sequence

from memdialect.cli.driver import Driver, InternalError, Settings
from memdialect.cli.flags import UsageError, format_help, format_version, parse_flags
from memdialect.cli.messages import Diagnostic, Sources, excerpt
from memdialect.cli.pipeline import PipelineError, PipelineStep, parse_pipeline
from memdialect.cli.runtime import call_with_deep_stack
from memdialect.diagnostics import PlanError, write_file
from memdialect.syntax.reading import read_input

_SUCCESS, _FAILURE, _USAGE, _INTERNAL = range(4)


def run_command(argv: Sequence[str]) -> int:
    try:
        flags = parse_flags(argv)
        if flags.help is not None:
            _write_output("-", format_help(flags.help))
        elif flags.version:
            _write_output("-", format_version())
        else:
            return _transform(flags)
        return _SUCCESS
    except UsageError as error:
        return _fail(str(error), _USAGE)
    except PlanError as error:
        return _fail(error.message, _FAILURE)
    except MemoryError:
        return _fail("out of memory", _FAILURE)


def _transform(flags: argparse.Namespace) -> int:
    steps: list[PipelineStep] = []
    for pipeline in flags.pipelines:
        try:
            steps += parse_pipeline(pipeline)
        except PipelineError as error:
            status = _fail(error.message, _USAGE)
            sys.stderr.write(excerpt(pipeline.replace("\n", " "), error.offset))
            return status
    settings = Settings(**{name: getattr(flags, name) for name in Settings._fields})
    name = "<stdin>" if flags.input == "-" else flags.input
    data = read_input(None if flags.input == "-" else flags.input, name)
    driver = Driver(steps, settings, name, data)
    try:
        output = call_with_deep_stack(driver.run)
    except InternalError as error:
        return _report_bug(error, flags.traceback)
    # Standard output gets the pieces that got through, but a file is all or nothing.
    if output and (flags.output == "-" or not driver.failed):
        _write_output(flags.output, output)
    return _FAILURE if driver.failed else _SUCCESS


def _write_output(path: str, text: str) -> None:
    if path != "-":
        write_file(path, text)
        return
    if not sys.stdout:
        raise PlanError(None, "cannot write standard output: it is closed")
    try:
        sys.stdout.flush()
        # The encoding of the locale must not change the program.
        unwritten = memoryview(text.encode("utf-8", "surrogateescape"))
        while unwritten:
            unwritten = unwritten[sys.stdout.buffer.write(unwritten) :]
        sys.stdout.buffer.flush()
    except BrokenPipeError:
        raise
    except OSError as error:
        raise PlanError(None, f"cannot write standard output: {error.strerror}") from error


def _report_bug(error: InternalError, with_traceback: bool) -> int:
    import traceback

    cause = error.__cause__ or error
    if with_traceback:
        traceback.print_exception(cause)
    detail = str(cause).strip().partition("\n")[0]
    summary = type(cause).__name__ + (f": {detail}" if detail else "")
    status = _fail(f"internal error in '{error.stage}': {summary}", _INTERNAL)
    if not with_traceback:
        note = Diagnostic("note", None, "this is a bug; --traceback shows where it happened")
        sys.stderr.write(Sources().format(note))
    return status


def _fail(text: str, status: int) -> int:
    sys.stderr.write(Sources().format(Diagnostic("error", None, text)))
    return status
