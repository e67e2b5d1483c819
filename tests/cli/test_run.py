from pathlib import Path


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
        (["a" * 300], "there is no file"),
    ]:
        outcome = dslc.command("run", *words)
        assert outcome.status == 2 and message in outcome.err


def test_a_function_name_too_long_for_a_file_is_merely_unknown(dslc):
    assert "unknown function" in dslc.refuses("a" * 300 + "(1)")
