"""The layouts of ResNet and AlexNet, and their optimisers."""

import re

import numpy as np
import pytest

from tests.nn.library import FOLDER, assert_close, leaves, map_leaves, narrow_alexnet, normal, script
from tests.nn.test_optimizers import OPTIMIZERS


def code_without_depth(depth):
    text = (FOLDER / "networks" / f"resnet{depth}.dml").read_text(encoding="utf-8").partition("\n")[2]
    (architecture,) = set(re.findall(r'"\w+", list\(\d[^)]*\)', text))
    return text.replace(architecture, "").split()


# The counts of the networks in the paper, for ImageNet's 1,000 classes.
@pytest.mark.parametrize(
    ("depth", "count"), [(18, 11689512), (34, 21797672), (50, 25557032), (101, 44549160), (152, 60192808)]
)
def test_resnets_differ_only_in_depth(depth, count):
    assert code_without_depth(depth) == code_without_depth(18)
    assert sum(zeros.size for zeros in leaves(script(f"networks/resnet{depth}").init_lars_optim_params(1000))) == count


@pytest.fixture(scope="module")
def shallow_resnet():
    return script("networks/resnet").init(3, "bottleneck", [2, 1, 1, 1], 1)


def test_a_model_its_optimiser_state_and_its_new_statistics_are_laid_out_alike(shallow_resnet):
    model, emas = shallow_resnet
    state = script("networks/resnet_util").init_optim("lars", 3, "bottleneck", [2, 1, 1, 1])
    assert map_leaves(np.shape, state) == map_leaves(np.shape, model)

    emas = map_leaves(lambda ema: ema + np.random.default_rng(0).uniform(size=ema.shape) / ema.size, emas)
    emas[2][0][-1] += 1  # the shortcut's variance must not be confused with that of the unit before
    arguments = [*normal((2, 3 * 64)), 8, 8, "bottleneck", [2, 1, 1, 1], model, "test", emas]
    scores, unchanged, cache, _ = script("networks/resnet").resnet_forward(*arguments)
    assert_close(unchanged, emas, 0)
    assert (len(cache), [len(block) for block in cache[11]]) == (22, [22, 18])
    assert_close(cache[-1], scores)


def test_independent_layers_start_from_other_numbers_and_repeat_with_their_seed():
    model, again = (script("networks/resnet").init_independent(3, "basic", [2, 1, 1, 1], 1)[0] for _ in range(2))
    first_cells = [W[0, 0] / W[0, 1] for W in leaves(model) if min(W.shape) > 1]
    assert len(set(np.round(first_cells, 9))) == len(first_cells) == 15
    assert all(leaves(map_leaves(np.array_equal, model, again)))


def test_a_packed_resnet_comes_back_whole(shallow_resnet):
    io = script("networks/resnet_io")
    restored = io.unpack(io.pack(*shallow_resnet), "bottleneck", [2, 1, 1, 1])
    assert all(leaves(map_leaves(np.array_equal, restored, shallow_resnet)))


def test_a_checkpoint_of_another_network_is_refused(dslc):
    assert "holds 1 matrices, but this ResNet has 102" in dslc.refuses("""
        source("nn/networks/resnet_io.dml") as io
        [model, emas] = io::unpack(matrix(0, 1, 64), "basic", list(2, 2, 2, 2))""")


def tiny_tree(seed):
    """Laid out like ResNet-18, with matrices of 2x2."""
    generator = np.random.default_rng(seed)
    layout = [0, 0, 0, [[0] * 6] * 2, *[[[0] * 9, [0] * 6]] * 3, 0, 0]
    return map_leaves(lambda _: generator.uniform(0.1, 1, (2, 2)), layout)


@pytest.mark.parametrize("name", sorted(OPTIMIZERS.keys() - {"adamw"}))
def test_each_optimiser_reaches_every_weight_of_a_resnet(name):
    settings, (model, gradients, state) = OPTIMIZERS[name][0], map(tiny_tree, range(3))
    flat_state = leaves(state)
    if name == "adam":
        state, flat_state = map_leaves(lambda v: [v, 2 * v], state), [[v, 2 * v] for v in flat_state]
    updated = getattr(script("networks/resnet18"), f"update_params_with_{name}")(model, gradients, *settings, state)
    assert map_leaves(np.shape, updated) == map_leaves(np.shape, [model, state])
    flat = script("optim/weight_list").update(name, settings, leaves(model), leaves(gradients), flat_state)
    assert_close(leaves(updated), leaves(flat))


def test_alexnet_is_evaluated_alike_in_batches_of_any_size():
    alexnet, model, (X,) = script("networks/alexnet"), narrow_alexnet(True), normal((3, 63 * 67))
    Y = np.eye(3)
    probs = alexnet.forward_with_bn(X, 1, 63, 67, model, "test", 0.5)[0]
    expected = [alexnet.compute_loss(probs, Y, model, 0.0), alexnet.compute_accuracy(probs, Y)]
    assert_close(alexnet.evaluate_with_bn(X, Y, 1, 63, 67, model, 2), expected)


@pytest.mark.parametrize(("count", "weights"), [(16, range(0, 16, 2)), (36, [0, 6, 12, 18, 24, 30, 32, 34])])
def test_alexnet_decays_only_its_weight_matrices(count, weights):
    model, Y = [np.full((1, 1), float(i)) for i in range(count)], np.eye(2)
    assert_close(script("networks/alexnet").compute_loss(Y, Y, model, 2.0), sum(i * i for i in weights), 1e-9)


def test_alexnet_trains_with_batch_norm(dslc):
    first, second, moved = dslc.prints("""
        source("nn/networks/alexnet.dml") as alexnet
        X = rand(rows=2, cols=63 * 63, seed=1)
        Y = diag(matrix(1, 2, 1))
        [model, losses, accuracies] = alexnet::train_with_lars(X, Y, X, Y, 1, 63, 63, 2, 1, 2, 0.1, TRUE, 1)
        print(alexnet::calculate_conv_output_size(224, 224))
        print(sum(as.matrix(model[29]) != 0) + " means and " + sum(as.matrix(model[30]) < 0.995) + " variances")""")
    assert re.fullmatch(r"epoch 1/1: loss \d\.\d+, validation accuracy [\d.]+%", first)
    assert (second, moved) == ("9216", "256.0 means and 256.0 variances")
