"""The process: its exit status on a signal, its stack size and its garbage collector."""

import gc
import sys
import threading
from collections.abc import Callable, Generator
from contextlib import contextmanager
from typing import TypeVar

T = TypeVar("T")

# What a shell reports for a process that SIGINT or SIGPIPE ends.
INTERRUPTED, CLOSED_PIPE = 130, 141

# xDSL recurses on regions, partly through generators, which use the C stack. This leaves over
# 2 KiB a frame, several times what one takes, so too deep a recursion raises instead of crashing.
_STACK_BYTES = 256 << 20
_RECURSION_LIMIT = 100_000

# The default of 700 has the collector walk the whole program again and again.
_ALLOCATIONS_PER_COLLECTION = 500_000
# Planning builds about this many objects for each of the program's, and few of them are garbage.
_ALLOCATIONS_PER_OBJECT = 3


def call_with_deep_stack(function: Callable[[], T]) -> T:
    """Call `function` on a thread with a large stack. The caller still receives Ctrl-C."""
    results: list[T] = []
    errors: list[BaseException] = []

    def work() -> None:
        try:
            results.append(function())
        except BaseException as error:
            errors.append(error)

    thread = threading.Thread(target=work, daemon=True)
    recursion_limit = sys.getrecursionlimit()
    stack_bytes = threading.stack_size(_STACK_BYTES)
    sys.setrecursionlimit(_RECURSION_LIMIT)
    try:
        thread.start()
    except RuntimeError:
        # Address space is capped below the stack's size. Most programs are shallow.
        sys.setrecursionlimit(recursion_limit)
        return function()
    finally:
        threading.stack_size(stack_bytes)
    thread.join()
    # Not after an interrupt: a limit below the depth of a running thread is fatal.
    sys.setrecursionlimit(recursion_limit)
    if errors:
        raise errors[0]
    return results[0]


@contextmanager
def rare_collections(*, until_exit: bool) -> Generator[None]:
    """
    Raise the collector's thresholds. It stays on, since passes that clone the module make garbage.
    Restoring the thresholds triggers a full collection, which `until_exit` skips.
    """
    thresholds = gc.get_threshold()
    gc.set_threshold(_ALLOCATIONS_PER_COLLECTION, 20, 20)
    try:
        yield
    finally:
        if not until_exit:
            gc.unfreeze()
            gc.set_threshold(*thresholds)


@contextmanager
def long_lived_allocations() -> Generator[None]:
    """
    Exempt the objects built inside from collection until `rare_collections` ends, and raise the
    threshold in proportion to their number.
    """
    was_enabled = gc.isenabled()
    gc.disable()
    try:
        yield
    finally:
        built = gc.get_count()[0]
        gc.freeze()
        gc.set_threshold(max(_ALLOCATIONS_PER_COLLECTION, _ALLOCATIONS_PER_OBJECT * built))
        if was_enabled:
            gc.enable()
