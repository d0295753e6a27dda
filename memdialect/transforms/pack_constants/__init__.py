"""mem-pack-constants."""

from collections.abc import Mapping
from dataclasses import dataclass
from functools import partial

from xdsl.dialects import memref
from xdsl.dialects.builtin import (
    ArrayAttr,
    BytesAttr,
    DenseIntOrFPElementsAttr,
    DictionaryAttr,
    IntegerAttr,
    MemRefType,
    ModuleOp,
    StringAttr,
    TensorType,
    UnitAttr,
    UnregisteredOp,
    i8,
    i64,
)
from xdsl.ir import Attribute, Operation
from xdsl.pattern_rewriter import PatternRewriter, RewritePattern, op_type_rewrite_pattern
from xdsl.rewriter import InsertPoint, Rewriter

from memdialect.analysis.manager import Preserved
from memdialect.analysis.program import Program
from memdialect.diagnostics import PlanError, emit_remark, write_file
from memdialect.dialect.attributes import LOWERED_CONSTANTS, LOWERED_POOL, pool_symbol
from memdialect.ir.attributes import text
from memdialect.ir.memref import is_memref, memref_type
from memdialect.ir.ops import fresh_symbol, symbol_names
from memdialect.ir.values import owning_op
from memdialect.support.suggestions import hint_for
from memdialect.syntax.resources import blobs_of
from memdialect.syntax.verbatim import RESOURCES, Excerpt, VerbatimAttr
from memdialect.targets import Pool
from memdialect.transforms.common.addresses import address_attributes
from memdialect.transforms.common.builder import StorageBuilder
from memdialect.transforms.common.llvm_attributes import drop_distinct_objects
from memdialect.transforms.common.options import ConstantsPass
from memdialect.transforms.common.pass_manager import PassManager
from memdialect.transforms.common.rewriting import carry_attributes, derived_from, rewrite_each
from memdialect.transforms.pack_constants.constants import ConstantGlobals, blobs_in_use
from memdialect.transforms.pack_constants.initializers import initial_bytes
from memdialect.transforms.pack_constants.layout import ConstantLayout, PackedPool


@dataclass(frozen=True, kw_only=True)
class PackConstantsPass(ConstantsPass):
    """
    Packs the private constant globals into one global of bytes for each read-only pool.

    Equal constants are stored once, and unused ones go. Each is aligned as it asks and as its uses
    need, and goes to the first of its `mem.pools` that has room. With no read-only pool declared,
    there is one named `constants`. What has to stay a global of its own gets a remark.
    """

    name = "mem-pack-constants"

    def run(self, manager: PassManager) -> Preserved:
        analyses = manager.analyses
        analyses.invalidate(Preserved.unless(drop_distinct_objects(analyses.program)))
        for path, image in self._pack(analyses.program).items():
            manager.output(partial(write_file, path, image))
        return Preserved.NOTHING

    def _pack(self, program: Program) -> dict[str, bytes]:
        """Rewrites the module, and gives the contents of the files that are to be written."""
        module = program.module
        pools = program.pools
        if not any(pool.read_only for pool in pools.by_name.values()):
            name = fresh_symbol("constants", pools.by_name)
            pools.by_name[name] = Pool(name, read_only=True)
        paths = self._paths([name for name, pool in pools.by_name.items() if pool.read_only])
        constants = ConstantGlobals(program)
        if self.is_typed(program):
            for constant in constants.all:
                constant.obstacle = "storage is typed, so there can be no views of bytes"
        layout = ConstantLayout(constants, pools)

        images = {pool: _contents(program, op) for pool, op in constants.packed.items() if paths}
        symbols = symbol_names(module.body.block)
        for packed in reversed(layout.packed):
            pool, image = packed.pool, packed.image()
            symbols.add(symbol := pool_symbol(module, pool.name, symbols))
            is_loaded = pool.lowered_as == "addresses" and pool.name in paths
            _replace_constants(module, packed, _pool_global(packed, symbol, image, is_loaded))
            images[pool.name] = image
        for constant in constants.all:
            if constant.obstacle is None:
                Rewriter.erase_op(constant.op)
            else:
                emit_remark(constant.op, f"this constant is not packed: {constant.obstacle}")
        _drop_unused_blobs(module)
        return {path: images.get(pool, b"") for pool, path in paths.items()}

    def _paths(self, read_only: list[str]) -> dict[str, str]:
        paths: dict[str, str] = {}
        for entry in self.constants:
            pool, equals, path = entry.partition("=")
            if not equals or (pool not in read_only and "/" in pool):
                if len(read_only) > 1:
                    message = f"constants={entry} must name one of the read-only pools"
                    raise PlanError(None, f'{message}, as in "{read_only[0]}={entry}"')
                pool, path = read_only[0], entry
            if pool not in read_only:
                raise PlanError(None, f"no read-only pool '{pool}'{hint_for(pool, read_only)}")
            if pool in paths or path in paths.values():
                raise PlanError(None, f"constants={entry} names a pool or a file a second time")
            paths[pool] = path
        return paths


