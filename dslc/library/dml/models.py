"""What the loader of a model asks beside `read`."""

from __future__ import annotations

from dslc.library.builtin import Effects
from dslc.library.dml import Family
from dslc.runtime.session import Session
from dslc.values.kinds import Value

builtin = Family(Effects.WORLD)


@builtin("fileExists", reads_files=True)
def file_exists(session: Session, name: str) -> bool:
    """Whether there is a file or a folder of this name, or a file on the hub. Nothing is downloaded."""
    from dslc.io.access import exists

    return exists(name, session.config.data_folder)


@builtin("is.null", effects=Effects.RECORDS)
def is_null(session: Session, value: Value) -> bool:
    """Whether a value of any kind is the scalar NaN, which is what `read` makes of JSON's null."""
    return type(value) is float and value != value
