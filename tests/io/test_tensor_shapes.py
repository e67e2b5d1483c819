"""Tensors keep their axes from read to write."""

import json
from pathlib import Path

import numpy as np
import pytest
from safetensors import safe_open
from safetensors.numpy import load_file, save_file

import dslc as api
from dslc.io.store import describe, load

pytestmark = pytest.mark.usefixtures("dslc")

IN, OUT = "in.safetensors", "out.safetensors"
SHAPES = {
    "conv.weight": (4, 2, 3, 3),
    "conv.bias": (4,),
    "bn.weight": (4,),
    "bn.bias": (4,),
    "bn.running_mean": (4,),
    "bn.running_var": (4,),
    "bn.num_batches_tracked": (),
    "head.0.weight": (3, 4),
    "head.0.bias": (3,),
}
START = f"""
source("nn/optim/optimizer.dml") as optimizer
loss = function(list[unknown] model) return (double total) {{
  total = sum(model[["conv.weight"]] ^ 2) + sum(model[["conv.bias"]] ^ 2)
}}
model = read("{IN}")
"""
# Each halves the weights of conv.
STEPS = {
    "optimiser": """
        opt = optimizer::init(model, "sgd_momentum", lr=0.25, frozen="running*")
        [value, gradients] = grad(loss, model)
        [model, opt] = optimizer::update(model, gradients, opt)""",
    "in place": """
        [value, gradients] = grad(loss, model)
        for (i in 1:length(model)) model[[i]] = model[[i]] - 0.25 * gradients[[i]]""",
    "built anew": """
        [value, gradients] = grad(loss, model)
        next = list()
        for (i in length(model):1) next[[names(model)[[i]]]] = as.matrix(model[[i]]) - 0.25 * gradients[[i]]
        model = next""",
}


@pytest.fixture
def state():
    random = np.random.default_rng(0)
    tensors = {name: random.random(shape, "f4") if shape else np.array(7) for name, shape in SHAPES.items()}
    save_file(tensors, IN)
    return tensors


def shapes(file=OUT):
    return {name: tensor.shape for name, tensor in load_file(file).items()}


def warnings_of(dslc, script):
    outcome = dslc.script(script)
    assert "error" not in outcome.err, outcome.err
    return outcome.err


@pytest.mark.parametrize("step", STEPS)
def test_a_trained_state_dict_has_the_shapes_that_it_came_with(dslc, state, step):
    assert warnings_of(dslc, f'{START}{STEPS[step]}\nwrite(model, "{OUT}")') == ""
    written = load_file(OUT)
    assert shapes() == SHAPES and written["bn.num_batches_tracked"].dtype == np.int64
    for name, tensor in state.items():
        np.testing.assert_allclose(written[name], tensor / (2 if name.startswith("conv") else 1))


def test_pytorch_loads_it_strictly(dslc):
    torch = pytest.importorskip("torch")
    from safetensors import torch as stored

    layers = {"conv": torch.nn.Conv2d(2, 4, 3), "bn": torch.nn.BatchNorm2d(4)}
    network = torch.nn.ModuleDict(layers | {"head": torch.nn.Sequential(torch.nn.Linear(4, 3))})
    for step in STEPS.values():
        before = network["conv"].weight.detach().clone()
        stored.save_file(network.state_dict(), IN)
        assert warnings_of(dslc, f'{START}{step}\nwrite(model, "{OUT}")') == ""
        network.load_state_dict(stored.load_file(OUT), strict=True)
        assert torch.equal(network["conv"].weight, before / 2)


def test_shapes_pass_through_a_checkpoint_into_another_run(dslc, state):
    assert warnings_of(dslc, f'{START}{STEPS["optimiser"]}\nwrite(list(model=model, opt=opt), "c.safetensors")') == ""
    assert warnings_of(dslc, f'write(read("c.safetensors")$model, "{OUT}")') == ""
    assert shapes() == SHAPES


def test_a_file_can_lend_its_shapes(dslc, state):
    api.run(f'write(model, "{OUT}", shapes="{IN}")', {"model": api.run(START)["model"]})
    assert shapes() == SHAPES
    assert f"no tensor of {IN} has the name" in dslc.refuses(f'write(list(W=seq(1, 2)), "{OUT}", shapes="{IN}")')
    assert "cannot read none.safetensors" in dslc.refuses(f'write(list(1), "{OUT}", shapes="none.safetensors")')


def test_a_saved_workspace_keeps_them(state):
    first, second = api.Session(), api.Session()
    first.run(START)
    first.save("work.dslc")
    second.restore("work.dslc")
    second.run(f'write(model, "{OUT}")')
    assert shapes() == SHAPES


def test_a_layer_may_get_other_outputs_and_a_vector_may_be_a_row(dslc, state):
    changes = """
        model[["conv.weight"]] = matrix(1, 6, 18); model[["conv.bias"]] = matrix(1, 6, 1)
        model[["head.0.bias"]] = t(model[["head.0.bias"]])"""
    assert warnings_of(dslc, f'{START}{changes}\nwrite(model, "{OUT}")') == ""
    assert shapes() == SHAPES | {"conv.weight": (6, 2, 3, 3), "conv.bias": (6,)}


