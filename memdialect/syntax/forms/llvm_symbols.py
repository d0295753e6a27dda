"""The functions, calls and globals of the llvm dialect."""

from collections.abc import Mapping, Sequence
from itertools import islice

from xdsl.dialects.builtin import ArrayAttr, StringAttr, SymbolRefAttr, i8, i32
from xdsl.dialects.llvm import LLVMArrayType, LLVMFunctionType, LLVMVoidType
from xdsl.ir import Attribute, Operation, Region, SSAValue
from xdsl.utils.exceptions import VerifyException

from memdialect.ir.attributes import elements, integers
from memdialect.syntax.forms.form import Form, check_block, other_attributes
from memdialect.syntax.forms.func import (
    DICTIONARIES,
    VISIBILITY,
    parameters_text,
    read_parameters,
    read_results,
    results_text,
    types_text,
)
from memdialect.syntax.forms.properties import (
    ANY,
    FLAG,
    STRING,
    SYMBOL,
    Property,
    angled,
    integer_array,
    integer_list,
    keyword,
    numbered_keyword,
    string_of,
)
from memdialect.syntax.forms.signature import Match, demand
from memdialect.syntax.llvm_types import signature_type
from memdialect.syntax.reader import Parts, Reader
from memdialect.syntax.writer import Writer


def optional(names: str) -> dict[str, Property]:
    """Properties that a custom form leaves in its dictionary."""
    return dict.fromkeys(names.split(), ANY.optional)


FASTMATH_FLAGS = {"fastmathFlags": angled("llvm.fastmath").defaulting_to("#llvm.fastmath<none>")}
ALIASING = optional("access_groups alias_scopes noalias_scopes tbaa")

_LINKAGE = keyword(
    "#llvm.linkage<",
    """external available_externally linkonce linkonce_odr weak weak_odr appending internal private
    extern_weak common""",
).defaulting_to("#llvm.linkage<external>")
_VISIBILITY = numbered_keyword("default hidden protected").defaulting_to("0 : i64")
_UNNAMED = numbered_keyword("none local_unnamed_addr unnamed_addr").optional
_CONVENTION = keyword(
    "#llvm.cconv<",
    """ccc fastcc coldcc cc_10 cc_11 anyregcc preserve_mostcc preserve_allcc swiftcc cxx_fast_tlscc
    tailcc cfguard_checkcc swifttailcc x86_stdcallcc x86_fastcallcc arm_apcscc arm_aapcscc
    arm_aapcs_vfpcc msp430_intrcc x86_thiscallcc ptx_kernelcc ptx_devicecc spir_funccc spir_kernelcc
    intel_ocl_bicc x86_64_sysvcc win64cc x86_vectorcallcc hhvmcc hhvm_ccc x86_intrcc avr_intrcc
    avr_signalcc avr_builtincc amdgpu_vscc amdgpu_gscc amdgpu_pscc amdgpu_cscc amdgpu_kernelcc
    x86_regcallcc amdgpu_hscc msp430_builtincc amdgpu_lscc amdgpu_escc aarch64_vectorcallcc
    aarch64_sve_vectorcallcc wasm_emscripten_invokecc amdgpu_gfxcc m68k_intrcc""",
).defaulting_to("#llvm.cconv<ccc>")
_TAIL = keyword("#llvm.tailcallkind<", "none tail musttail notail")


def _flag(word: str) -> Property:
    return Property(
        FLAG.accepts,
        lambda reader: reader.require(word) or FLAG.read(reader),
        lambda out, value: word,
        lambda reader: reader.at(word),
        is_required=False,
    )


_FUNC_WORDS = {
    "linkage": _LINKAGE,
    "visibility_": _VISIBILITY,
    "unnamed_addr": _UNNAMED,
    "CConv": _CONVENTION,
}
_GLOBAL_WORDS = {
    "linkage": _LINKAGE,
    "visibility_": _VISIBILITY,
    "thread_local_": _flag("thread_local"),
    "unnamed_addr": _UNNAMED,
    "constant": _flag("constant"),
}
_CALL_WORDS = {
    "CConv": _CONVENTION,
    "TailCallKind": _TAIL.defaulting_to("#llvm.tailcallkind<none>"),
}