def _contents(program: Program, op: Operation) -> bytes:
    value, type_ = op.get_attr_or_prop("initial_value"), op.get_attr_or_prop("type")
    if value is None or type_ is None or not is_memref(type_):
        raise PlanError(op, "this pool has been written out already, and its bytes are gone")
    return initial_bytes(value, type_, program.sizes, blobs_of(program.module)).tobytes()


def _pool_global(packed: PackedPool, symbol: str, image: bytes, is_loaded: bool) -> Operation:
    """The global of a pool that the user loads from its file is only a declaration."""
    constants = [(constant, slot) for slot in packed.slots for constant in slot.constants]
    first = constants[0][0]
    properties: dict[str, Attribute] = {
        "sym_name": StringAttr(symbol),
        "sym_visibility": StringAttr("private"),
        "type": MemRefType(i8, [len(image)], memory_space=first.type.memory_space),
        "constant": UnitAttr(),
        "alignment": IntegerAttr(packed.alignment, i64),
    }
    if not is_loaded:
        values = (constant.op.get_attr_or_prop("initial_value") for constant, _ in constants)
        is_stock = all(isinstance(value, DenseIntOrFPElementsAttr) for value in values)
        properties["initial_value"] = _dense(image, is_stock)
    contents = ArrayAttr(
        DictionaryAttr(
            {
                "name": StringAttr(constant.name),
                "offset": IntegerAttr(slot.offset, i64),
                "size": IntegerAttr(len(slot.data), i64),
            }
        )
        for constant, slot in constants
    )
    attributes: dict[str, Attribute] = {LOWERED_POOL: StringAttr(packed.pool.name)}
    if packed.pool.lowered_as != "views":
        attributes |= address_attributes(packed.pool, 0)
    attributes[LOWERED_CONSTANTS] = contents
    return derived_from(
        first.op, memref.GlobalOp.create(properties=properties, attributes=attributes)
    )


def _dense(image: bytes, is_stock: bool) -> Attribute:
    """xDSL verifies only its own attribute, but prints that through a list of all its elements."""
    type_ = TensorType(i8, [len(image)])
    if is_stock or not image:
        return DenseIntOrFPElementsAttr(type_, BytesAttr(image))
    return VerbatimAttr(Excerpt.of(f'dense<"0x{image.hex().upper()}">', type_))


@dataclass
class _GlobalToView(RewritePattern):
    """Replaces the `memref.get_global` of a packed constant by a view of its pool."""

    pool: Operation
    offsets: Mapping[Operation, int]

    @op_type_rewrite_pattern
    def match_and_rewrite(
        self, op: memref.GetGlobalOp | UnregisteredOp, rewriter: PatternRewriter, /
    ) -> None:
        if op not in self.offsets:
            return
        builder, (old,) = StorageBuilder.before(op, rewriter), op.results
        symbol, type_ = text(self.pool.properties["sym_name"]), self.pool.properties["type"]
        whole = builder.result(memref.GetGlobalOp(symbol or "", type_), "constants")
        view = builder.view(whole, self.offsets[op], memref_type(old))
        view.name_hint = old.name_hint
        carry_attributes(op, owning_op(view))
        rewriter.replace(op, [], [view])


def _replace_constants(module: ModuleOp, packed: PackedPool, pool: Operation) -> None:
    Rewriter.insert_op(pool, InsertPoint.at_start(module.body.block))
    offsets = {use: s.offset for s in packed.slots for each in s.constants for use in each.uses}
    rewrite_each(offsets, _GlobalToView(pool, offsets))


def _drop_unused_blobs(module: ModuleOp) -> None:
    if not (blobs := blobs_of(module)):
        return
    used = blobs_in_use(module)

    def with_entry(outer: Attribute, keys: list[str], kept: Mapping[str, Attribute]) -> Attribute:
        assert isinstance(outer, DictionaryAttr)
        if not keys:
            return DictionaryAttr(kept)
        inner = with_entry(outer.data[keys[0]], keys[1:], kept)
        entries = {**outer.data, keys[0]: inner}
        return DictionaryAttr({k: v for k, v in entries.items() if v != DictionaryAttr({})})

    kept = {name: blob for name, blob in blobs.items() if name in used}
    rest = with_entry(module.attributes.pop(RESOURCES), ["dialect_resources", "builtin"], kept)
    if rest != DictionaryAttr({}):
        module.attributes[RESOURCES] = rest
