"""Arithmetic in every value type, against Python's integers and NumPy's floats."""

import math
from operator import add, eq, lt, mul, sub

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from dslc.ops import mersenne
from dslc.values.value_types import BY_WORD, HostMatrix
from tests.frontend.daphne.support import matrices, outcome, prints, refuses, written


def quotient(a, b):
    return abs(a) // abs(b) * (1 if (a < 0) == (b < 0) else -1)


def remainder(a, b):
    return a - quotient(a, b) * b


ON_INTEGERS = {"+": add, "-": sub, "*": mul, "/": quotient, "%": remainder, "<": lt, "==": eq}


@st.composite
def integer_columns(draw):
    kind = BY_WORD[draw(st.sampled_from(["si8", "ui8", "si32", "ui32", "si64", "ui64"]))]
    bound = draw(st.sampled_from([9, 2**12, 2**27, 2**53 + 2, 2**64]))
    cells = st.integers(max(kind.lowest, -bound), min(kind.highest, bound))
    return kind, draw(st.lists(st.tuples(cells, cells.filter(bool)), min_size=3, max_size=3))


@pytest.mark.parametrize("options", [(), ("--precision", "float32")], ids=["float64", "float32"])
@settings(max_examples=12)
@given(integer_columns())
def test_integers_are_exact_and_wrap_round(dslc, plan_everything, options, case):
    kind, pairs = case
    left, right = ([f"as.{kind}({each % 2**64}u)" for each in side] for side in zip(*pairs, strict=True))
    script, wanted = [f"A = [{', '.join(left)}]; B = [{', '.join(right)}];"], []
    for symbol, function in ON_INTEGERS.items():
        cells = [str(kind.wrapped(int(function(a, b)))) for a, b in pairs]
        script.append(f"print(t(A {symbol} B)); print(as.scalar(A[0, 0]) {symbol} as.scalar(B[0, 0]));")
        wanted += [f"DenseMatrix(1x3, {kind.c_name})", " ".join(cells), cells[0]]
    script.append("print(sum(A)); print(aggMax(A)); print(as.scalar(t(A) @ B)); print(as.scalar(idxMin(A, 1)));")
    firsts = [a for a, _ in pairs]
    wanted += [kind.wrapped(sum(firsts)), max(firsts), kind.wrapped(sum(a * b for a, b in pairs))]
    assert prints(dslc, "\n".join(script), *options) == [*map(str, wanted), str(firsts.index(min(firsts)))]


@settings(max_examples=10)
@given(st.integers(0, 2**32))
def test_f32_rounds_after_every_op_in_compiled_code_too(dslc, compile_everything, seed):
    A, B = np.random.default_rng(seed).uniform(1, 9, (2, 3, 11)).astype("float32")
    script = f"""A = as.f32({written(A)}); B = as.f32({written(B)});
        print(sum(sqrt(A * B + A) / B - A % B != as.f32({written(np.sqrt(A * B + A) / B - np.fmod(A, B))})));"""
    assert prints(dslc, script) == prints(dslc, script, "--eager") == ["0"]


@pytest.mark.parametrize(
    ("expression", "printed"),
    [
        ("16777216.0f + 1.0f == 16777216.0f", "1"),
        ("9223372036854775807 + 1", "-9223372036854775808"),
        ("-9223372036854775808", "-9223372036854775808"),
        ("nrow([1]) - nrow([1, 2])", "18446744073709551615"),
        ("as.f64(18446744073709551615u)", "1.84467e+19"),
        ("as.si64(0.9999999999999999)", "0"),
        ("1e22 % 7.0", f"{math.fmod(1e22, 7):g}"),
        ("round(-2.5) + round(0.49999999999999994)", "-3"),
        ("as.scalar(as.f64([0] * -1))", "0"),
        ("3 ^ 41", str(BY_WORD["si64"].wrapped(3**41))),
        ("0.5 || 0.0", "0"),
        ('"x" + 0.25 + 1 + true', "x0.25000011"),
        ('as.si64("42") + as.scalar(as.f64(["0.5"]))', "42.5"),
        ("sum(idxMax([nan, 2.0, 2.0](1, 3), 0))", "1"),
        ("var([1, 2, 3, 4])", "1.25"),
        ("nrow(seq(0.0, 0.3, 0.1)) + nrow(seq(3, 1))", "4"),
        ("sum([10, 20, 30][ [-1, 0], ])", "40"),
        ("sum(bin([10.0, nan, 20.0, 30.0], 3) == 2)", "1"),
        ('typeOf({"a": [1, 2]}[, 0:0])', "Frame(2x0, [])"),
        ('typeOf({"a": [1], "b": [2]} * 0.5)', "Frame(1x2, [a:double, b:double])"),
        ("sparsity([0, 1, 2, 0]) + isSymmetric([1, 2, 2, 1](2, 2))", "1.5"),
        ("sum(quantize([0.0f, 0.5f, 1.0f], 0, 1) > 127)", "2"),
    ],
)
def test_value(dslc, expression, printed):
    assert prints(dslc, f"print({expression});") == [printed]


