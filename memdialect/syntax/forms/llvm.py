"""The llvm dialect, but for exceptions, aliases, block addresses and the rarer intrinsics."""

from dataclasses import replace
from functools import reduce

from xdsl.dialects.builtin import IntegerAttr, VectorType, i1, i32
from xdsl.dialects.llvm import LLVMStructType
from xdsl.ir import Attribute
from xdsl.parser import UnresolvedOperand

from memdialect.ir.arith import INTEGER_PREDICATES
from memdialect.ir.attributes import integers
from memdialect.syntax.forms.form import Form, each, other_attributes
from memdialect.syntax.forms.func import (
    BRANCH,
    CONDITIONAL_BRANCH,
    SWITCH,
    read_case,
    read_destination,
    switch_destinations,
    switch_parts,
    write_cases,
)
from memdialect.syntax.forms.llvm_symbols import ALIASING, FASTMATH_FLAGS, SYMBOL_FORMS, optional
from memdialect.syntax.forms.properties import (
    ANY,
    ARRAY,
    FLAG,
    I64_LIST,
    STRING,
    Property,
    angled,
    integer,
    integer_array,
    integer_list,
    integer_of,
    numbered_keyword,
)
from memdialect.syntax.forms.signature import Match, TypeFunctions, demand
from memdialect.syntax.llvm_types import member_type
from memdialect.syntax.reader import Parts, Reader
from memdialect.syntax.writer import Writer

_DYNAMIC_GEP_INDEX = -(1 << 31)


def _bit_flags(bits: dict[str, int], opener: str, separator: str, closer: str) -> Property:
    """A set of keywords that is held as an integer."""

    def read(reader: Reader) -> Attribute:
        reader.require(*opener)
        words = [reader.parse_keyword_in(["none", *bits])]
        while reader.accept(separator.strip()):
            words.append(reader.parse_keyword_in(list(bits)))
        reader.require(*closer)
        return IntegerAttr(reduce(int.__or__, (bits.get(word, 0) for word in words)), i32)

    def text(out: Writer, value: Attribute) -> str:
        left, words = integer_of(value), list[str]()
        for word, mask in bits.items():
            if left & mask == mask:
                left &= ~mask
                words.append(word)
        demand(not left, "has unknown flags")
        return opener + separator.join(words) + closer

    flags = Property(integer(i32).accepts, read, text, lambda reader: reader.token.text in bits)
    return flags.defaulting_to("0 : i32")


def _quoted(words: str) -> Property:
    plain = numbered_keyword(words)
    return Property(plain.accepts, plain.read, lambda out, value: f'"{plain.text(out, value)}"')


_OVERFLOW = {"overflowFlags": _bit_flags({"nsw": 1, "nuw": 2}, "<", ", ", ">")}
_NO_WRAP = _bit_flags({"inbounds": 3, "nusw": 2, "nuw": 4}, "", "|", "")
_WRAP = "{ overflow$overflowFlags}"
_BINARY = "lhs:T rhs:T -> T"
_CAST = "# : !T to !R"
# The number 3 has no ordering.
_ORDERING = numbered_keyword("not_atomic unordered monotonic - acquire release acq_rel seq_cst")
_SCOPE = "{ syncscope($syncscope)}"
_ACCESS = {**ALIASING, **optional("alignment"), "volatile_": FLAG, "syncscope": STRING.optional}
_LOAD_STORE = {
    **_ACCESS,
    "ordering": _ORDERING.defaulting_to("0 : i64"),
    "nontemporal": FLAG,
    "invariantGroup": FLAG,
}
_ATOMIC = f"{{ atomic{_SCOPE} $ordering}}"
_DEREFERENCEABLE = {"dereferenceable": angled("llvm.dereferenceable").optional}


def _shuffled(vector: VectorType, mask: Attribute) -> Attribute:
    return VectorType(vector.element_type, [len(integers(mask))], vector.scalable_dims)


def _member(aggregate: Attribute, position: Attribute) -> Attribute:
    return member_type(aggregate, integers(position))


def _with_success(value: Attribute) -> Attribute:
    return LLVMStructType.from_type_list([value, i1])


