"""A parfor on workers gives what a for gives."""

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from dslc.base.thresholds import THRESHOLDS
from dslc.library.builtin import Effects
from dslc.library.dml import all_builtins
from dslc.parfor.schedule import waves
from tests.parfor.comparing import like_for

ON_WORKERS = ["runs on 2 workers on this machine"]
SET_UP = """
n = 12
X = rand(rows=n, cols=4, seed=1)
R = matrix(7, n, 4)
L = list()
for (i in 1:n) L = append(L, 0)
F = frame("-", rows=n, cols=2)
s = 0
"""
SHOW = '\nprint(toString(R, decimal=17)); print(toString(L)); print(toString(F)); print("s " + s)'

INDEPENDENT = {
    "own rows": "parfor (i in 1:n) R[i, ] = R[i, ] * X[i, ] + nrow(R)",
    "own columns": "parfor (j in 1:4) R[, j] = X[, j] + R[, j]",
    "backwards": "parfor (i in n:1) R[i, 2] = sum(X[i, ])",
    "own cells in an inner loop": "parfor (i in 1:n) for (j in 2:4) R[i, j] = R[i, j - 1] + X[i, j]",
    "turns beyond the rows": "parfor (i in -3:20) if (i >= 1 & i <= n) R[i, 1] = sum(X * i)",
    "steps": "parfor (i in seq(1, n, 2)) R[i:i + 1, ] = X[i:i + 1, ] * i",
    "fractional steps": "parfor (x in seq(0.25, 3, 0.25)) R[x * 4, 1] = sum(X) * x",
    "blocks that are read": "parfor (i in 1:6) R[2 * i - 1:2 * i, ] = R[2 * i - 1:2 * i, ] / X[1:2, ]",
    "indices from data": "P = sample(n, n, 3); parfor (i in 1:n) R[as.scalar(P[i]), ] = X[i, ]",
    "the last writer wins": "parfor (i in 1:n, check=0) R[i %% 2 + 1, 1] = ifelse(i > 9, 7, sum(X * i))",
    "NaN and zeros": "R[, 1] = R[, 1] * NaN; parfor (i in 1:n) if (i %% 3 > 0) R[i, 1:2] = matrix('0 NaN', 1, 2)",
    "sums": "parfor (i in 1:n) R += X / i",
    "sums of cells": "parfor (i in 1:n) R[i %% 3 + 1, 2] += X[i, 1] / 3",
    "sums in an inner loop": "parfor (i in 1:n) for (j in 1:4) R[1, j] += i * j",
    "a large sum": "S = matrix(1, 300, 300); parfor (i in 1:n) S += matrix(i, 300, 300); s = sum(S)",
    "a sum of scalars": "parfor (i in 1:n, check=0) s += sum(X) / i",
    "text that is added to": 's = ""; parfor (i in 1:n, check=0) s += "," + i',
    "own entries": 'parfor (i in 1:n) L[i] = list(list(X[i, ], "a" + i, sum(X) > i))',
    "own entries by key": "parfor (i in 1:n) { L[[i]] = list(X[i, ]); L[[i]]$sum = sum(X[i, ]) }",
    "other entries": "parfor (i in 1:n) L[n + 1 - i] = X[i, ]",
    "named entries": 'L = list(a1=0, a2=0, a3=0, a4=0); parfor (i in 1:4) L["a" + i] = sum(X * i)',
    "own rows of a frame": 'parfor (i in 1:n) F[i, 2] = "row " + i',
    "other rows of a frame": 'parfor (i in 2:n) F[i - 1, 1] = "row " + i',
    "sparse": """S = matrix(0, 100000, 100000); T = rand(rows=n, cols=100000, sparsity=0.001, seed=1); U = T
        parfor (i in 1:n) { S[1000 * i, ] = T[i, ]; U[i, ] = U[i, ] * i }
        s = sum(S[5000, ]) + sum(S != 0) + sum(U)""",
    "variables that outlive it": "parfor (i in 1:n) { if (i < 9) last = sum(X * i); R[i, 1] = i }; s = last + i",
    "a variable set on one path": "parfor (i in 1:n) { if (i > 1) x = i; if (i > 1) R[i, 1] = x }",
    "an input that is not set": "if (n < 0) x = 1; parfor (i in 1:n) if (n < 0) R[i, 1] = x else R[i, 2] = i",
    "a private copy": "parfor (i in 1:n) { Y = X; Y[i, 1] = 0; R[i, ] = colSums(Y) }",
    "printing": 'parfor (i in 1:n) { print("turn " + i); print(sum(X * i)) }',
    "unseeded draws": "parfor (i in 1:n) R[i, ] = rand(rows=1, cols=4) + t(sample(9, 4)); s = sum(rand())",
    "functions": """f = function(matrix[double] A) return (matrix[double] B) { B = A * $k }
        parfor (i in 1:n) R[i, ] = eval("f", X[i, ]) + t(lmDS(X=X, y=X[, 1] * i, verbose=FALSE))""",
    "nested": "parfor (i in 1:n) parfor (j in 1:4) R[i, j] = X[i, j] * j",
    "run again": "for (k in 1:3) parfor (i in 1:n) R[i, ] = R[i, ] * X[i, ] + k",
}

