"""paramserv against the same training in NumPy."""

from pathlib import Path

import numpy as np
import pytest
from scipy.sparse import random_array

from tests.running import Module

FUNCTIONS = """
gradients = function(list[unknown] hyperparams, matrix[double] labels, matrix[double] features, list[unknown] model)
    return (list[unknown] gradients) {
  error = features %*% as.matrix(model[1]) + as.matrix(model[2]) - labels
  gradients = list(t(features) %*% error, colSums(error))
}
step = function(list[unknown] model, list[unknown] gradients, list[unknown] hyperparams) return (list[unknown] model) {
  for (j in 1:2)
    model[j] = as.matrix(model[j]) - as.scalar(hyperparams[1]) * as.matrix(gradients[j])
}
score = function(matrix[double] val_features, list[unknown] model) return (double loss, double accuracy) {
  loss = nrow(val_features)
  accuracy = length(model)
}
seen = function(matrix[double] features, matrix[double] labels) return (list[unknown] counts) {
  counts = list(table(features[, 1], 1, 23, 1), as.matrix(sum(features[, 1] != labels)))
}
tally = function(list[unknown] model, list[unknown] gradients) return (list[unknown] model) {
  for (j in 1:2)
    model[j] = as.matrix(model[j]) + as.matrix(gradients[j])
}
"""
RATE, BATCH, EPOCHS, WORKERS = 0.01, 3, 2, 3
X, Y = np.random.default_rng(1).random((19, 4)), np.random.default_rng(2).random((19, 2))
START = [np.ones((4, 2)), np.zeros((1, 2))]
CALL = """
X = rand(rows=24, cols=4, seed=1); Y = X[, 1:2]
model = paramserv(model=list(W=matrix(1, 4, 2), b=matrix(0, 1, 2)), features=X, labels=Y, {})
print(toString(model["W"], decimal=17))
"""
USUAL = 'upd="gradients", agg=".defaultNS::step", epochs=2, batchsize=4, hyperparams=list(0.01)'


def stepped(model, gradients):
    return [each - RATE * gradient for each, gradient in zip(model, gradients, strict=True)]


def summed(lists):
    return [sum(each) for each in zip(*lists, strict=True)]


def worked(model, batches):
    history = []
    for rows in batches:
        error = X[rows] @ model[0] + model[1] - Y[rows]
        history.append([X[rows].T @ error, error.sum(axis=0, keepdims=True)])
        model = stepped(model, history[-1])
    return summed(history), model


def expected(shares, span, utype, averages):
    model, pulled, rounds = START, [START] * WORKERS, 0
    batches = [[share[top : top + BATCH] for top in range(0, len(share), BATCH)] for share in shares]
    for _ in range(EPOCHS):
        for first in range(0, len(batches[0]), span):
            on_time = [w for w in range(WORKERS) if utype != "SBP" or (w + rounds) % WORKERS < WORKERS - 1]
            pushes = {w: worked(pulled[w], batches[w][first : first + span]) for w in on_time if batches[w][first:]}
            rounds += 1
            if utype == "ASP":
                for w in range(WORKERS):
                    pulled[w] = model = stepped(model, pushes[w][0]) if w in pushes else model
                continue
            if pushes and averages:
                model = [each / len(pushes) for each in summed(push[1] for push in pushes.values())]
            elif pushes:
                model = stepped(model, summed(push[0] for push in pushes.values()))
            pulled = [model] * WORKERS
    return model


def train(features=X, **options):
    settings = {"upd": "gradients", "agg": "step", "epochs": EPOCHS, "batchsize": BATCH, "k": WORKERS, **options}
    return Module(FUNCTIONS).call("paramserv", START, features, Y, hyperparams=[RATE], **settings)[0]


@pytest.mark.parametrize(("freq", "span"), [("BATCH", 1), ("NBATCHES", 2), ("EPOCH", 99)])
@pytest.mark.parametrize(("utype", "averages"), [("BSP", False), ("BSP", True), ("ASP", False), ("SBP", False)])
@pytest.mark.parametrize("scheme", ["DISJOINT_CONTIGUOUS", "DISJOINT_ROUND_ROBIN"])
def test_the_model_is_that_of_the_same_steps_in_numpy(freq, span, utype, averages, scheme):
    rows = np.arange(len(X))
    shares = [rows[7 * w : 7 * w + 7] if "CONTIGUOUS" in scheme else rows[w::WORKERS] for w in range(WORKERS)]
    model = train(freq=freq, nbatches=2, utype=utype, modelAvg=averages, scheme=scheme)
    for ours, theirs in zip(model, expected(shares, span, utype, averages), strict=True):
        np.testing.assert_allclose(ours, theirs, rtol=1e-12)


