"""Script functions inside PyTorch. test_dlpack.py covers what needs no PyTorch."""

from pathlib import Path

import pytest

import dslc as api
from tests.api.test_dlpack import OVERWRITING, held
from tests.pages import blocks

torch = pytest.importorskip("torch")

pytestmark = pytest.mark.usefixtures("dslc")


def weights(*shapes):
    torch.manual_seed(0)
    return [torch.randn(shape, dtype=torch.float64, requires_grad=True) for shape in shapes]


def layer(name, derived=False, **settings):
    module = api.source(f"nn/layers/{name}.dml", **settings)
    return api.torch_function(module.forward if derived else module)


def own_layer(text):
    Path("own.dml").write_text(text)
    return api.torch_function(api.source("own.dml"))


def test_tensors_pass_without_a_copy():
    ones = torch.ones(300, 200, requires_grad=True)
    assert held(ones, precision="float32").ctypes.data == ones.data_ptr()
    assert api.run(OVERWRITING, {"X": ones}, precision="float32")["X"][0, 0] == 6 and ones.max() == 1
    assert held(torch.full([1], 1.5, dtype=torch.bfloat16)).item() == 1.5
    assert held(torch.tensor([2j]).conj().imag).item() == -2
    for refused in torch.eye(2).to_sparse(), torch.ones(2, device="meta"):
        with pytest.raises(api.Error, match="does not pass through DLPack"):
            api.run("", {"X": refused})


CASES = {
    "affine": ([(4, 3), (3, 2), (1, 2)], lambda f, X, W, b: f(X, b=b, W=W)),
    "conv2d_builtin": ([(2, 2, 3, 3), (2, 2, 2, 2), (2,)], lambda f, *given: f(*given, 2, 3, 3, 2, 2, 1, 1, 0, 0)[0]),
    "dropout": ([(3, 4)], lambda f, X: f(X, 0.3, 7)[0]),
    "l2_loss": ([(3, 2)], lambda f, X: 3 * f(X, torch.ones(3, 2))),
}


@pytest.mark.parametrize("derived", [False, True])
@pytest.mark.parametrize("name", CASES)
def test_gradcheck(name, derived):
    (shapes, call), function = CASES[name], layer(name, derived)
    assert torch.autograd.gradcheck(lambda *given: call(function, *given), weights(*shapes), fast_mode=True)


def test_several_results_and_a_parameter_of_backward_alone():
    lstm, given = layer("lstm"), weights((2, 4), (4, 8), (1, 8), (2, 2), (2, 2))

    def run(X, W, b, out0, c0, **named):
        return lstm(X, W, b, 2, 2, True, out0, c0, **named)

    assert torch.autograd.gradcheck(lambda *each: run(*each, given_sequences=True)[:2], given, fast_mode=True)
    out, _, cache, *_ = run(*given)
    assert not cache.requires_grad
    with pytest.raises(api.Error, match="backward takes given_sequences"):
        out.sum().backward()


def test_lists_and_numbers_in_and_out():
    function = own_layer("""
        forward = function(list[unknown] model, matrix[double] ids, double scale)
            return (list[unknown] out, int count, double total) {
          out = list(rows=tanh(model$W[ids, ]) * scale, name="picked"); count = nrow(ids)
          total = sum(out$rows) + model$more[[1]] ^ 2
        }""")

    def run(W, shift, scale):
        out, count, total = function({"W": W, "more": [shift]}, torch.tensor([3, 1]), scale=scale)
        assert (out["name"], count, total.shape) == ("picked", 2, ())
        return out["rows"], total

    assert torch.autograd.gradcheck(run, weights((3, 2), (), ()))


def test_a_backward_that_gives_a_list_is_checked():
    text = """
        forward = function(list[unknown] L) return (matrix[double] out) { out = 2 * L$a + 3 * L$b }
        backward = function(matrix[double] dout) return (list[unknown] dL) { dL = list(b=3 * dout, a=%s) }"""
    right = own_layer(text % "2 * dout")
    assert torch.autograd.gradcheck(lambda a, b: right({"a": a, "b": b}), weights((2, 3), (2, 3)))
    with pytest.raises(api.ShapeError, match=r"dL\[\[1\]\] must be 2x3, but it is 3x2"):
        own_layer(text % "t(dout)")(dict(zip("ab", weights((2, 3), (2, 3)), strict=True))).sum().backward()


@pytest.mark.parametrize("derived", [False, True])
def test_a_network_with_one_layer_in_dml_trains_as_without(derived):
    conv = layer("conv2d_builtin", derived, precision="float32")

    def trained(convolve):
        torch.manual_seed(0)
        first, second, X = torch.nn.Conv2d(1, 3, 1), torch.nn.Conv2d(3, 8, 3), torch.randn(32, 1, 14, 14)
        optimizer = torch.optim.SGD([*first.parameters(), *second.parameters()], lr=0.1)
        for _ in range(4):
            optimizer.zero_grad()
            (convolve(first(X), second.weight, second.bias).relu_() - 1).square().mean().backward()
            optimizer.step()
        return [first.weight, second.weight, second.bias]

    ours = trained(lambda *given: conv(*given, 3, 14, 14, 3, 3, 1, 1, 0, 0)[0])
    torch.testing.assert_close(ours, trained(torch.nn.functional.conv2d))


def test_an_input_that_changes_before_the_backward_pass_is_noticed():
    X = weights((2, 2))[0] * 1
    out = layer("tanh")(X)
    X.add_(1)
    with pytest.raises(RuntimeError, match="modified by an inplace operation"):
        out.sum().backward()


def test_what_is_no_layer_is_refused():
    with pytest.raises(api.Error, match="a module with a forward"):
        api.torch_function(api.source("nn/optim/sgd.dml"))


def test_the_example_of_the_manual():
    (example,) = (block.text for block in blocks("python.md") if "import torch" in block.text)
    exec(example, names := {})
    assert names["b"].tolist()[0] == pytest.approx([1, 1], abs=0.02)