_DERIVED: TypeFunctions = {"member": _member, "shuffled": _shuffled, "with_success": _with_success}


def _read_gep(reader: Reader) -> Parts:
    flags = {"noWrapFlags": _NO_WRAP.read(reader)} if _NO_WRAP.starts(reader) else {}
    uses: list[UnresolvedOperand] = [reader.use()]

    def index() -> int:
        if not reader.at_value():
            return reader.integer()
        uses.append(reader.use())
        return _DYNAMIC_GEP_INDEX

    indices = integer_array(reader.bracketed("[", index, "]"), i32)
    attributes = reader.attribute_dictionary() | flags
    reader.require(":")
    function = reader.parse_function_type()
    reader.require(",")
    attributes |= {"rawConstantIndices": indices, "elem_type": reader.parse_type()}
    return Parts([reader.resolve(uses, function.inputs.data)], function.outputs.data, attributes)


def _write_gep(out: Writer, match: Match) -> None:
    op, dynamic = match.op, iter(match["indices"])
    indices = (
        out.value(next(dynamic)) if index == _DYNAMIC_GEP_INDEX else str(index)
        for index in integers(op.properties["rawConstantIndices"])
    )
    if "noWrapFlags" in op.properties and integer_of(op.properties["noWrapFlags"]):
        out.write(f" {_NO_WRAP.text(out, op.properties['noWrapFlags'])}")
    out.write(f" {out.values(match['base'])}[{', '.join(indices)}]{out.dictionary(op.attributes)}")
    out.write(f" : ({out.types(op.operands)}) -> {out.types(op.results)}")
    out.write(f", {out.text(op.properties['elem_type'])}")


def _check_gep(match: Match) -> None:
    count = integers(match.op.properties["rawConstantIndices"]).count(_DYNAMIC_GEP_INDEX)
    demand(count == len(match["indices"]), "needs one operand for each dynamic index")


def _read_switch(reader: Reader) -> Parts:
    flag = reader.typed_value()
    reader.require(",")
    default = read_destination(reader)
    cases = reader.bracketed("[", lambda: read_case(reader), "]")
    return switch_parts(reader, flag, default, cases)


def _write_switch(out: Writer, match: Match) -> None:
    (_, default), *cases = switch_destinations(out, match)
    out.write(f" {out.values(match['flag'])} : {out.text(match.types['T'])}, {default} ")
    write_cases(out, cases)
    out.write(out.dictionary(other_attributes(match.op, "case_values", "case_operand_segments")))


def _intrinsics(names: str, operands: int, props: dict[str, Property]) -> Form:
    """Intrinsics that are written like calls."""

    def check(match: Match) -> None:
        demand(len(match["arguments"]) == operands, f"needs {operands} operands")

    name = "llvm." + " ".join(f"intr.{name}" for name in names.split())
    return Form(name, "arguments:Ts* -> R", "(%arguments)# : !fn", props, check)


