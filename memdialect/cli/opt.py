"""The `memdialect-opt` command."""

import atexit
import gc
import io
import os
import sys
from collections.abc import Sequence
from contextlib import suppress

from memdialect.cli.runtime import CLOSED_PIPE, INTERRUPTED, rare_collections

__all__ = ["main"]


def main(argv: Sequence[str] | None = None) -> int:
    """Run the command on `argv`, or on the process's arguments, and return its exit status."""
    is_whole_process = argv is None
    if argv is None:
        argv = sys.argv[1:]
        # The process ends with us, and nobody should wait while a large program is freed.
        atexit.register(gc.freeze)
        atexit.register(_drop_unwritten_output)
        # Importing numpy otherwise starts a busy thread on each core, for algebra that we never do.
        os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")
        # Python has no standard error after `2>&-`.
        sys.stderr = sys.stderr or io.StringIO()
    try:
        with rare_collections(until_exit=is_whole_process):
            # Imported late, so that Ctrl-C while xDSL loads is as quiet as any other.
            from memdialect.cli.command import run_command

            return run_command(argv)
    except KeyboardInterrupt:
        return INTERRUPTED
    except BrokenPipeError:
        return CLOSED_PIPE


def _drop_unwritten_output() -> None:
    """Keep Python from complaining, as it exits, about a write that has already failed."""
    for stream in filter(None, (sys.stdout, sys.stderr)):
        try:
            stream.flush()
        except OSError:
            with suppress(OSError):
                os.dup2(os.open(os.devnull, os.O_WRONLY), stream.fileno())


if __name__ == "__main__":
    sys.exit(main())
