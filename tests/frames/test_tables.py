"""Column types, and slicing, joining, comparing and repairing frames."""

import re

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from dslc.base.errors import ScriptError
from dslc.values import columns
from dslc.values.frames import DTYPES, Frame
from tests.frames.support import NAN, call, cells_of, compute, frame_of, frames, same


def schema_row(*words):
    return frame_of(**{f"t{j}": [word] for j, word in enumerate(words)})


@given(frames())
def test_text_keeps_every_cell_and_gap(frame):
    as_text = call("applySchema", frame, schema_row(*["STRING"] * frame.shape.cols))
    assert cells_of(call("applySchema", as_text, call("typeof", frame))) == cells_of(frame)


@given(frames())
def test_a_detected_schema_can_be_applied_and_drops_nothing(frame):
    as_text = call("applySchema", frame, schema_row(*["STRING"] * frame.shape.cols))
    schema = call("detectSchema", as_text)
    assert cells_of(call("dropInvalidType", as_text, schema)) == cells_of(as_text)
    for typed, column in zip(call("applySchema", as_text, schema).columns, frame.columns, strict=True):
        assert columns.missing(typed).tolist() == columns.missing(column).tolist()


@pytest.mark.parametrize(
    ("cells", "type_"),
    [
        (["1", "0", "1.0"], "BOOLEAN"),
        (["T", "false"], "BOOLEAN"),
        (["2.0", None, "-4"], "INT32·n"),
        (["3000000000"], "INT64"),
        (["0.5", "12"], "FP32"),
        (["12345.67"], "FP64"),
        (["1e300", "0.5"], "FP64"),
        (["0.123456789"], "FP64"),
        (["a", "7"], "CHARACTER"),
        (["true", "7"], "STRING"),
        (["1_000"], "STRING"),
        (["beef", None], "STRING"),
        (["01067", "1067"], "STRING"),
        (["00", "01"], "STRING"),
        (["7", None, " -007.5"], "STRING"),
        (["0", "-0.5", "10"], "FP32"),
        (["12345678901234567890", "1"], "STRING"),
        (["-9223372036854775809"], "STRING"),
        (["9223372036854775807", None], "INT64·n"),
        (["9007199254740993", "0.5"], "STRING"),
        (["0.12345678901234567890"], "FP64"),
        (["+4930123456", "+12025550123"], "STRING"),
        (["+3000000", "-2"], "INT32"),
        (["12E345"], "STRING"),
        (["-Infinity", "2.5"], "FP32"),
        (["19.99"], "FP64"),
        ([0.1], "FP64"),
    ],
)
def test_detected_types(cells, type_):
    assert cells_of(call("detectSchema", frame_of(a=cells))) == [[type_]]


def test_stacked_frames_with_the_same_names_are_matched_by_them():
    first = frame_of(a=[1], b=["x"])
    assert cells_of(call("rbind", first, frame_of(b=["y"], a=[2]))) == [[1, 2], ["x", "y"]]
    assert cells_of(call("rbind", first, frame_of(c=[2], d=["y"]))) == [[1, 2], ["x", "y"]]


@given(frames(), st.data())
def test_slices_join_up_again(frame, data):
    doubled = call("cbind", call("rbind", frame, frame), call("rbind", frame, frame))
    row, col = (data.draw(st.integers(1, size - 1)) for size in doubled.shape)
    for expression in ("R = rbind(F[1:i,], F[i+1:nrow(F),])", "R = cbind(F[,1:j], F[,j+1:ncol(F)])"):
        joined = compute(expression, F=doubled, i=row, j=col)
        assert (cells_of(joined), joined.schema, joined.names) == (cells_of(doubled), doubled.schema, doubled.names)


