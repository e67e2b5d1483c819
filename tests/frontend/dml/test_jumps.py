"""break and continue, held against Python's."""

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from dslc import ir
from dslc.base.source import Source
from dslc.frontend.dml.parser import parse
from tests.hot_loops.conftest import loops, watched  # noqa: F401


def blocks(depth, in_loop):
    kinds = [st.tuples(st.just("count"), st.integers(1, 9)), st.just(("count", 0))]
    jumps = st.sampled_from([("break",), ("continue",)])
    if in_loop:
        kinds += [
            jumps,
            st.tuples(st.just("if"), st.integers(2, 5), st.lists(jumps, min_size=1, max_size=1), st.just([])),
        ]
    if depth:
        kinds.append(st.tuples(st.just("if"), st.integers(2, 4), *[blocks(depth - 1, in_loop)] * 2))
        kinds.append(st.tuples(st.sampled_from(["for", "while"]), st.just(f"i{depth}"), blocks(depth - 1, True)))
    return st.lists(st.one_of(kinds), max_size=4)


def both_languages(block, indent=""):
    """Every step changes `n`, on which all branches depend. A step of 0 prints, which compiled code cannot."""
    dml, python = [], [f"{indent}pass"]
    for kind, *parts in block:
        inner = [both_languages(part, indent + " ") for part in parts if isinstance(part, list)]
        if kind == "count":
            dml.append(f"n = (n * 7 + {parts[0]}) %% 1009" + ("" if parts[0] else "; if (n %% 2 == 0) print(n)"))
            python.append(f"{indent}n = (n * 7 + {parts[0]}) % 1009")
            python += [] if parts[0] else [f"{indent}if n % 2 == 0: out.append(n)"]
        elif kind == "if":
            dml.append(f"if (n %% {parts[0]} == 0) {{ {inner[0][0]} }} else {{ {inner[1][0]} }}")
            python += [f"{indent}if n % {parts[0]} == 0:", inner[0][1], f"{indent}else:", inner[1][1]]
        elif kind in ("for", "while"):
            i = parts[0]
            header = f"for ({i} in 1:5) {{" if kind == "for" else f"while ({i} < 5) {{ {i} = {i} + 1;"
            dml.append(f"{i} = 0; {header} n = n + {i}\n{inner[0][0]} }}\nn = n + {i}")
            python += [f"{indent}for {i} in range(1, 6):", f"{indent} n += {i}", inner[0][1], f"{indent}n += {i}"]
        else:
            dml.append(kind)
            python.append(indent + kind)
    return "\n".join(dml), "\n".join(python)


@settings(max_examples=40)
@given(st.sampled_from(["for", "while"]), blocks(2, True))
def test_generated_loops_do_what_python_does(loops, kind, body):  # noqa: F811
    dml, python = both_languages([(kind, "i", body)])
    scope = {"n": 1, "out": []}
    exec(python, scope)
    outcome = loops.agree(f"n = 1\n{dml}\nprint(n)")
    assert outcome.out.split() == [str(each) for each in (*scope["out"], scope["n"])], outcome.err


def test_a_loop_with_jumps_and_short_circuits_compiles_whole(loops):  # noqa: F811
    script = """
    X = seq(1, 50); primes = 0
    for (n in 2:1000) {
      if (n > 2 && n %% 2 == 0) continue
      d = 1; is_prime = TRUE
      while (TRUE) {
        d = d + 1
        if (d * d > n || (d <= 50 && as.scalar(X[d]) < 0)) break
        if (n %% d != 0) continue
        is_prime = FALSE
        break
      }
      if (is_prime) primes = primes + 1
      if (primes == 100) break
    }
    print(n)"""
    assert loops.agree_natively(script).out == "541\n"


@pytest.mark.parametrize("header", ["for (j in 1:9) {", "j = 0; while (j < 9) { j = j + 1;"])
def test_the_interpreter_can_break_in_a_turn_that_it_finishes(loops, header):  # noqa: F811
    script = f"for (i in 1:9) {{ {header} if (j == 3 & i > 1) {{ print(j); break }} }}\n"
    script += "if (i == 4) { print(j * 10); break } }\nprint(i)"
    assert loops.agree(script).out.split() == ["3", "3", "3", "30", "4"]
    assert loops.runs


