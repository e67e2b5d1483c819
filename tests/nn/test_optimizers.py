"""Schedules, clipping, and optimisers over lists. The conformance cases hold the numbers of single steps."""

import numpy as np
import pytest

from tests.nn.library import assert_close, normal, script

# The settings of each optimiser, and where its own update function takes its state among them.
OPTIMIZERS = {
    "sgd_momentum": ([0.1, 0.9], 2),
    "sgd_nesterov": ([0.1, 0.9], 2),
    "adagrad": ([0.1, 1e-3], 2),
    "rmsprop": ([0.1, 0.9, 1e-3], 3),
    "adam": ([0.1, 0.9, 0.99, 1e-3, 2], 5),
    "adamw": ([0.1, 0.9, 0.99, 1e-3, 0.2, 2], 6),
    "lars": ([0.1, 0.9, 0.01, 0.3], 2),
}


def as_list(value):
    return value if isinstance(value, list) else [value]


@pytest.mark.parametrize("name", OPTIMIZERS)
def test_a_list_of_weights_is_updated_like_each_alone(name):
    (settings, state_at), together, alone = OPTIMIZERS[name], script("optim/weight_list"), script(f"optim/{name}")
    weights, gradients = normal((3, 2), (1, 4)), normal((3, 2), (1, 4), seed=1)
    state = together.init(name, weights)
    assert_close(state, [alone.init(X) for X in weights])
    weights, state = together.update(name, settings, weights, gradients, state)
    expected = [
        alone.update(X, dX, *settings[:state_at], *as_list(own), *settings[state_at:])
        for X, dX, own in zip(weights, gradients, state, strict=True)
    ]
    weights, state = together.update(name, settings, weights, gradients, state)
    assert_close([[X, *as_list(own)] for X, own in zip(weights, state, strict=True)], expected)


@pytest.mark.parametrize(
    ("name", "gradients", "message"), [("adma", "W", "unknown optimizer 'adma'"), ("sgd", "list()", "0 gradients")]
)
def test_a_bad_update_is_refused(dslc, name, gradients, message):
    assert message in dslc.refuses(f"""
        source("nn/optim/weight_list.dml") as optimizer
        W = list(matrix(1, 2, 2))
        [W, state] = optimizer::update("{name}", list(0.1), W, {gradients}, W)""")


@pytest.mark.parametrize(
    ("name", "settings", "rates"),
    [
        ("warmup", [4], [0.5, 1, 1.5, 2, 2, 2, 2]),
        ("warmup", [0], [2] * 7),
        ("polynomial", [6, 2, 1], [1, 2, 1.5, 1, 0.5, 0, 0]),
        ("polynomial", [4, 0, 2], [9 / 8, 4 / 8, 1 / 8, 0, 0, 0, 0]),
        ("cosine", [5, 2, 1], [1, 2, 1.75, 1.25, 1, 1, 1]),
        ("step_decay", [3, 0.5], [2, 2, 2, 1, 1, 1, 0.5]),
    ],
)
def test_schedules(name, settings, rates):
    assert_close([getattr(script("optim/schedule"), name)(2, step, *settings) for step in range(1, 8)], rates)


def test_clipping():
    clip, dX = script("optim/clip"), np.array([[3.0, -4.0]])
    assert_close(clip.by_value(dX, 3.5), np.array([[3, -3.5]]))
    assert_close([clip.by_norm(dX, 1), clip.by_norm(dX, 6), clip.by_norm(0 * dX, 1)], [dX / 5, dX, 0 * dX])
    assert_close(clip.by_global_norm([dX, np.array([[12.0]])], 6.5), [[dX / 2, np.array([[6]])], 13])
    assert_close(clip.by_global_norm([dX], 6), [[dX], 5])


def test_clipping_with_no_limit_and_with_a_limit_of_zero():
    clip, dX = script("optim/clip"), np.array([[3.0, -4.0]])
    for given, limit, expected in [(dX, np.inf, dX), (0 * dX, np.inf, 0 * dX), (dX, 0, 0 * dX), (0 * dX, 0, 0 * dX)]:
        results = [clip.by_value(given, limit), clip.by_norm(given, limit), *clip.by_global_norm([given], limit)[0]]
        assert_close(results, [expected] * 3)


def test_scaled_descent_finds_an_ill_conditioned_matrix():
    left, right, nudge_left, nudge_right = normal((9, 2), (7, 2), (9, 2), (7, 2))
    scales = np.array([30, 1])
    target, X, Y = (
        (left * scales**2) @ right.T,
        (left + 0.01 * nudge_left) * scales,
        (right + 0.01 * nudge_right) * scales,
    )
    for _ in range(40):
        error = X @ Y.T - target
        X, Y = script("optim/scaled_gd").update(X, Y, error @ Y, error.T @ X, 0.5, 2)
    assert_close(X @ Y.T, target, 1e-7)
    assert_close(X.T @ X, Y.T @ Y, 1e-7)


MODEL = """
    source("nn/optim/optimizer.dml") as optimizer
    one = matrix(1, 1, 1)
    model = list(W=one, size=3, blocks=list(list(W=one, b=1.0), list(W=one, b=one)), b=one)
    model[["head.out.weight"]] = one
    show = function(list[unknown] model) { print(toString(t(rbind(flatten(model))), decimal=2)) }
"""


def numbers(line):
    return [float(each) for each in line.split()]