DEPENDENT = {
    "parfor (i in 2:n, check=0) R[i, ] = R[i - 1, ] + X[i, ]": "may read a part of R",
    "P = seq(0, n); parfor (i in 2:n) R[i, ] = R[as.scalar(P[i]), ] * X[i, ]": "may read a part of R",
    "parfor (i in 1:n) if (sum(R) > 250) R[i, ] = X[i, ]": "may read a part of R",
    "P = seq(1, n) %% 3 + 1; parfor (i in 1:n) { k = as.scalar(P[i]); R[k, ] = R[k, ] * X[i, ] }": "an earlier one",
    "parfor (i in 1:n, check=0) R = R * X": "R has no value here",
    "parfor (i in 1:n) { if (i == 1) x = sum(X); R[i, 1] = x }": "x has no value here",
    "parfor (i in 1:n) { if (exists(x)) R[i, 1] = 1; x = i }": "whether x exists",
    "parfor (i in 1:n) for (j in 1:i) R[i, ] = rand(rows=1, cols=4)": "varying numbers of random matrices",
    "M = list(); for (k in 1:20000) M = list(M); parfor (i in 1:n) R[i, 1] = length(M)": "nested too deeply",
    'F = as.frame(X); parfor (i in 1:n) if (i == 5) F[i, 1] = "text" else F[i, 1] = F[i, 2]': "types of its columns",
    "parfor (i in 1:n) { write(X * i, 'a' + i + '.csv'); if (i > 1) R[i, ] = colSums(read('a' + (i - 1) + '.csv')) }": (
        ""
    ),
}


@pytest.mark.parametrize("name", INDEPENDENT)
def test_independent_turns_run_on_workers(dslc, spread, name):
    assert like_for(dslc, SET_UP + INDEPENDENT[name] + SHOW, "--seed", 1, "k=3") == ON_WORKERS


@pytest.mark.parametrize("name", list(INDEPENDENT)[::3])
def test_workers_may_start_during_the_first_turn(dslc, spread_early, name):
    like_for(dslc, SET_UP + INDEPENDENT[name] + SHOW, "--seed", 1, "k=3")


@pytest.mark.parametrize("loop", DEPENDENT)
def test_dependent_turns_run_in_order(dslc, spread, loop):
    said = like_for(dslc, SET_UP + loop + SHOW, "--seed", 1)
    assert any("in order" in each and DEPENDENT[loop] in each for each in said), said


@pytest.mark.parametrize("loop", DEPENDENT)
def test_a_dependency_on_the_first_turn_is_kept(dslc, spread_early, loop):
    like_for(dslc, SET_UP + loop + SHOW, "--seed", 1)


def test_a_long_first_turn_may_draw_after_workers_have_started(dslc, spread_early):
    script = "for (k in 1:2) parfor (i in 1:6) { s = sum(seq(1, i) * 2); for (j in 1:3) s = s + sum(rand()); print(s) }"
    assert like_for(dslc, script, "--seed", 1) == ON_WORKERS


def test_the_number_of_workers_changes_nothing(dslc, spread):
    script = SET_UP + INDEPENDENT["unseeded draws"] + ";" + INDEPENDENT["sums"] + SHOW
    assert set(like_for(dslc, script, "--seed", 5, threads=3)) == {"runs on 3 workers on this machine"}


