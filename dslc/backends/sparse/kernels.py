"""Every sparse kernel, by its op. Cell ops share one, in `cells`."""

from dslc.backends.sparse import products, reductions, reorg, selection, structure
from dslc.backends.sparse.registry import KERNELS

__all__ = ["KERNELS", "products", "reductions", "reorg", "selection", "structure"]
