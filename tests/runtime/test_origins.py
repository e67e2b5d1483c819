"""Recorded work that runs out of memory is blamed where it was recorded."""

import pytest

from dslc.backends.cpu.products.runner import ProductRunner

SCRIPT = """\
square = function(matrix[double] v) return (matrix[double] P) {{
  w = v + 1
  P = {}
}}
v = rand(rows=5000000, cols=1)
P = square(v)
show = function(matrix[double] v) {{ print(sum(v)) }}
show(v)
print(as.scalar(P[2, 2]))
"""


@pytest.mark.parametrize("product", ["w %*% t(v)", "w * t(v)", "rev(matrix(2, nrow(v), nrow(v)))"])
def test_the_error_has_the_line_and_stack_of_the_op(dslc, product):
    error = dslc.refuses(SCRIPT.format(product))
    assert error.startswith("main.dml:3:7: error: not enough memory")
    assert [line for line in error.splitlines() if "called at" in line] == ["  in square, called at main.dml:6"]


def test_a_cached_plan_blames_the_line_that_used_it_last(dslc, monkeypatch, thresholds):
    thresholds(vast_cells=250_000)
    monkeypatch.setattr("dslc.lops.planner.tile_rows", lambda lops, *_: lops)
    outcomes, sound = iter([False, True]), ProductRunner.__call__

    def product(*arguments):
        if next(outcomes):
            raise MemoryError
        return sound(*arguments)

    monkeypatch.setattr(ProductRunner, "__call__", product)
    text = "X = rand(rows=500, cols=500); t = time()\n" + "P = X %*% X\nprint(max(P))\n" * 2 + "print(nrow(X))"
    assert dslc.refuses(text).startswith("main.dml:4:5: error: out of memory")
