"""read and write."""

from __future__ import annotations

from functools import partial

import numpy as np

from dslc.base.errors import ScriptError
from dslc.library.builtin import Effects
from dslc.library.dml import Family
from dslc.runtime.session import Session
from dslc.values.frames import Frame
from dslc.values.kinds import SCALAR_TYPES, Value, describe, settle
from dslc.values.lists import ListValue, list_of
from dslc.values.matrix import Matrix
from dslc.values.sparsity import made_sparse

builtin = Family(Effects.WORLD)

_SMALL_CELLS = 1 << 20


@builtin("read")
def read(
    session: Session,
    iofilename: str,
    format: str | None = None,
    data_type: str | None = None,
    value_type: str | None = None,
    rows: int | None = None,
    cols: int | None = None,
    nnz: int | None = None,
    header: bool | None = None,
    sep: str | None = None,
    fill: bool | None = None,
    default: float | None = None,
    naStrings: Value = None,
    schema: str | None = None,
    indSep: str | None = None,
    dataset: str | None = None,
    rows_in_block: int | None = None,
    cols_in_block: int | None = None,
    height: int | None = None,
    width: int | None = None,
    channels: int | None = None,
    crop: float | None = None,
    interpolation: str | None = None,
) -> Value:
    """The matrix, frame, scalar or list in a file.

    What the call leaves out comes from the .mtd beside the file, and the format at last from the extension. The formats
    are csv, text, mm, libsvm, binary, hdf5, parquet, npy, npz, safetensors, image and json. A name such as
    hf://OWNER/MODEL/FILE is a file on the Hugging Face Hub. A .safetensors file may be in shards, under an index.
    """
    options = dict(locals())
    del options["session"], options["iofilename"]
    from dslc.io.partitioned import read_partitioned
    from dslc.io.store import load

    if type(naStrings) is ListValue:
        options["naStrings"] = [settle(entry) for entry in naStrings.entries]
    config, if_large = session.config, partial(read_partitioned, session)
    data = load(iofilename, options, config.data_folder, if_large, config.precision, session.tensor_forms)
    return _to_script(session, data)


@builtin("write", skips_unknown=True)
def write(
    session: Session,
    target: Value,
    iofilename: str,
    format: str | None = None,
    header: bool | None = None,
    sep: str | None = None,
    sparse: bool | None = None,
    indSep: str | None = None,
    dataset: str | None = None,
    description: str | None = None,
    rows_in_block: int | None = None,
    cols_in_block: int | None = None,
    shapes: Value = None,
    height: int | None = None,
    width: int | None = None,
    channels: int | None = None,
    quality: int | None = None,
) -> None:
    """Store a matrix, frame, scalar or list, with a .mtd that describes it. Missing folders are made.

    The format defaults to the one that the extension names, or else to text. The extension of any other format, such as
    .xlsx, is an error unless format is given. A write that fails changes nothing. In safetensors, a matrix gets the
    axes that `shapes` gives for its name, or else those of the tensor that was read under that name. A .png or .jpg
    takes pixels from 0 to 255 as `read` gives them, or with `height` and `width` one row of a batch.
    """
    options = dict(locals())
    del options["session"], options["target"], options["iofilename"]
    from dslc.io.store import save

    save(_from_script(session, target), iofilename, options, session)


def _to_script(session: Session, data: Value) -> Value:
    from dslc.io.cells import Listed

    if type(data) is ListValue:
        return list_of([_to_script(session, entry) for entry in data.entries], data.names)
    if type(data) is Listed:
        data = session.matrix(data)
    if type(data) is Matrix:  # which a partitioned one is already
        return made_sparse(data, session.density(data))
    return data if type(data) in (*SCALAR_TYPES, Frame) else session.matrix(data)


def _from_script(session: Session, value: Value) -> Value:
    value = settle(value)
    if type(value) is ListValue:
        return ListValue([_from_script(session, entry) for entry in value.entries], value.names)
    if type(value) in (*SCALAR_TYPES, Frame):
        return value
    if type(value) is not Matrix:
        raise ScriptError(f"write: cannot store {describe(value)}")
    storage = session.storage(value)
    if storage.is_partitioned:
        from dslc.io.partitioned import for_writing

        return for_writing(session, value)
    if storage.sparse is not None:
        return storage.sparse
    if storage.constant is None or value.shape.cells <= _SMALL_CELLS:
        return session.peek(value)
    if storage.constant != 0:
        return np.broadcast_to(storage.constant, value.shape)
    from scipy.sparse import csr_array

    return csr_array(value.shape)
