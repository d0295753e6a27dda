"""Pass pipelines, in MLIR's nested spelling and xDSL's flat one."""

import dataclasses
import re
from collections.abc import Callable, Iterable, Mapping
from itertools import groupby
from types import NoneType, UnionType
from typing import Any, Literal, NamedTuple, Union, cast, get_args, get_origin, get_type_hints

from xdsl.passes import ModulePass
from xdsl.transforms import get_all_passes as get_xdsl_passes
from xdsl.utils.arg_spec import ArgSpec, ParameterType

from memdialect.cli.anchors import EVERYTHING, GPU_MODULE, MODULE
from memdialect.diagnostics import PlanError
from memdialect.support.suggestions import suggestion
from memdialect.transforms import get_all_passes

PassTable = Mapping[str, Callable[[], type[ModulePass]]]

_USUAL_ANCHORS = (MODULE, GPU_MODULE, *EVERYTHING, "gpu.func", "llvm.func")

_SPACE = re.compile(r"\s*")
_NAME = re.compile(r"[\w.$-]+")
_QUOTED = re.compile(r""""((?:[^"\\]|\\.)*)"|'([^']*)'""", re.DOTALL)
_BARE = re.compile(r"""[^\s,{}"']+""")
_INTEGER = re.compile(r"[-+]?[0-9]{1,100}")
_FLOAT = re.compile(r"[-+]?([0-9]+\.?[0-9]*|\.[0-9]+)([eE][-+]?[0-9]+)?")
BOOLEANS = {"true": True, "false": False, "1": True, "0": False}


class PipelineError(Exception):
    """A pipeline that cannot be built. `offset` is the place in its text."""

    def __init__(self, message: str, offset: int) -> None:
        super().__init__(message)
        self.message = message
        self.offset = offset


class PipelineStep(NamedTuple):
    """A pass, and the names of the ops that lead from the outermost module to where it runs."""

    module_pass: ModulePass
    anchors: tuple[str, ...] = ()


def available_passes() -> PassTable:
    return {**get_xdsl_passes(), **get_all_passes()}


def parse_pipeline(text: str, passes: PassTable | None = None) -> list[PipelineStep]:
    return _PipelineParser(text, available_passes() if passes is None else passes).parse()


def format_pipeline(steps: Iterable[PipelineStep]) -> str:
    """The text that `parse_pipeline` reads as `steps`."""
    nested = (
        "(".join([*anchors, ",".join(spell_pass(s.module_pass) for s in group)])
        + ")" * len(anchors)
        for anchors, group in groupby(steps, key=lambda step: step.anchors)
    )
    return f"{MODULE}({','.join(nested)})"


def _selecting(anchors: list[str]) -> tuple[str, ...]:
    """Those of the anchors around a pass that narrow down where it runs."""
    path = [name for name in anchors[anchors[:1] == [MODULE] :] if name not in EVERYTHING]
    if "gpu.func" in path and GPU_MODULE not in path:
        path.insert(path.index("gpu.func"), GPU_MODULE)
    return tuple(path)


def spell_pass(module_pass: ModulePass) -> str:
    """A pass with those of its options that are not the default."""
    options: list[str] = []
    for key, option in option_fields(type(module_pass)).items():
        value = getattr(module_pass, option.name)
        values = cast(tuple[object, ...], value) if isinstance(value, tuple) else (value,)
        if value != option.default and values and value is not None:
            options.append(f"{key}={','.join(map(_format_value, values))}")
    return module_pass.name + (f"{{{' '.join(options)}}}" if options else "")


def _format_value(value: object) -> str:
    word = str(value).lower() if isinstance(value, bool) else str(value)
    is_bare = _BARE.fullmatch(word) and "=" not in word
    return word if is_bare else '"' + re.sub(r'(["\\])', r"\\\1", word) + '"'


