"""MiniMalloc's CSV: reading it as people save it, and writing it."""

import csv
import io
import re
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from itertools import islice, pairwise

from memdialect.packing.model import Buffer, InvalidProblem, Layout, Window
from memdialect.support.intervals import Interval

_REQUIRED = ("id", "lower", "upper", "size")
_OPTIONAL = ("alignment", "offset", "gaps", "conflicts", "hint")
_ALIASES = {"buffer": "id", "buffer_id": "id", "begin": "lower", "start": "lower", "end": "upper"}
_DELIMITERS = ",;\t|"
_HEADER_SEARCH_ROWS = 100

_GAP = re.compile(r"(-?\d+)-(-?\d+)(@(\d+):(\d+))?")
_HEXADECIMAL = re.compile(r"0[xX][0-9a-fA-F]+")
_WHOLE = re.compile(r"([+-]?\d+)(?:[.,](?:0{1,2}|0{4,}))?")
# The surrogates are the no-break space and the apostrophe of Windows-1252.
_GROUPED = re.compile(r"[+-]?[1-9]\d{0,2}([,.' _\u00a0\u202f\u2019\udca0\udc92])\d{3}(?:\1\d{3})*")
_SCIENTIFIC = re.compile(r"[+-]?\d(?:[.,]\d+)?[eE]\+?\d{1,2}")
# A spreadsheet evaluates a cell that starts like this, and spaces at its ends are lost on reading.
_NEEDS_GUARD = re.compile(r"'*(?:[=+\-@\s]|$)")


@dataclass(frozen=True)
class CsvProblem:
    """The buffers of a CSV file."""

    buffers: tuple[Buffer, ...]
    rows: Mapping[str, int]
    """For each buffer, the line of the file on which its row starts."""
    hints: Mapping[str, int]
    """The offsets that the `hint` column suggests. MiniMalloc copies them and does not use them."""

    @property
    def windows(self) -> Mapping[str, str]:
        """The gaps of each buffer that has a window, as a cell spells them."""
        return {buffer.name: _gaps_text(buffer) for buffer in self.buffers if buffer.windows}


def read_csv(data: str | bytes) -> CsvProblem:
    """Read the contents of a file. `InvalidProblem` names the row at fault."""
    text = _decode(data) if isinstance(data, bytes) else data.removeprefix("\ufeff")
    if not text.strip():
        raise InvalidProblem("the file is empty; expected a header such as id,lower,upper,size")
    header, records = _find_header(text)
    buffers: list[Buffer] = []
    rows: dict[str, int] = {}
    hints: dict[str, int] = {}
    for row, cells in records:
        if cells == header.cells:
            continue
        try:
            buffer, hint = header.read(cells)
        except ValueError as error:
            raise InvalidProblem(f"row {row}: {error}") from None
        if buffer.name in rows:
            raise InvalidProblem(
                f"row {row}: duplicate id {buffer.name!r}, first used in row {rows[buffer.name]}",
                [buffer.name],
            )
        buffers.append(buffer)
        rows[buffer.name] = row
        if hint >= 0:
            hints[buffer.name] = hint
    if _ends_with_total(buffers):
        name = buffers[-1].name
        raise InvalidProblem(f"row {rows[name]}: {name!r} is a sum of the rows above; remove it")
    return CsvProblem(tuple(buffers), rows, hints)


def _ends_with_total(buffers: Sequence[Buffer]) -> bool:
    if len(buffers) < 3 or buffers[-1].name.lower() not in ("total", "sum", "grand total"):
        return False
    figures = [(b.size, b.lifetime[0][0], b.lifetime[-1][1]) for b in buffers]
    return figures[-1] == tuple(map(sum, zip(*figures[:-1], strict=True)))


