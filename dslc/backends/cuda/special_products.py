"""Products with a sparse factor or with absent cells, and those that only a flag on the device calls for."""

from __future__ import annotations

from typing import TYPE_CHECKING

from dslc.backends.cuda.gather import PIECE
from dslc.backends.cuda.source import THREADS
from dslc.backends.cuda.views import area_of, launch, over_cells, packed, view
from dslc.ops import absence, compressed, linalg
from dslc.ops.op import GPU, kernel_for
from dslc.values.matrix import Array

if TYPE_CHECKING:
    from dslc.backends.cuda.device import Device


@kernel_for(GPU, absence.mend_product)
def mend_product(device: Device, product: Array, left: Array, right: Array, absent: tuple[bool, bool]) -> Array:
    operands = *map(view, (product, left, right)), len(right), *map(int, absent)
    return over_cells(device, "special_products.mend_product", device.empty(product.shape), *operands)


@kernel_for(GPU, linalg.product_if)
def product_if(device: Device, wanted: Array, left: Array, right: Array) -> Array:
    result = device.empty((len(left), right.shape[1]))
    operands = result, *result.shape, wanted, view(left), view(right), len(right)
    launch(device, "special_products.product_if", min(result.size, device.full_grid * THREADS), *operands)
    return result


@kernel_for(GPU, compressed.sparse_times_dense)
def sparse_times_dense(device: Device, starts: Array, columns: Array, values: Array, dense: Array) -> Array:
    rows, width = len(starts) - 1, dense.shape[1]
    sparse = packed("3Q3q", *(each.data.ptr for each in (starts, columns, values)), rows, compressed.DIGIT, PIECE)
    result, openings = device.empty((rows, width)), device.xp.ndarray((-(-values.size // PIECE), width), "float64")
    launch(device, "special_products.multiply_openings", openings.size, openings, area_of(openings), sparse, dense)
    return over_cells(device, "special_products.multiply_rows", result, sparse, dense, openings)