def option_fields(pass_type: type[ModulePass]) -> dict[str, dataclasses.Field[Any]]:
    """The options of a pass, by the names that a pipeline gives them."""
    return {
        field.name.replace("_", "-"): field
        for field in dataclasses.fields(pass_type)
        if field.init and field.name != "name" and not field.metadata.get("python_only")
    }


class OptionType(NamedTuple):
    """What an option accepts, read from its annotation."""

    kinds: tuple[Any, ...]
    """Types of single values."""
    choices: tuple[ParameterType, ...]
    is_list: bool

    @staticmethod
    def of(annotation: Any) -> "OptionType":
        kinds: list[Any] = []
        choices: list[ParameterType] = []
        is_list = False
        pending = [annotation]
        while pending:
            part = pending.pop(0)
            origin = get_origin(part)
            if origin is Literal:
                choices += get_args(part)
            elif origin in (Union, UnionType, tuple):
                is_list |= origin is tuple
                pending += get_args(part)
            elif part not in (NoneType, Ellipsis):
                kinds.append(part)
        return OptionType(tuple(dict.fromkeys(kinds)), tuple(choices), is_list)

    def convert(self, word: str) -> ParameterType | None:
        """The value that `word` spells. Its type comes from the option, so `entry=1` is text."""
        for choice in self.choices:
            if str(choice) == word:
                return choice
        if int in self.kinds and _INTEGER.fullmatch(word):
            return int(word)
        if bool in self.kinds and word.lower() in BOOLEANS:
            return BOOLEANS[word.lower()]
        if float in self.kinds and _FLOAT.fullmatch(word):
            return float(word)
        return word if str in self.kinds else None

    def describe(self) -> str:
        names = {bool: "true or false", int: "an integer", float: "a number", str: "text"}
        words = [f"'{choice}'" for choice in self.choices]
        return " or ".join(words + [names.get(kind, str(kind)) for kind in self.kinds])


