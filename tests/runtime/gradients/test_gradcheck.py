"""dslc gradcheck, and the builtin of that name."""

from pathlib import Path

import pytest

LAYER = """
forward = function(matrix[double] X, matrix[double] W, double scale) return (matrix[double] out, matrix[double] Z) {
  Z = X %*% W
  out = scale * tanh(Z) + X
}
backward = function(matrix[double] dout, matrix[double] Z, matrix[double] X, matrix[double] W, double scale)
    return (matrix[double] dX, matrix[double] dW) {
  dZ = dout * scale * (1 - tanh(Z) ^ 2)
  dX = dZ %*% t(W) + dout
  dW = t(X) %*% dZ
}
"""
ARGUMENTS = ["X=4x3", "W=3x3", "scale=0.5"]


def check(dslc, layer, *arguments):
    Path("layer.dml").write_text(layer)
    return dslc.command("gradcheck", "layer.dml", *(arguments or ARGUMENTS))


def test_a_right_layer_passes(dslc):
    outcome = check(dslc, LAYER)
    assert (outcome.status, [line[:11] for line in outcome.out.splitlines()]) == (0, ["dX is right", "dW is right"])


@pytest.mark.parametrize("unusual", ["", " + 0 * sum(unique(X))"], ids=["by grad", "by differences"])
@pytest.mark.parametrize(
    ("right", "wrong", "verdict"),
    [
        ("dW = t(X)", "dW = -t(X)", "dW is wrong: its sign is flipped. Cell ["),
        ("t(W) + dout", "t(W)", "dX is wrong: 12 of 12 cells differ. Cell ["),
        ("t(X) %*% dZ", "t(dZ) %*% X", "dW is wrong: it is transposed. Cell ["),
        ("dZ %*% t(W) + dout", "t(dZ %*% t(W) + dout)", "dX is wrong: it is 3x4, but must be 4x3: it is transposed"),
        ("t(X) %*% dZ", "t(X) %*% dZ / 4", "dW is wrong: it is 0.25 times the true one"),
        ("t(X) %*% dZ", "t(X) %*% dZ; dW[2, 3] = NaN", "dW is wrong: 1 of 9 cells differ. Cell [2, 3] is nan"),
    ],
)
def test_a_planted_fault_is_named(dslc, unusual, right, wrong, verdict):
    outcome = check(dslc, LAYER.replace(right, wrong).replace("+ X\n", f"+ X{unusual}\n"))
    assert outcome.status == 1
    assert verdict in outcome.out
    assert outcome.out.count("is right") == 1
    assert f"backward gives a wrong {verdict[:2]}" in outcome.err


@pytest.mark.parametrize(
    "command",
    [
        "cross_entropy_loss pred=4x3:0.1:0.9 y=4x3:0:1",
        "l2_reg X=2x3 lambda=0.1",
        "dropout X=4x5 p=0.5 seed=-1",
        "conv2d_builtin X=2x18 W=3x8 b=3x1 C=2 Hin=3 Win=3 Hf=2 Wf=2 strideh=1 stridew=1 padh=1 padw=0",
        "lstm X=2x6 W=5x8 b=1x8 T=2 D=3 return_sequences=TRUE given_sequences=TRUE out0=2x2 c0=2x2",
    ],
)
def test_it_follows_the_conventions_of_the_library(dslc, command):
    name, *arguments = command.split()
    outcome = dslc.command("gradcheck", f"nn/layers/{name}.dml", *arguments)
    assert (outcome.status, outcome.err) == (0, "")
    assert "is right" in outcome.out


def test_the_builtin_takes_a_prefix_and_real_matrices(dslc):
    Path("layer.dml").write_text(LAYER)
    script = 'source("layer.dml") as mine\nprint(gradcheck("mine", X=diag(seq(1, 3)), W="3x3", scale=2) < 1e-12)'
    assert dslc.prints(script)[2] == "TRUE"


@pytest.mark.parametrize(
    ("change", "arguments", "message"),
    [
        (("", ""), ["X=4x3"], "forward needs W, scale"),
        (("", ""), [*ARGUMENTS, "scal=1"], "did you mean scale?"),
        (("", ""), ["X=4", "W=3x3", "scale=1"], "X must be a matrix or a size"),
        (("", ""), ["X=4x3", "W=2x3", "scale=1"], "layer.dml:3:7: error: cannot multiply 4x3 by 2x3"),
        (("tanh(Z) + X", "log(Z)"), ARGUMENTS, "forward gives NaN or Inf"),
        (("matrix[double] Z, matrix", "matrix[double] Z, int k, matrix"), ARGUMENTS, "backward's parameter k"),
        (("backward =", "back ="), ARGUMENTS, "unknown function backward"),
    ],
)
def test_refusals(dslc, change, arguments, message):
    outcome = check(dslc, LAYER.replace(*change), *arguments)
    assert outcome.status == 1
    assert message in outcome.err
