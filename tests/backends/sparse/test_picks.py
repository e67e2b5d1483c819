"""Picking matrices stay index vectors, and a gradient that touches few rows costs only those."""

import re

import pytest

START = """
i = floor(rand(rows=50, cols=1, min=1, max=41, seed=1)) * {spread}
v = 40 * {spread} + 3
P = table(seq(1, 50), i, 50, v); Q = table(i, seq(1, 50), v, 50)
W = rand(rows=v, cols=6, seed=2); D = rand(rows=50, cols=6, min=-1, seed=3); G = Q %*% D
f = function(matrix[double] W, matrix[double] i) return (double s) {{ s = sum(W[i, ] ^ 2) + sum(W[i[1:5, ], ]) }}
"""
EXPRESSIONS = [
    *("P %*% W", "t(Q) %*% W", "t(W) %*% Q", "t(W) %*% t(P)", "t(P) %*% D", "t(D) %*% P", "P %*% Q", "P * 2", "Q[, 3]"),
    *(
        "G",
        "W - 0.1 * G",
        "G - W",
        "G / 4 + W",
        "-G + G * G",
        "G - t(P) %*% exp(D)",
        "W * G",
        "sqrt(abs(G)) + W",
        "G > 0",
    ),
    *("colSums(G)", "rowSums(G)", "G / sqrt(sum(G ^ 2))", "G + 1", "t(G) %*% W", "is.nan(G * Inf)", "is.nan(G / 0)"),
]


@pytest.mark.parametrize("expression", EXPRESSIONS)
@pytest.mark.parametrize(("spread", "path"), [(1, None), (30, "compile_everything"), (30, None), (30, "stand_in")])
def test_it_gives_what_the_eager_run_gives(dslc, request, thresholds, expression, spread, path):
    if spread > 1:
        thresholds(min_sparse_cells=1000)
    if path:
        request.getfixturevalue(path)
    script = (
        START.format(spread=spread) + f"R = {expression}\nprint(sum(R * sin(seq(1, nrow(R))) * t(seq(1, ncol(R)))))"
    )
    (got,), (wanted,) = dslc.prints(script, *["--force-gpu"] * (path == "stand_in")), dslc.prints(script, "--eager")
    assert float(got) == pytest.approx(float(wanted), rel=1e-9)


@pytest.mark.parametrize("gradient", ["G = t(P) %*% (P %*% W)", '[s, G] = grad("f", W, i)'])
def test_a_step_writes_only_the_rows_that_it_touches(dslc, gradient):
    script = (
        START.format(spread=30_000)
        + f"for (step in 1:3) {{ {gradient}; print(sum(G)); W = W - 0.1 * G }}\nprint(sum(W))"
    )
    outcome = dslc.script(script, "--explain")
    assert list(map(float, outcome.out.split())) == pytest.approx(list(map(float, dslc.prints(script, "--eager"))))
    assert "add_rows, in place" in outcome.err
    assert set(re.findall(r"= (\w+)\(.* 1200003x6", outcome.err)) == {"rand", "add_rows"}