@pytest.mark.parametrize(
    ("change", "name", "shape"),
    [
        ('model[["conv.weight"]] = matrix(1, 4, 9)', "conv.weight", (4, 9)),
        ('model[["head.0.weight"]] = t(model[["head.0.weight"]])', "head.0.weight", (4, 3)),
        ('model[["new.bias"]] = matrix(1, 9, 1)', "new.bias", (9, 1)),
        ('model = list(filters=model[["conv.weight"]])', "filters", (4, 18)),
    ],
)
def test_a_shape_in_doubt_gets_one_warning(dslc, state, change, name, shape):
    script = f'{START}{change}\nfor (epoch in 1:2) write(model, "{OUT}"'
    said = warnings_of(dslc, f"{script})")
    assert said.startswith("main.dml:8: warning") and said.count(f'"{name}" ({shape[0]}x{shape[1]})') == 1
    assert shapes()[name] == shape
    assert warnings_of(dslc, f'S = list(); S[["{name}"]] = {list(shape)}\n{script}, shapes=S)') == ""


def test_files_that_disagree_get_a_warning(dslc, state):
    save_file({"conv.weight": np.ones((4, 18, 1, 1))}, "other.safetensors")
    said = warnings_of(dslc, f'other = read("other.safetensors"){START}write(model, "{OUT}")')
    assert '"conv.weight" as [4, 18, 1, 1] and as [4, 2, 3, 3]' in said and shapes() == SHAPES


def test_integers_get_their_type_back_only_if_it_holds_them(dslc):
    save_file(
        {"ids": np.arange(3), "mask": np.ones((1, 1, 2), bool), "half": np.ones(2, "i1"), "big": np.ones(2, "u1")}, IN
    )
    dslc.prints(f'L = read("{IN}"); L$half = L$half / 2; L$big = L$big * 300; write(L, "{OUT}")')
    found = {name: (tensor.dtype.name, tensor.tolist()) for name, tensor in load_file(OUT).items()}
    assert found == {
        "ids": ("int64", [0, 1, 2]),
        "mask": ("bool", [[[True, True]]]),
        "half": ("float64", [0.5, 0.5]),
        "big": ("float64", [300, 300]),
    }


def test_told_shapes_and_read_gives_back_what_was_written():
    script = f"""
        W = t(matrix(seq(1, 12), 6, 2)); n = 6 / 2
        L = list(a=list(W=W, b=t(seq(1, 3))), c=list(W=W, b=seq(1, 2)), cell=matrix(5, 1, 1), count=3, plain=W)
        write(L, "{OUT}", shapes=list(W=[2, n, -1], c=list(W=[1, 2, 6]), b=-1, cell=list(), count=[1]))
        write(W, "one.safetensors", shapes=[2, 2, 3])"""
    written = api.run(script)["L"]
    np.testing.assert_equal(found := api.run(f'L = read("{OUT}")')["L"], written)
    assert (found["a"]["b"].shape, found["cell"].shape, type(found["count"])) == ((1, 3), (1, 1), int)
    told = {"a.W": (2, 3, 2), "a.b": (3,), "c.W": (1, 2, 6), "c.b": (2,), "cell": (), "count": (1,), "plain": (2, 6)}
    assert shapes() == told and describe(OUT, {"dataset": "a.b"}) == ("matrix", 1, 3, None)
    assert load_file("one.safetensors")["data"].tolist() == np.arange(1, 13).reshape(6, 2).T.reshape(2, 2, 3).tolist()


@pytest.mark.parametrize(
    ("told", "words"),
    [
        ("list(weight=[2, 2])", '"weight" is 2x3, and cannot have the shape [2, 2]'),
        ("list(weight=[3, 2])", "transpose it"),
        ("list(weight=[-1, -1])", "one may be -1"),
        ("list(weight=[-2, -3])", "one may be -1"),
        ("list(weight=[2, 1.5])", "must be whole numbers"),
        ("list(weight=seq(1, 2))", "must be whole numbers"),
        ("list(wieght=[2, 3])", "did you mean weight?"),
        ("list(n=[2])", '"n" is a number'),
        ("[2, 3]", "shapes must name the tensors"),
        ('list(weight=6), format="npz"', "only to a matrix or a list that is written as safetensors"),
    ],
)
def test_told_shapes_that_do_not_fit_are_refused(dslc, told, words):
    assert words in dslc.refuses(f'write(list(weight=matrix(1, 2, 3), n=1), "{OUT}", shapes={told})')
    assert not Path(OUT).exists()


@pytest.mark.parametrize("origins", [{"b": [1, 3]}, {"b": "float"}, {"b": [-1, -2]}, {"gone": [1, 2]}, [1], {"b": 1}])
def test_a_note_that_does_not_fit_its_tensor_is_passed_over(origins):
    save_file({"b": np.ones(2)}, IN, {"dslc.origins": json.dumps(origins)})
    assert load(IN, {}).entries[0].shape == (2, 1)


def test_the_header_names_the_format_that_transformers_asks_for(dslc):
    dslc.prints(f'write(list(1), "{OUT}")')
    with safe_open(OUT, "np") as file:
        assert file.metadata()["format"] == "pt"
