"""The lines of the input that a plan points at."""

import os
from collections.abc import Iterator, Mapping
from io import BytesIO

from memdialect.diagnostics import SourcePosition
from memdialect.reports.plan import Plan, SourceLine

# A location can name any file, and reports get passed around, so only programs are quoted.
_PROGRAMS = (".mlir", ".xdsl")
_WIDTH = 200


def source_lines(plan: Plan, unsaved: Mapping[str, bytes] | None = None) -> tuple[SourceLine, ...]:
    """Read the lines at the positions of a plan, from `unsaved` or else from readable files."""
    wanted: dict[str, set[int]] = {}
    for position in filter(None, _positions(plan)):
        wanted.setdefault(position.file, set()).add(position.line)
    texts = unsaved or {}
    return tuple(line for f in sorted(wanted) for line in _read(f, texts.get(f), wanted[f]))


def _positions(plan: Plan) -> Iterator[SourcePosition | None]:
    yield from (each.position for each in plan.unplanned)
    yield from (each.peak.position for each in (*plan.pools, *plan.spaces) if each.peak)
    if plan.failure is not None:
        yield plan.failure.position
    for arena in plan.arenas:
        yield arena.peak_position
        for block in arena.blocks:
            yield from (each.position for each in (block, *block.buffers))
            yield from (buffer.first_use for buffer in block.buffers)


def _read(file: str, data: bytes | None, numbers: set[int]) -> Iterator[SourceLine]:
    if data is None and not (file.endswith(_PROGRAMS) and os.path.isfile(file)):
        return
    try:
        with open(file, "rb") if data is None else BytesIO(data) as stream:
            for number, line in enumerate(stream, 1):
                if number in numbers:
                    text = line.strip()[: 4 * _WIDTH + 4].decode("utf-8-sig", "replace")
                    cut = text if len(text) <= _WIDTH else f"{text[:_WIDTH]}..."
                    yield SourceLine(file, number, cut)
    except OSError:
        return
