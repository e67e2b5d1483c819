import os
import subprocess
import sys
from pathlib import Path

import pytest

from tests.pages import ROOT


def test_arguments_get_their_kinds(dslc):
    script = 'print($n + 1); print($x + 1); print(!$flag); print($word + 1); print($1 + ":" + $2)'
    words = ["n=1", "-nvargs", "x=1e1", "flag=TRUE", "word=a=b", "-args", "-7", "k=v"]
    assert dslc.prints(script, *words) == ["2", "11.0", "FALSE", "a=b1", "-7:k=v"]


def test_a_misspelt_argument_gets_a_warning(dslc):
    Path("lib.dml").write_text("f = function() { print($rate) }")
    outcome = dslc.script('source("lib.dml") as lib\nlib::f()\nprint(ifdef($epochs, 1))', "rate=2", "epoch=3")
    assert outcome == (0, "2\n1\n", "dslc: warning: the script never reads $epoch; did you mean epochs?\n")


def test_a_wrong_command_line_has_status_2(dslc):
    Path("train.dml").touch()
    for words, message in [
        (["trian.dml"], "did you mean train.dml?"),
        (["train.dml", "--gpus"], "--gpu"),
        (["train.dml", "10"], "values without names follow -args"),
        (["--eagre", "train.dml"], "--eager"),
        (["a" * 300], "there is no file"),
    ]:
        outcome = dslc.command("run", *words)
        assert outcome.status == 2 and message in outcome.err


def test_a_function_name_too_long_for_a_file_is_merely_unknown(dslc):
    assert "unknown function" in dslc.refuses("a" * 300 + "(1)")


@pytest.mark.parametrize(
    ("line", "message"),
    [
        ("test a.daph", "dslc test is for DML, but a.daph is DaphneDSL"),
        ("gradcheck a.daph X=1x1", "dslc gradcheck is for DML, but a.daph is DaphneDSL"),
        ("check --portable a.daph", "--portable is for DML, but a.daph is DaphneDSL"),
        ("run a.daph -args 1", "DaphneDSL takes arguments only as name=value"),
        ("run a.daph n=1 --args n=2", "the argument n is given twice"),
    ],
)
def test_what_daphnedsl_cannot_do(dslc, line, message):
    Path("a.daph").write_text("print([1, 2](1, 2));")
    outcome = dslc.command(*line.split())
    assert (outcome.status, outcome.out) == (2, "") and message in outcome.err


def test_a_test_or_a_layer_that_sources_daphnedsl_is_told_so(dslc):
    Path("a.daph").write_text("print([1, 2](1, 2));")
    for command in ("test", "gradcheck"):
        outcome = dslc.script('source("a.daph") as a', command=command)
        assert outcome.status == 1 and "DML cannot source a.daph" in outcome.out + outcome.err


@pytest.mark.parametrize(
    ("given", "status", "printed"),
    [('\ufeff"ü"\r\n'.encode(), 0, '"ü"\n'), (b'"\xff"\n', 1, "dslc: error: the input is not UTF-8 text\n")],
)
def test_piped_entries_are_utf_8_in_any_locale(given, status, printed):
    environment = os.environ | {"LC_ALL": "C"}
    done = subprocess.run([sys.executable, "-m", "dslc"], cwd=ROOT, env=environment, input=given, capture_output=True)
    assert (done.returncode, (done.stdout + done.stderr).decode()) == (status, printed)
