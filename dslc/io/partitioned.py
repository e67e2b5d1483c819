"""Reads files into partitioned matrices, and writes those. The formats' own code runs here, on a band at a time."""

from __future__ import annotations

from collections.abc import Iterable, Iterator
from pathlib import Path
from types import ModuleType

from dslc.io.bands import Banded
from dslc.io.data import Cells
from dslc.io.parts import chunks, plain_suffix, stored_bytes
from dslc.io.settings import Settings
from dslc.runtime.session import Session
from dslc.values.matrix import Matrix

# The most bytes of cells that a byte of a file stands for. Parquet, which tells its size at once, has no such bound.
_EXPANSION = {"csv": 8, "binary": 3}
_COMPRESSION = 1000


def read_partitioned(session: Session, module: ModuleType, path: Path, settings: Settings) -> Matrix | None:
    """None for data that fits in memory or is no matrix, and for a format that is only read whole."""
    if settings.data_type not in (None, "matrix") or not hasattr(module, "bands"):
        return None
    if settings.format in _EXPANSION:
        packing = 1 if plain_suffix(path) == path.suffix.lower() else _COMPRESSION
        if not session.outgrows(stored_bytes(path) * _EXPANSION[settings.format] * packing):
            return None
    data_type, rows, cols, _ = module.describe(path, settings)
    if data_type != "matrix":
        return None
    if settings.format == "binary":  # which may be sparse
        size = stored_bytes(path)
    else:
        rows = sum(chunk.content.count(b"\n") for chunk in chunks(path)) if rows is None else rows
        size = rows * cols * session.dtype.itemsize
    if not session.outgrows(size):
        return None

    from dslc.runtime.partitioned.passes import block_bytes

    partitioner = session.partitioner
    partitioner.require_room("this matrix", size)
    bands = _regrouped(module.bands(path, settings), block_bytes(session.config.memory, size))
    node = partitioner.from_bands("read", bands)
    if not node.shape.cells:
        return None
    partitioner.explain(f"read gives {node.shape} by rows")
    return partitioner.matrix(node)


def _regrouped(bands: Iterable[Cells], size: int) -> Iterator[Cells]:
    """The same rows in bands of about `size` bytes."""
    from dslc.runtime.partitioned.tasks import bytes_of, stacked

    held: list[Cells] = []
    held_bytes = 0
    for band in bands:
        height = max(1, band.shape[0] * size // max(bytes_of(band), 1))
        for top in range(0, band.shape[0], height):
            part = band[top : top + height]
            if held and held_bytes + bytes_of(part) > size:
                yield stacked(held)
                held, held_bytes = [], 0
            held.append(part)
            held_bytes += bytes_of(part)
    if held:
        yield stacked(held)


def for_writing(session: Session, matrix: Matrix) -> Cells | Banded:
    """The cells of a partitioned matrix as the formats take them."""
    from dslc.runtime.partitioned.nodes import PartitionedStorage
    from dslc.runtime.partitioned.passes import block_bytes
    from dslc.runtime.partitioned.tasks import cells_of

    storage, partitioner = matrix.storage, session.partitioner

    def collected(user: str) -> Cells:
        partitioner.collect(matrix, user)
        return cells_of(session, matrix)

    if not isinstance(storage, PartitionedStorage) or storage.transposed:
        return collected("writing a transpose")
    node = storage.node
    partitioner.stored(node)  # by all workers at once, whereas bands are fetched one by one
    height = max(1, node.shape.rows * block_bytes(session.config.memory) // node.size(partitioner.cell_bytes))
    return Banded(node.shape, lambda rows: partitioner.fetch(node, rows), height, lambda: collected("this format"))