def _read_words(reader: Reader, words: Mapping[str, Property]) -> dict[str, Attribute]:
    """The optional keywords that come before a symbol."""
    found = {name: kind.read(reader) for name, kind in words.items() if kind.starts(reader)}
    if "unnamed_addr" in words:
        found.setdefault("unnamed_addr", reader.attribute_from("0 : i64"))
    return found


def _words_text(out: Writer, op: Operation, words: Mapping[str, Property]) -> str:
    texts = (
        kind.text(out, op.properties[name]) for name, kind in words.items() if name in op.properties
    )
    implied = ("external", "default", "none", "ccc")
    return "".join(f" {text}" for text in texts if text not in implied)


def _read_comdat(reader: Reader, attributes: dict[str, Attribute]) -> None:
    if reader.accept("comdat"):
        (attributes["comdat"],) = reader.bracketed("(", reader.parse_attribute, ")")


def _comdat_text(out: Writer, op: Operation) -> str:
    return f" comdat({out.text(op.properties['comdat'])})" if "comdat" in op.properties else ""


def _read_func(reader: Reader) -> Parts:
    attributes = _read_words(reader, _FUNC_WORDS)
    attributes["sym_name"] = reader.parse_symbol_name()
    arguments, inputs, is_variadic = read_parameters(reader, attributes, "arg_attrs", variadic=True)
    outputs = read_results(reader, attributes) if reader.accept("->") else []
    demand(len(outputs) <= 1, "an LLVM function has at most one result")
    output = outputs[0] if outputs else LLVMVoidType()
    attributes["function_type"] = signature_type(inputs, output, is_variadic)
    if reader.accept("vscale_range"):
        low, high = reader.bracketed("(", reader.integer, ")")
        attributes["vscale_range"] = reader.attribute_from(
            f"#llvm.vscale_range<minRange = {low} : i32, maxRange = {high} : i32>"
        )
    _read_comdat(reader, attributes)
    attributes |= reader.keyword_dictionary()
    body = reader.parse_optional_region(arguments or None)
    return Parts(attributes=attributes, regions=[body or Region()])


def _write_func(out: Writer, match: Match) -> None:
    op, kind = match.op, match.op.properties["function_type"]
    if not isinstance(kind, LLVMFunctionType):
        raise VerifyException("has a type that is not decoded")
    parameters = filter(
        None, [parameters_text(out, op, kind.inputs.data), "..." * kind.is_variadic]
    )
    out.write(f"{_words_text(out, op, _FUNC_WORDS)} ")
    out.write(out.symbol(string_of(op.properties["sym_name"])))
    out.write(f"({', '.join(parameters)})")
    if "res_attrs" in op.properties or not isinstance(kind.output, LLVMVoidType):
        out.write(f" -> {results_text(out, op, [kind.output])}")
    shown = (*_FUNC_WORDS, "sym_name", "function_type", "arg_attrs", "res_attrs", "comdat")
    out.write(_comdat_text(out, op) + out.dictionary(other_attributes(op, *shown), " attributes "))
    if op.regions[0].first_block:
        out.region(op.regions[0])


def _check_func(match: Match) -> None:
    kind, body = match.op.properties["function_type"], match.op.regions[0]
    if isinstance(kind, LLVMFunctionType) and body.first_block:
        check_block(body, kind.inputs.data, None)


def _read_global(reader: Reader) -> Parts:
    attributes = _read_words(reader, _GLOBAL_WORDS)
    attributes["sym_name"] = reader.parse_symbol_name()
    values = reader.bracketed("(", reader.parse_attribute, ")")
    if values:
        (attributes["value"],) = values
    _read_comdat(reader, attributes)
    attributes |= reader.attribute_dictionary()
    if values and isinstance(values[0], StringAttr) and not reader.at(":"):
        size = len(values[0].data.encode("utf-8", "surrogateescape"))
        attributes["global_type"] = LLVMArrayType(size, i8)
    else:
        reader.require(":")
        attributes["global_type"] = reader.parse_type()
    return Parts(attributes=attributes, regions=[reader.parse_optional_region() or Region()])


