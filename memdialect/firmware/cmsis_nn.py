"""Replaces int8 layers by calls that `mem-shrink` can slice, and forwards those to CMSIS-NN."""

from collections.abc import Mapping, Sequence
from importlib.resources import files
from math import prod

import numpy as np
from numpy.typing import NDArray
from xdsl.dialects.builtin import ModuleOp
from xdsl.ir.affine import AffineExpr, AffineMap
from xdsl.rewriter import InsertPoint, Rewriter

from memdialect.firmware.layers import CONVOLUTIONS, Layer, NotALayer, match_layer
from memdialect.firmware.models import Model
from memdialect.firmware.snippets import splice
from memdialect.firmware.weights import fold_constants
from memdialect.ir.ops import nested_ops, op_name
from memdialect.support.units import align_up
from memdialect.targets import Behaviour

_WITH_HELIUM = ("cortex-m52", "cortex-m55", "cortex-m85")
_HELIUM_BLOCK_CHANNELS = 124
_ROWS = 1
"""The loop over the output's rows."""

# The result is not `writable`, so that bufferization puts nothing in a later layer's input.
_CALL = """
func.func private @{name}({types})
func.func @body(%x: tensor<{input}>) -> tensor<{output}> {{
  %input = bufferization.to_buffer %x read_only : tensor<{input}> to memref<{input}>
  %scratch = memref.alloc() : memref<{scratch}xi8>
  %output = memref.alloc() : memref<{output}>
  call @{name}({operands}) : ({types}) -> ()
  %y = bufferization.to_tensor %output restrict : memref<{output}> to tensor<{output}>
  return %y : tensor<{output}>
}}"""


class CmsisKernels:
    """The layers of some models that CMSIS-NN computes, by the name of the function for each."""

    def __init__(self, cpu: str) -> None:
        self._has_helium = cpu.startswith(_WITH_HELIUM)
        self.layers: dict[str, Layer] = {}
        self.left: list[str] = []
        """For each convolution that stays a loop nest, why."""

    def replace_layers(self, model: Model) -> None:
        fold_constants(model.module)
        convolutions = [op for op in nested_ops(model.module) if op_name(op) in CONVOLUTIONS]
        for number, op in enumerate(convolutions):
            try:
                layer = match_layer(op)
            except NotALayer as reason:
                self.left.append(f"layer {number} of {model.name} stays a loop nest: {reason}")
            else:
                self.layers[name := f"{model.name}_layer{number}"] = layer
                self._call(model.module, name, layer)

    @property
    def descriptions(self) -> Mapping[str, Behaviour]:
        return {name: self._description(name, layer) for name, layer in self.layers.items()}

    def source(self, models: Sequence[str]) -> str:
        """The C file that defines the functions."""
        import jinja2

        template = files("memdialect.firmware").joinpath("cmsis_nn.c.jinja").read_text("utf-8")
        environment = jinja2.Environment(
            undefined=jinja2.StrictUndefined, trim_blocks=True, keep_trailing_newline=True
        )
        return environment.from_string(template).render(
            models=models, layers=self.layers, scratch_bytes=self.scratch_bytes
        )

    def scratch_bytes(self, layer: Layer) -> int:
        """What CMSIS-NN's `get_buffer_size` functions return. The C file checks it with them."""
        taps, channels, filters = prod(layer.kernel), layer.input_shape[3], layer.output_shape[3]
        is_dense = layer.dilation == (1, 1)
        if not layer.is_depthwise:
            if taps == 1 and is_dense:
                return 0
            return 4 * align_up(taps * channels, 16 if self._has_helium else 4)
        is_optimized = is_dense and channels == filters
        if self._has_helium:
            # One input channel is run as an ordinary convolution, on a transposed filter.
            transposed = 4 * align_up(taps, 16) + taps * filters if channels == 1 else 0
            return max(transposed, 4 * _HELIUM_BLOCK_CHANNELS * taps if is_optimized else 0)
        is_3x3 = layer.kernel == (3, 3) and max(layer.padding) <= 1
        return 2 * taps * channels if is_optimized and not is_3x3 else 0

    def _description(self, name: str, layer: Layer) -> Behaviour:
        n, y, x, f, i, j, c = map(AffineExpr.dimension, range(7))
        row = y * layer.stride.h + i * layer.dilation.h - layer.padding.h
        column = x * layer.stride.w + j * layer.dilation.w - layer.padding.w
        # A row is sliced whole, so it does not matter that a depthwise filter reads one channel.
        maps = AffineMap(7, 0, (n, row, column, c)), AffineMap(7, 0, (n, y, x, f))
        scratch = (1,) if self.scratch_bytes(layer) else ()
        return Behaviour(
            reads=(0,),
            overwrites=(-1,),
            scratch=scratch,
            alignment=dict.fromkeys(scratch, 4),
            pure=True,
            indexing_maps=maps,
            bounds=(None, None, None, None, *layer.kernel, None),
            padded=(0,),
            sliceable=(_ROWS,),
            slice_function=f"{name}_rows",
        )

    def _call(self, module: ModuleOp, name: str, layer: Layer) -> None:
        shapes = (layer.input_shape, layer.output_shape)
        source, result = ("x".join(map(str, (*shape, "i8"))) for shape in shapes)
        scratch = self.scratch_bytes(layer)
        operands = {"%input": source, "%scratch": f"{scratch}xi8", "%output": result}
        if not scratch:
            del operands["%scratch"]
        constants = {
            "filter": layer.filter,
            "bias": layer.bias,
            "multipliers": layer.multipliers,
            "shifts": layer.shifts,
        }
        text = "".join(_global(f"{name}_{key}", values) for key, values in constants.items())
        text += _CALL.format(
            name=name,
            input=source,
            output=result,
            scratch=scratch,
            operands=", ".join(operands),
            types=", ".join(f"memref<{each}>" for each in operands.values()),
        )
        (output,) = splice(module, text, InsertPoint.after(layer.ops[-1]), [layer.input])
        layer.output.replace_all_uses_with(output)
        for op in reversed(layer.ops):
            Rewriter.erase_op(op)


def _global(name: str, values: NDArray[np.integer]) -> str:
    """Public, for the C file."""
    type_ = f"memref<{values.size}xi{8 * values.itemsize}>"
    data = values.tobytes().hex()
    return f'memref.global constant @{name} : {type_} = dense<"0x{data}"> {{alignment = 4}}\n'