@pytest.mark.parametrize(("scheme", "times"), [("DISJOINT_RANDOM", 1), ("OVERLAP_RESHUFFLE", 30)])
def test_shuffled_rows_are_all_seen_with_their_labels(scheme, times):
    rows = np.arange(1.0, 24).reshape(-1, 1)
    start = [np.zeros((23, 1)), np.zeros((1, 1))]
    ((counts, mismatches),) = Module(FUNCTIONS).call(
        "paramserv", start, rows, rows, "seen", "tally", 1, k=30, scheme=scheme
    )
    assert (counts == times).all() and mismatches == 0


def test_sparse_features_give_the_same_model():
    features = random_array((19, 4000), density=0.001, format="csr", rng=1)
    settings = {"hyperparams": [RATE], "scheme": "DISJOINT_RANDOM", "seed": 4}
    start = [np.ones((4000, 2)), START[1]]
    models = [
        Module(FUNCTIONS).call("paramserv", start, each, Y, "gradients", "step", 2, **settings)[0]
        for each in (features, features.toarray())
    ]
    np.testing.assert_allclose(models[0][0], models[1][0])


@pytest.mark.parametrize("utype", ["BSP", "ASP"])
def test_workers_give_the_model_that_one_process_gives(dslc, spread, utype):
    script = FUNCTIONS + CALL.format(f'{USUAL}, utype="{utype}"')
    outcome = dslc.script(script, "--threads", 2, "--explain")
    assert "runs on 2 workers" in outcome.err and "in order" not in outcome.err
    assert outcome.out.splitlines() == dslc.prints(script, "--threads", 1)


def test_a_module_can_name_its_own_functions_and_those_that_it_imports(dslc, spread):
    Path("functions.dml").write_text(FUNCTIONS)
    call = CALL.format(USUAL.replace('"gradients"', '"f::gradients"'))
    Path("net.dml").write_text(f'source("functions.dml") as f\n{FUNCTIONS}\ntrain = function() {{ {call} }}')
    outcome = dslc.script('source("net.dml") as net\nnet::train()', "--threads", 2, "--explain")
    assert "in order" not in outcome.err
    assert outcome.out.splitlines() == dslc.prints(FUNCTIONS + CALL.format(USUAL), "--threads", 1)


def test_each_epoch_is_validated(dslc):
    lines = dslc.prints(FUNCTIONS + CALL.format(f'{USUAL}, val="score", val_features=X[1:5, ], val_labels=Y[1:5, ]'))
    assert lines[:2] == [f"paramserv: epoch {epoch}, validation loss 5.0, accuracy 2.0" for epoch in (1, 2)]


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (f'{USUAL}, utype="bsp"', "did you mean BSP?"),
        (f'{USUAL}, mode="FEDERATED"', 'mode must be one of "LOCAL", "REMOTE_SPARK"'),
        (f"{USUAL}, k=0", "k must be at least 1, but it is 0"),
        (f"{USUAL}, modelAvg=TRUE", 'pass utype="BSP"'),
        (f'{USUAL}, utype="SBP", k=1', "must be from 0 to 0 for 1 worker with rows"),
        (f'{USUAL}, val="score"', "val needs val_features and val_labels"),
        ('upd="gradients", agg="step", epochs=1', "pass hyperparams=list(...)"),
        ('upd="tally", agg="tally", epochs=1', "upd is tally, whose parameter gradients gets no value"),
        ('upd="gradient", agg="step", epochs=1', "unknown function gradient"),
        (f'{USUAL}, val="tally", val_features=X, val_labels=Y', "val is tally, whose parameter gradients"),
    ],
)
def test_a_wrong_argument_is_explained(dslc, arguments, message):
    assert message in dslc.refuses(FUNCTIONS + CALL.format(arguments))
