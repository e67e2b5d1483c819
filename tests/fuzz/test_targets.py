"""Runs each fuzz target on its seeds and on every input that once broke it. This needs no atheris."""

import random
from contextlib import suppress
from pathlib import Path

import pytest

from dslc.base.errors import ScriptError
from tests.fuzz.mutation import TokenMutator, with_extreme_number
from tests.fuzz.targets import TARGETS

FINDINGS = sorted((Path(__file__).parent / "findings").glob("*/*"))
MAX_SEEDS = 25  # most of the scripts are conformance cases, which have their own test

pytestmark = [pytest.mark.usefixtures("dslc"), pytest.mark.filterwarnings("ignore::RuntimeWarning")]


@pytest.mark.parametrize("name", TARGETS)
def test_seeds_are_accepted_and_their_mutants_at_worst_refused(name):
    target, dice = TARGETS[name], random.Random(1)
    seeds = target.seeds()
    assert len(seeds) >= 2
    mutator = TokenMutator(seeds)
    for seed in dice.sample(seeds, min(len(seeds), MAX_SEEDS)):
        target.run(seed)
        with suppress(ScriptError):
            target.run(mutator.mutated(seed, dice) if target.is_text else with_extreme_number(seed, dice))


@pytest.mark.parametrize("finding", FINDINGS, ids=lambda path: f"{path.parent.name}/{path.name}")
def test_a_finding_gives_a_result_or_our_own_error(finding, monkeypatch):
    monkeypatch.setattr("dslc.base.memory.free_bytes", lambda: 1 << 30)  # as little as under the fuzzer
    with suppress(ScriptError):
        TARGETS[finding.parent.name].run(finding.read_bytes())


def test_a_mask_that_does_not_fit_is_refused_before_it_is_made(dslc, monkeypatch):
    monkeypatch.setattr("dslc.base.memory.free_bytes", lambda: 1 << 30)
    script = """spec = "{ids: true, hash: [1], K: 1000000000, dummycode: [1]}"
    [X, meta] = transformencode(target=as.frame(seq(1, 2)), spec=spec)
    print(ncol(getCategoricalMask(meta, spec)))"""
    assert "not enough memory for a mask of 1000000000 columns" in dslc.refuses(script)