@given(frames(), frames(rows=1))
def test_a_write_changes_one_cell_and_leaves_a_valid_column(frame, source):
    before = cells_of(frame)
    written = compute("R = F; R[1, 1] = G[1, 1]", F=frame, G=source)
    assert cells_of(frame) == before
    assert cells_of(written)[1:] == before[1:]
    gaps = columns.missing(written.columns[0])
    assert gaps.tolist() == [cell is None for cell in [cells_of(source)[0][0], *before[0][1:]]]
    if not gaps.any():
        assert written.columns[0].dtype == DTYPES[written.schema[0]]


@pytest.mark.parametrize(
    ("value", "type_", "cells"),
    [
        (7.0, "INT64", [7, 2]),
        ("7", "INT64", [7, 2]),
        ("", "INT64", [None, 2]),
        (9.5, "FP64", [9.5, 2.0]),
        ("many", "STRING", ["many", "2"]),
    ],
)
def test_a_column_widens_only_for_a_value_that_does_not_fit(value, type_, cells):
    written = compute("R = F; R[1, 1] = v", F=frame_of(a=[1, 2]), v=value)
    assert (written.schema, cells_of(written)) == ((type_,), [cells])


def test_stacking_finds_a_common_type():
    stacked = call("rbind", frame_of(a=[1], b=[True], c=[2]), frame_of(x=[0.5], y=["no"], z=[False]))
    assert (stacked.names, cells_of(stacked)) == (("a", "b", "c"), [[1.0, 0.5], ["true", "no"], [2, 0]])


def test_an_empty_frame_grows():
    grown = compute('R = rbind(frame("", rows=0, cols=1), F)', F=frame_of(a=[1.5]))
    assert (grown.schema, cells_of(grown)) == (("FP64",), [[1.5]])


@given(frames())
def test_a_frame_equals_itself_gaps_included(frame):
    assert compute("R = as.matrix(F == F)", F=frame).all()
    assert not compute("R = as.matrix(F != F) + as.matrix(F < F)", F=frame).any()


def test_comparisons_with_scalars_and_gaps():
    frame = frame_of(word=["b", None, "10"], number=[10, None, 1])
    same(compute("R = as.matrix(F > 2)", F=frame), [[1, 1], [0, 0], [0, 0]])
    same(compute('R = as.matrix("b" != F)', F=frame), [[0, 1], [1, 1], [1, 1]])
    same(compute("R = as.matrix(is.na(F))", F=frame), [[0, 0], [1, 1], [0, 0]])


def test_gaps_are_nan_in_a_matrix():
    frame = frame_of(a=[" 2 ", None, ""], b=[None, 1, 2], c=[True, None, False])
    same(call("as.matrix", frame), [[2, NAN, 1], [NAN, 1, NAN], [NAN, 2, 0]])


def test_replace():
    frame = frame_of(a=["1", None], b=[1.0, None], c=[True, None])
    assert cells_of(call("replace", frame, 1, 5)) == [["5", None], [5.0, None], [True, None]]
    assert cells_of(call("replace", frame, NAN, 0)) == [["1", "0"], [1.0, 0.0], [True, False]]
    assert cells_of(call("replace", frame, "1", "")) == [["", None], [None, None], [True, None]]


def test_remove_empty():
    frame = frame_of(a=["0", "x", None], b=[0.0, None, 0.0])
    assert cells_of(call("removeEmpty", frame, "rows")) == [["x"], [None]]
    assert call("removeEmpty", frame, "cols").names == ("a",)
    assert cells_of(call("removeEmpty", frame, "rows", np.zeros((3, 1)))) == [[None], [None]]
    assert call("removeEmpty", frame, "rows", np.zeros((3, 1)), False).shape == (0, 2)
    assert cells_of(call("removeEmpty", frame_of(a=[0, 0]), "cols")) == [[None, None]]