def _write_global(out: Writer, match: Match) -> None:
    op = match.op
    value = out.text(op.properties["value"]) if "value" in op.properties else ""
    # MLIR always prints the linkage of a global.
    words = {name: kind for name, kind in _GLOBAL_WORDS.items() if name != "linkage"}
    out.write(f" {_LINKAGE.text(out, op.properties['linkage'])}{_words_text(out, op, words)}")
    out.write(f" {out.symbol(string_of(op.properties['sym_name']))}({value})")
    others = other_attributes(op, *_GLOBAL_WORDS, "sym_name", "value", "comdat", "global_type")
    out.write(_comdat_text(out, op) + out.dictionary(others))
    out.write(f" : {out.text(op.properties['global_type'])}")
    if op.regions[0].first_block:
        out.region(op.regions[0])


def _read_bundles(reader: Reader, attributes: dict[str, Attribute]) -> list[SSAValue]:
    """`["tag"(%a : A), ...]`, if it comes next."""

    def bundle() -> tuple[StringAttr, list[SSAValue]]:
        return StringAttr(reader.parse_str_literal()), reader.typed_values()

    bundles = reader.bracketed("[", bundle, "]") if reader.at("[") else []
    attributes["op_bundle_sizes"] = integer_array([len(values) for _, values in bundles], i32)
    if bundles:
        attributes["op_bundle_tags"] = ArrayAttr(tag for tag, _ in bundles)
    return [value for _, values in bundles for value in values]


def _bundles_text(out: Writer, match: Match) -> str:
    sizes, values = integers(match.op.properties["op_bundle_sizes"]), iter(match["bundled"])
    demand(sum(sizes) == len(match["bundled"]), "has wrong sizes of bundles")
    tags = elements(match.op.properties.get("op_bundle_tags"))
    bundles = [
        out.text(tag) + out.typed_values(list(islice(values, size)))
        for tag, size in zip(tags, sizes, strict=True)
    ]
    return f" [{', '.join(bundles)}]" if bundles else ""


_BUNDLES = {"op_bundle_sizes": integer_list(i32), "op_bundle_tags": ANY.optional}
_CALL = {**FASTMATH_FLAGS, **_BUNDLES, "arg_attrs": DICTIONARIES, "res_attrs": DICTIONARIES}


def _read_call(reader: Reader) -> Parts:
    """llvm.call and llvm.call_intrinsic."""
    attributes = _read_words(reader, _CALL_WORDS)
    uses = [reader.use()] if reader.at_value() else []
    is_indirect = bool(uses)
    if not is_indirect:
        callee = reader.parse_attribute()
        attributes["callee" if isinstance(callee, SymbolRefAttr) else "intrin"] = callee
    uses += reader.bracketed("(", reader.use, ")")
    if reader.accept("vararg"):
        (attributes["var_callee_type"],) = reader.bracketed("(", reader.parse_type, ")")
    bundled = _read_bundles(reader, attributes)
    attributes |= reader.attribute_dictionary()
    reader.require(":")
    types: list[Attribute] = []
    if is_indirect:
        types.append(reader.parse_type())
        reader.require(",")
    types += read_parameters(reader, attributes, "arg_attrs")[1]
    reader.require("->")
    results = read_results(reader, attributes)
    return Parts([reader.resolve(uses, types), bundled], results, attributes)


