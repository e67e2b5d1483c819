"""Worker processes: what they are sent, and what happens when they or their driver are ended."""

import os
import signal
import subprocess
import sys
from pathlib import Path

import numpy as np
import psutil
import pytest

import dslc as api
from dslc.parfor import processes
from tests.parfor.comparing import like_for

SCRIPT = (
    "X = rand(rows=500, cols=40, seed=1); R = matrix(0, 24, 1); parfor (i in 1:24) R[i] = sum(X ^ i); print(sum(R))"
)
# The second turn prints, and the later ones never end.
ENDLESS = """
parfor (i in 1:40) { X = matrix(i, 2, 2); while (i > 2 & sum(X) != 0) X = X + rand(); if (i == 2) print("busy") }
"""
DRIVER = f"""
import sys
from dslc.base.thresholds import THRESHOLDS
from dslc.parfor import meter
THRESHOLDS.parfor_warm_up_seconds = THRESHOLDS.parfor_sample_seconds = 0
meter.Meter.cost = lambda *given: meter.Cost(1, 1)
import dslc
dslc.run({ENDLESS!r}, threads=2)
"""


def kill_at_replies(monkeypatch, numbers):
    receive, count = processes._Worker.receive, iter(range(1, 10**6))

    def kill_then_receive(worker):
        if next(count) in numbers:
            worker.kill()
            worker._process.stdout.read()
        return receive(worker)

    monkeypatch.setattr(processes._Worker, "receive", kill_then_receive)


def test_a_killed_worker_changes_nothing(dslc, spread, monkeypatch):
    kill_at_replies(monkeypatch, {4})
    script = SCRIPT.replace("R[i] = sum(X ^ i)", "{ print(i); R += rand(rows=24, cols=1) }")
    assert like_for(dslc, script, "--seed", 1) == ["runs on 2 workers on this machine"]


def test_the_driver_does_the_work_if_no_worker_can_start(dslc, spread, monkeypatch):
    processes.RESERVE.end_all()
    monkeypatch.setattr(sys, "executable", str(Path("no such python").absolute()))
    assert "goes on in order, as its workers keep dying" in like_for(dslc, SCRIPT)


def test_a_large_input_is_sent_to_each_worker_once(dslc, spread, monkeypatch):
    sent, dump = [], processes.pickle.dump

    def note_then_dump(request, pipe, protocol):
        sent.extend(id(pipe) for array in request[1].values() if array.shape == (500, 40))
        dump(request, pipe, protocol)

    monkeypatch.setattr(processes.pickle, "dump", note_then_dump)
    like_for(dslc, SCRIPT.replace("parfor", "for (k in 1:3) parfor"))
    assert 0 < len(sent) == len(set(sent))


def test_an_input_that_changes_between_loops_is_sent_again(dslc, spread):
    like_for(dslc, SCRIPT.replace("parfor", "for (k in 1:3) { X[1, 1] = k; parfor") + "}")


def test_typed_code_runs_on_workers_from_python(spread, monkeypatch):
    sends, send = [], processes._Worker.send
    monkeypatch.setattr(processes._Worker, "send", lambda *given: sends.append(send(*given)))
    session, X = api.Session(threads=2), np.arange(36.0).reshape(12, 3)
    session.run("twice = function(matrix[double] A) return (matrix[double] B) { B = 2 * A }")
    session.run('R = X; parfor (i in 1:12) R[i, ] = twice(X[i, ]) + eval("twice", R[i, ])', {"X": X})
    assert len(sends) == 2 and (session["R"] == 4 * X).all() and (session["X"] == X).all()


@pytest.mark.skipif(os.name != "posix", reason="sends signals")
@pytest.mark.parametrize("ending", ["SIGINT", "SIGKILL"])
def test_no_worker_outlives_its_driver(ending):
    command = [sys.executable, "-u", "-c", DRIVER]
    root = Path(api.__file__).parents[1]
    with subprocess.Popen(command, cwd=root, stdout=subprocess.PIPE, stderr=subprocess.DEVNULL) as driver:
        try:
            assert driver.stdout.readline() == b"busy\n"
            workers = psutil.Process(driver.pid).children()
            driver.send_signal(getattr(signal, ending))
            driver.wait(60)
        finally:
            driver.kill()
    assert len(workers) == 2
    for _ in range(600):
        _, workers = psutil.wait_procs([each for each in workers if is_working(each)], 0.1)
    assert not workers


def is_working(process):
    try:
        return process.status() != psutil.STATUS_ZOMBIE
    except psutil.NoSuchProcess:
        return False
