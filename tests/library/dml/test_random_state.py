"""getRandomState and setRandomState: a resumed run is the unbroken one, bit for bit."""

import os
import signal
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
from safetensors import safe_open

import dslc as package
from tests.parfor.conftest import end_workers, spread  # noqa: F401

DRAWS = """source("nn/layers/dropout.dml") as dropout
draws = function() return (matrix[double] all) {
  all = rbind(rand(rows=3, cols=1), rand(rows=3, cols=1, pdf="normal"), rand(rows=9, cols=1, pdf="poisson"))
  all = rbind(all, sample(1000, 3), dropout::apply(matrix(1, 30, 1), 0.5))
  all = rbind(all, as.matrix(sum(rand(rows=500, cols=500, sparsity=0.01))))
}
"""


@pytest.mark.parametrize("flags", [[], ["--precision", "float32"], ["--eager"], ["--force-gpu"]], ids=str)
def test_the_state_passes_through_a_file_to_another_run(dslc, flags, request):
    if "--force-gpu" in flags:
        request.getfixturevalue("stand_in")
    saving = 'x = draws(); write(list(random=getRandomState()), "state.safetensors"); write(draws(), "first.npy")'
    dslc.prints(DRAWS + saving, *flags)
    loading = 'write(draws(), "other.npy"); saved = read("state.safetensors"); setRandomState(saved$random)\n'
    dslc.prints(DRAWS + loading + 'write(draws(), "again.npy")', *flags)
    np.testing.assert_array_equal(np.load("again.npy"), np.load("first.npy"))
    assert not np.array_equal(np.load("other.npy"), np.load("first.npy"))


def test_asking_for_the_state_draws_nothing(dslc):
    script = "print(as.scalar(rand()))"
    assert dslc.prints("s = getRandomState()\n" + script, "--seed", 3) == dslc.prints(script, "--seed", 3)


def test_the_workers_of_a_parfor_draw_from_it_in_an_unseeded_run(dslc, spread):  # noqa: F811
    script = """state = getRandomState(); A = matrix(0, 30, 1); B = A
    parfor (i in 1:30) A[i, 1] = rand()
    setRandomState(state)
    for (i in 1:30) B[i, 1] = rand()
    print(sum(A != B))"""
    outcome = dslc.script(script, "--threads", 2, "--explain")
    assert outcome.out == "0.0\n" and "runs on 2 workers" in outcome.err


@pytest.mark.parametrize("state", ["42", '""', "substr(getRandomState(), 1, 60)"])
def test_anything_else_is_refused(dslc, state):
    assert "main.dml:1:1: error: setRandomState: " in dslc.refuses(f"setRandomState({state})")


def test_check_does_not_know_the_state(dslc):
    assert dslc.script("s = getRandomState(); setRandomState(s); print(s)", command="check").status == 0


TRAINING = """source("nn/layers/dropout.dml") as dropout
loss = function(list[unknown] model, matrix[double] X) return (double value) {
  value = mean((dropout::apply(tanh(X %*% model$W), 0.9) %*% t(model$V) - X) ^ 2)
}
n = $size
X = rand(rows=2 * n, cols=n, seed=1)
model = list(W=rand(rows=n, cols=n, seed=2) / n, V=t(rand(rows=n, cols=n, seed=3) / n))
small = matrix(0.3, 9, 9)
turned = rand(rows=70, cols=50, seed=4)
done = 0
if (fileExists($file)) {
  saved = read($file)
  model = saved$model; small = saved$small; turned = saved$turned; done = saved$done
  setRandomState(saved$random)
}
for (epoch in seq(done + 1, $epochs, 1)) {
  for (step in 1:4) {
    [value, gradient] = grad("loss", model, X[sample(2 * n, n), ])
    model = list(W=model$W - 0.1 * gradient$W, V=model$V - 0.1 * gradient$V)
  }
  for (i in 1:60) small = small + sin(small %*% t(small) + seq(1, 9)) / 3
  turned = t(turned / rowSums(turned) / colSums(turned))
  write(list(model=model, small=small, turned=turned, done=epoch, random=getRandomState()), $file)
  print("epoch " + epoch)
  while (epoch == ifdef($hang, 0)) { }
}
"""


def stored(file):
    """The notes of the header come in any order, so equal files need not have equal bytes."""
    with safe_open(file, "np") as tensors:
        return tensors.metadata(), {name: tensors.get_tensor(name).tobytes() for name in tensors.offset_keys()}


@pytest.mark.parametrize("settings", [["size=200"], ["size=200", "--precision", "float32"], ["size=12"]], ids=str)
def test_a_resumed_run_rounds_as_the_unbroken_one_whatever_had_been_compiled(dslc, thresholds, settings):
    thresholds(hot_kernel_work=30_000_000, first_compile_factor=1, hot_loop_work=20_000)
    for file, epochs in (("whole", 4), ("parts", 1), ("parts", 2), ("parts", 4)):
        dslc.prints(TRAINING, f"file={file}.safetensors", f"epochs={epochs}", "--seed", 1, *settings)
    assert stored("parts.safetensors") == stored("whole.safetensors")


@pytest.mark.skipif(sys.platform == "win32", reason="it has no SIGKILL")
def test_a_run_that_is_killed_and_resumed_ends_with_the_weights_of_an_unbroken_one(dslc):
    settings = ["size=200", "epochs=4", "--seed", "1"]
    dslc.prints(TRAINING, "file=whole.safetensors", *settings)
    command = [sys.executable, "-m", "dslc", "run", "main.dml", "file=parts.safetensors", "hang=2", *settings]
    environment = os.environ | {"PYTHONPATH": str(Path(package.__file__).parents[1])}
    with subprocess.Popen(command, stdout=subprocess.PIPE, text=True, env=environment) as process:
        try:
            assert "epoch 2\n" in process.stdout
        finally:
            process.kill()
    assert process.returncode == -signal.SIGKILL
    assert dslc.prints(TRAINING, "file=parts.safetensors", *settings) == ["epoch 3", "epoch 4"]
    assert stored("parts.safetensors") == stored("whole.safetensors")
