"""The value of a memref: xDSL's `ShapedArray` with strides, whose every access is checked."""

import operator
from collections.abc import Iterator, Sequence
from itertools import count, islice
from typing import Any, Self, cast

from xdsl.interpreters.shaped_array import ShapedArray
from xdsl.interpreters.utils.ptr import RawPtr, TypedPtr

from memdialect.interpreter.encodings import Encoding
from memdialect.interpreter.memory import BufferInstance
from memdialect.ir.strided import StridedMetadata


class TrackedPtr(TypedPtr[Any]):
    """A pointer to elements, at a byte of a buffer. Only accesses through `raw` are unchecked."""

    def __init__(self, buffer: BufferInstance, byte: int, encoding: Encoding) -> None:
        super().__init__(RawPtr(buffer.memory.data, buffer.start + byte), xtype=encoding.type)
        self.buffer, self.byte, self.encoding = buffer, byte, encoding

    @property
    def size(self) -> int:
        return self.encoding.size

    def byte_of(self, index: int) -> int:
        return self.byte + index * self.encoding.size

    def __getitem__(self, index: int) -> Any:
        return self.encoding.decode(self.buffer.read(self.byte_of(index), self.encoding.size))

    def __setitem__(self, index: int, value: Any) -> None:
        self.buffer.write(self.byte_of(index), self.encoding.encode(value))

    def get_iter(self) -> Iterator[Any]:
        return islice(map(self.__getitem__, count()), (self.buffer.size - self.byte) // self.size)

    def copy(self) -> Self:
        return cast(Self, TypedPtr[Any].new(list(self.get_iter()), xtype=self.xtype))


class StridedArray(ShapedArray[Any]):
    """A memref. Its elements lie where `metadata` says, counted from `base`."""

    def __init__(self, base: TrackedPtr, metadata: StridedMetadata[int]) -> None:
        self.base, self.metadata, self.buffer = base, metadata, base.buffer
        self.first = TrackedPtr(base.buffer, base.byte_of(metadata.offset), base.encoding)
        super().__init__(self.first, list(metadata.sizes))

    def offset(self, index: Sequence[int]) -> int:
        position = sum(map(operator.mul, index, self.metadata.strides))
        # Only the buffer bounds an index: xDSL's stencils reach their halo outside the view.
        buffer, byte = self.buffer, self.first.byte_of(position)
        if not 0 <= byte <= buffer.size - self.first.size:
            problem = f"accesses {buffer} at {list(index)}, outside its {buffer.size} bytes"
            buffer.fail_outside(problem, byte, self.first.size)
        return position

    def byte_at(self, index: Sequence[int]) -> int:
        return self.first.byte_of(self.offset(index))

    def copy_from(self, source: "StridedArray") -> None:
        for index in source.indices():
            start, goal = source.byte_at(index), self.byte_at(index)
            self.buffer.copy_from(source.buffer, start, goal, self.first.size)

    @property
    def data(self) -> list[Any]:
        return [self.load(index) for index in self.indices()]

    # xDSL's versions of the rest take the elements to be adjacent.
    def with_shape(self, new_shape: Sequence[int]) -> Self:
        elements = TypedPtr[Any].new(self.data, xtype=self.element_type)
        return cast(Self, ShapedArray(elements, list(new_shape)))

    def copy(self) -> Self:
        return self.with_shape(self.shape)

    def transposed(self, dim0: int, dim1: int) -> Self:
        return self.copy().transposed(dim0, dim1)

    def __eq__(self, other: object) -> bool:
        if not isinstance(other, ShapedArray):
            return NotImplemented
        return (self.shape, self.data) == (other.shape, cast(ShapedArray[Any], other).data)

    def __format__(self, format_spec: str) -> str:
        def nested(index: tuple[int, ...]) -> str:
            if len(index) == len(self.shape):
                return str(self.load(index))
            return f"[{', '.join(nested((*index, i)) for i in range(self.shape[len(index)]))}]"

        return nested(())