_PURE = each(
    Form("llvm.add sub mul shl", _BINARY, f" %lhs, %rhs{_WRAP}# : !T", _OVERFLOW),
    Form(
        "llvm.udiv sdiv lshr ashr", _BINARY, "{ exact$isExact} %lhs, %rhs# : !T", {"isExact": FLAG}
    ),
    Form("llvm.or", _BINARY, "{ disjoint$isDisjoint} %lhs, %rhs# : !T", {"isDisjoint": FLAG}),
    Form("llvm.urem srem and xor intr.expect", _BINARY, " %lhs, %rhs# : !T"),
    Form("llvm.fadd fsub fmul fdiv frem", _BINARY, " %lhs, %rhs# : !T", FASTMATH_FLAGS),
    Form("llvm.fneg", "in:T -> T", " %in# : !T", FASTMATH_FLAGS),
    Form("llvm.freeze", "in:T -> T", " %in# : !T"),
    Form(
        "llvm.icmp",
        "lhs:T rhs:T -> booleans(T)",
        " $predicate %lhs, %rhs# : !T",
        {"predicate": _quoted(INTEGER_PREDICATES)},
    ),
    Form(
        "llvm.fcmp",
        "lhs:T rhs:T -> booleans(T)",
        " $predicate %lhs, %rhs# : !T",
        {
            "predicate": _quoted(
                "_false oeq ogt oge olt ole one ord ueq ugt uge ult ule une uno _true"
            ),
            **FASTMATH_FLAGS,
        },
    ),
    Form(
        "llvm.select",
        "condition:N true:T false:T -> T",
        " %condition, %true, %false# : !N, !T",
        FASTMATH_FLAGS,
    ),
    Form(
        "llvm.bitcast addrspacecast ptrtoint sext sitofp fptosi fptoui fpext fptrunc",
        "in:T -> R",
        f" %in{_CAST}",
    ),
    Form("llvm.zext uitofp", "in:T -> R", f"{{ nneg$nonNeg}} %in{_CAST}", {"nonNeg": FLAG}),
    Form("llvm.trunc", "in:T -> R", f" %in{_WRAP}{_CAST}", _OVERFLOW),
    Form(
        "llvm.inttoptr",
        "in:T -> R",
        f" %in{{ dereferenceable$dereferenceable}}{_CAST}",
        _DEREFERENCEABLE,
    ),
    Form(
        "llvm.getelementptr",
        "base:T indices:Ts* -> R",
        (_read_gep, _write_gep),
        {"rawConstantIndices": integer_list(i32), "elem_type": ANY, "noWrapFlags": _NO_WRAP},
        _check_gep,
    ),
    Form(
        "llvm.extractvalue",
        "container:T -> member(T,$position)",
        " %container$position# : !T",
        {"position": I64_LIST},
        functions=_DERIVED,
    ),
    Form(
        "llvm.insertvalue",
        "container:T value:member(T,$position) -> T",
        " %value, %container$position# : !T",
        {"position": I64_LIST},
        functions=_DERIVED,
    ),
    Form("llvm.extractelement", "vector:V at:N -> element(V)", " %vector[%at : !N]# : !V"),
    Form(
        "llvm.insertelement",
        "vector:V value:element(V) at:N -> V",
        " %value, %vector[%at : !N]# : !V",
    ),
    Form(
        "llvm.shufflevector",
        "lhs:V rhs:V -> shuffled(V,$mask)",
        " %lhs, %rhs $mask# : !V",
        {"mask": integer_list(i32)},
        functions=_DERIVED,
    ),
    Form("llvm.mlir.constant", "-> T", "($value)# : !T", {"value": ANY}),
    Form("llvm.mlir.undef mlir.poison mlir.zero mlir.none intr.stepvector", "-> T", "# : !T"),
    _intrinsics(
        """exp exp2 exp10 fabs ceil floor log log2 log10 round roundeven trunc sqrt rint nearbyint
        sin cos tan asin acos atan sinh cosh tanh sincos frexp vector.reduce.fmax vector.reduce.fmin
        vector.reduce.fmaximum vector.reduce.fminimum""",
        1,
        FASTMATH_FLAGS,
    ),
    _intrinsics("copysign pow powi ldexp maxnum minnum maximum minimum atan2", 2, FASTMATH_FLAGS),
    _intrinsics("fma fmuladd", 3, FASTMATH_FLAGS),
    _intrinsics("bitreverse bswap ctpop lround llround lrint llrint", 1, {}),
    _intrinsics(
        "smax smin umax umin scmp ucmp sadd.sat uadd.sat ssub.sat usub.sat sshl.sat ushl.sat", 2, {}
    ),
    _intrinsics("fshl fshr", 3, {}),
)

