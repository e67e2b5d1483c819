"""HDF5: a numeric dataset."""

from __future__ import annotations

from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import numpy as np

from dslc.base.errors import ScriptError
from dslc.base.extras import optional_module
from dslc.io.arrays import matrix_shape, picked_name, require_numbers
from dslc.io.cells import dense_bands
from dslc.io.data import Cells, Description
from dslc.io.settings import DEFAULT_DATASET, Settings


@contextmanager
def _opened(path: Path, mode: str) -> Iterator[Any]:
    h5py = optional_module("h5py", "hdf5", "the HDF5 format")
    if mode == "r" and not h5py.is_hdf5(path):
        raise ScriptError("it is not an HDF5 file")
    try:
        # SystemDS reads only the earliest layout.
        with h5py.File(path, mode, libver="earliest") as file:
            yield file
    except (ValueError, TypeError, KeyError, RuntimeError) as error:
        raise ScriptError(f"HDF5 reports: {error}") from None


def _dataset(file: Any, name: str | None) -> Any:
    if name and hasattr(found := file.get(name), "shape"):
        return found
    names: list[str] = []
    file.visititems(lambda each, item: names.append(each) if hasattr(item, "shape") else None)
    return file[picked_name(names, name, "dataset")]


def describe(path: Path, settings: Settings) -> Description:
    with _opened(path, "r") as file:
        return Description("matrix", *matrix_shape(_dataset(file, settings.dataset).shape))


def read(path: Path, settings: Settings) -> Cells:
    with _opened(path, "r") as file:
        dataset = _dataset(file, settings.dataset)
        shape = require_numbers(dataset.dtype, dataset.shape)
        return np.asarray(dataset[()], float).reshape(shape)


def write(cells: Cells, path: Path, settings: Settings) -> None:
    with _opened(path, "w") as file:
        dataset = file.create_dataset(settings.dataset or DEFAULT_DATASET, cells.shape, "<f8")
        top = 0
        for band in dense_bands(cells):
            dataset[top : top + len(band)] = band
            top += len(band)