def write_csv(
    buffers: Sequence[Buffer],
    layout: Layout | None = None,
    *,
    hints: Mapping[str, int] | None = None,
) -> str:
    """One pool's buffers as CSV. The `offset` column holds `layout`, or else the pins."""
    columns: dict[str, Sequence[object]] = {
        "id": [_guard(b.name) for b in buffers],
        "lower": [b.lifetime[0][0] if b.lifetime else 0 for b in buffers],
        "upper": [b.lifetime[-1][1] if b.lifetime else 0 for b in buffers],
        "size": [b.size for b in buffers],
    }
    if any(b.alignment != 1 for b in buffers):
        columns["alignment"] = [b.alignment for b in buffers]
    if hints:
        columns["hint"] = [hints.get(b.name, -1) for b in buffers]
    gaps = [_gaps_text(buffer) for buffer in buffers]
    if any(gaps):
        columns["gaps"] = [_guard(text) if text else "" for text in gaps]
    if any(b.conflicts for b in buffers):
        columns["conflicts"] = [
            _guard(_join(sorted(b.conflicts), " ")) if b.conflicts else "" for b in buffers
        ]
    if layout is not None:
        columns["offset"] = [layout.placements[b.name].offset for b in buffers]
    elif any(b.offset is not None for b in buffers):
        columns["offset"] = ["" if b.offset is None else b.offset for b in buffers]
    return "".join(
        _join(row, ",") + "\n" for row in [columns, *zip(*columns.values(), strict=True)]
    )


def _join(cells: Iterable[object], delimiter: str) -> str:
    line = io.StringIO()
    # With this terminator the writer quotes both kinds of line break.
    csv.writer(line, delimiter=delimiter, lineterminator="\r\n").writerow(cells)
    return line.getvalue()[:-2]


def _gaps_text(buffer: Buffer) -> str:
    gaps = [(end, start, "") for (_, end), (start, _) in pairwise(buffer.lifetime) if end < start]
    gaps += [(start, end, f"@{low}:{high}") for start, end, low, high in buffer.windows]
    return " ".join(f"{start}-{end}{window}" for start, end, window in sorted(gaps))


def _guard(text: str) -> str:
    """Wrap in apostrophes what a spreadsheet would evaluate or a reader would trim."""
    if text != text.rstrip() or text.endswith("'"):
        return f"'{text}'"
    return f"'{text}" if _NEEDS_GUARD.match(text) else text


def _unguard(cell: str) -> str:
    if len(cell) > 1 and cell[0] == cell[-1] == "'" and _guard(cell[1:-1]) == cell:
        return cell[1:-1]
    return cell[1:] if cell.startswith("'") and _guard(cell[1:]) == cell else cell


def _decode(data: bytes) -> str:
    """UTF-8 or UTF-16. Other bytes, as in an id in a legacy code page, are kept as surrogates."""
    import json

    try:
        return data.decode(json.detect_encoding(data), "surrogateescape")
    except UnicodeDecodeError as error:
        raise InvalidProblem(f"the file is not valid {error.encoding}; save it as UTF-8") from None


def _records(text: str, delimiter: str) -> Iterator[tuple[int, list[str]]]:
    """The rows that are neither blank nor comments, each with its line number."""
    reader = csv.reader(io.StringIO(text, newline=""), delimiter=delimiter, skipinitialspace=True)
    row = 1
    try:
        for raw in reader:
            cells = [cell.strip().strip("\udca0") for cell in raw]
            if any(cells) and not (cells[0].startswith(("#", "```")) and not any(cells[1:])):
                yield row, cells
            row = reader.line_num + 1
    except csv.Error as error:
        raise InvalidProblem(f"row {row}: {error}") from None


