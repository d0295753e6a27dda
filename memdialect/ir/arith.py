"""Decodes the integer ops of the arith and index dialects into one form."""

from typing import Literal, NamedTuple, TypeAlias, cast, get_args

from xdsl.ir import Block, Operation, SSAValue

from memdialect.ir.attributes import integer
from memdialect.ir.ops import op_name

Comparison: TypeAlias = Literal["eq", "ne", "lt", "le", "gt", "ge"]
Division: TypeAlias = Literal["div", "ceildiv", "floordiv"]
IntegerOpKind: TypeAlias = Literal[
    "add", "sub", "mul", Division, "rem", "min", "max", "and", "or", "xor", "shl", "shr",
    "cast", "select", Comparison,
]  # fmt: skip

COMPARISONS: frozenset[Comparison] = frozenset(get_args(Comparison))
DIVISIONS: frozenset[Division] = frozenset(get_args(Division))


class IntegerOp(NamedTuple):
    """An op of integer arithmetic. The kind of an `arith.cmpi` is its predicate."""

    kind: IntegerOpKind
    is_unsigned: bool
    """False also where the sign makes no difference. An unsigned cast extends with zeros."""
    operands: tuple[SSAValue, ...]


def _kinds() -> dict[str, tuple[str, bool]]:
    kinds = {f"arith.{name}": ("cast", False) for name in ("index_cast", "extsi", "trunci")}
    kinds |= {f"arith.{name}": ("cast", True) for name in ("index_castui", "extui")}
    kinds |= {"index.casts": ("cast", False), "index.castu": ("cast", True)}
    kinds["arith.select"] = "select", False
    for kind in ("add", "sub", "mul", "and", "or", "xor", "shl"):
        kinds[f"arith.{kind}i"] = kinds[f"index.{kind}"] = kind, False
    for kind in ("div", "ceildiv", "rem", "min", "max", "shr"):
        kinds[f"arith.{kind}si"] = kinds[f"index.{kind}s"] = kind, False
        kinds[f"arith.{kind}ui"] = kinds[f"index.{kind}u"] = kind, True
    kinds["arith.floordivsi"] = kinds["index.floordivs"] = "floordiv", False
    return kinds


_KINDS = _kinds()
INTEGER_OP_NAMES = frozenset({*_KINDS, "arith.cmpi"})
INTEGER_PREDICATES = "eq ne slt sle sgt sge ult ule ugt uge"
"""Those of `arith.cmpi` and `llvm.icmp`, in the order that MLIR numbers them."""
_PREDICATES = [(name[-2:], name[0] == "u") for name in INTEGER_PREDICATES.split()]


def integer_op(op: Operation | Block) -> IntegerOp | None:
    """Decode an op, or the `owner` of a value. Its types may be vectors, or any for a select."""
    if isinstance(op, Block):
        return None
    name = op_name(op)
    if name == "arith.cmpi":
        found = _PREDICATES[integer(op.get_attr_or_prop("predicate")) or 0]
    elif (found := _KINDS.get(name)) is None:
        return None
    return IntegerOp(cast(IntegerOpKind, found[0]), found[1], tuple(op.operands))
