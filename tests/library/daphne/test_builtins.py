"""What the builtins give and refuse, in each form that a matrix may have."""

from pathlib import Path

import numpy as np
import pytest

from tests.frontend.daphne.support import matrices, prints, refuses, written

BIG = 2**53 + 1  # a matrix that holds it cannot be kept in floats
LATE = 'readMatrix(now() > 0 ? "late.csv" : "")'  # only the run can tell its value type
LATE_CELL = f"as.scalar({LATE}[0, 0])"


def shown(dslc, expression):
    Path("late.csv").write_text("1.5\n-2.5\n")
    return " | ".join(prints(dslc, f"print({expression});")).replace("DenseMatrix", "")


@pytest.mark.parametrize(
    ("expression", "printed"),
    [
        (f"as.si64({LATE})", "(2x1, int64_t) | 1 | -2"),
        (f"as.bool({LATE})", "(2x1, bool) | 1 | 1"),
        (f"as.matrix({LATE_CELL})", "(1x1, double) | 1.5"),
        (f"max({LATE_CELL}, 1) + sum({LATE})", "0.5"),
        ("as.ui64([1e19, 2e19, nan])", f"(3x1, uint64_t) | {10**19} | {2**63} | {2**63}"),
        ("sum([true, false, true])", "2"),
        ("sum([true, false, true, true](2, 2), 1)", "(1x2, int64_t) | 2 1"),
        ("as.ui64(2e19)", f"{2**63}"),
        ("as.ui8([300.7, -1.0])", "(2x1, uint8_t) | 44 | 255"),
        ("as.si64(as.si8([-3]))", "(1x1, int64_t) | -3"),
        ('as.frame(["a", "b"](1, 2))', "Frame(1x2, [col_0:std::string, col_1:std::string]) | a b"),
        ("as.frame(dml.sd([1, 1]))", "Frame(1x1, [col_0:double]) | 0"),
        ('as.matrix(dml.eval("list", [1.5]))', "(1x1, double) | 1.5"),
        ('as.matrix<f64>(dml.eval("list", [1.5]))', "(1x1, double) | 1.5"),
        ('as.matrix<si8>(dml.eval("list", 7))', "(1x1, int8_t) | 7"),
        ('as.matrix(readFrame(now() > 0 ? "late.csv" : ""))', "(2x1, double) | 1.5 | -2.5"),
        ('as.scalar({"a": [18446744073709551615u]})', "18446744073709551615"),
        ("as.si8([2, 1, -1, -1]) ^ as.si8([-128, -128, -128, -3])", "(4x1, int8_t) | 0 | 1 | 1 | -1"),
        (f"[{BIG}] ^ 2 + [3] ^ 2", f"(1x1, int64_t) | {2**54 + 10}"),
        ('sign(-7) + " " + sign(0u) + " " + floor(3) + " " + isNan(3)', "-1 0 3 0"),
        (f"sign([-{BIG}, 0]) * abs([-2, 1])", "(2x1, int64_t) | -2 | 0"),
        ("idxMin([nan, inf, nan, nan](2, 2), 0)", "(2x1, uint64_t) | 1 | 0"),
        (f"idxMax([{BIG - 1}, {BIG}], 1)", "(1x1, uint64_t) | 1"),
        (f"cumMax([1, {BIG}, 2])", f"(3x1, int64_t) | 1 | {BIG} | {BIG}"),
        ("cumProd(as.ui8([16, 17]))", "(2x1, uint8_t) | 16 | 16"),
        (f"seq({BIG}, {BIG + 2}, 2)", f"(2x1, int64_t) | {BIG} | {BIG + 2}"),
        (f"[1, 0] ? {BIG} : [5, 6]", f"(2x1, int64_t) | {BIG} | 6"),
        ('[1, 0] ? "y" : "n"', "(2x1, std::string) | y | n"),
        ('outerLt(["a", "c"], ["b"])', "(2x1, int64_t) | 1 | 0"),
        (f"[1, {BIG}][ [1, -2], ]", f"(2x1, int64_t) | {BIG} | 1"),
        ('["a", "b"][[ [0, 1], ]]', "(1x1, std::string) | b"),
        ('{"a": [1, 2]}[, 0:0][ [0, 0, 1], ]', "Frame(3x0, []) |  |  | "),
        (f"order([{BIG}, 2], 0, true, false)", f"(2x1, int64_t) | 2 | {BIG}"),
        ('order({"a": ["x", "y"]}, 0, false, true)', "(2x1, uint64_t) | 1 | 0"),
        ('reverse({"a": [1, 2]})', "Frame(2x1, [a:int64_t]) | 2 | 1"),
        ('rbind({"a": [1]}, {"a": [0.5]})', "Frame(2x1, [a:double]) | 1 | 0.5"),
        ('cbind({"a": [1]}, [0.5])', "Frame(1x2, [a:int64_t, col_0:double]) | 1 0.5"),
        (f"replace([1, 2], 2, {BIG})", f"(2x1, int64_t) | 1 | {BIG}"),
        ('replace(["a", "b"], "a", "c")', "(2x1, std::string) | c | b"),
        (f"diagMatrix([{BIG}, 1])", f"(2x2, int64_t) | {BIG} 0 | 0 1"),
        (f"lowerTri([{BIG}, 2, 3, 4](2, 2), true, true)", f"(2x2, int64_t) | {BIG} 0 | 3 4"),
        ("ctable([0, 1, 1], [0, 1, 1], -2)", "(2x2, int64_t) | -2 0 | 0 -4"),
        ("ctable([0, 1], [0, 1], -0.5)", "(2x2, double) | -0.5 0 | 0 -0.5"),
        ("ctable([0, 0], [1, 1], 1, 3)", "(1x3, double) | 0 2 0"),
        ('oneHot(["b", "x", "a", "y"](2, 2), [2, 0](1, 2))', "(2x2, int64_t) | 1 0 | 0 1"),
        (f"rand(1, 1, {BIG}, {BIG}, 1, 1)", f"(1x1, int64_t) | {BIG}"),
        (f"aggMin(rand(9, 1, {BIG}, {BIG + 1}, 1, 1))", f"{BIG}"),
        ("sum(rand(2000, 2000, 1.0, 2.0, 0.00001, 1)[seq(0, 1999), ] != 0)", "40"),
        ("sum(sample(1.0f, 5000, false, 1) < 1) + nrow(dml.unique(sample(1.0f, 5000, false, 1)))", "10000"),
        ("aggMax(sample(3, 99, true, 1))", "2"),
        ("syrk([1, 2])", "(1x1, int64_t) | 5"),
        ("biasAdd([1, 2, 3, 4](1, 4), [10, 20](1, 2))", "(1x4, double) | 11 12 23 24"),
        ('dml.list(1, "a")', "List(2, , double) | 1 | a"),
        ("dml.length(createList([1], [2]))", "2"),
        ('dml.nrow(["a", "b"])', "2"),
    ],
    ids=lambda text: text[:40],
)
def test_value(dslc, expression, printed):
    assert shown(dslc, expression) == printed


