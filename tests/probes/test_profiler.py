"""--profile, on a clock that only the planted work moves."""

import json
import re
from pathlib import Path

import pytest
from hypothesis import given
from hypothesis import strategies as st

from dslc.backends.cpu.products.runner import ProductRunner
from dslc.ops import linalg, nn, solvers

ROW = re.compile(r" *[\d.]+% +([\d.]+) +([\d.]+) +([\d,+]+) +(\S+ \w*B) +(\S+ \w*B)  (.*)")

SCRIPT = """\
product = function(matrix[double] A, matrix[double] B) return (matrix[double] C) {
  C = A %*% B
}
X = rand(rows=600, cols=600, seed=1)
for (i in 1:3) {
  P = product(X, X)
  Q = product(P, X)
  unused = product(Q, Q)
  s = max(P) + max(Q)
  print(s > 0)
}
d = det(X[1:5, 1:5])
"""


@pytest.fixture
def clock(monkeypatch):
    """A product or a convolution takes a second, and a determinant two."""
    now = [0.0]

    def read():
        now[0] += 1e-9
        return now[0]

    def taking(seconds, kernel):
        def slow(*arguments):
            now[0] += seconds
            return kernel(*arguments)

        return slow

    import dslc.backends.cpu.host  # noqa: F401  (it registers the kernels)

    monkeypatch.setattr("time.perf_counter", read)
    monkeypatch.setattr("dslc.probes.clock.perf_counter", read)
    monkeypatch.setattr("dslc.lops.planner.tile_rows", lambda lops, *_: lops)
    monkeypatch.setattr("dslc.backends.cpu.runners.CompilingRunner.is_hot", lambda runner: False)
    monkeypatch.setattr(ProductRunner, "__call__", taking(1, ProductRunner.__call__))
    monkeypatch.setitem(nn.conv2d_bias.kernels, "cpu", taking(1, nn.conv2d_bias.kernels["cpu"]))
    monkeypatch.setattr(linalg.matmul, "kernel", taking(1, linalg.matmul.kernel))
    monkeypatch.setattr(solvers.determinant, "kernel", taking(2, solvers.determinant.kernel))


def rows_of(report):
    """Own seconds, total seconds, calls, peak and allocated, by the row's first word."""
    found = (ROW.fullmatch(line) for line in report.splitlines())
    return {row[6].split()[0]: (float(row[1]), float(row[2]), *row.group(3, 4, 5)) for row in found if row}


def profile(dslc, text, *flags):
    status, _, err = dslc.script(text, "--profile", *flags)
    assert status == 0, err
    return rows_of(err)


def test_recorded_work_counts_for_the_line_and_the_calls_that_asked_for_it(dslc, clock):
    rows = profile(dslc, SCRIPT, "--threads", 1)
    assert {name: row[:3] for name, row in rows.items()} == {
        "main.dml:2": (6, 6, "9"),
        "main.dml:6": (0, 3, "3"),
        "main.dml:7": (0, 3, "3"),
        "main.dml:12": (2, 2, "1"),
        "product": (6, 6, "9"),
        "the": (2, 8, "1"),
    }
    assert rows["main.dml:2"][3:] == ("8.64 MB", "17.3 MB")  # X, P and Q at once; six products in all


def test_one_cached_plan_serves_different_lines(dslc, clock):
    text = "X = rand(rows=600, cols=600); t = time()\n" + "print(max(X %*% X))\n" * 2 + "print(nrow(X))"
    rows = profile(dslc, text)
    assert (rows["main.dml:2"][0], rows["main.dml:3"][0]) == (1, 1)


def test_merged_work_counts_once_for_its_first_line(dslc, clock):
    rows = profile(dslc, "X = rand(rows=600, cols=600)\nA = X %*% X\nB = X %*% X\nprint(max(A * B))")
    assert rows["main.dml:2"][0] == 1 and "main.dml:3" not in rows


def test_a_convolution_keeps_its_time_when_its_bias_is_merged_into_it(dslc, clock):
    text = """X = rand(rows=400, cols=900); W = rand(rows=2, cols=9)
        C = conv2d(X, W, input_shape=[400, 1, 30, 30], filter_shape=[2, 1, 3, 3])
        C = bias_add(C, seq(1, 2))
        print(max(C))"""
    assert profile(dslc, text)["main.dml:2"][0] == 1


