"""Checks that are made ahead of a strip of turns must stop a loop in the same turn as those made in each."""

from random import Random

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from dslc.hot_loops import strips


@pytest.fixture(autouse=True)
def short_strips(monkeypatch):
    monkeypatch.setattr(strips, "EFFORT_BETWEEN_PAUSES", 4096)


def script(seed):
    pick = Random(seed).choice

    def index():
        moving = pick(["i", "i", "2 * i", "i * half", "70 - i", "-i + 61", "i * k", "i + i", "as.integer(i / 3)", "k"])
        return f"{moving} {pick(['', '+ k', '+ 1', '- 1', '+ half', '+ 20', '+ j'])}"

    def statement():
        return pick(
            [
                f"s = s + as.scalar(X[{index()}, 1])",
                f"s = s + sum(X[{(start := index())}:{start} + 2, ])",
                f"X[{index()}, 1] = s %% 7",
                f"if (as.scalar(X[{(cell := index())}, 1]) > s %% 50) X[{cell}, 1] = {pick(['s', 'i - k', 'X[1, 1]'])}",
                f"if (as.scalar(X[i, 1]) > {pick([20, 500])}) {{ s = s - 1; X[i, 1] = s + {pick([1, 2**63 - 9])} }}",
                "kept = X; if (as.scalar(X[i, 1]) < 30) X[i, 1] = -i; s = s + sum(kept - X)",
                f"if (i > 9) s = s + as.scalar(X[i - 9, 1]) * ({index()})",
                f"if ({index()} > {pick([30, 55, 90])}) {pick(['break', 'continue', 'print(s)'])}",
                "s = s + (i * 230584300921369395 > 0)",
                f"s = s + 17 %% (k - 2) + 5 %/% ({index()} + 3)",
            ]
        )

    turns = pick(["1:n", "n:1", "2:60", "1:4", "seq(3, n, 4)", "seq(n, 2, -3)", "seq(n, 1, 1)", "j:n"])
    return f"""
        X = seq(1, {pick([60, 90, 200])}); s = 0; n = nrow(seq(1, {pick([1, 33, 59])}))
        k = nrow(seq(1, {pick([1, 2, 3])})); half = k / 2
        for (j in 1:{pick([2, 9])}) for (i in {turns}) {{ {"; ".join(statement() for _ in range(3))} }}
        print(s + " " + sum(X))"""


@settings(max_examples=50)
@given(seed=st.integers(0, 2**32))
def test_a_loop_in_strips_prints_and_fails_as_the_interpreter_does(loops, seed):
    loops.agree(script(seed))


def test_only_the_turn_that_fails_leaves_native_code(loops):
    outcome = loops.agree("""
        X = seq(1, 995); s = 0
        for (i in 1:100) s = s + sum(X[i * 10 - 9:min(i * 10, 995), ])
        print(s)""")
    assert outcome.out == "495510.0\n"
    assert loops.runs == [True]


@pytest.mark.parametrize("limit", [20, 50])
def test_stop_if_any_in_a_compiled_loop(loops, limit):
    outcome = loops.agree(f'X = seq(1, 3); for (i in 1:12) stopIfAny(X * i > {limit}, "got ", X * i); print("fine")')
    assert ("got 21.0" in outcome.err, len(loops.runs)) == (limit == 20, 1)


def plain_script(seed):
    """Its inner loop has no exit, so it runs in vectors wherever its reads and writes allow."""
    pick = Random(seed).choice

    def cell():
        return pick(["X[i + 10, 1]", "X[i + k, 1]", "X[i + 20 - k, 1]", "X[170 - i, 1]", "Y[k, i]", "Y[j, i + 1]"])

    def value():
        return pick([f"as.scalar({cell()})", f"as.scalar({cell()}) / 3 + as.scalar({cell()})", "i * 0.1", "s"])

    def statement():
        return pick(
            [
                f"{cell()} = {value()}",
                f"{cell()} = max({value()}, {value()})",
                f"v = {value()}; if (v > as.scalar({(own := cell())})) {own} = v",
                f"if ({value()} > 0.5) hits = hits {pick('+-')} {pick([1, 3])}",
                f"s = s + {value()} / 64",
            ]
        )

    return f"""
        X = rand(rows=180, cols=1, seed=1); Y = rand(rows=19, cols=151, seed=2); X[77, 1] = {pick(["NaN", 0, 0])}
        n = nrow(seq(1, {pick([7, 64, 150])})); s = 0.0; hits = 0
        for (j in 1:19) {{
          k = {pick(["j", "20 - j", "10"])}
          for (i in {pick(["1:n", "n:1", "j:n", "seq(1, n, 2)", "seq(n, 1, -1)"])}) {{ {statement()}; {statement()} }}
        }}
        print(s + " " + hits + toString(cbind(t(X), matrix(Y, 1, length(Y))), cols=4000, decimal=15))"""


@settings(max_examples=25)
@given(seed=st.integers(0, 2**32))
def test_a_loop_in_vectors_agrees_with_the_interpreter(loops, seed):
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(strips, "EFFORT_BETWEEN_PAUSES", 2**14)
        assert loops.agree(plain_script(seed)).err == ""
    assert all(loops.runs)


@pytest.mark.parametrize(("start", "sign"), [(2**63 - 50, "+"), (50 - 2**63, "-"), (2**60 - 50, "+")])
def test_a_counter_near_the_end_of_the_ints_counts_as_in_the_interpreter(loops, start, sign):
    loops.agree(f"""
        X = seq(1, 90); hits = {start}
        for (i in 1:90) if (as.scalar(X[i, 1]) > 5) hits = hits {sign} 1
        print(hits)""")


@pytest.mark.parametrize("cols", [1, 3])
def test_a_block_of_varying_size_is_reversed_natively(loops, cols):
    loops.agree_natively(f"""
        X = matrix(seq(1, 40 * {cols}), 40, {cols})
        for (i in 1:30) {{ j = min(40, i + i %% 19); X[i:j, ] = rev(X[i:j, ]) }}
        print(toString(X))""")