def test_eigen_gives_ascending_values_and_their_vectors(dslc):
    square = np.array([[2.0, 1, 0], [1, 3, 1], [0, 1, 7]])
    values, vectors = matrices(prints(dslc, f"w, V = eigen({written(square)}); print(w); print(V);"))
    np.testing.assert_allclose(values.ravel(), np.linalg.eigvalsh(square), rtol=1e-5)
    np.testing.assert_allclose(square @ vectors, vectors * values.T, atol=1e-4)


@pytest.mark.parametrize(
    ("expression", "words"),
    [
        ("as.f64(createList([1]))", "cannot cast a list to f64"),
        ("as.matrix(createList([1]))", "remove(list, position)"),
        ('as.matrix(dml.eval("list", dml.list(1, 2)))', "to a matrix"),
        ("as.scalar([1, 2])", "only a single cell"),
        ("as.frame<f64>([1])", "write as.frame(as.matrix<f64>(...))"),
        ("fill(1, -1, 2)", "must not be negative"),
        ("[]", "cannot be empty"),
        ("[1, [2] ]", "rbind or cbind"),
        ('{"a": [1, 2](1, 2)}', '"a" of the frame must be one column, but it is 1x2'),
        ('{["a", "b"], [1]}', "has 2 labels, but row 0 has 1 cell"),
        ('{["a"]}', "at least one row"),
        ('{"a": [1], "a": [2]}', '"a" comes 2 times'),
        ('{"a": [1], "b": [1, 2]}', '"a" has 1 rows and "b" has 2'),
        ('{"ab": [1]}[, "abc"]', "did you mean ab?"),
        ('[1][, "a"]', "only the columns of a frame have labels"),
        ("createList([1])[0, 0]", "takes an entry out"),
        ("[1, 2][2:1, ]", "ends before it starts"),
        ("[1, 2][ [0, 2], ]", "row 2 is outside a 2x1 matrix"),
        ("[1, 2][ [0, 1](1, 2), ]", "transpose it"),
        ("[1, 2][[ [1], ]]", "needs 2 marks, one for each row, but gets 1"),
        ("seq(1, 2, 0)", "never ends"),
        ("aggMin(fill(1, 0, 1))", "a 0x1 matrix has no smallest cell"),
        ("idxMax(fill(1.0, 2, 0), 0)", "a 2x0 matrix has no largest cell"),
        ('sqrt({"a": [1]})', "as.matrix(...) converts it"),
        ("upper(1)", "works on strings"),
        ("outerAdd([1, 2], [1, 2])", "takes a column and a row"),
        ("[1, 0] ? [1] : 0", "the then-value is 1x1"),
        ("eigen([1, 2, 3, 4](2, 2))", "needs a symmetric matrix"),
        ("order([1], 1, true, false)", "no column 1 among 1 column"),
        ("order([1], 0)", "as many directions"),
        ("order([1], 0, true, now() > 0)", "must be a constant"),
        ('rbind({"a": [1]}, {"b": [1]})', "the labels differ"),
        ('replace([1], 1, "a")', "cannot look for a string"),
        ("diagMatrix([1, 2](1, 2))", "diagVector takes a diagonal out"),
        ("ctable([1], [1, 2])", "two columns of the same length"),
        ("ctable([-1], [1])", "one is -1"),
        ("oneHot([1], [1, 1])", "info must be 1x1"),
        ("oneHot([1], [0])", "not only 0"),
        ("oneHot([2], [2])", "takes 0 to 1, but it holds 2"),
        ("recode([1, 2](1, 2), true)", "needs one column"),
        ("bin([1], 2, 0.0)", "both min and max"),
        ("quantize([1], 0, 0)", "hold more than 0"),
        ("rand(1, 1, 2, 1, 1, 1)", "finite and in order"),
        ("rand(1, 1, 0, 1, 2, 1)", "sparsity must be from 0 to 1"),
        ("rand(1, 1, false, true, 1, 1)", "not booleans"),
        ("sample(0, 1, true, 1)", "must be positive"),
        ("sample(3, 4, false, 1)", "draw with replacement"),
        ("remove(createList([1]), 1)", "no position 1 in a list of 1"),
        ("length([1])", "createList(...) makes one"),
        ("sum(1)", "as.matrix(...) converts it"),
        ('groupSum({"a": [1]}, "a")', "one or more keys"),
        ("max_pool2d([1.0], 2, 1, 1, 1, 1, 1, 1, 1, 0, 0)", "the number of images is given as 2"),
        ("max_pool2d([1.0], 1, 0, 1, 1, 1, 1, 1, 1, 0, 0)", "channels must be positive"),
        ("conv2d([1.0], [1.0], 1, 1, 1, 1, 1, 1, 1, 1, 0, 0, [1, 2])", "the bias must be 1x1"),
        ("conv2d_backward_data([1.0], [1.0], 1, 1, 0, 0, 1, 1, 1, 1, 1, 2, 1, 1)", "the filters have 2 channels"),
        ("conv2d_backward_data([1.0], [1.0], 1, 1, 0, 0, 1, 1, 1, 1, 2, 1, 1, 1)", "filters is given as 2"),
        ("batch_norm2d_backward([0], [1], [1], [1, 2], [1], 0)", "the output gradients are 2x1"),
    ],
    ids=lambda text: text[:40],
)
def test_refusal(dslc, expression, words):
    assert words in refuses(dslc, f"{expression};")
