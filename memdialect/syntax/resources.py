"""The blobs of a file's `{-# ... #-}` section."""

from collections.abc import Mapping

from xdsl.dialects.builtin import DictionaryAttr, ModuleOp, NoneAttr
from xdsl.ir import Attribute

from memdialect.syntax.lexer import quote_if_needed
from memdialect.syntax.token_reader import TokenReader
from memdialect.syntax.verbatim import RESOURCES, Excerpt, VerbatimAttr


def read_resources(reader: TokenReader, into: dict[str, Attribute], level: int = 0) -> None:
    """Add the entries of a `{-# ... #-}`, whose levels are the section, the owner and the blob."""

    def entry() -> None:
        start, key = reader.pos, quote_if_needed(reader.parse_identifier_or_str_literal())
        if level == 0 and key not in ("dialect_resources", "external_resources"):
            reader.raise_error(f"unknown section '{key}' of file metadata", start)
        reader.require(":")
        if level < 2:
            earlier = into.get(key)
            inner = dict(earlier.data) if isinstance(earlier, DictionaryAttr) else {}
            read_resources(reader, inner, level + 1)
            into[key] = DictionaryAttr(inner)
        elif reader.token.text in ('"', "true", "false"):
            value = reader.advance()
            into[key] = VerbatimAttr(Excerpt(reader.source, value.start, value.end, NoneAttr()))
        else:
            reader.fail_expecting("a string")

    opener, closer = ("{", "}") if level else ("{-#", "#-}")
    reader.bracketed(opener, entry, closer)


def blobs_of(module: ModuleOp) -> Mapping[str, Attribute]:
    """The builtin dialect's resources, by the name that `dense_resource` gives."""
    found = module.attributes.get(RESOURCES)
    for key in ("dialect_resources", "builtin"):
        found = found.data.get(key) if isinstance(found, DictionaryAttr) else None
    return found.data if isinstance(found, DictionaryAttr) else {}
