"""What `writeOnnx` takes, and the files that it leaves."""

import sys
from pathlib import Path

import numpy as np
import pytest

from tests.export.exporting import FILE, loaded, onnx, run

PREDICT = """predict = function(list[unknown] model, matrix[double] X, double scale = 1,
    matrix[double] shift = matrix(0, 1, 1))
    return (matrix[double] X, list[unknown] more) {
  X = X %*% model$layers[[1]]$W %*% t(model$tied) * scale + shift
  more = list(total=sum(X), matrix(X, 2 * nrow(X), 20))
}
W = matrix(0.5, 40, 40)
model = list(layers=list(list(W=W)), tied=W, unused=W + 1)
X = matrix(1, 2, 40)
"""
ONES = np.ones((3, 40))


def test_names_and_sizes(dslc):
    dslc.prints(PREDICT + f'writeOnnx(predict, "{FILE}", model, X, shift=X[, 1], scale=2)')
    model = loaded()
    assert [(each.name, each.shape) for each in model.get_inputs()] == [("X", ["rows", 40]), ("shift", ["rows", 1])]
    outputs = [(each.name, each.shape) for each in model.get_outputs()]
    assert outputs == [("X_2", ["rows", 40]), ("more.total", [1, 1]), ("more.2", ["2*rows", 20])]
    assert [each.name for each in onnx.load(FILE).graph.initializer if len(each.dims) == 2] == ["model.layers.1.W"]
    assert run(model, ONES, ONES[:, :1])[1] == 120 * 801


def test_large_weights_go_beside_the_model_and_are_replaced_with_it(dslc, thresholds):
    def export(factor):
        dslc.prints(PREDICT + f'model$tied = W * {factor}; writeOnnx(predict, "out/{FILE}", model, X)')
        assert run(loaded(f"out/{FILE}"), ONES)[0][0, 0] == 400 * factor
        return sorted(each.name for each in Path("out").iterdir())

    thresholds(max_onnx_bytes=1000)
    first, second = export(1), export(2)
    assert (len(first), len(second), first[0], second[0]) == (2, 2, FILE, FILE)
    assert first[1] != second[1]
    thresholds(max_onnx_bytes=10**6)
    assert export(3) == [FILE]


def test_a_write_that_fails_leaves_the_old_model(dslc, thresholds, monkeypatch):
    def full_disk(*_):
        raise OSError(28, "No space left on device")

    thresholds(max_onnx_bytes=1000)
    dslc.prints(PREDICT + f'writeOnnx(predict, "{FILE}", model, X)')
    monkeypatch.setattr(Path, "write_bytes", full_disk)
    error = dslc.refuses(PREDICT + f'model$tied = -W; writeOnnx(predict, "{FILE}", model, X)')
    assert f"cannot write {FILE}: No space left" in error
    assert run(loaded(), ONES)[0][0, 0] == 400
    assert len(list(Path().glob("*.data"))) == 1


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ('predicts, "m.onnx", model, X', "did you mean predict?"),
        ('"exp", "m.onnx", X', "exp is a builtin"),
        ('predict, "m.onnx", model, X, shift=W', "X has 2 rows and shift has 40 rows"),
        ('predict, "m.onnx", model, 1', "gets no input"),
        ('predict, "m.onnx", model, t(X)', "error: cannot multiply 40x2 by 40x40"),
        ('predict, "main.dml/m.onnx", model, X', "main.dml is a file"),
    ],
)
def test_bad_arguments(dslc, arguments, message):
    assert message in dslc.refuses(f"{PREDICT}writeOnnx({arguments})")


def test_a_missing_package_names_its_extra(dslc, monkeypatch):
    monkeypatch.setitem(sys.modules, "onnx", None)
    assert "dslc[onnx]" in dslc.refuses(PREDICT + f'writeOnnx(predict, "{FILE}", model, X)')


def test_check_follows_the_function_and_writes_nothing(dslc):
    assert dslc.script(PREDICT + f'writeOnnx(predict, "{FILE}", model, X)', command="check").status == 0
    outcome = dslc.script(PREDICT + f'writeOnnx(predict, "{FILE}", model, t(X))', command="check")
    assert "cannot multiply 40x2 by 40x40" in outcome.out + outcome.err
    assert not Path(FILE).exists()