@pytest.mark.parametrize(
    ("patterns", "places"),
    [
        ('"b"', [3, 5, 6]),
        ('"^b"', [6]),
        ('"blocks[[2]]"', [4, 5]),
        ('"blocks$*$W"', [2, 4]),
        ('list("weight", "W", "^W")', [1, 2, 4, 7]),
        ('"head$out"', [7]),
        ('"bl*"', [2, 3, 4, 5]),
    ],
)
def test_patterns_pick_weights(dslc, patterns, places):
    printed = dslc.prints(f"{MODEL} print(toString(t(as.matrix(findWeights(model, {patterns})))))")
    assert numbers(printed[0]) == places


def test_weights_are_named_by_their_paths(dslc):
    script = f'{MODEL} paths = names(findWeights(model)); print(paths[[1]] + " " + paths[[5]] + " " + paths[[7]])'
    assert dslc.prints(script) == ["W blocks[[2]]$b head.out.weight"]


@pytest.mark.parametrize(
    ("settings", "weights"),
    [
        ('weight_decay=1, groups=list(weights="b", weight_decay=0)', [0.8, 0.8, 0.9, 0.8, 0.9, 0.9, 0.8]),
        (
            'weight_decay=1, groups=list(list(weights="b", weight_decay=0), list(weights="blocks", lr_scale=0.5),'
            ' list(weights=list("blocks[[2]]", "head"), lr=0.4, lr_scale=1))',
            [0.8, 0.9, 0.95, 0.2, 0.6, 0.9, 0.2],
        ),
        ('weight_decay=1, frozen="blocks"', [0.8, 1, 1, 1, 1, 0.8, 0.8]),
        ('trainable=list("W"), frozen=list("[[1]]")', [0.9, 1, 1, 0.9, 1, 1, 1]),
        ('trainable=list("blocks"), clip_norm=1', [1, 0.95, 0.95, 0.95, 0.95, 1, 1]),
        ('weight_decay=2, groups=list(weights="^W", method="adam")', [0.9, *[0.7] * 6]),
    ],
)
def test_groups_and_frozen_weights(dslc, settings, weights):
    script = f'{MODEL} show(optimizer::update(model, model, optimizer::init(model, "sgd", lr=0.1, {settings})))'
    assert numbers(dslc.prints(script)[0]) == weights


def test_a_group_has_the_state_of_an_optimiser_of_its_own_and_a_frozen_weight_has_none(dslc):
    script = f"""{MODEL}
        opt = optimizer::init(model, "adamw", lr=0.1, groups=list(weights="blocks", lr_scale=2), frozen=list("^b", "W"))
        alone = list(b=1.0)
        own = optimizer::init(alone, "adamw", lr=0.2)
        for (step in 1:4) {{
          [model, opt] = optimizer::update(model, model, opt)
          [alone, own] = optimizer::update(alone, alone, own)
          opt$lr = one * opt$lr / 2
          own$lr = own$lr / 2
          if (step == 2) {{
            write(opt, "opt", format="binary")
            opt = read("opt", data_type="list", format="binary")
          }}
        }}
        print(length(flatten(opt$state)) + " " + (model$blocks[[1]]$b == alone$b) + " " + (alone$b < 0.7))"""
    assert dslc.prints(script) == ["6 TRUE TRUE"]


def test_the_gradients_of_frozen_weights_are_not_computed(dslc):
    script = """
        source("nn/optim/optimizer.dml") as optimizer
        loss = function(list[unknown] m, matrix[double] X) return (double y) { y = sum(tanh(tanh(X %*% m$A) %*% m$B)) }
        X = rand(rows=200, cols=200, seed=1)
        model = list(A=X / 100, B=X / 200)
        for (i in 1:50) model[["bias" + i]] = matrix(0, 1, 1)
        opt = optimizer::init(model, "sgd", frozen=$frozen)
        model = optimizer::update(model, model, opt)  # a first call keeps its arguments alive
        [y, gradients] = grad(loss, model, X)
        model = optimizer::update(model, gradients, opt)
        print(sum(model$A + model$B))"""
    plans = [dslc.script(script, "--explain", f"frozen={name}") for name in ("A", "bias1")]
    assert [(each.out + each.err).count("= matmul(") for each in plans] == [3, 5]


@pytest.mark.parametrize(
    ("call", "message"),
    [
        ('init(model, frozen=list("block"))', "did you mean blocks?"),
        ('init(model, frozen=list("blocks.1"))', 'no weight of the model matches "blocks.1"'),
        ('init(model, trainable=list("size"))', "it has W, blocks[[1]]$W, "),
        ("init(model, frozen=list(model$W))", "must be a string, but it is a 1x1 matrix"),
        ('init(model, frozen=list("*"))', "all 7 weights of the model are frozen"),
        ('init(model, groups=list("b"))', "group 1 does not say which weights"),
        ('init(model, groups=list(weights="b", decay=0))', "group 1 cannot set 'decay'"),
        ('init(model, groups=list(weights="b", method="adma"))', "unknown optimizer 'adma'"),
        ('update(model[1], model[1], optimizer::init(model, frozen=list("b")))', "of 7 weights, but this one has 1"),
    ],
)
def test_bad_groups_are_refused(dslc, call, message):
    assert message in dslc.refuses(f"{MODEL} result = optimizer::{call}")