def test_workers_draw_different_numbers_without_a_seed(dslc, spread):
    script = "R = matrix(0, 40, 1); parfor (i in 1:40) R[i] = rand(); print(nrow(unique(R)))"
    assert dslc.prints(script, "--threads", 2) == ["40"]


def test_files_are_written_in_order_and_read_by_workers(dslc, spread):
    script = """
    parfor (i in 1:8) { write(matrix(i, 2, 2), "part" + i + ".csv"); write(matrix(i, 1, 1), "last.csv") }
    R = matrix(0, 8, 1)
    parfor (i in 1:8) R[i] = sum(read("part" + i + ".csv"))
    print(toString(t(R) + sum(read("last.csv"))))
    """
    assert like_for(dslc, script) == 2 * ON_WORKERS


def test_a_stretch_with_a_full_journal_ends_early(dslc, spread):
    script = """
    R = matrix(0, 4200000, 1); S = seq(1, nrow(R))
    parfor (i in 1:9, check=0) if (i == 2) R[1:nrow(R), 1] = S else R[i + 1, 1] = -i
    print(sum(R))
    """
    assert like_for(dslc, script) == ON_WORKERS


def test_an_error_has_its_whole_stack_and_follows_the_earlier_output(dslc, spread):
    script = """
    inner = function(int i) return (double x) { x = sum(matrix(1, 2, 2) %*% matrix(1, ifelse(i == 7, 3, 2), 2)) }
    outer = function() return (matrix[double] R) {
      R = matrix(0, 12, 1)
      parfor (i in 1:12) { print(i); R[i] = inner(i) }
    }
    print(sum(outer()))
    """
    assert like_for(dslc, script, status=1)[0] == ON_WORKERS[0]
    outcome = dslc.script(script, "--threads", 2)
    assert outcome.out.split() == list("1234567")
    assert "in inner, called at main.dml:5" in outcome.err and "in outer, called at main.dml:7" in outcome.err


def test_a_write_that_fails_is_reported_at_its_own_line(dslc, spread):
    script = """save = function(int i) { write(i, ifelse(i == 7, "main.dml/inside", "number")) }
    parfor (i in 1:12) { print(i); save(i) }"""
    assert like_for(dslc, script, status=1) == ON_WORKERS


def test_a_sum_overflows_in_the_same_turn_as_in_a_for(dslc, spread):
    script = "s = 0\nparfor (i in 1:12, check=0) { print(i); s += 1000000000000000000 }\nprint(s)"
    assert "goes on in order, as a sum stopped with: integer overflow" in like_for(dslc, script, status=1)[1]


def test_only_builtins_for_files_plots_and_the_random_state_are_kept_from_workers():
    kept_back = {each.name for each in all_builtins().values() if each.effects > Effects.SESSION}
    files = {"read", "write", "readText", "argumentText", "fileExists", "encodeText", "decodeText"}
    files |= {"listFiles", "readImages", "logMetrics", "writeOnnx"}
    assert kept_back == {*files, "plot", "hist", "imshow", "getRandomState", "setRandomState"}


def test_a_loop_with_too_few_turns_leaves_the_cores_to_an_inner_one(dslc, spread):
    script = "R = matrix(0, 2, 12); parfor (i in 1:2) parfor (j in 1:12) R[i, j] = sum(seq(1, j)) * i; print(R)"
    assert like_for(dslc, script, threads=3) == ["runs on 3 workers on this machine"]


@pytest.mark.parametrize(
    ("cost", "reason"),
    [
        ({"parfor_worker_bytes": 1 << 60}, "its data is too large to copy"),
        ({"parfor_seconds_per_change": 9}, "sending its results back"),
    ],
)
def test_a_loop_stays_here_if_workers_cost_too_much(dslc, spread, thresholds, cost, reason):
    thresholds(**cost)
    assert reason in like_for(dslc, SET_UP + INDEPENDENT["sums"] + SHOW)[-1]


