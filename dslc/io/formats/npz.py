"""NumPy's archive: one array, a SciPy sparse matrix, or a list of named arrays."""

from __future__ import annotations

import math
import zlib
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from zipfile import BadZipFile, ZipFile

import numpy as np

from dslc.base.errors import ScriptError
from dslc.base.memory import require_memory
from dslc.io.arrays import matrix_shape, picked_name
from dslc.io.cells import is_dense
from dslc.io.data import Cells, Data, Description, description_of
from dslc.io.formats import npy
from dslc.io.settings import Settings
from dslc.values.lists import ListValue

_SPARSE_MEMBERS = {"format", "shape", "data"}
# What opening a damaged zip archive and making sense of its members may raise.
ARCHIVE_DAMAGE: tuple[type[Exception], ...] = (BadZipFile, zlib.error, EOFError, ValueError, TypeError, LookupError)
ARCHIVE_DAMAGE += (ArithmeticError, AttributeError, RuntimeError)
with suppress(ImportError):  # Python may be built without it
    from lzma import LZMAError

    ARCHIVE_DAMAGE += (LZMAError,)


@contextmanager
def _opened(path: Path) -> Iterator[tuple[ZipFile, list[str]]]:
    try:
        with ZipFile(path) as archive:
            yield archive, [member.removesuffix(".npy") for member in archive.namelist()]
    except ARCHIVE_DAMAGE as error:
        raise ScriptError(f"it is not a whole NumPy archive ({error})") from None


def _is_sparse(names: list[str], settings: Settings) -> bool:
    """SciPy's layout has no place for a name, so the one that the matrix was written under cannot be checked."""
    return set(names) >= _SPARSE_MEMBERS and settings.data_type != "list" and settings.dataset not in names


def _picked(names: list[str], settings: Settings) -> str | None:
    """The one array to read, or None for all of them as a list."""
    is_list = settings.data_type == "list" or (settings.data_type is None and len(names) != 1)
    return None if is_list and settings.dataset is None else picked_name(names, settings.dataset, "array")


def _unnamed(position: int) -> str:
    return f"arr_{position}"


def describe(path: Path, settings: Settings) -> Description:
    with _opened(path) as (archive, names):
        if _is_sparse(names, settings):
            return Description("matrix", *matrix_shape(npy.read_array(archive.open("shape.npy")).tolist()))
        if (name := _picked(names, settings)) is None:
            return Description("list", len(names), 1)
        return Description("matrix", *matrix_shape(npy.read_header(archive.open(f"{name}.npy"))[0]))


def read(path: Path, settings: Settings) -> Data:
    with _opened(path) as (archive, names):
        is_sparse = _is_sparse(names, settings)
        if not is_sparse and (name := _picked(names, settings)) is not None:
            return npy.read_matrix(archive.open(f"{name}.npy"))
        require_memory(sum(member.file_size for member in archive.infolist()), "its arrays")
        if is_sparse:
            for member in names:  # SciPy trusts what each member says of itself
                sizes, dtype = npy.read_header(archive.open(f"{member}.npy"))
                require_memory(math.prod(sizes) * dtype.itemsize, f'its array "{member}"')
            return _read_sparse(path)
        labels = ["" if name == _unnamed(position) else name for position, name in enumerate(names)]
        return ListValue([_read_entry(archive, name) for name in names], labels if any(labels) else None)


def _read_entry(archive: ZipFile, name: str) -> Data:
    with archive.open(f"{name}.npy") as stream:
        sizes, dtype = npy.read_header(stream)
        if sizes or dtype.kind not in "biufU":
            return npy.read_matrix(stream)
        value = npy.read_array(stream).item()
        return float(value) if dtype.kind == "f" or dtype == np.uint64 else value


def _read_sparse(path: Path) -> Cells:
    from scipy import sparse

    stored = sparse.load_npz(path)  # it never unpickles
    if stored.ndim != 2 or stored.dtype.kind not in "biuf":
        raise ScriptError(f"it holds a sparse array of {stored.dtype} with the sizes {stored.shape}, not a real matrix")
    if hasattr(stored, "check_format"):
        stored.check_format(full_check=True)
    require_memory(stored.shape[0] * 8, f"a sparse matrix of {stored.shape[0]} rows")
    cells = sparse.csr_array(stored, dtype=float)
    cells.sum_duplicates()
    cells.eliminate_zeros()
    return cells


def write(data: Data, path: Path, settings: Settings) -> None:
    if type(data) is ListValue:
        entries, labels = data.entries, data.names or [""] * data.length
    elif is_dense(data):
        entries, labels = [data], [settings.dataset or ""]
    else:
        from scipy.sparse import save_npz

        with path.open("wb") as file:
            save_npz(file, data, compressed=False)
        return
    names = [label or _unnamed(position) for position, label in enumerate(labels)]
    kinds = {description_of(entry).data_type for entry in entries}
    if len(set(names)) < len(names) or kinds - {"matrix", "scalar"}:
        raise ScriptError("npz holds only matrices and scalars with distinct names", 'use format="binary"')
    with ZipFile(path, "w") as archive:
        for name, entry in zip(names, entries, strict=True):
            with archive.open(f"{name}.npy", "w", force_zip64=True) as stream:
                if description_of(entry).data_type == "scalar":
                    np.save(stream, entry)
                else:
                    npy.write_matrix(entry, stream)
