"""Many image files as the rows of one matrix. Each thread decodes a file straight into its row."""

from __future__ import annotations

from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path

import numpy as np

from dslc.backends.cpu.resources import Resources
from dslc.base.errors import ScriptError
from dslc.base.memory import require_memory
from dslc.base.process_state import ignoring_warnings
from dslc.io import hub
from dslc.io.access import failing_as, find, local_path
from dslc.io.atomic import current_files
from dslc.io.pixels import Decoder
from dslc.io.settings import Settings
from dslc.values.matrix import Array

_NAMED_FAILURES = 5


def read_images(names: Sequence[str], settings: Settings, fallback_folder: Path | None, host: Resources) -> Array:
    """N x (C*H*W). The error is that of the first file that fails, and its hint names the next few."""
    decoder = Decoder(settings)
    failures: dict[int, ScriptError] = {}

    def planes_of(name: str) -> Array:
        with failing_as(f"cannot read {name}"):
            if not name.startswith(hub.SCHEME):
                with suppress(FileNotFoundError):  # a search for every file would take longer than small ones do
                    return decoder.planes(local_path(name))
            return decoder.planes(current_files(find(name, fallback_folder, may_download=True))[0])

    def fill(row: int) -> None:
        if sum(failed < row for failed in list(failures)) >= _NAMED_FAILURES:
            return
        try:
            planes = planes_of(names[row])
            if planes.shape[1:] != size:
                raise _other_size(names[row], planes.shape[1:], names[0], size)
            np.copyto(batch[row].reshape(planes.shape), planes)
        except ScriptError as error:
            failures[row] = error

    with ignoring_warnings():
        size = decoder.size or (planes_of(names[0]).shape[1:] if names else (0, 0))
        shape = len(names), settings.channels * size[0] * size[1]
        require_memory(shape[0] * shape[1] * np.dtype(host.dtype).itemsize, f"{shape[0]} images of {size[0]}x{size[1]}")
        batch = host.empty(shape)
        host.threads.map(fill, range(len(names)))
    if failures:
        first, *others = sorted(failures)[:_NAMED_FAILURES]
        more = f"others that fail include {', '.join(names[row] for row in others)}" if others else None
        raise ScriptError(failures[first].message, "; ".join(filter(None, (failures[first].hint, more))) or None)
    return batch


def _other_size(name: str, size: Sequence[int], first_name: str, first_size: Sequence[int]) -> ScriptError:
    return ScriptError(
        f"{name} has {size[0]}x{size[1]} pixels, but {first_name} has {first_size[0]}x{first_size[1]}",
        "add height= and width= to bring all images to one size",
    )