def test_dropping_and_swapping_cells():
    frame = frame_of(age=["31", "Leeds", "2.5", "40"], town=["York", "28", "Hull", "Bath"], pay=["1", "2.5", "x", "3"])
    schema = schema_row("INT32", "STRING", "FP64")
    ages, towns, pay = cells_of(frame)
    assert cells_of(call("dropInvalidType", frame, schema)) == [
        ["31", None, None, "40"],
        towns,
        ["1", "2.5", None, "3"],
    ]
    assert cells_of(call("dropInvalidLength", frame, np.array([[2.0, -1, 3]]))) == [
        ["31", None, None, "40"],
        towns,
        pay,
    ]
    assert cells_of(call("valueSwap", frame, schema)) == [["31", "28", *ages[2:]], ["York", "Leeds", *towns[2:]], pay]


def test_a_swap_turns_a_column_of_numbers_into_text_if_it_must():
    swapped = call("valueSwap", frame_of(grade=["B", "7"], mark=[1, 2]), schema_row("INT32", "CHARACTER"))
    assert (swapped.schema, cells_of(swapped)) == (("STRING", "STRING"), [["1", "7"], ["B", "2"]])


def test_making_frames():
    assert cells_of(compute('R = frame([1, "x"], 2, 2, ["int", "string"])')) == [[1, 1], ["x", "x"]]
    assert cells_of(compute("R = frame([1, 2], 2, 1)")) == [["1", "2"]]
    assert compute('R = as.frame(matrix(1, 1, 2), list("a", "b"))').names == ("a", "b")
    assert cells_of(call("freplicate", frame_of(a=["x", "y"]), frame_of(b=["z"]))) == [["z", "z"]]


def test_a_frame_keeps_its_cells_when_its_matrix_is_written():
    assert cells_of(compute("X = seq(1, 2); R = as.frame(X); X[1, 1] = 9")) == [[1.0, 2.0]]


def test_printing_cuts_rows_and_columns():
    frame = Frame([np.array([0.1, NAN, 3], "f4"), columns.objects([True, None, False])] * 2, ["FP32", "BOOLEAN"] * 2)
    text = call("toString", frame, rows=2, cols=2, sep=",", linesep="|")
    assert text == "# FRAME: nrow = 3, ncol = 4|#,C1,C2|#,FP32,BOOLEAN|0.1,TRUE|NaN,null|"


@pytest.mark.parametrize(
    ("expression", "message"),
    [
        ("as.matrix(F)", 'row 2 of column a: "NA" is not a number'),
        ('applySchema(F[,2], as.frame("INT32"))', 'row 1 of column b: "0.5" is not an integer'),
        ('applySchema(as.frame("3e9"), as.frame("INT32"))', "within the range of INT32"),
        ('applySchema(as.frame("9223372036854775808"), as.frame("INT64"))', "within the range of INT64"),
        ('applySchema(as.frame(1e300), as.frame("FP32"))', "within the range of FP32"),
        ('applySchema(F, as.frame("FP64"))', "the schema must be 1x2 for a 2x2 frame, but it is 1x1"),
        ('frame("x", 1, 1, ["TEXT"])', '"TEXT" is not a column type'),
        ('frame(["x", "y", "z"], 2, 2)', "3 values, but 2x2 needs 4"),
        ('frame("x", 1e9, 1e6)', "not enough memory"),
        ("cbind(F, F[1,])", "same number of rows: 2x2 and 1x2"),
        ("rbind(F, F[,1])", "same number of columns: 2x2 and 2x1"),
        ("cbind(F, seq(1, 2))", "must be a frame, but it is a 2x1 matrix"),
        ("F == F[1,]", "2x2 and 1x2"),
        ("F + 1", "can only be compared"),
        ('F; R[1,] = "x"', "into a 1x2 block of a 2x2 frame"),
        ("as.frame(list(1, 2))", "cannot convert a list of 2"),
    ],
)
def test_refusals(expression, message):
    with pytest.raises(ScriptError, match=re.escape(message)):
        compute(f"R = {expression}", F=frame_of(a=["1", "NA"], b=[0.5, 1.0]))
