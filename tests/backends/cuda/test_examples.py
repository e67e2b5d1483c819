"""Each family of kernels is tried on its examples at first use, and steps aside if it fails."""

import pytest

from dslc.backends.cuda.examples import FAMILIES, families_of, passes_examples
from dslc.backends.cuda.probe import open_device
from dslc.backends.cuda.source import COMPILER_OPTIONS, file_source
from dslc.base.config import Config
from dslc.ops import gather
from tests.backends.cuda.compilers import compile_for_device, require_nvrtc


@pytest.mark.parametrize("precision", ["float64", "float32"])
def test_every_family_passes(gpu, precision):
    device = open_device(Config(precision=precision), pytest.fail)
    assert [family for family in FAMILIES if passes_examples(device, family)] == list(FAMILIES)


@pytest.mark.parametrize("precision", ["float64", "float32"])
@pytest.mark.parametrize("stem", ["moves", "sampling", "sorting", "special_products"])
def test_nvrtc_compiles_each_file(stem, precision):
    require_nvrtc()
    assert compile_for_device(file_source(stem, precision), COMPILER_OPTIONS).startswith(b"\x7fELF")


@pytest.mark.parametrize("fault", [lambda device, cells, *_: cells, lambda *_: 1 / 0])
def test_a_faulty_family_runs_on_the_cpu(stand_in, dslc, monkeypatch, fault):
    monkeypatch.setattr("dslc.runtime.gpu_steps.families_of", families_of)
    monkeypatch.setitem(gather.take.kernels, "gpu", fault)
    script = """
        X = matrix(seq(1, 12), 4, 3)
        for (i in 1:4) {
          X = (X %*% matrix(1, 3, 3) + i)[rev(seq(1, 4)), ] %*% matrix(0.5, 3, 3)
          print(sum(X[1, ]))
        }"""
    outcome = dslc.script(script, "--force-gpu")
    assert outcome.out == dslc.script(script).out
    assert outcome.err.count("warning") == outcome.err.count("the kernel for vector indices is not used") == 1
