"""The arith, math, index, complex and ub dialects."""

from collections.abc import Callable
from dataclasses import replace

from xdsl.dialects.builtin import IntegerType, i1, i32
from xdsl.ir import Attribute
from xdsl.utils.exceptions import VerifyException

from memdialect.ir.arith import INTEGER_PREDICATES
from memdialect.ir.attributes import shape_of
from memdialect.syntax.forms.form import Form, each, other_attributes
from memdialect.syntax.forms.properties import (
    ANY,
    ARRAY,
    BOOL,
    FASTMATH,
    FLAG,
    INDEX_VALUE,
    Property,
    angled,
    keyword,
    numbered_keyword,
)
from memdialect.syntax.forms.signature import INDEX, Match, demand, element_of, scalar_of
from memdialect.syntax.reader import Parts, Reader
from memdialect.syntax.writer import Writer

_FAST = "{ fastmath$fastmath}#"
_WRAP = "{ overflow$overflowFlags}#"
_FLOAT = {"fastmath": FASTMATH}
_MAYBE_FLOAT = {"fastmath": replace(FASTMATH, default=None)}
_OVERFLOW = {"overflowFlags": angled("arith.overflow").defaulting_to("#arith.overflow<none>")}
_ROUNDING = numbered_keyword("to_nearest_even downward upward toward_zero to_nearest_away", i32)
_ROUNDED = {**_MAYBE_FLOAT, "roundingmode": _ROUNDING.optional}
_FLOAT_PREDICATES = "false oeq ogt oge olt ole one ord ueq ugt uge ult ule une uno true"


def _cast(
    name: str,
    source: str,
    target: str,
    rule: Callable[[Attribute, Attribute], bool] = lambda source, target: True,
    flags: str = "#",
    props: dict[str, Property] | None = None,
) -> Form:
    def check(match: Match) -> None:
        before, after = match.types[source], match.types[target]
        if shape_of(before) != shape_of(after) or not rule(scalar_of(before), scalar_of(after)):
            raise VerifyException(f"cannot cast {before} to {after}")

    syntax = f" %in{flags} : !{source} to !{target}"
    return Form(name, f"in:{source} -> {target}", syntax, props or {}, check)


def _bits(kind: Attribute) -> int:
    return getattr(kind, "bitwidth", 0)


def _widens(source: Attribute, target: Attribute) -> bool:
    return _bits(source) < _bits(target)


def _narrows(source: Attribute, target: Attribute) -> bool:
    return _bits(source) > _bits(target)


def _has_one_index(source: Attribute, target: Attribute) -> bool:
    kinds = [element_of(source), element_of(target)]
    return kinds.count(INDEX) == 1 and any(isinstance(kind, IntegerType) for kind in kinds)


def _read_select(reader: Reader) -> Parts:
    uses, attributes = reader.uses(), reader.attribute_dictionary()
    reader.require(":")
    *condition, kind = reader.types()
    return Parts([reader.resolve(uses, [*(condition or [i1]), kind, kind])], [kind], attributes)


def _write_select(out: Writer, match: Match) -> None:
    op, condition = match.op, match.types["N"]
    types = out.texts([match.types["T"]] if condition == i1 else [condition, match.types["T"]])
    out.write(f" {out.values(op.operands)}{out.dictionary(other_attributes(op))} : {types}")


def _check_select(match: Match) -> None:
    condition = match.types["N"]
    demand(
        scalar_of(condition) == i1 and shape_of(condition) in ((), shape_of(match.types["T"])),
        f"cannot select by {condition}",
    )


_ARITH = each(
    Form("arith.constant", "-> type($value)", "# $value", {"value": ANY}),
    Form(
        "arith.addf subf mulf divf remf maximumf minimumf maxnumf minnumf",
        "lhs:F rhs:F -> F",
        f" %lhs, %rhs{_FAST} : !F",
        _FLOAT,
    ),
    Form("arith.negf", "in:F -> F", f" %in{_FAST} : !F", _FLOAT),
    Form("arith.addi subi muli shli", "lhs:I rhs:I -> I", f" %lhs, %rhs{_WRAP} : !I", _OVERFLOW),
    Form(
        "arith.andi ori xori maxsi maxui minsi minui remsi remui ceildivsi ceildivui floordivsi",
        "lhs:I rhs:I -> I",
        " %lhs, %rhs# : !I",
    ),
    Form(
        "arith.divsi divui shrsi shrui",
        "lhs:I rhs:I -> I",
        " %lhs, %rhs{ exact$isExact}# : !I",
        {"isExact": FLAG},
        ignored_by_xdsl=frozenset({"isExact"}),
    ),
    Form("arith.addui_extended", "lhs:I rhs:I -> I N", " %lhs, %rhs# : !I, !N"),
    Form("arith.mulsi_extended mului_extended", "lhs:I rhs:I -> I I", " %lhs, %rhs# : !I"),
    Form(
        "arith.cmpi",
        "lhs:I rhs:I -> booleans(I)",
        " $predicate, %lhs, %rhs# : !I",
        {"predicate": numbered_keyword(INTEGER_PREDICATES)},
    ),
    Form(
        "arith.cmpf",
        "lhs:F rhs:F -> booleans(F)",
        f" $predicate, %lhs, %rhs{_FAST} : !F",
        {"predicate": numbered_keyword(_FLOAT_PREDICATES), **_FLOAT},
    ),
    Form(
        "arith.select",
        "condition:N true:T false:T -> T",
        (_read_select, _write_select),
        check=_check_select,
    ),
    _cast("arith.extsi extui", "N", "N2", _widens),
    _cast("arith.trunci", "N", "N2", _narrows, _WRAP, _OVERFLOW),
    _cast("arith.extf", "F", "F2", _widens, _FAST, _MAYBE_FLOAT),
    _cast("arith.truncf", "F", "F2", _narrows, "{ $roundingmode}" + _FAST, _ROUNDED),
    _cast("arith.sitofp uitofp", "N", "F"),
    _cast("arith.fptosi fptoui", "F", "N"),
    _cast("arith.bitcast", "T", "R", lambda source, target: _bits(source) == _bits(target)),
    _cast("arith.index_cast index_castui", "T", "R", _has_one_index),
    Form(
        "arith.scaling_extf",
        "in:F scale:F2 -> F3",
        f" %in, %scale{_FAST} : !F, !F2 to !F3",
        _MAYBE_FLOAT,
    ),
    Form(
        "arith.scaling_truncf",
        "in:F scale:F2 -> F3",
        f" %in, %scale{{ $roundingmode}}{_FAST} : !F, !F2 to !F3",
        _ROUNDED,
    ),
)

