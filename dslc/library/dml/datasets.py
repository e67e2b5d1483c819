"""Data that lies in many files."""

from __future__ import annotations

from dslc.base.errors import ScriptError
from dslc.library import sizes
from dslc.library.builtin import Effects
from dslc.library.dml import Family
from dslc.library.dml.strings import texts_of
from dslc.runtime.session import Session
from dslc.values.frames import Frame
from dslc.values.kinds import Lazy, Value
from dslc.values.matrix import Matrix
from dslc.values.unknown import Unknown, kind_of

builtin = Family(Effects.WORLD)


@builtin("listFiles", reads_files=True, sizes=lambda *_: Unknown(Frame, None, 4))
def list_files(session: Session, pattern: str, extensions: Value = None) -> Frame:
    """The files in a folder and below it, or those that a pattern with `*`, `?`, `[a-z]` or `**` matches.

    The frame has the columns path, subfolder, name and bytes, in the order of the paths. `extensions`, such as
    `["jpg", "png"]`, keeps only those kinds. Hidden files are left out. See training-data.md.
    """
    from dslc.io import folders

    wanted = [] if extensions is None else texts_of(extensions, "listFiles: extensions")
    return folders.list_files(pattern, wanted, session.config.data_folder)


def _batch_size(paths: Lazy, height: Lazy, width: Lazy, channels: Lazy, *_: Lazy) -> Unknown:
    C, H, W = map(sizes.as_size, (channels, height, width))
    return Unknown(Matrix, sizes.cell_count(paths) if kind_of(paths) is Frame else None, C and H and W and C * H * W)


@builtin("readImages", reads_files=True, sizes=_batch_size)
def read_images(
    session: Session,
    paths: Value,
    height: int | None = None,
    width: int | None = None,
    channels: int = 3,
    crop: float | None = None,
    interpolation: str = "bicubic",
) -> Matrix:
    """The image files in a column of a frame or in a list, one to a row: N x (channels*height*width), from 0 to 255.

    They are decoded on all cores, to the pixels that `read` gives. Without a height and a width, their sizes must
    agree.
    """
    from dslc.io import image_batches
    from dslc.io.settings import for_images

    if type(paths) is Frame and "path" in paths.names:
        paths = paths.with_columns([paths.names.index("path")])
    names = texts_of(paths, "readImages: paths")
    if "" in names:
        raise ScriptError(f"readImages: path {names.index('') + 1} of {len(names)} is missing")
    options = {"height": height, "width": width, "channels": channels, "crop": crop, "interpolation": interpolation}
    batch = image_batches.read_images(names, for_images(options), session.config.data_folder, session.engine.host)
    return session.matrix(batch)
