"""parfor and paramserv against a real scheduler and worker processes on loopback."""

import pytest

from dslc.base.config import Config
from dslc.runtime.session import Session
from tests.parfor.comparing import like_for
from tests.parfor.test_paramserv import CALL, FUNCTIONS, USUAL

pytest.importorskip("distributed")

SCRIPT = """
X = rand(rows=500, cols=40, seed=1); R = matrix(0, 24, 1); L = list(0, 0, 0)
for (k in 1:2) parfor (i in 1:24) { R[i] = R[i] + sum(X ^ i) + rand(); L[i %% 3 + 1] = i; print(i) }
print(toString(R, decimal=10)); print(toString(L))
"""
ON_CLUSTER = ["runs on 2 workers of the cluster"]


@pytest.fixture(scope="module")
def running_cluster():
    session = Session(Config(cluster="local", threads=2))
    yield session.cluster
    session.close()


@pytest.fixture
def cluster(running_cluster, spread, monkeypatch):
    monkeypatch.setattr(Session, "cluster", running_cluster)
    return running_cluster


def test_each_large_input_is_sent_once(dslc, cluster, monkeypatch):
    shapes, share = [], cluster.share
    monkeypatch.setattr(cluster, "share", lambda array: shapes.append(array.shape) or share(array))
    assert like_for(dslc, SCRIPT, "--cluster", "local", "--seed", 1) == ON_CLUSTER
    assert shapes.count((500, 40)) == 1


def test_an_error_is_that_of_for(dslc, cluster):
    script = 'f = function(int i) { if (i == 9) stop("nine") }\nparfor (i in 1:12) { print(i); f(i) }'
    assert like_for(dslc, script, "--cluster", "local", status=1)[:1] == ON_CLUSTER


def test_files_are_the_drivers(dslc, cluster):
    script = 'parfor (i in 1:6) write(seq(1, i), "part" + i)\nparfor (i in 1:6) print(sum(read("part" + i)))'
    assert "goes on in order, as a worker cannot call read" in like_for(dslc, script, "--cluster", "local")


def test_paramserv_gives_the_local_model(dslc, cluster):
    script = FUNCTIONS + CALL.format(USUAL)
    outcome = dslc.script(script, "--cluster", "local", "--explain")
    assert ON_CLUSTER[0] in outcome.err and "in order" not in outcome.err
    assert outcome.out.splitlines() == dslc.prints(script, "--threads", 1)


def test_a_worker_killed_in_the_middle_changes_nothing(dslc, cluster, monkeypatch):
    victims, gather = cluster.local.processes[:1], cluster.gather

    def kill_then_gather(futures):
        while victims:
            victims.pop().kill()
        return gather(futures)

    monkeypatch.setattr(cluster, "gather", kill_then_gather)
    said = like_for(dslc, SCRIPT, "--cluster", "local", "--seed", 1)
    assert not victims and all(each.startswith("runs on") for each in said)
