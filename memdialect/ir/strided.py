"""The offset, sizes and strides that a view has, given those of its source."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import reduce
from typing import Generic, TypeVar

from xdsl.ir import SSAValue

from memdialect.ir.memref import row_major_strides
from memdialect.ir.view_ops import ViewOp

_N = TypeVar("_N")


@dataclass(frozen=True)
class StridedMetadata(Generic[_N]):
    """Where the elements of a memref lie, counted in elements from its base."""

    offset: _N
    sizes: Sequence[_N]
    strides: Sequence[_N]


@dataclass(frozen=True)
class StridedAlgebra(Generic[_N]):
    """Derives strided metadata in numbers of any kind, such as integers or values of the IR."""

    number: Callable[[int | SSAValue], _N]
    add: Callable[[_N, _N], _N]
    multiply: Callable[[_N, _N], _N]

    def dense(self, sizes: Sequence[_N]) -> StridedMetadata[_N]:
        strides = row_major_strides(sizes, self.number(1), self.multiply)
        return StridedMetadata(self.number(0), sizes, strides)

    def position(self, metadata: StridedMetadata[_N], indices: Sequence[_N]) -> _N:
        return reduce(self.add, map(self.multiply, indices, metadata.strides), metadata.offset)

    def of_view(
        self, view: ViewOp, source: StridedMetadata[_N], rank: int
    ) -> StridedMetadata[_N] | None:
        """The metadata of a view of this rank. One of kind "bytes" also has a new base."""
        sizes, offsets, strides = (
            [self.number(each) for each in given]
            for given in (view.sizes, view.offsets, view.strides)
        )
        one = self.number(1)
        match view.kind:
            case "cast":
                return source
            case "bytes" | "base":
                return self.dense(sizes)
            case "strided":
                return StridedMetadata(offsets[0], sizes, strides)
            case "slice":
                kept = [dimension for (dimension,) in view.groups]
                return StridedMetadata(
                    self.position(source, offsets),
                    sizes or [source.sizes[d] for d in kept],
                    [self.multiply(source.strides[d], strides[d]) for d in kept],
                )
            case "expand":
                strides = [one] * rank
                for stride, group in zip(source.strides, view.groups, strict=True):
                    part = slice(group[0], group[-1] + 1)
                    strides[part] = row_major_strides(sizes[part], stride, self.multiply)
                return StridedMetadata(source.offset, sizes, strides)
            case "collapse":
                for group in view.groups:
                    sizes.append(reduce(self.multiply, (source.sizes[d] for d in group)))
                    # The stride of a unit dimension may be anything.
                    moving = [d for d in group if source.sizes[d] != one] or group
                    strides.append(source.strides[moving[-1]])
                return StridedMetadata(source.offset, sizes, strides)
            case "opaque":
                return None


def _static_product(left: int | None, right: int | None) -> int | None:
    if left == 0 or right == 0:
        return 0
    return None if left is None or right is None else left * right


STATIC = StridedAlgebra[int | None](
    lambda number: number if isinstance(number, int) else None,
    lambda left, right: None if left is None or right is None else left + right,
    _static_product,
)
"""As MLIR infers types, with None for `?`: an operand is dynamic even if it is a constant."""