class _Header:
    """A header row: the position of each known column."""

    def __init__(self, row: int, cells: list[str], delimiter: str) -> None:
        self.row = row
        self.cells = cells
        self.delimiter = delimiter
        self.titles = [re.sub(r"[\s-]+", "_", cell.lower().lstrip("# ")) for cell in cells]
        self.positions: dict[str, list[int]] = {}
        for position, title in enumerate(self.titles):
            if (column := _ALIASES.get(title, title)) in _REQUIRED + _OPTIONAL:
                self.positions.setdefault(column, []).append(position)
        self.missing = [column for column in _REQUIRED if column not in self.positions]

    def check(self) -> None:
        if self.missing:
            raise InvalidProblem(
                f"row {self.row}: the header has no column {', '.join(map(repr, self.missing))}; "
                f"it needs {', '.join(_REQUIRED)}"
            )
        for column, positions in self.positions.items():
            if len(positions) > 1:
                titles = " and ".join(repr(self.cells[position]) for position in positions)
                raise InvalidProblem(f"row {self.row}: columns {titles} both give the {column}")

    def read(self, cells: list[str]) -> tuple[Buffer, int]:
        """The buffer in a row, and its hint or -1."""
        if any(cells[len(self.cells) :]):
            raise ValueError(f"{len(cells)} cells, but the header has {len(self.cells)}")
        value = {name: cells[at] for name, (at,) in self.positions.items() if at < len(cells)}
        for column in _REQUIRED:
            if not value.get(column):
                raise ValueError(f"the {column} is missing")
        numbers = {
            column: self._number(column, value[column])
            for column in ("lower", "upper", "size", "alignment", "offset")
            if value.get(column)
        }
        lower, upper, size = numbers["lower"], numbers["upper"], numbers["size"]
        is_inclusive = self.titles[self.positions["upper"][0]] == "end"
        upper += is_inclusive
        if size < 0:
            raise ValueError(f"negative size {size}")
        if upper < lower:
            raise ValueError(f"reversed lifetime, from {value['lower']} to {value['upper']}")
        lifetime, windows = _read_gaps(lower, upper, _unguard(value.get("gaps", "")), is_inclusive)
        names = _unguard(value.get("conflicts", ""))
        buffer = Buffer(
            _unguard(value["id"]),
            size,
            lifetime,
            frozenset(next(csv.reader([names], delimiter=" ", skipinitialspace=True), ())),
            numbers.get("alignment", 1),
            numbers.get("offset"),
            windows=windows,
        )
        hint = value.get("hint", "")
        return buffer, int(hint) if hint.isdecimal() else -1

    def _number(self, column: str, cell: str) -> int:
        if cell.isascii() and cell.isdigit():
            return int(cell)
        text = cell.removeprefix("'").replace("\u2212", "-")
        if whole := _WHOLE.fullmatch(text):
            return int(whole[1])
        if _HEXADECIMAL.fullmatch(text):
            return int(text, 16)
        if grouped := _GROUPED.fullmatch(text):
            # Values are whole, so only a lone 000 could be decimals. Commas between cells rule
            # out a decimal comma, and semicolons a decimal point.
            lone = re.fullmatch(r"[+-]?\d+[.,]000", text)
            if not lone or (self.delimiter, grouped[1]) in ((",", ","), (";", ".")):
                return int(text.replace(grouped[1], ""))
            raise ValueError(f"{column} {cell!r} is ambiguous; write it without a separator")
        if _SCIENTIFIC.fullmatch(text):
            from decimal import Decimal

            exact = Decimal(text.replace(",", "."))
            if exact == int(exact):
                # A spreadsheet shows 1048576 as 1.05E+06, and a smaller size would overlap.
                if "E" in str(exact):
                    raise ValueError(f"{column} {cell!r} may have been rounded; write every digit")
                return int(exact)
        raise ValueError(f"{column} {cell!r} is not a whole number")


def _find_header(text: str) -> tuple[_Header, Iterator[tuple[int, list[str]]]]:
    """The first row that has every required column under some delimiter, and the rows after it."""
    closest: _Header | None = None
    for delimiter in _DELIMITERS:
        records = _records(text, delimiter)
        for row, cells in islice(records, _HEADER_SEARCH_ROWS):
            header = _Header(row, cells, delimiter)
            if not header.missing:
                header.check()
                return header, records
            if closest is None or len(header.missing) < len(closest.missing):
                closest = header
    if "\0" in text:
        raise InvalidProblem("the file is not text; save it as CSV in UTF-8")
    if closest is not None:
        closest.check()
    raise InvalidProblem(f"there is no header; it needs {', '.join(_REQUIRED)}")


def _read_gaps(
    lower: int, upper: int, gaps: str, is_inclusive: bool
) -> tuple[tuple[Interval, ...], tuple[Window, ...]]:
    """The lifetime and the windows of a buffer."""
    idle: list[Interval] = []
    windows: list[Window] = []
    for gap in gaps.split():
        if not (match := _GAP.fullmatch(gap)):
            raise ValueError(f"gap {gap!r} is not like 7-8 or 9-10@1:17")
        start, end = int(match[1]), int(match[2]) + is_inclusive
        if not lower <= start <= end <= upper:
            raise ValueError(f"gap {gap!r} is reversed or outside the lifetime")
        if match[3] and start < end:
            windows.append(Window(start, end, int(match[4]), int(match[5])))
        elif start < end:
            idle.append((start, end))
    lifetime: list[Interval] = []
    for start, end in sorted(idle):
        # An empty interval at either end keeps `lower` and `upper` for when the row is written.
        if lower < start or not lifetime:
            lifetime.append((lower, start))
        lower = max(lower, end)
    return (*lifetime, (lower, upper)), tuple(sorted(windows))
