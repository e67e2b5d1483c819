"""How often a steady step of a network talks to the device. A low threshold lets tiny models stand for large ones."""

import re
import shutil
from collections import namedtuple

import pytest

from dslc.runtime.session import Session
from tests.backends.cuda.test_benchmarks import BENCHMARKS
from tests.nn.tiny_transformers import Gpt2, Llama

Counts = namedtuple("Counts", "waits plans uploads downloads")


@pytest.fixture
def steps(gpu, request, dslc, monkeypatch):
    """Runs a script on both devices. On the stand-in, it gives the counts between each two readings of the clock."""
    counts, synchronize = [], Session.synchronize

    def count(session):
        synchronize(session)
        if session.has_gpu:
            device, statistics = request.getfixturevalue("stand_in"), session.engine.statistics
            counts.append(Counts(device.waits, statistics.plans, device.uploads, device.downloads))
            device.reset_counts()
            statistics.plans = 0

    def results(script, *flags):
        lines = [line.split() for line in dslc.prints(script, *flags)]
        return [float(word) for words in lines if words[0] == "result" for word in words[1:]]

    def run(script):
        assert results(script, "--gpu", "--gpu-threshold", "200") == pytest.approx(results(script), rel=1e-8)
        assert len(counts) > 5 or gpu == "hardware"
        return counts

    if gpu == "stand_in":
        monkeypatch.setattr(Session, "synchronize", count)
    return run


def shrunk(name, changes):
    shutil.copy(BENCHMARKS / "_data.dml", ".")
    pattern = "|".join(map(re.escape, changes))
    return re.sub(pattern, lambda found: changes[found[0]], (BENCHMARKS / f"{name}.dml").read_text())


@pytest.mark.parametrize("min_sparse_cells", [1000, 1 << 20])
def test_a_gpt_step_uploads_its_tokens_and_downloads_its_two_results(steps, thresholds, min_sparse_cells):
    thresholds(min_sparse_cells=min_sparse_cells)
    script = shrunk("gpt_step", {"256": "16", "1024": "40", "layer in 1:4": "layer in 1:1", "$rounds, 4": "$rounds, 5"})
    for step in steps(script)[7::2]:  # the third step has the graph's trial
        assert step == Counts(waits=2, plans=0, uploads=[(8 * 16, 1)] * 2, downloads=[(1, 1)] * 2)


def test_a_token_with_a_growing_cache_waits_once_and_makes_no_plan(steps):
    changes = {"768": "24", "4000": "50", "129:160": "129:138", "in 1:6": "in 1:1", ", 12)": ", 2)"}
    script = shrunk("gpt_decode", changes | {"$rounds, 3": "$rounds, 1", "x = words": "now = time(); x = words"})
    for token in steps(script)[7:-1]:
        assert token == Counts(waits=1, plans=0, uploads=[], downloads=[(1, 1)])


@pytest.mark.parametrize("network", [Gpt2, Llama])
def test_a_sampled_token_of_a_pretrained_decoder_waits_once_and_makes_no_plan(steps, network):
    script = f"""
        source("nn/networks/language_model.dml") as lm
        source("nn/sampling.dml") as sampling
        [model, config] = lm::load("{network().save("net")}")
        ids = matrix("3 1 4", 1, 3); unseen = ids; cache = list()
        for (step in 1:16) {{
          now = time()
          [logits, cache] = lm::next_logits(model, config, unseen, cache=cache)
          unseen = sampling::draw(logits, 0.8, 5, 0.95, step)
          if (sum(matrix(99, 1, 1) == unseen) > 0) {{ break }}
          ids = cbind(ids, unseen)
          print("result " + as.scalar(ids[1, ncol(ids)]))
        }}"""
    for token in steps(script)[-5:]:
        assert (token.waits, token.plans, set(token.downloads)) == (1, 0, {(1, 1)})


def test_a_graph_convolution_keeps_its_sparse_matrix_on_the_device(steps, thresholds):
    thresholds(min_sparse_cells=20_000)
    for step in steps(shrunk("gcn_step", {"100000": "300"}))[5::2]:
        assert (step.waits, step.plans, step.downloads) == (2, 0, [(1, 1)] * 2)
        assert set(step.uploads) <= {(1, 1)}


def test_a_sparse_gradient_of_an_embedding_stays_on_the_device(steps, thresholds):
    thresholds(min_sparse_cells=20_000)
    script = shrunk("embedding_sgd", {"1000000": "4000", "8192": "200", "steps = 25": "steps = 3"})
    for step in steps(script)[5::2]:
        assert (step.waits, step.plans, step.uploads) == (1, 0, [])
        assert set(step.downloads) == {(1, 1)}
