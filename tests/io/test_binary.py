"""Binary blocks that only SystemDS writes, and damaged ones. All are built here, byte by byte."""

from pathlib import Path
from struct import pack

import pytest

from dslc.io.formats.binary import frames, matrices
from dslc.io.formats.binary.sequence_file import Classes, write_records
from dslc.io.store import load
from tests.io.contents import plain, refusal

pytestmark = pytest.mark.usefixtures("dslc")

FILE = Path("x.bin")
INT32, BOOLEAN, STRING, HASH32, CHARACTER = 5, 7, 8, 10, 12
THREE_INTEGERS = pack(">bb3i", INT32, 3, 1, 2, 3)


def frame_block(column, first_row=1):
    """Three rows of one column, which is its type, its layout and its cells."""
    return pack(">q", first_row), pack(">ii?", 3, 1, True) + column


def matrix_block(body, block_row=1):
    """2x2 cells. The body starts with the kind of block."""
    return pack(">qq", block_row, 1), pack(">ii", 2, 2) + body


@pytest.mark.parametrize(
    ("column", "cells"),
    [
        pytest.param(pack(">bbiiQ", BOOLEAN, 2, 3, 1, 0b011), [True, True, False], id="bits"),
        pytest.param(pack(">bb3H", CHARACTER, 7, ord("a"), 0, ord("é")), ["a", None, "é"], id="characters"),
        pytest.param(pack(">bb3I", HASH32, 12, 0xBEEF, 1, 2**32 - 1), ["beef", "1", "ffffffff"], id="hashes"),
        pytest.param(pack(">bbiib2i", INT32, 8, 3, 2, 3, 7, 8), [7, 8, None], id="ragged"),
        pytest.param(pack(">b", -STRING), [None] * 3, id="absent"),
    ],
)
def test_column_layouts(column, cells):
    write_records(FILE, frames.CLASSES, [frame_block(column)])
    assert plain(load(FILE.name, {}))["columns"] == [cells]


@pytest.mark.parametrize(
    ("blocks", "words"),
    [
        ([], "it has no blocks"),
        ([frame_block(THREE_INTEGERS), frame_block(THREE_INTEGERS, 7)], "starts at row 7, not at row 4"),
        ([frame_block(THREE_INTEGERS), frame_block(pack(">b", -STRING), 4)], "the block at row 4 differ"),
        ([frame_block(THREE_INTEGERS + b"?")], "longer than its cells need"),
        ([frame_block(THREE_INTEGERS[:-1])], "shorter than its cells need"),
        ([frame_block(pack(">bb", STRING, 10))], "has a compressed column"),
        ([frame_block(pack(">bb", STRING, 99))], "no column layout 99"),
        ([frame_block(bytes([INT32, *[9] * 2000]))], "wrapped in itself"),
    ],
)
def test_refused_frames(blocks, words):
    write_records(FILE, frames.CLASSES, blocks)
    assert words in refusal(FILE.name)


@pytest.mark.parametrize(
    ("blocks", "words"),
    [
        ([matrix_block(b"\0"), matrix_block(b"\0")], "repeats the one at [1, 1]"),
        ([matrix_block(b"\0", 2**60)], "claims to be block"),
        ([matrix_block(b"\4")], "has deduplicated rows"),
        ([matrix_block(b"\x09")], "no kind 9"),
        ([matrix_block(pack(">biiid", 1, 1, 2, 0, 1.5))], "a cell outside itself"),
        ([matrix_block(pack(">biiidi", 2, 1, 2, 0, 1.5, 0))], "its rows do not add up"),
    ],
)
def test_refused_matrices(blocks, words):
    write_records(FILE, matrices.CLASSES, blocks)
    assert words in refusal(FILE.name)


def test_a_full_block_of_a_sparse_matrix():
    write_records(FILE, matrices.CLASSES, [matrix_block(pack(">b4d", 3, 1, 0, 3, 4), block_row=2)])
    cells = load(FILE.name, {"rows": 1000, "cols": 1000, "nnz": 3, "rows_in_block": 2})
    assert (cells.nnz, plain(cells[2:4, :2])) == (3, [[1, 0], [3, 4]])


def test_files_of_another_kind():
    write_records(FILE, Classes("Text", "Text"), [])
    assert "sequence file of 'Text'" in refusal(FILE.name)
    write_records(FILE, frames.CLASSES, [frame_block(THREE_INTEGERS)])
    assert "holds a frame, not a matrix" in refusal(FILE.name, data_type="matrix")
    FILE.write_bytes(FILE.read_bytes() + pack(">i", -1) + bytes(16))
    assert "damaged at byte" in refusal(FILE.name)
