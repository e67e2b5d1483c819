"""Files that dslc has written must open for ever. Add to the folder `released`, and never rewrite what is there."""

import math
from pathlib import Path

import pytest

from dslc.io.store import load
from dslc.io.typed import store as typed_store
from tests.io.contents import plain, plain_typed

FOLDER = Path(__file__).parent / "released"
TYPED = FOLDER / "typed"  # those of DaphneDSL

MATRIX = [[1 / 3, 0, -2e300], [0, 0, 0], ["NaN", math.inf, 7]]
FRAME = {
    "columns": [[' Köln, "alt" 😀', None], [2**60 + 1, None], [0.1, "NaN"], [True, False]],
    "names": ("city", "count", "share", "open"),
    "schema": ("STRING", "INT64", "FP64", "BOOLEAN"),
}
CONTENTS = {
    **{f"matrix.{suffix}": MATRIX for suffix in ("csv", "csv.gz", "ijv", "mtx", "svm")},
    **{f"matrix.{suffix}": MATRIX for suffix in ("bin", "h5", "parquet", "npy", "npz")},
    **{f"sparse.{suffix}": MATRIX for suffix in ("csv", "npz")},
    **{f"frame.{suffix}": FRAME for suffix in ("csv", "bin", "parquet")},
    "frame.ijv": FRAME | {"names": ("C1", "C2", "C3", "C4")},
    "scalar": plain("two\nlines\n"),
    "list.bin": {
        "entries": [MATRIX, FRAME, {"entries": [plain(3), plain(True), plain(0.5)], "names": None}],
        "names": ["layer/W_1", "null", ""],
    },
    "list.npz": {"entries": [MATRIX, plain(3)], "names": ["W", "epoch"]},
    "list.safetensors": {
        "entries": [MATRIX, {"entries": [plain(3), plain(True), plain(0.5), plain("adam")], "names": None}],
        "names": ["W", "state"],
    },
}


@pytest.mark.parametrize(
    "name", sorted(path.name for path in FOLDER.iterdir() if path.suffix not in (".mtd", ".dslc") and path != TYPED)
)
def test_it_opens(name):
    assert plain(load(str(FOLDER / name), {})) == CONTENTS[name]


NUMBERS = {"count": ("ui64", [2**64 - 1, 0]), "t.step": ("si8", [-128, 5]), "share": ("f32", [0.5, "NaN"])}
TYPED_CONTENTS = {
    **{f"matrix.{suffix}": ("f64", MATRIX) for suffix in ("csv", "mtx", "parquet", "dbdf")},
    **{f"frame.{suffix}": NUMBERS | {"city": ("str", [' Köln, "alt"', ""])} for suffix in ("csv", "parquet")},
    "frame.dbdf": NUMBERS,
    "sparse.dbdf": ("si32", [[0] * 40_000, [0] * 39_999 + [-7]]),
}


@pytest.mark.parametrize("name", sorted(path.name for path in TYPED.iterdir() if path.suffix != ".meta"))
def test_a_typed_file_opens(name):
    assert plain_typed(typed_store.load(str(TYPED / name), name.startswith("frame"))) == TYPED_CONTENTS[name]