def test_the_condition_is_not_computed_after_a_break(dslc):
    assert dslc.prints(
        "X = seq(1, 2); i = 1; while (as.scalar(X[i]) > 0) { i = i + 1; if (i > 2) break }; print(i)"
    ) == ["3"]


def test_a_break_may_wait_for_recorded_work_and_be_pinned(dslc):
    script = "X = matrix(1, 300, 300)\nfor (i in seq(0.5, 99, 0.5)) { X = X / 2\n"
    script += "#@ cpu\nif (sum(X) < 9000) break\n}\nprint(i)"
    assert dslc.prints(script) == ["2.0"]


def test_many_jumps_make_code_of_linear_size_and_modest_depth(dslc):
    def script(count):
        tests = "\n".join(f"if (i == {k}) {{ if (n >= 0) continue }}\nn = n + 1" for k in range(1, count))
        return f"n = 0; for (i in 298:301) {{ {tests}\nif (i == 300) break }}\nprint(n)"

    small, large = (len(list(ir.walk(parse(Source("", script(count))).body))) for count in (150, 300))
    assert large < 2.1 * small
    assert dslc.prints(script(300)) == [str(297 + 298 + 299)]


def test_a_long_chain_of_else_ifs_may_jump(dslc):
    chain = " else ".join(f"if (i == {k}) continue" for k in range(2, 100))
    assert dslc.prints(f"for (i in 1:200) {{ {chain} else if (i > 100) break\nprint(i) }}") == ["1", "100"]


def test_the_words_are_still_names(dslc):
    script = """
    continue = function(int break) return (int continue) { continue = break + 1 }
    break = matrix(0, 1, 2); continue <- 1; breaks = 2; break_even = 3
    for (i in 1:2) {
      break[1, i] = continue(i)
      break
        [1, i] += breaks
      continue /* on */ += break_even
      continue(1)
    }
    print(sum(break) + continue)"""
    assert dslc.prints(script) == ["16.0"]


def test_targets_may_follow_a_jump(dslc):
    script = "for (i in 1:3) { if (i == 2) break\n[values, vectors] = eigen(as.matrix(i)) }\nprint(sum(values))"
    assert dslc.prints(script) == ["1.0"]


@pytest.mark.parametrize(
    ("script", "message"),
    [
        ("break", "1:1: error: break stands outside any loop"),
        ("f = function() { continue }\nfor (i in 1:2) f()", "1:18: error: continue stands outside any loop"),
        ("if (TRUE) break\nfor (i in 1:2) print(i)", "1:11: error: break stands outside"),
        ("parfor (i in 1:2) { if (i > 1) break }", "a parfor cannot break"),
        ("for (j in 1:2) parfor (i in 1:2) continue", "a parfor cannot continue"),
        ("for (i in 1:2) break()", "write break without parentheses"),
        ("for (i in 1:2) { next }", "write continue"),
        ("for (i in 1:2) { break; unheard_of() }", "unknown function"),
        ("for (i in 1:2) " + "if (TRUE) " * 2000 + "break", "blocks nest too deeply"),
    ],
    ids=lambda text: text[:30],
)
def test_misplaced_jumps(dslc, script, message):
    assert message in dslc.refuses(script)


def test_a_loop_inside_a_parfor_may_jump(dslc):
    script = "R = matrix(0, 3, 1); parfor (i in 1:3) for (j in 1:9) { if (j > i) break; R[i, 1] = j }; print(sum(R))"
    assert dslc.prints(script) == ["6.0"]


def test_check_follows_a_break(dslc):
    grow = "X = matrix(0, 0, 1); for (i in 1:3) {{ X = rbind(X, as.matrix(i)); if ({}) break }}\nY = X + seq(1, 2)"
    assert "0 warnings" in dslc.script(grow.format("i == 2"), command="check").err
    assert "0 warnings" in dslc.script(grow.format("time() > 5"), command="check").err
    assert "1 warning" in dslc.script(grow.format("i == 3"), command="check").err