def test_comparisons_and_positions_stay_in_one_plan(dslc):
    script = """X = rand(300, 200, 0.0, 1.0, 1, 1);
        hits = as.f64(idxMin(X, 0) * 2 + 1 > 100) + sum((X > 0.5) && (X < 0.7), 0);
        print(sum(sqrt(X) * hits) + sum(ln(as.f32(X) * 2.0f)));"""
    planned = outcome(dslc, script, "--explain")
    assert [line for line in planned.err.splitlines() if not line.startswith(" ")][1:] == []
    assert planned.out.splitlines() == prints(dslc, script, "--eager")


@pytest.mark.parametrize("use", ['print("later");', 'write(X, "out.csv");', ""])
def test_a_recorded_domain_check_fails_at_its_own_line_before_any_effect(dslc, tmp_path, use):
    result = outcome(dslc, f"X = rand(300, 200, 0.0, 1.0, 1, 1);\nX[3, 4] = [nan];\nY = ln(X - 0.5);\n{use}")
    assert (result.status, result.out) == (1, "")
    assert result.err.startswith("main.daph:3:5: error: ln takes numbers of at least 0, but gets -0.4")
    assert not (tmp_path / "out.csv").exists()


def test_sums_of_a_vast_sparse_matrix_of_integers_stay_sparse(dslc):
    script = "D = diagMatrix(seq(1, 400000)); print(sum(D)); print(sum(as.si64(D > 0) @ D));"
    assert prints(dslc, script) == [str(400_000 * 400_001 // 2)] * 2


def test_integer_division_by_zero_is_refused(dslc):
    assert "division by 0" in refuses(dslc, "if (false) print(1 / 0);")
    assert "division by 0" in refuses(dslc, "print([1, 2] % [1, 0]);")
    assert prints(dslc, "n = 0; if (n != 0) print(1 / n); else print(1.0 / n);") == ["inf"]


@given(st.lists(st.tuples(st.integers(0, 9), st.integers(0, 3), st.booleans()), max_size=12))
def test_writes_to_a_host_matrix_leave_its_older_versions_alone(writes):
    versions = [(HostMatrix(np.zeros((4, 1), int)), np.zeros((4, 1), int))]
    for number, (back, row, looks) in enumerate(writes, 1):
        matrix, cells = versions[max(-len(versions), -1 - back // 5)]
        seen, after = matrix.cells if looks else cells, cells.copy()
        after[row] = number
        versions.append((matrix.with_block(slice(row, row + 1), slice(0, 1), np.array([[number]])), after))
        assert (seen == cells).all()
    assert all((matrix.cells == cells).all() for matrix, cells in versions)


def test_rand_draws_from_the_mersenne_twister(dslc):
    # The C++ standard fixes the 10,000th word for the seed 5489 as 4123659995. It is the upper half of this double.
    assert prints(dslc, "print(as.si64(as.scalar(rand(5000, 1, 0.0, 4294967296.0, 1, 5489)[-1, ])));") == ["4123659995"]


@pytest.mark.parametrize("count", [0, 17, 5000, 9999])
def test_positions_are_chosen_as_by_one_pass_of_selection_sampling(count):
    cells, wanted = 10_000, []
    for position, draw in enumerate(mersenne.Twister(21).draws(cells, 0, cells - 1, "int64", allow_zero=True)):
        wanted += [position] * int(draw % (cells - position) < count - len(wanted))
    assert mersenne._chosen(7, cells, count).tolist() == wanted


def test_random_cells_keep_to_their_range_and_share(dslc):
    cells, drawn = matrices(prints(dslc, "print(rand(20, 10, -2, 2, 0.3, -1)); print(sample(30, 30, false, 1));"))
    assert np.count_nonzero(cells) == 60
    assert set(cells.ravel()) <= {-2, -1, 0, 1, 2}
    assert sorted(drawn.ravel()) == list(range(30))