@pytest.mark.parametrize("body", ["sum(X %*% X + i)", "sum(solve(X, X[, 1] * i))", "sum(S %*% (S[, 1] * i))"])
def test_the_meter_finds_the_loops_that_are_long_enough(dslc, thresholds, body):
    for name in ("parfor_warm_up_seconds", "parfor_sample_seconds", "parfor_least_rest_seconds"):
        thresholds(**{name: getattr(THRESHOLDS, name) / 100})
    thresholds(parfor_worker_bytes=1)
    script = f"""X = rand(rows=100, cols=100, seed=1); S = rand(rows=2000, cols=2000, sparsity=0.001, seed=1)
    R = matrix(0, $n, 1); parfor (i in 1:$n) R[i] = round({body}); print(sum(R))"""
    assert like_for(dslc, script, "n=8") == []
    assert like_for(dslc, script, "n=400") == ON_WORKERS


@pytest.mark.parametrize(
    ("option", "settings"),
    [(", par=1", ()), (", par=$p", ("p=1",)), ("", ("--eager",)), ("", ("--threads", 1))],
)
def test_a_loop_stays_here_when_asked(dslc, spread, option, settings):
    assert like_for(dslc, f"parfor (i in 1:12{option}) print(sum(seq(1, i)))", *settings) == []


@pytest.mark.parametrize("probe", ["--trap-nan", "--verify", "--profile"])
def test_a_loop_stays_here_for_a_probe(dslc, spread, monkeypatch, probe):
    monkeypatch.delattr("dslc.parfor.job.Job")
    assert dslc.prints("parfor (i in 1:6) print(sum(seq(1, i)))", "--threads", 2, probe)[5] == "21.0"


def test_par_limits_the_workers(dslc, spread):
    assert like_for(dslc, "parfor (i in 1:12, par=2) print(sum(seq(1, i)))", threads=3) == ON_WORKERS


def test_a_tiny_loop_stays_here_and_is_compiled_whole(dslc):
    script = "R = matrix(0, 200000, 1); parfor (i in 1:200000) R[i] = i * 2; print(sum(R))"
    outcome = dslc.script(script, "--explain", "--threads", 2)
    assert outcome.out == "4.00002E10\n" and "compiled whole" in outcome.err and "parfor" not in outcome.err


@settings(max_examples=8)
@given(st.lists(st.tuples(*[st.integers(0, 3)] * 4, st.sampled_from(["=", "+="])), min_size=1, max_size=3))
def test_any_pattern_of_indices_gives_what_for_gives(dslc, spread, statements):
    lines = [
        f"R[({a} * i + {b}) %% n + 1, 1] {how} R[({c} * i + {d}) %% n + 1, {d} + 1] + i"
        for a, b, c, d, how in statements
    ]
    like_for(dslc, f"{SET_UP} parfor (i in 1:n, check=0) {{ {'; '.join(lines)} }} {SHOW}")


@given(st.integers(1, 3000), st.floats(1e-4, 100), st.integers(1, 9), st.sampled_from([1, 7, 1e9]), st.booleans())
def test_each_turn_is_dealt_once_and_waves_follow_each_other(count, seconds, workers, longest, trial):
    dealt = []
    for wave in waves(range(3, 3 + count), seconds, workers, longest, trial):
        assert 0 < len(wave) <= workers
        assert all(task == sorted(task, key=min) and max(map(len, task)) <= longest for task in wave)
        dealt += sorted(turn for task in wave for stretch in task for turn in stretch)
    assert dealt == list(range(3, 3 + count))


@pytest.mark.parametrize(
    "loop",
    [
        'parfor (i in 1:n) L[["a" + i]] = sum(X * i); s = names(L)[[n + 3]]',
        'parfor (i in 1:n) F[["c" + i]] = X[, 1] * i',
        'parfor (i in 1:n) { F[["c" + i]] = X[, 1] * i; R[i, 1] = ncol(F) }',
        "parfor (i in 1:20) L[[i]] = sum(X * i)",
        "parfor (i in 1:20) L[[i + 2]] = sum(X * i)",
        'parfor (i in 1:n) { L[["a" + i]] = sum(X); R[i, 1] = length(L) }',
        "parfor (i in 1:n, check=0) L[[1]] += sum(X * i)",
    ],
)
def test_turns_that_add_entries(dslc, spread, loop):
    like_for(dslc, SET_UP + loop + SHOW)