_WITH_EFFECTS = each(
    Form(
        "llvm.alloca",
        "size:N -> R",
        "{ inalloca$inalloca} %size x $elem_type# : !fn",
        {
            "inalloca": FLAG,
            "elem_type": replace(ANY, read=Reader.parse_type),
            **optional("alignment"),
        },
    ),
    Form(
        "llvm.load",
        "address:T -> R",
        f"{{ volatile$volatile_}} %address{_ATOMIC}{{ invariant$invariant}}"
        "{ invariant_group$invariantGroup}{ dereferenceable$dereferenceable}# : !T -> !R",
        {**_LOAD_STORE, **_DEREFERENCEABLE, "invariant": FLAG},
    ),
    Form(
        "llvm.store",
        "value:R address:T",
        f"{{ volatile$volatile_}} %value, %address{_ATOMIC}"
        "{ invariant_group$invariantGroup}# : !R, !T",
        _LOAD_STORE,
    ),
    Form(
        "llvm.atomicrmw",
        "address:T value:R -> R",
        f"{{ volatile$volatile_}} $bin_op %address, %value{_SCOPE} $ordering# : !T, !R",
        {
            **_ACCESS,
            "ordering": _ORDERING,
            "bin_op": numbered_keyword(
                """xchg add sub _and nand _or _xor max min umax umin fadd fsub fmax fmin uinc_wrap
                udec_wrap usub_cond usub_sat fmaximum fminimum"""
            ),
        },
    ),
    Form(
        "llvm.cmpxchg",
        "address:T old:R new:R -> with_success(R)",
        f"{{ weak$weak}}{{ volatile$volatile_}} %address, %old, %new{_SCOPE}"
        " $success_ordering $failure_ordering# : !T, !R",
        {**_ACCESS, "weak": FLAG, "success_ordering": _ORDERING, "failure_ordering": _ORDERING},
        functions=_DERIVED,
    ),
    Form(
        "llvm.fence",
        "",
        f"{_SCOPE} $ordering#",
        {"ordering": _ORDERING, "syncscope": STRING.optional},
    ),
    Form(
        "llvm.inline_asm",
        "arguments:Ts* -> R?",
        "{ has_side_effects$has_side_effects}{ is_align_stack$is_align_stack}"
        "{ tail_call_kind = $tail_call_kind}{ asm_dialect = $asm_dialect}"
        "{ operand_attrs = $operand_attrs}# $asm_string, $constraints{ %arguments} : !fn",
        {
            "has_side_effects": FLAG,
            "is_align_stack": FLAG,
            "tail_call_kind": angled("llvm.tailcallkind").defaulting_to("#llvm.tailcallkind<none>"),
            "asm_dialect": numbered_keyword("att intel").optional,
            "operand_attrs": ARRAY.optional,
            "asm_string": STRING,
            "constraints": STRING,
        },
    ),
    Form("llvm.va_arg", "list:T -> R", " %list# : !fn"),
    Form("llvm.intr.stacksave", "-> T", "# : !T"),
    Form(
        "llvm.intr.stackrestore intr.lifetime.start intr.lifetime.end intr.vastart intr.vaend",
        "address:T",
        " %address# : !T",
    ),
    Form("llvm.intr.trap intr.debugtrap", "", "#"),
    Form(
        "llvm.intr.masked.load intr.masked.gather",
        "arguments:Ts* -> R",
        " %arguments# : !fn",
        optional("alignment nontemporal"),
    ),
    Form(
        "llvm.intr.masked.store intr.masked.scatter",
        "value:V address:T mask:N",
        " %value, %address, %mask# : !V, !N into !T",
        optional("alignment"),
    ),
    Form("llvm.linker_options", "", " $options#", {"options": ARRAY}),
    Form("llvm.module_flags", "", " $flags#", {"flags": ARRAY}),
)

_LOOP = optional("loop_annotation")
_TERMINATORS = [
    Form("llvm.return", "value:T?", "#{ %value : !T}", terminator=True, pure=True),
    Form("llvm.unreachable", "", "#", terminator=True),
    replace(BRANCH, name="llvm.br", props=_LOOP),
    replace(CONDITIONAL_BRANCH, name="llvm.cond_br", props={**CONDITIONAL_BRANCH.props, **_LOOP}),
    replace(
        SWITCH,
        name="llvm.switch",
        syntax=(_read_switch, _write_switch),
        props={**SWITCH.props, **optional("branch_weights")},
    ),
]

FORMS = [
    *(replace(form, pure=True) for form in _PURE),
    *_WITH_EFFECTS,
    *_TERMINATORS,
    *SYMBOL_FORMS,
]
