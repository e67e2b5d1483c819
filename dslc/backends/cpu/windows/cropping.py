"""Takes from filters the taps that can meet the image, and puts them back among zeros."""

from __future__ import annotations

from dslc.backends.cpu.native.copies import clear, copy
from dslc.backends.cpu.native.jobs import Native
from dslc.backends.cpu.native.tasks import Tasks
from dslc.backends.cpu.native.views import View
from dslc.backends.cpu.resources import Resources
from dslc.backends.cpu.runners import compiled_for
from dslc.backends.cpu.threads import pieces
from dslc.backends.cpu.windows.views import filter_view
from dslc.ops import nn
from dslc.ops.windows import Window
from dslc.values.matrix import Shape

_CELLS_PER_TASK = 20_000


def _work(itemsize: int, filters: Shape, window: Window, rows: range, cols: range) -> int:
    return 2 * filters.rows * window.channels * window.area


def _moving(host: Resources, count: int, window: Window, rows: range, cols: range, is_padding: bool) -> Native:
    whole = filter_view(int(is_padding), count, window)
    kept = whole[:, :, rows.start : rows.stop, cols.start : cols.stop]
    views = [each.transpose(0, 2, 3, 1) for each in (kept, View(int(not is_padding), kept.shape))]
    tasks = Tasks(host, 2, whole.size / 2)
    for part in tasks.each(pieces(count, whole.size // _CELLS_PER_TASK)):
        if is_padding:
            clear(tasks, whole[part].merged(0))
        copy(tasks, views[is_padding][part], views[not is_padding][part])
    return tasks.native()


@compiled_for(nn.crop_taps, "cropping", _work)
def crop_taps(host: Resources, filters: Shape, window: Window, rows: range, cols: range) -> Native:
    return _moving(host, filters.rows, window, rows, cols, is_padding=False)


@compiled_for(nn.pad_taps, "cropping", _work)
def pad_taps(host: Resources, cropped: Shape, window: Window, rows: range, cols: range) -> Native:
    return _moving(host, cropped.rows, window, rows, cols, is_padding=True)