def test_work_too_small_to_plan_goes_mostly_to_its_heaviest_line(dslc, clock):
    rows = profile(dslc, "X = rand(rows=400, cols=400)\nP = X %*% X\nprint(max(P))")
    assert rows["main.dml:2"][0] > 0.8 and rows["main.dml:2"][3:] == ("2.56 MB", "1.28 MB")


@given(st.integers(1, 6), st.integers(1, 4))
def test_recursion_counts_each_call_and_no_time_twice(dslc, clock, depth, turns):
    text = f"""down = function(int n) {{
          d = det(matrix(n, 1, 1))
          if (n > 1) down(n - 1)
        }}
        for (i in 1:{turns}) x = eval("down", {depth})"""
    rows = profile(dslc, text)
    assert rows["down"][:3] == rows["main.dml:2"][:3] == (2 * depth * turns, 2 * depth * turns, str(depth * turns))
    assert rows["main.dml:5"][1:3] == (2 * depth * turns, str(turns))


def test_a_hot_loop_is_still_compiled_and_is_marked(dslc, thresholds):
    thresholds(hot_loop_work=100, negligible_profile_share=0)
    text = "s = 0\nfor (i in 1:100000) {\n  s = s + i\n  if (i == 5000) print(s)\n}\nprint(s)"
    status, out, err = dslc.script(text, "--profile")
    assert (status, out) == (0, "12502500\n5000050000\n")
    assert rows_of(err)["main.dml:2"][2].endswith("+") and "compiled whole" in err


def test_a_run_that_fails_has_a_profile(dslc, clock):
    err = dslc.refuses('f = function() {\n d = det(matrix(1, 1, 1))\n stop("no")\n}\nf()', "--profile")
    assert rows_of(err)["f"][:3] == (2, 2, "1") and "main.dml:3:2: error: no" in err


def test_the_trace_nests_and_leads_instructions_to_their_stacks(dslc, clock):
    profile(dslc, SCRIPT, "--profile-trace", "out/trace.json")
    assert [file.name for file in Path("out").iterdir()] == ["trace.json"]
    events = json.loads(Path("out/trace.json").read_text())["traceEvents"]
    slices, ends = [each for each in events if each["ph"] == "X"], []
    for each in slices:
        ends = [end for end in ends if end > each["ts"]]
        assert all(each["ts"] + each["dur"] <= end for end in ends)
        ends.append(each["ts"] + each["dur"])
    products = [each["args"]["stack"] for each in slices if each["name"].startswith("matmul")]
    assert products == ["main.dml:2 < main.dml:6", "main.dml:2 < main.dml:7"] * 3
    assert sum(each["name"] == "product (main.dml)" for each in slices) == 9
    assert max(each["args"]["bytes"] for each in events if each["ph"] == "C") >= 2 * 600 * 600 * 8


def test_a_long_trace_keeps_its_longest_slices(dslc, clock, thresholds):
    thresholds(max_trace_slices=50)
    profile(dslc, "d = det(matrix(1, 1, 1))\nfor (i in 1:500)\n  d = d + 1", "--profile-trace", "trace.json")
    names = [each["name"] for each in json.loads(Path("trace.json").read_text())["traceEvents"]]
    assert len(names) < 60 and "main.dml:1" in names


def test_a_trace_that_cannot_be_written_is_an_error(dslc):
    assert "main.dml" in dslc.refuses("x = 1", "--profile-trace", "main.dml/trace.json").splitlines()[-1]


def test_the_profile_counts_sparse_matrices_and_goes_with_stats(dslc):
    text = "S = diag(seq(1, 5000))\nX = rand(rows=600, cols=600)\nprint(sum(S) + max(X %*% X))"
    outcome = dslc.script(text, "--profile-trace", "trace.json", "--stats")
    events = json.loads(Path("trace.json").read_text())["traceEvents"]
    sizes = [event["args"]["bytes"] for event in events if event["ph"] == "C"]
    assert any(5000 * 16 <= size < 10**6 for size in sizes)
    assert "profile: " in outcome.err and "matmul" in outcome.err
