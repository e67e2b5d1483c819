"""Tensors of other libraries, and what autograd asks of a script's function. NumPy stands in for the libraries."""

import numpy as np
import pytest

import dslc as api
from dslc.api.differentiation import DerivedCall, LayerCall, Slot
from dslc.api.importing import Importer
from dslc.base.config import Config
from dslc.base.errors import ScriptError
from dslc.runtime.session import Session
from tests.backends.cuda.stand_in import DeviceArray

OVERWRITING = "Y = X; X[1, 1] = 5; X = X + 1"


class Tensor:
    """Offers nothing but DLPack."""

    def __init__(self, cells, device=1):
        self.cells, self._device = cells, device

    def __dlpack__(self, **options):
        return self.cells.__dlpack__(**options)

    def __dlpack_device__(self):
        return self._device, 0


def held(tensor, lasting=False, precision="float64"):
    session = Session(Config(precision=precision))
    return session.peek(Importer(session, lasting).value(tensor, "X"))


@pytest.mark.parametrize("order", "CF")
def test_a_tensor_is_read_where_it_lies_and_never_changed(order):
    cells = np.ones((300, 200), order=order)
    assert np.shares_memory(held(Tensor(cells)), cells)
    results = api.run(OVERWRITING, {"X": Tensor(cells)})
    results["Y"][:] = 0
    assert (cells == 1).all() and cells.flags.writeable and results["X"].sum() == 2 * cells.size + 4


def test_a_variable_does_not_change_with_its_tensor():
    session, cells = api.Session(), np.ones(3)
    session["X"] = Tensor(cells)
    cells[:] = 0
    assert session["X"].tolist() == [[1]] * 3


def test_tensors_of_any_type_and_layout():
    cells = np.arange(12, dtype="i4").reshape(3, 4)
    inputs = {"L": {"strided": Tensor(cells[::2, ::-1]), "count": Tensor(np.array(3)), "flags": Tensor(cells[0] > 1)}}
    found = api.run("", inputs, ["L"])["L"]
    np.testing.assert_equal(found, {"strided": cells[::2, ::-1], "count": 3, "flags": [[0], [0], [1], [1]]})
    with pytest.raises(api.Error, match="X: this Tensor does not pass through DLPack"):
        api.run("", {"X": Tensor(np.array(["a"]))})


def test_a_tensor_on_the_gpu_stays_there(stand_in, monkeypatch):
    monkeypatch.setattr(DeviceArray, "__cuda_array_interface__", {}, raising=False)
    monkeypatch.setattr(type(stand_in), "from_dlpack", lambda _, tensor: tensor.cells, raising=False)
    given = Tensor(stand_in.asarray(np.ones((300, 300))), device=2)
    layer = api.source("nn/layers/sigmoid.dml")
    layer.forward(given)  # turns the GPU on, which tests it
    stand_in.reset_counts()
    result = layer.forward(given)
    assert not stand_in.downloads and not stand_in.uploads
    assert (result.get().mean(), given.cells.get().mean()) == pytest.approx((1 / (1 + np.exp(-1)), 1))


def test_arrays_of_jax():
    jax = pytest.importorskip("jax")
    ones = jax.numpy.ones((300, 200), "float32")
    assert held(ones, lasting=True, precision="float32").ctypes.data == ones.unsafe_buffer_pointer()
    result = api.run(OVERWRITING, {"X": ones}, precision="float32")["X"]
    assert jax.numpy.from_dlpack(result)[0, 0] == 6 and np.asarray(ones).max() == 1
    assert held(jax.numpy.full(2, 1.5, "bfloat16")).tolist() == [[1.5], [1.5]]
    with pytest.raises(api.Error):
        jax.jit(held_by_script)(ones)


def held_by_script(tensor):
    return api.run("", {"X": tensor})


def gradients(call, inputs, upstream, wanted):
    tensors = dict(enumerate(inputs)) | call.forward(inputs)
    return call.backward({number: tensors[number] for number in call.kept}, upstream, wanted)


def test_a_layers_own_backward_and_the_derived_one():
    layer, slots = api.source("nn/layers/affine.dml"), [Slot(0), Slot(1)]
    X, W, b, above = (np.random.default_rng(0).random(shape) for shape in [(4, 3), (3, 2), (1, 2), (4, 2)])
    for call in (
        LayerCall(layer.forward, layer.backward, slots, {"b": Slot(2)}),
        DerivedCall(layer.forward, slots, {"b": Slot(2)}),
    ):
        found = gradients(call, [X, W, b], {3: above}, [1, 2])
        assert found.keys() == {1, 2}
        np.testing.assert_allclose(found[1], X.T @ above)
        np.testing.assert_allclose(found[2], above.sum(0, keepdims=True))


def test_a_loss_is_scaled_and_a_missing_gradient_is_refused():
    layer, inputs = api.source("nn/layers/l2_loss.dml"), [np.ones((2, 1)), np.zeros((2, 1))]
    call = LayerCall(layer.forward, layer.backward, [Slot(0), Slot(1)], {})
    assert gradients(call, inputs, {2: np.array(4.0)}, [0])[0].tolist() == [[2], [2]]
    with pytest.raises(ScriptError, match="y needs a gradient, but backward gives none"):
        gradients(call, inputs, {2: np.array(4.0)}, [0, 1])


def test_the_derived_backward_draws_what_the_forward_pass_drew():
    session, unbroken = api.Session(seed=1), api.Session(seed=1)
    session.run("f = function(matrix[double] X) return (matrix[double] Y) { Y = X * rand(rows=3, cols=1) }")
    call, ones, draw = DerivedCall(session.function("f"), [Slot(0)], {}), np.ones((3, 1)), "rand(rows=3, cols=1)"
    drawn = [call.forward([ones])[1], session.run(draw)]
    np.testing.assert_array_equal(call.backward({0: ones}, {1: ones}, [0])[0], drawn[0])
    np.testing.assert_array_equal([*drawn, session.run(draw)], [unbroken.run(draw) for _ in range(3)])