class _PipelineParser:
    """
    ```
    list    ::= (element (`,` element)*)?
    element ::= op-name `(` list `)` | pass-name (`{` option* `}`)?
    option  ::= name (`=` (values | `{` values `}`))?
    values  ::= value (`,` value)*
    ```

    xDSL's own parser has no nesting, and takes neither paths nor `1.5MiB` without quotes.
    """

    def __init__(self, text: str, passes: PassTable) -> None:
        self.text = text
        self.passes = passes
        self.offset = 0

    def parse(self) -> list[PipelineStep]:
        steps: list[PipelineStep] = []
        anchors: list[str] = []
        self.match(_SPACE)
        if self.offset == len(self.text):
            return steps
        while True:
            start = self.offset
            name = self.expect(_NAME, "a pass name")
            self.match(_SPACE)
            if self.take("("):
                self.check_anchor(name, start)
                anchors.append(name)
                self.match(_SPACE)
                if not self.text.startswith(")", self.offset):
                    continue
            else:
                steps.append(PipelineStep(self.parse_pass(name, start), _selecting(anchors)))
            self.match(_SPACE)
            while anchors and self.take(")"):
                anchors.pop()
                self.match(_SPACE)
            if self.offset == len(self.text) and not anchors:
                return steps
            if not self.take(","):
                raise self.expected("',' or ')'" if anchors else "',' or the end of the pipeline")
            self.match(_SPACE)

    def check_anchor(self, name: str, start: int) -> None:
        if name in self.passes:
            raise PipelineError(f"options go in braces, as in '{name}{{name=value}}'", start)
        if name in _USUAL_ANCHORS:
            return
        # Whether another op is a function shows only in the input.
        hint = suggestion(name, _USUAL_ANCHORS, 0.9 if "." in name else 0.6)
        if hint or "." not in name:
            hint = hint or f"; use '{MODULE}'"
            raise PipelineError(f"cannot run passes on '{name}'{hint}", start)

    def parse_pass(self, name: str, start: int) -> ModulePass:
        if name not in self.passes:
            # A long name is often a pass of mlir-opt, which shares a word with one of ours.
            hint = suggestion(name, self.passes, 0.6 if len(name) < 8 else 0.75) or (
                "; --help lists the passes, and those of MLIR are run with mlir-opt"
            )
            if f"mem-{name}" in self.passes:
                hint = f"; did you mean 'mem-{name}'?"
            raise PipelineError(f"unknown pass '{name}'{hint}", start)
        try:
            pass_type = self.passes[name]()
        except ImportError as error:
            raise PipelineError(f"cannot load the pass '{name}': {error}", start) from error
        options: dict[str, tuple[ParameterType, ...]] = {}
        if self.take("{"):
            self.match(_SPACE)
            while not self.take("}"):
                self.parse_option(pass_type, options)
                self.match(_SPACE)
        try:
            return pass_type.from_spec(ArgSpec(name, options))
        except PlanError as error:
            raise PipelineError(error.message, start) from error
        except ValueError as error:
            raise PipelineError(str(error), start) from error

    def parse_option(
        self, pass_type: type[ModulePass], options: dict[str, tuple[ParameterType, ...]]
    ) -> None:
        start = self.offset
        key = self.expect(_NAME, "an option name or '}'").replace("_", "-")
        fields = option_fields(pass_type)
        if key not in fields:
            hint = suggestion(key, fields) or f"; it has {', '.join(fields) or 'none'}"
            raise PipelineError(f"unknown option '{key}' of '{pass_type.name}'{hint}", start)
        accepted = OptionType.of(get_type_hints(pass_type)[fields[key].name])
        if key in options and not accepted.is_list:
            raise PipelineError(f"option '{key}' is given twice", start)

        if self.take("="):
            values = self.parse_values(key, accepted, fields)
        elif bool in accepted.kinds:
            values = [True]
        else:
            raise PipelineError(f"option '{key}' needs a value, as in '{key}=...'", start)
        options[key] = (*options.get(key, ()), *values)

    def parse_values(
        self, key: str, accepted: OptionType, keys: Iterable[str]
    ) -> list[ParameterType]:
        values: list[ParameterType] = []
        braced = self.take("{")
        while True:
            if braced:
                self.match(_SPACE)
            start = self.offset
            if values and self.text.startswith(tuple(f"{other}=" for other in keys), start):
                raise PipelineError("options are separated by spaces, not commas", start - 1)
            word = self.parse_word(key)
            if values and not accepted.is_list:
                raise PipelineError(f"option '{key}' takes one value", start)
            if (value := accepted.convert(word)) is None:
                raise PipelineError(
                    f"option '{key}' takes {accepted.describe()}, not '{word}'", start
                )
            values.append(value)
            if braced:
                self.match(_SPACE)
            if not self.take(","):
                break
        if braced and not self.take("}"):
            raise self.expected("',' or '}'")
        return values

    def parse_word(self, key: str) -> str:
        """Quoted and bare pieces that touch make one word, as in a shell."""
        pieces: list[str] = []
        while True:
            if quoted := self.match(_QUOTED):
                pieces.append(quoted[2] or re.sub(r'\\(["\\])', r"\1", quoted[1] or ""))
            elif bare := self.match(_BARE):
                pieces.append(bare[0])
            elif self.text.startswith(('"', "'"), self.offset):
                raise PipelineError("this quote is never closed", self.offset)
            elif pieces:
                return "".join(pieces)
            else:
                raise self.expected(f"a value for '{key}'")

    def match(self, pattern: re.Pattern[str]) -> re.Match[str] | None:
        if found := pattern.match(self.text, self.offset):
            self.offset = found.end()
        return found

    def take(self, character: str) -> bool:
        if found := self.text.startswith(character, self.offset):
            self.offset += 1
        return found

    def expect(self, pattern: re.Pattern[str], what: str) -> str:
        if found := self.match(pattern):
            return found[0]
        raise self.expected(what)

    def expected(self, what: str) -> PipelineError:
        rest = self.text[self.offset :]
        found = f"found '{rest[0]}'" if rest else "but the pipeline ends"
        return PipelineError(f"malformed pipeline: expected {what}, {found}", self.offset)