def _write_call(out: Writer, match: Match) -> None:
    op, arguments = match.op, match["arguments"]
    pointer: Sequence[SSAValue] = ()
    if (callee := op.properties.get("callee", op.properties.get("intrin"))) is None:
        pointer, arguments = [arguments[0]], arguments[1:]
    target = out.values(pointer) if callee is None else out.text(callee)
    out.write(f"{_words_text(out, op, _CALL_WORDS)} {target}({out.values(arguments)})")
    if "var_callee_type" in op.properties:
        out.write(f" vararg({out.text(op.properties['var_callee_type'])})")
    shown = (*_CALL_WORDS, *_BUNDLES, "callee", "intrin", "var_callee_type")
    others = other_attributes(op, *shown, "arg_attrs", "res_attrs")
    if "fastmathFlags" in others and out.text(others["fastmathFlags"]).endswith("<none>"):
        del others["fastmathFlags"]
    out.write(f"{_bundles_text(out, match)}{out.dictionary(others)} : ")
    out.write(f"{out.types(pointer)}, " if pointer else "")
    inputs = types_text(out, op, "arg_attrs", [each.type for each in arguments])
    out.write(f"({inputs}) -> {results_text(out, op, op.result_types)}")


def _read_assume(reader: Reader) -> Parts:
    condition, attributes = reader.use(), dict[str, Attribute]()
    bundled = _read_bundles(reader, attributes)
    reader.require(":")
    operands = [*reader.resolve([condition], reader.types()), *bundled]
    return Parts([operands], (), attributes | reader.attribute_dictionary())


def _write_assume(out: Writer, match: Match) -> None:
    out.write(f" {out.values(match['condition'])}{_bundles_text(out, match)} : i1")
    out.write(out.dictionary(match.op.attributes))


_CALL_TYPES = "arguments:Ts* bundled:T2s* -> R?"
_SYMBOL_DATA = optional("dso_local comdat section alignment")

SYMBOL_FORMS = [
    Form(
        "llvm.func",
        "",
        (_read_func, _write_func),
        {
            **_FUNC_WORDS,
            **_SYMBOL_DATA,
            "sym_name": STRING,
            "sym_visibility": VISIBILITY,
            "function_type": ANY,
            "arg_attrs": DICTIONARIES,
            "res_attrs": DICTIONARIES,
            **optional(
                """convergent personality garbageCollector passthrough function_entry_count
                memory_effects arm_streaming arm_locally_streaming arm_streaming_compatible
                arm_new_za arm_in_za arm_out_za arm_inout_za arm_preserves_za vscale_range
                frame_pointer target_cpu tune_cpu reciprocal_estimates prefer_vector_width
                target_features no_infs_fp_math no_nans_fp_math no_signed_zeros_fp_math
                denormal_fp_math denormal_fp_math_f32 fp_contract instrument_function_entry
                instrument_function_exit no_inline always_inline inline_hint no_unwind will_return
                optimize_none vec_type_hint work_group_size_hint reqd_work_group_size
                intel_reqd_sub_group_size uwtable_kind"""
            ),
        },
        _check_func,
        regions=1,
        isolated=True,
    ),
    Form(
        "llvm.mlir.global",
        "",
        (_read_global, _write_global),
        {
            **_GLOBAL_WORDS,
            **_SYMBOL_DATA,
            "sym_name": STRING,
            "global_type": ANY,
            "addr_space": ANY.defaulting_to("0 : i32"),
            **optional("value externally_initialized dbg_exprs target_specific_attrs"),
        },
        regions=1,
        isolated=True,
    ),
    Form("llvm.mlir.addressof", "-> T", " $global_name# : !T", {"global_name": SYMBOL}, pure=True),
    Form(
        "llvm.call",
        _CALL_TYPES,
        (_read_call, _write_call),
        {
            **_CALL,
            **_CALL_WORDS,
            **ALIASING,
            "callee": SYMBOL.optional,
            **optional(
                """var_callee_type memory_effects convergent no_unwind will_return no_inline
                always_inline inline_hint"""
            ),
        },
    ),
    Form(
        "llvm.call_intrinsic", _CALL_TYPES, (_read_call, _write_call), {**_CALL, "intrin": STRING}
    ),
    Form("llvm.intr.assume", "condition:i1 bundled:Ts*", (_read_assume, _write_assume), _BUNDLES),
]
