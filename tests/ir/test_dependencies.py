import pytest
from hypothesis import given
from hypothesis import strategies as st

START = "A = matrix(1, 400, 40)\nB = matrix(2, 400, 40)\nn = as.integer(sum(B[1:3, 1]))\nw = n - 3\ns = 0\n"

INDEPENDENT = [
    "parfor (i in 1:n) A[i, ] = A[i, ] + B[i + 1, ]",
    "parfor (i in 1:n) A[(i - 1) * w + 1:i * w, ] = B[1:w, ]",
    "parfor (i in seq(1, 12, 3)) A[i:i + 2, ] = B[1:3, ]",
    "parfor (i in 1:n) A[2 * i, 1] = A[2 * i + 1, 1]",
    "m = 10; parfor (i in 1:m) A[i + m, 1] = A[i, 1]",
    "parfor (i in 1:n) A[i, 1] = A[i, 2] + nrow(A)",
    "parfor (i in 1:n) for (j in 2:n) A[i, j] = A[i, j - 1]",
    "for (i in 2:n) parfor (j in 1:n) A[i, j] = A[i - 1, j]",
    "parfor (i in 1:n) parfor (j in 1:n) A[(i - 1) * n + j, 1] = j",
    "parfor (i in 1:n) { A[i + 1, 1] = i; A[1, i + 1] = i }",
    "parfor (i in 1:n) { s = i * 2; A[i, 1] = s }",
    "parfor (i in 1:n) { row = B[i, ]; row[1, 1] = 0; A[i, ] = row }",
    "parfor (i in 1:n) { k = as.scalar(B[i, 1]) + i; A[k, 1] = i }",
    "parfor (i in 1:n) { A += B; A[1, 1] += i }",
    "parfor (i in 1:n) { if (i > 1) x = i; if (i > 1) A[i, 1] = x }",
    "parfor (i in 1:n) if (sum(A) > 0) A[i, 1] = 0",
    "parfor (i in 1:1) A[1, 1] = i",
    "parfor (i in 2:n, check=0) A[i, 1] = A[i - 1, 1]",
]

DEPENDENT = {
    "parfor (i in 2:n) A[i, 1] = A[i - 1, 1]": "turn i = 2 writes cells of A that turn i = 3 reads",
    "parfor (i in 1:300) A[i, 1] = A[i + 100, 1]": "turn i = 101 writes cells of A that turn i = 1 reads",
    "parfor (i in n:2) A[i, 1] = A[i - 1, 1]": "one turn writes cells of A that another reads",
    "parfor (i in 1:n) A[1, 1] = i": "turn i = 1 writes cells of A that turn i = 2 writes",
    "parfor (i in 1:n) A[nrow(A), w] = i": "writes cells of A",
    "parfor (i in 1:n) A[i, 1] = sum(A)": "reads",
    "parfor (i in 1:n) { k = i + 1; A[i, ] = A[k, ] }": "reads",
    "parfor (i in 1:n) A[(i - 1) * w + 1:i * w + 1, ] = B[1:w + 1, ]": "writes cells of A",
    "parfor (i in 1:n) for (j in 1:n) A[i, j] = A[j, i]": "reads",
    "parfor (i in 1:n) parfor (j in 1:n) A[j, 1] = i": "writes cells of A",
    "parfor (i in 1:n) A += A * i": "adds to cells of A",
    "parfor (i in 1:n) A = A + i": "each turn reads the A that the turn before it assigned",
    "parfor (i in 1:n) A = B * i": "the turns all assign A, which is used after the loop",
    "parfor (i in 1:n) s += i": "each turn reads the s",
    "L = list(1, 2, 3); parfor (i in 2:3) L[i] = L[i - 1]": "cells of L",
}


@pytest.mark.parametrize("loop", INDEPENDENT)
def test_an_accepted_loop_gives_what_for_gives(dslc, loop):
    script = f"{START}{loop}\nprint(sum(A * seq(1, 400)))"
    assert dslc.prints(script) == dslc.prints(script.replace("parfor", "for"))


@pytest.mark.parametrize("loop", DEPENDENT)
def test_a_dependency_is_refused(dslc, loop):
    error = dslc.refuses(f"{START}{loop}\nprint(sum(A))")
    assert error.startswith("main.dml:6:") and DEPENDENT[loop] in error


index = st.tuples(st.integers(-3, 3), st.integers(30, 40))


@given(write=index, read=index, turns=st.integers(1, 8))
def test_linear_indices_are_refused_exactly_if_two_turns_meet(dslc, write, read, turns):
    def cell(index, turn):
        return index[0] * turn + index[1]

    pairs = [(i, j) for i in range(1, turns + 1) for j in range(1, turns + 1) if i != j]
    meet = any(cell(write, i) in (cell(write, j), cell(read, j)) for i, j in pairs)
    loop = f"parfor (i in 1:{turns}) A[{write[0]} * i + {write[1]}, 1] = A[{read[0]} * i + {read[1]}, 1]"
    assert dslc.script(START + loop).status == int(meet)
