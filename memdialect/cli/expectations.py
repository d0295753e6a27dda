"""`--verify-diagnostics`: matching messages against `// expected-error {{...}}` comments."""

import re
from collections.abc import Iterable
from typing import NamedTuple

from memdialect.cli.messages import Diagnostic
from memdialect.diagnostics import SourcePosition

_EXPECTATION = re.compile(
    r"expected-(?P<severity>error|note|remark|warning)(?P<regex>-re)? *"
    r"(?:@(?P<where>[+-][0-9]{1,9}|above|below|unknown))? *\{\{(?P<text>.*)\}\}\s*$"
)
_MENTION = re.compile(r"expected-(?:error|note|remark|warning)(?:-re)? *(?:@|\{\{)")


class _Expectation(NamedTuple):
    written_at: SourcePosition
    severity: str
    text: str
    pattern: re.Pattern[str]
    line: int | None
    """None for a message that has no position."""

    def is_met_by(self, message: Diagnostic) -> bool:
        place = message.position and (message.position.file, message.position.line)
        wanted = None if self.line is None else (self.written_at.file, self.line)
        return (
            place == wanted
            and message.severity == self.severity
            and self.pattern.search(message.text) is not None
        )


def check_expectations(
    text: str, name: str, first_line: int, messages: Iterable[Diagnostic], *, allows_others: bool
) -> list[Diagnostic]:
    """An error for each expected diagnostic that is missing, and each other that is not allowed."""
    expectations, errors = _read_expectations(text, name, first_line)
    unmet = list(expectations)
    for message in messages:
        # As in MLIR, one comment covers any number of equal messages on its line.
        if met := next((e for e in (*unmet, *expectations) if e.is_met_by(message)), None):
            unmet = [expectation for expectation in unmet if expectation is not met]
        elif not allows_others:
            complaint = f"unexpected {message.severity}: {message.text}"
            errors.append(Diagnostic("error", message.position, complaint))
    for missing in unmet:
        complaint = f'expected {missing.severity} "{missing.text}" was not produced'
        errors.append(Diagnostic("error", missing.written_at, complaint))
    return errors


def _read_expectations(
    text: str, name: str, first_line: int
) -> tuple[list[_Expectation], list[Diagnostic]]:
    mentions = {
        number: mention
        for number, line in enumerate(text.split("\n"), first_line)
        if (mention := _MENTION.search(line))
    }
    expectations: list[_Expectation] = []
    errors: list[Diagnostic] = []
    for number, mention in mentions.items():
        position = SourcePosition(name, number, mention.start() + 1)
        found = _EXPECTATION.match(mention.string, mention.start())
        if found is None:
            form = "write 'expected-error @+1 {{text}}', with nothing after it on the line"
            errors.append(Diagnostic("error", position, f"malformed expectation; {form}"))
            continue
        try:
            pattern = _compile(found["text"], bool(found["regex"]))
        except re.error as error:
            errors.append(Diagnostic("error", position, f"invalid regular expression: {error}"))
            continue
        line = _target_line(found["where"], number, set(mentions))
        expectations.append(_Expectation(position, found["severity"], found["text"], pattern, line))
    return expectations, errors


def _compile(text: str, is_regex: bool) -> re.Pattern[str]:
    """Text is literal, but for the parts in inner `{{...}}` of an `expected-...-re`."""
    parts = re.split(r"\{\{(.*?)\}\}(?!\})", text) if is_regex else [text]
    return re.compile(
        "".join(f"(?:{part})" if index % 2 else re.escape(part) for index, part in enumerate(parts))
    )


def _target_line(where: str | None, line: int, expectation_lines: set[int]) -> int | None:
    if where == "unknown":
        return None
    if where in ("above", "below"):
        while line in expectation_lines:
            line += 1 if where == "below" else -1
        return line
    return line + int(where or 0)
