"""Importing this enters every sparse kernel in its op's table. Cell ops share one, in `cells`.

A kernel is called as `kernel(*operands, *parameters)`. At least one operand is a canonical CSR array, and the others
are such arrays, dense arrays or numbers. It gives a dense array or a canonical CSR array, or else NotImplemented,
which asks for the dense fallback.
"""

from dslc.backends.sparse import gather, products, reductions, reorg, selection, structure

__all__ = ["gather", "products", "reductions", "reorg", "selection", "structure"]
