"""Values and code as lists of arrays. A large array stays itself, so that whoever sends parcels can send it once."""

from __future__ import annotations

import io
import pickle
from typing import Any, TypeAlias

import numpy as np

from dslc.ir.units import Routine
from dslc.library.builtin import Builtin
from dslc.library.dml import find_builtin
from dslc.parfor.roles import MustRunInOrder
from dslc.runtime.partitioned.nodes import PartitionedStorage
from dslc.runtime.session import Session
from dslc.values.lists import ListValue
from dslc.values.matrix import Array, Matrix, Pending, constant_matrix

Parcel: TypeAlias = list[Array]  # the bytes of a pickle, then the arrays that it refers to

LARGE_BYTES = 64 << 10
_SESSION = "session"


class _Packer(pickle.Pickler):
    def __init__(self, file: io.BytesIO, session: Session) -> None:
        super().__init__(file, pickle.HIGHEST_PROTOCOL)
        self.arrays: dict[int, tuple[int, Array]] = {}  # by id, with their positions
        self._session = session

    def persistent_id(self, value: Any) -> Any:
        if type(value) is np.ndarray and value.nbytes >= LARGE_BYTES:
            return self.arrays.setdefault(id(value), (len(self.arrays) + 1, value))[0]
        return _SESSION if value is self._session else None

    def reducer_override(self, value: Any) -> Any:
        match value:
            case Matrix():
                storage = self._session.storage(value)
                if isinstance(storage, PartitionedStorage):
                    raise MustRunInOrder(f"it uses a {value.shape} matrix that is partitioned over the cluster")
                traits = (None, {"absent_zeros": value.absent_zeros})
                if storage.constant is not None:
                    return constant_matrix, (value.shape, storage.constant), traits
                storage.owned = False  # the cells must stay as they are while they are sent or remembered
                cells = storage.sparse if storage.is_sparse else self._session.array(value)
                return Session.matrix, (self._session, cells), traits
            case Pending():
                return (bool if value.boolean else float), (value.value(),)
            case ListValue():
                return ListValue, (value.entries, value.names)
            case Builtin():
                return find_builtin, (value.name,)
            case Routine():
                return Routine, (value.function, None), {"unit": value.unit}
        return NotImplemented


class _Unpacker(pickle.Unpickler):
    def __init__(self, parcel: Parcel, session: Session | None) -> None:
        super().__init__(io.BytesIO(parcel[0]))
        self._parcel, self._session = parcel, session

    def persistent_load(self, name: Any) -> Any:
        return self._session if name == _SESSION else self._parcel[name]


def pack(session: Session, contents: Any) -> Parcel:
    file = io.BytesIO()
    packer = _Packer(file, session)
    packer.dump(contents)
    return [np.frombuffer(file.getvalue(), np.uint8), *(array for _, array in packer.arrays.values())]


def unpack(parcel: Parcel, session: Session | None = None) -> Any:
    """Only matrices need the session."""
    return _Unpacker(parcel, session).load()


def size_of(parcel: Parcel) -> int:
    return sum(array.nbytes for array in parcel)
