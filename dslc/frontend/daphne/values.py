"""The static types of values that come from outside a script, such as from Python."""

from __future__ import annotations

from dslc.library.daphne.storage import column_types
from dslc.library.daphne.types import OPAQUE, SCALAR_VALUE_TYPES, Type, frame, matrix, scalar
from dslc.values.frames import Frame
from dslc.values.kinds import Lazy
from dslc.values.lists import ListValue
from dslc.values.matrix import Matrix, Pending
from dslc.values.value_types import BOOL, F64, HostMatrix


def type_of(value: Lazy) -> Type:
    match value:
        case Matrix():
            return matrix(F64)
        case HostMatrix():
            return matrix(None if value.value_type.is_float else value.value_type)
        case Frame():
            return frame(column_types(value), value.names)
        case ListValue():
            return Type("list", F64 if all(type(each) is Matrix for each in value.entries) else None)
        case Pending():
            return scalar(BOOL if value.boolean else F64)
    return scalar(SCALAR_VALUE_TYPES[type(value)]) if type(value) in SCALAR_VALUE_TYPES else OPAQUE
