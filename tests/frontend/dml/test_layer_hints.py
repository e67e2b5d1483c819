"""A call of a layer by its bare name points to its file."""

import re

from dslc.base import resources
from dslc.frontend.dml.mistakes import advice_for


def test_the_hint_names_the_file_and_not_the_flag(dslc):
    error = dslc.refuses("Y = relu(matrix(1, 2, 2))")
    assert 'write source("nn/layers/relu.dml") as relu, and call relu::forward(...)' in error
    assert "--library" not in error


def test_every_layer_has_a_hint_that_names_one_of_its_functions():
    for file in (resources.ROOT / "scripts/nn/layers").glob("[!_]*.dml"):
        path, function = re.search(r'"(.*)".*::(\w+)', advice_for(file.stem)).groups()
        assert path == f"nn/layers/{file.name}" and f"{function} = function" in file.read_text(encoding="utf-8")


def test_other_spellings_and_optimizers():
    assert "nn/layers/layer_norm.dml" in advice_for("LayerNorm")
    assert "adam::update(" in advice_for("Adam")
    assert advice_for("heads") is None
