"""Finds the int8 layers in TOSA: a convolution, its requantization and its activation."""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray
from xdsl.dialects.builtin import TensorType, i8
from xdsl.ir import Operation, SSAValue
from xdsl.utils.hints import isa

from memdialect.firmware.weights import constant_elements
from memdialect.ir.attributes import integer, integers, shape_of
from memdialect.ir.ops import defining_name, defining_operands, op_name

_DEPTHWISE = "tosa.depthwise_conv2d"
CONVOLUTIONS = ("tosa.conv2d", _DEPTHWISE)
"""The converter writes a fully connected layer as a 1x1 convolution."""

_FRACTION_BITS = 31


class Extents(NamedTuple):
    """Along the height and the width of an image."""

    h: int
    w: int


@dataclass(frozen=True)
class Layer:
    """A convolution of one NHWC image, in the terms of TFLite's quantization."""

    ops: tuple[Operation, ...]
    """The TOSA ops that it stands for, in order."""
    input: SSAValue
    is_depthwise: bool
    kernel: Extents
    stride: Extents
    dilation: Extents
    padding: Extents
    """Before the first row and column. The output's shape implies that after the last."""
    input_zero_point: int
    output_zero_point: int
    activation: tuple[int, int]
    filter: NDArray[np.integer]
    bias: NDArray[np.integer]
    multipliers: NDArray[np.integer]
    shifts: NDArray[np.integer]
    """For each output channel. The scale is `multiplier * 2 ** (shift - 31)`."""

    @property
    def output(self) -> SSAValue:
        return self.ops[-1].results[0]

    @property
    def input_shape(self) -> tuple[int, ...]:
        return shape_of(self.input.type)

    @property
    def output_shape(self) -> tuple[int, ...]:
        return shape_of(self.output.type)


class NotALayer(Exception):
    """A convolution that an int8 kernel would not compute exactly. The message says why."""


def match_layer(convolution: Operation) -> Layer:
    source, weights, bias, input_zero_point, weight_zero_point = convolution.operands
    if not (_is_int8(source) and _is_int8(weights)):
        raise NotALayer("it is not int8")
    if shape_of(source.type)[0] != 1 or min(shape_of(source.type)) < 1:
        raise NotALayer("its input is not one image of a fixed size")
    if _constant(weight_zero_point).any():
        raise NotALayer("its weights have a zero point")
    rescale = _only_user(convolution, "tosa.rescale")
    if rescale is None or not _is_int8(rescale.results[0]):
        raise NotALayer("its sums are not just rescaled to int8")
    multipliers, shifts, sum_zero_point, output_zero_point = map(_constant, rescale.operands[1:])
    if sum_zero_point.any() or not _rounds_as_tflite(rescale, shifts):
        raise NotALayer("it does not round as TFLite does")

    is_depthwise = op_name(convolution) == _DEPTHWISE
    kernel = Extents(*shape_of(weights.type)[slice(0, 2) if is_depthwise else slice(1, 3)])
    stride, dilation = (Extents(*_integers(convolution, key)) for key in ("stride", "dilation"))
    top, bottom, left, right = _integers(convolution, "pad")
    if max(top, bottom) >= kernel.h or max(left, right) >= kernel.w:
        raise NotALayer("its padding is as wide as its kernel")
    clamp = _only_user(rescale, "tosa.clamp")
    low, high = (integer(clamp and clamp.get_attr_or_prop(key)) for key in ("min_val", "max_val"))
    channels = shape_of(rescale.results[0].type)[3]
    return Layer(
        ops=(convolution, rescale, clamp) if clamp else (convolution, rescale),
        input=_untrimmed(source, stride, Extents(bottom, right)),
        is_depthwise=is_depthwise,
        kernel=kernel,
        stride=stride,
        dilation=dilation,
        padding=Extents(top, left),
        input_zero_point=int(_constant(input_zero_point)[0]),
        output_zero_point=int(output_zero_point[0]),
        activation=(-128 if low is None else low, 127 if high is None else high),
        filter=_constant(weights),
        bias=np.broadcast_to(_constant(bias), channels),
        multipliers=np.broadcast_to(multipliers, channels),
        shifts=np.broadcast_to(_FRACTION_BITS - shifts.astype("<i4"), channels),
    )


def _is_int8(value: SSAValue) -> bool:
    return isa(value.type, TensorType) and value.type.element_type == i8


def _integers(op: Operation, key: str) -> tuple[int, ...]:
    return integers(op.get_attr_or_prop(key))


def _only_user(op: Operation, name: str) -> Operation | None:
    user = op.results[0].get_user_of_unique_use()
    return user if user and op_name(user) == name and user.parent is op.parent else None


def _constant(value: SSAValue) -> NDArray[np.integer]:
    """The elements of a constant tensor, in a row."""
    if (elements := constant_elements(value)) is None:
        raise NotALayer("its weights or quantization are not constants in the file")
    return elements.ravel()


def _rounds_as_tflite(rescale: Operation, shifts: NDArray[np.integer]) -> bool:
    scale32, *unsigned = (
        integer(rescale.get_attr_or_prop(key))
        for key in ("scale32", "input_unsigned", "output_unsigned")
    )
    mode = str(rescale.get_attr_or_prop("rounding_mode"))
    # The second rounding is that of a shift to the right, so without one the two modes agree.
    is_same = "SINGLE_ROUND" in mode and bool((shifts <= _FRACTION_BITS).all())
    return bool(scale32) and not any(unsigned) and ("DOUBLE_ROUND" in mode or is_same)


def _untrimmed(source: SSAValue, stride: Extents, padding_after: Extents) -> SSAValue:
    """The converter slices off the last rows that a stride skips. A kernel just leaves them."""
    while defining_name(source) == "tosa.slice":
        whole, start, _ = defining_operands(source)
        batch, *cut, channels = np.subtract(shape_of(whole.type), shape_of(source.type)).tolist()
        is_skipped = all(
            n == 0 or (0 < n < step and not after)
            for n, step, after in zip(cut, stride, padding_after, strict=True)
        )
        if batch or channels or not is_skipped or _constant(start).any():
            break
        source, padding_after = whole, Extents(*np.add(padding_after, cut).tolist())
    return source