_MATH = each(
    Form(
        "math.absf acos acosh asin asinh atan atanh cbrt ceil cos cosh erf erfc exp exp2 expm1"
        " floor log log10 log1p log2 round roundeven rsqrt sin sinh sqrt tan tanh trunc",
        "in:F -> F",
        f" %in{_FAST} : !F",
        _FLOAT,
    ),
    Form("math.absi ctlz cttz ctpop", "in:I -> I", " %in# : !I"),
    Form("math.atan2 copysign powf", "lhs:F rhs:F -> F", f" %lhs, %rhs{_FAST} : !F", _FLOAT),
    Form("math.clampf", "in:F min:F max:F -> F", f" %in to [%min, %max]{_FAST} : !F", _FLOAT),
    Form("math.fpowi", "lhs:F rhs:I -> F", f" %lhs, %rhs{_FAST} : !F, !I", _FLOAT),
    Form("math.fma", "a:F b:F c:F -> F", f" %a, %b, %c{_FAST} : !F", _FLOAT),
    Form("math.ipowi", "lhs:I rhs:I -> I", " %lhs, %rhs# : !I"),
    Form("math.isfinite isinf isnan isnormal", "in:F -> booleans(F)", " %in# : !F", _FLOAT),
    Form("math.sincos", "in:F -> F F", f" %in{_FAST} : !F", _FLOAT),
)

_INDEX = each(
    Form(
        "index.add sub mul divs divu ceildivs ceildivu floordivs rems remu maxs maxu mins minu"
        " shl shrs shru and or xor",
        "lhs:index rhs:index -> index",
        " %lhs, %rhs#",
    ),
    Form("index.constant", "-> index", "# $value", {"value": INDEX_VALUE}),
    Form("index.bool.constant", "-> i1", "# $value", {"value": BOOL}),
    Form("index.sizeof", "-> index", "#"),
    _cast("index.casts castu", "T", "R", _has_one_index),
    Form(
        "index.cmp",
        "lhs:index rhs:index -> i1",
        " $pred(%lhs, %rhs)#",
        {"pred": keyword("#index<cmp_predicate ", INTEGER_PREDICATES)},
    ),
)

_COMPLEX = each(
    Form(
        "complex.conj cos exp expm1 log log1p neg rsqrt sign sin sqrt tan tanh",
        "in:C -> C",
        f" %in{_FAST} : !C",
        _FLOAT,
    ),
    Form("complex.abs angle re im", "in:C -> element(C)", f" %in{_FAST} : !C", _FLOAT),
    Form(
        "complex.add sub mul div pow atan2", "lhs:C rhs:C -> C", f" %lhs, %rhs{_FAST} : !C", _FLOAT
    ),
    Form("complex.powi", "lhs:C rhs:N -> C", f" %lhs, %rhs{_FAST} : !C, !N", _MAYBE_FLOAT),
    Form("complex.eq neq", "lhs:C rhs:C -> i1", " %lhs, %rhs# : !C"),
    Form("complex.create", "re:element(C) im:element(C) -> C", " %re, %im# : !C"),
    Form("complex.constant", "-> C", " $value# : !C", {"value": ARRAY}),
    _cast("complex.bitcast", "T", "R"),
)

_POISON = Form("ub.poison", "-> T", "#{ <$value>} : !T", {"value": ANY.defaulting_to("#ub.poison")})

FORMS = [
    *(replace(form, pure=True) for form in (*_ARITH, *_MATH, *_INDEX, *_COMPLEX, _POISON)),
    Form("ub.unreachable", "", "#", terminator=True),
]
