from pathlib import Path

import pytest

from dslc.cli._systemds import translate


@pytest.mark.parametrize(
    ("theirs", "ours"),
    [
        ("-gpu -f a.dml", "--gpu"),
        ("-f a.dml -gpu force -stats 20 -seed -3", "--force-gpu --stats --seed -3"),
        ("-exec singlenode -explain hops -f a.dml -nvargs n=1 -stats", "--explain -nvargs n=1 --stats"),
        ("a.dml -i -debug n=1", "-i n=1"),
        ("a.dml -explain none -args -1 -x -gpu --eager", "-args -1 -x --gpu --eager"),
    ],
)
def test_translation(theirs, ours):
    assert translate(theirs.split()).arguments == ["run", "a.dml", *ours.split()]


def test_a_file_runs_with_its_arguments(dslc):
    Path("a.dml").write_text('print($1 + 1)\nprint($2 + "!")')
    assert dslc.command("-args", "-4", "two words", "-f", "a.dml") == (0, "-3\ntwo words!\n", "")


def test_text_runs_and_its_errors_have_a_place(dslc):
    assert dslc.command("-s", "print($n * 2)", "-nvargs", "n=4") == (0, "8\n", "")
    assert dslc.command("-s", "") == (0, "", "")
    assert dslc.command("-s", "print(x)").err.startswith("<script>:1:7: error: undefined variable x")


@pytest.mark.parametrize("flag", ["-exec spark", "-config c.xml", "-lineage reuse_full", "-debug"])
def test_a_flag_without_meaning_gets_one_line(dslc, flag):
    outcome = dslc.command(*flag.split(), "-s", "print(1)")
    assert (outcome.status, outcome.out) == (0, "1\n")
    assert outcome.err.count("\n") == 1 and "is ignored" in outcome.err


@pytest.mark.parametrize(
    ("line", "message"),
    [
        ("-stats", "give one script"),
        ("-f a.dml -s x", "give one script"),
        ("-f", "-f needs a value"),
        ("-f a.dml -stat", "did you mean -stats?"),
        ("-f a.dml -exec fast", "-exec takes one of"),
        ("-w 8001", "no federated workers"),
        ("-s \udcff", "not UTF-8"),
        ("-f gone.dml", "there is no file gone.dml"),
        ("run a.dml -stats", "--stats"),
    ],
)
def test_wrong_command_lines(dslc, line, message):
    outcome = dslc.command(*line.split())
    assert outcome.status == 2 and message in outcome.err


@pytest.mark.parametrize("line", ["--eager -f a.dml n=1", "--eager a.dml n=1", "--seed 1 -s print($n) n=1"])
def test_a_flag_of_dslc_may_come_first(dslc, line):
    Path("a.dml").write_text("print($n)")
    assert dslc.command(*line.split()) == (0, "1\n", "")


def test_help(dslc):
    assert dslc.command("-help") == dslc.command("--help") and "Commands:" in dslc.command("-help").out
