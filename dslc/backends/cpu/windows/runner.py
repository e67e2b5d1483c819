"""Chooses whether a convolution, once it is hot, is a matrix product or goes on with its own kernels."""

from __future__ import annotations

from dslc.backends.cpu.heat import WORK_PER_LOP
from dslc.backends.cpu.native.jobs import Native
from dslc.backends.cpu.products.multiplication import Multiplication
from dslc.backends.cpu.products.runner import multiplying_all
from dslc.backends.cpu.resources import Resources
from dslc.backends.cpu.runners import CompilingRunner
from dslc.backends.cpu.windows.unfolded import Operands, convolving, convolving_backward, turned_round
from dslc.backends.cpu.windows.winograd_tiles import cost_of, taps_met, tiling_that_pays
from dslc.backends.llvm import jit
from dslc.lops.loops import Product
from dslc.lops.plan import Lop
from dslc.ops import nn
from dslc.ops.windows import Window

_UNFOLDING_COST = 12  # multiplications, for a cell
CONVOLUTIONS = (nn.conv2d, nn.conv2d_bias, nn.conv2d_backward_data, nn.conv2d_backward_filter)


class ConvolutionRunner(CompilingRunner):
    def __init__(self, host: Resources, lop: Lop) -> None:
        (hop,) = lop.results
        assert hop.op.multiply_adds is not None
        work = hop.op.multiply_adds(*lop.shapes, *hop.params) * host.dtype.itemsize // 100
        super().__init__(host, lop, "convolution", work + 20 * WORK_PER_LOP, kernel_count=4)

    def _is_best_as_product(self, window: Window, images: int, filters: int) -> bool:
        """The other methods have images as their lanes, and leave out the taps on padding."""
        size, channels, taps = self.host.dtype.itemsize, window.channels, window.area * window.out_pixels
        if images >= jit.vector_lanes(self.host.dtype) and taps_met(window) < 0.8 * taps:
            return False
        tiling = tiling_that_pays(window, channels, filters, images, False, size)
        cost = taps * images * channels * (filters + _UNFOLDING_COST)
        return tiling is None or cost < cost_of(tiling, channels, filters, images, size)

    def compile(self) -> Native | None:
        host, (hop,), (first, second, *_) = self.host, self.lop.results, self.lop.shapes
        window, channels = hop.params[-1], hop.params[-1].channels
        if hop.op in (nn.conv2d, nn.conv2d_bias):
            operands = Operands(0, 1, 2 if hop.op is nn.conv2d_bias else None, self.first_result)
            is_product = self._is_best_as_product(window, first.rows, second.rows)
            return convolving(host, window, first.rows, second.rows, operands) if is_product else None
        images, filters = second.rows, second.cols // window.out_pixels
        if not window.pointwise:
            is_plain = hop.op is nn.conv2d_backward_data and window.down.stride == window.across.stride == 1
            is_product = is_plain and self._is_best_as_product(turned_round(window, filters), images, channels)
            return convolving_backward(host, window, images, filters) if is_product else None
        cols = window.pixels * images
        if hop.op is nn.conv2d_backward_data:
            product, order = (
                Product((channels, cols, filters), ((1, 0, channels), (0, 1, cols)), ((cols, 1, 0),)),
                (0, 1),
            )
        else:
            product, order = (
                Product((filters, channels, cols), ((cols, 0, 1), (0, cols, 1)), ((channels, 1, 0),)),
                (1, 0),
            )
        return multiplying_all(host, Multiplication(product, host.dtype), order, self.first_result, hop.shape.cells)
