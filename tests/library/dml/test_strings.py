"""Strings, whole text files, arguments as typed, and printing without a line end."""

import gzip
import io
from pathlib import Path

import pytest

from dslc.base.config import Config
from dslc.base.errors import ScriptError
from dslc.frontend.dml.portability import systemds_names
from dslc.library.dml import all_builtins
from dslc.runtime.session import Session
from tests.library.dml.support import call
from tests.running import Module


@pytest.mark.parametrize(
    ("name", "arguments", "expected"),
    [
        ("nchar", ["né😀"], 3),
        ("nchar", [""], 0),
        ("substr", ["né😀s", 2, 3], "é😀"),
        ("substr", ["abc", 2], "bc"),
        ("substr", ["abc", -1, 9], "abc"),
        ("substr", ["abc", 1, -1], ""),
        ("substr", ["abc", 3, 2], ""),
        ("strsplit", ["a.b..007", "."], ["a", "b", "", "007"]),
        ("strsplit", [" a \t b\n"], ["a", "b"]),
        ("strsplit", ["né", ""], ["n", "é"]),
        ("strsplit", ["", ","], [""]),
        ("strjoin", [["a", 1, 2.5, True], ", "], "a, 1, 2.5, TRUE"),
        ("strjoin", [[]], ""),
        ("trimws", [" a b\n"], "a b"),
        ("trimws", [" a ", "left"], "a "),
        ("toupper", ["né"], "NÉ"),
        ("tolower", ["NÉ"], "né"),
        ("strfind", ["é.b.", "."], 2),
        ("strfind", ["é.b.", ".", 3], 4),
        ("strfind", ["abc", "x"], 0),
        ("strreplace", ["a.b.", ".", "\\1"], "a\\1b\\1"),
        ("startsWith", ["hf://a", "hf:"], True),
        ("endsWith", ["a.json", "a"], False),
    ],
)
def test_strings(name, arguments, expected):
    found = call(name, *arguments)
    assert (found, type(found)) == (expected, type(expected))


def test_refusals():
    with pytest.raises(ScriptError, match="text to replace is empty"):
        call("strreplace", "a", "", "b")
    with pytest.raises(ScriptError, match="each entry must be a string"):
        call("strjoin", ["a", ["b", "c"]])


def test_a_frame_is_joined_with_nothing_for_a_missing_cell(dslc):
    Path("a.csv").write_text("007,x\n,y\nb,z\n")
    reading = 'F = read("a.csv", data_type="frame")\n'
    assert dslc.prints(reading + 'print(strjoin(F[, 1], "|") + strjoin(F[1, ], "-"))') == ["007||b007-x"]
    assert "one column of a frame" in dslc.refuses(reading + "print(strjoin(F))")


def test_the_names_are_not_those_of_systemds_and_yield_to_a_script(dslc):
    families = ("strings", "tokenizers", "models")
    ours = {name for name, each in all_builtins().items() if each.function.__module__.endswith(families)}
    assert "nchar" in ours and not {"cat", *ours} & set(systemds_names()["builtins"])
    script = 'nchar = function(int n) return (int m) { m = n + 1 }\ncat = 2\nprint(nchar(cat))\nprint(toupper("a"))'
    assert dslc.prints(script) == ["3", "A"]
    assert "SystemDS has no builtin toupper" in dslc.script(script, "--portable", command="check").err


def test_a_whole_file_is_one_string(dslc):
    Path("a.csv").write_bytes("\ufeff 007,é\r\n\r\nb\n".encode())
    Path("b.txt.gz").write_bytes(gzip.compress(b"1.50"))
    Path("empty").touch()
    assert [call("readText", name) for name in ("a.csv", "b.txt.gz", "empty")] == [" 007,é\n\nb\n", "1.50", ""]
    Path("c.txt").write_bytes(b"a\n\xe9")
    assert "line 2 is not UTF-8" in dslc.refuses('print(readText("c.txt"))')
    assert "it is a folder" in dslc.refuses('print(readText("."))')


@pytest.mark.parametrize("typed", ["007", "1e3", "1.50", "TRUE", "NaN", "", " a = 'b', \"c\" \\n", "--gpu", "-i"])
def test_an_argument_arrives_as_it_was_typed(dslc, typed):
    script = 'cat(argumentText("prompt", "none") + "|")'
    assert dslc.script(script, f"prompt={typed}") == (0, f"{typed}|", "")
    assert dslc.command("-f", "main.dml", "-nvargs", f"prompt={typed}") == (0, f"{typed}|", "")


def test_an_argument_that_is_left_out_or_has_no_name(dslc):
    assert dslc.prints('print(argumentText("prompt", "none"))') == ["none"]
    assert "the argument prompt was not given" in dslc.refuses('print(argumentText("prompt"))')
    assert dslc.script('cat(argumentText("1"), $1)', "-args", "007") == (0, "007 7", "")


def test_cat_flushes_and_ends_no_line():
    written = io.BytesIO()
    module = Module(session=Session(Config(), io.TextIOWrapper(written, "utf-8")))
    module.call("cat", "50% é", 1)
    assert written.getvalue().decode() == "50% é 1"
