"""Linear systems and random numbers in compiled loops."""

from random import Random

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

PRECISIONS = st.sampled_from(["float64", "float32"])


@settings(max_examples=12)
@given(st.integers(0, 10**6), PRECISIONS, st.sampled_from([1, 2, 5, 11]), st.sampled_from([1, 3]))
def test_regular_systems(loops, seed, precision, size, sides):
    script = f"""
        A = rand(rows={size}, cols={size}, seed={seed}); B = rand(rows={size}, cols={sides}, seed=1); s = 0.0
        I = diag(matrix(1, {size}, 1)); X = B; Y = A
        for (i in 1:12) {{
          M = A + rev(I) * (6 + i)
          X = X + solve(M, B) + solve(t(M), X); Y = Y + inv(M) + cholesky(t(A) %*% A + I * i)
          s = s + det(M / 9) + det(-M / 9)
        }}
        print(toString(cbind(X, Y), decimal=12)); print(s)"""
    loops.agree_natively(script, "--precision", precision)


@pytest.mark.parametrize(
    "cells", ["1 2 2 4", "0.1 0.3 0.2 0.6", "0 0 0 0", "1 NaN NaN 1", "1e-200 0 0 1e-200", "1 2 2 1"]
)
@pytest.mark.parametrize(
    "use", ["inv(M)", "solve(M, b)", "solve(M, M[, 1])", "det(M)", "cholesky(M)", "cholesky(M + b)"]
)
def test_doubtful_systems_are_decided_by_the_interpreter(loops, cells, use):
    loops.agree(f"""
        A = matrix("{cells}", 2, 2); b = seq(1, 2) ^ 2; I = matrix("3 0 0 3", 2, 2); s = 0.0
        for (i in 1:5) {{ M = A; if (i < 4) M = I; s = s / 2 + sum(as.matrix({use})) }}
        print(s)""")


def draw(pick):
    shape = pick(["", "rows=1, cols=1", "rows=2, cols=1", "rows=3, cols=5", "rows=n, cols=2.0"])
    kind = pick(["", "min=-2, max=i", "min=4, max=i", 'pdf="normal"', 'pdf="normal", min=9'])
    seed = pick(["", "", "seed=7", "seed=i - 4", "seed=-i * 123456789012345", "seed=i / 2"])
    return f"rand({', '.join(filter(None, (shape, kind, seed)))})"


@settings(max_examples=25)
@given(st.integers(0, 10**6), PRECISIONS)
def test_draws_are_those_of_the_interpreter(loops, seed, precision):
    pick = Random(seed).choice
    script = f"""
        n = nrow(seq(1, 3)); s = 0.0
        for (i in 1:12) {{ R = {draw(pick)}; s = s + sum(cumsum(R)); if (i == 6) print(R); s = s - sum({draw(pick)}) }}
        print(s); print(rand())"""
    assert loops.agree(script, "--seed", "5", "--precision", precision).status == 0


def test_a_loop_with_draws_runs_natively_and_leaves_the_generator_where_it_would_be(loops):
    script = """
        s = 0.0
        for (i in 1:50) if (as.scalar(rand()) < 0.5) s = s + sum(rand(rows=3, cols=2, pdf="normal"))
        print(s); print(rand())"""
    loops.agree_natively(script, "--seed", "1")
