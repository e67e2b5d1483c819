"""The largest few cells of each row."""

from __future__ import annotations

from dslc.base.errors import ScriptError
from dslc.base.thresholds import THRESHOLDS
from dslc.library import sizes
from dslc.library.builtin import Effects
from dslc.library.dml import Family
from dslc.ops.top_k import take_in_rows, top_columns
from dslc.runtime.recorder import Recorder
from dslc.values.kinds import Lazy
from dslc.values.matrix import Matrix
from dslc.values.unknown import Unknown, sizes_of

builtin = Family(Effects.PURE)


def _sizes(target: Lazy, k: Lazy) -> tuple[Unknown, Unknown]:
    result = sizes.stated(sizes_of(target)[0], k)
    return result, result


@builtin("topK", sizes=_sizes)
def top_k(session: Recorder, target: Matrix, k: int) -> tuple[Matrix, Matrix]:
    """The `k` largest cells of each row, largest first, and their columns.

    Of equal cells the first comes first, and NaN counts as the largest value.
    """
    if session.dtype == "float32" and target.shape.cols > THRESHOLDS.max_float32_position:
        raise ScriptError(
            f"topK gives positions in a {target.shape} matrix, but float32 counts only to 2^24",
            "run with --precision float64",
        )
    columns = session.apply(top_columns, (target,), (k,))
    return session.apply(take_in_rows, (target, columns)), columns
