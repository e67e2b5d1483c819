"""CSV as people save it: the right values, or an error with the line and the fix."""

import math
import random
from pathlib import Path

import pytest

from dslc.base.errors import ScriptError
from dslc.io.store import describe, load
from tests.io.contents import plain, refusal

pytestmark = pytest.mark.usefixtures("dslc")

FRAME = {"data_type": "frame", "header": True}


def saved(content):
    Path("data.csv").write_bytes(content if isinstance(content, bytes) else content.encode())
    return "data.csv"


@pytest.mark.parametrize(
    ("content", "options", "rows"),
    [
        ("1,2\r3,4\r", {}, [[1, 2], [3, 4]]),
        ("\n1,2\n\n  \n3,4\n", {}, [[1, 2], [3, 4]]),
        ('+1.,"  .5"\nTRUE,false\n', {}, [[1, 0.5], [1, 0]]),
        ("1,#N/A\n-Inf,1E2\n", {}, [[1, "NaN"], [-math.inf, 100]]),
        ("1,\n,4\n", {"naStrings": [""]}, [[1, "NaN"], ["NaN", 4]]),
        ("1,2\n,\n", {"fill": True}, [[1, 2], [0, 0]]),
        ("1,2\n,\n", {"rows": 2, "cols": -1}, [[1, 2], [0, 0]]),
        ("a,b\n1,\n3,\n", {"header": True}, [[1, 0], [3, 0]]),
        ("\n1\n\n3\n\n\n", {"rows": 5, "cols": 1}, [[0], [1], [0], [3], [0]]),
        ("0,1\n0,1\n", {"header": True}, [[0, 1]]),
    ],
)
def test_matrix_values(content, options, rows):
    assert plain(load(saved(content), options)) == rows


@pytest.mark.parametrize(
    ("content", "options", "words"),
    [
        ("", {}, ["empty"]),
        ("1;2\n3;4\n", {}, ['sep=";"']),
        ("1\t2\n", {}, [r'sep="\t"']),
        ("1 2\n", {}, ['sep=" "']),
        ("1  2\n3  4\n", {"sep": " "}, ["field 2 of 3 is empty"]),
        ("1;2,5\n", {"sep": ";"}, ['line 1, field 2: "2,5"', "decimal point"]),
        ('1,"1,234.5"\n', {}, ["thousands"]),
        ("1,1_000\n", {}, ['"1_000"']),
        ("a,b\n1,2\n", {}, ['"a"', "header=TRUE"]),
        ("a,b\n1,2\n3,?\n", {"header": True}, ["line 3, field 2 (b)", 'naStrings=["?"]']),
        ("1,2\n3,4,5\n", {}, ["line 2 has 3 fields, but line 1 has 2"]),
        ("1,2,\n3,4,\n", {}, ["field 3 of 3 is empty", "fill=TRUE"]),
        ("1,2\n,\n", {}, ["line 2 has only empty fields"]),
        ("1\n\n3\n", {}, ["line 2 is blank", "rows="]),
        ("1,2\n3,\n", {"fill": False}, ["line 2, field 2", "fill is FALSE"]),
        ("1,2\n", {"cols": 3}, ["the call states 3 columns, but the data has 2"]),
        ("1,2\n".encode("utf-16"), {}, ["UTF-8"]),
        ("a,b\nx,y\nKöln,z\n".encode("cp1252"), FRAME, ["line 3", "0xF6"]),
        (b"\xef\xbb\xbf1\n2\n\xe9\n", {}, ["line 3", "0xE9"]),
        (b"1\r2\r\xe9\r", {}, ["line 3", "0xE9"]),
        ("1,\u22123\n", {}, ["written plainly"]),
        ("1,2\n$5,12%\n", {}, ["line 2, field 1", "written plainly"]),
        ("Sales\na,b\n", {}, ['line 1, "Sales", is a title']),
        ("Sales,\n,\na,b\n", {"header": True}, ['line 1, "Sales", is a title']),
        ("sep=,\n1,2,3\n", {}, ['delete line 1, "sep=,"']),
        ("a,b\nkg,m\n1,2\n", {"header": True}, ["line 2", "the only line of text"]),
        ('"a" ,b\n', FRAME, ["a blank follows a closing quote"]),
        ("a;b\nx;y\n", FRAME, ['sep=";"']),
        ('a,b\nx,"y\nz,w\n', FRAME, ["line 2", "never closed"]),
        ('a,b\n"x\ny",1\nz\n', FRAME, ["line 4 has 1 field"]),
        ("Report,,\na,b,c\n", FRAME, ["line 1", "title"]),
        ("Size,,Mass,\nw,h,net,gross\n", FRAME, ["line 1", "name every column"]),
        ("a,b\nx,y\na,b\n", FRAME, ["line 3 repeats the header"]),
        ("a,b,c\nx,y,1\nTotal,,1\n", FRAME, ["line 3", "totals"]),
        ("a,b\nx,1\ny,1.5\n", FRAME | {"schema": "STRING,INT64"}, ['line 3, field 2 (b): "1.5"', "INT64", "FP64"]),
        ("a,b\nx,1\n", FRAME | {"schema": "STRING"}, ["1 type", "2 columns"]),
    ],
)
def test_refusals(content, options, words):
    message = refusal(saved(content), **options)
    assert [word for word in words if word not in message] == []


def test_frame_values():
    content = ',name, age\n#Meta·ND,0,0,0\n1, "Li, ""W""\nJr",NA\n2,NA,7\n3,?,\n'
    assert plain(load(saved(content), FRAME | {"schema": "int,string,int", "naStrings": ["?"]})) == {
        "columns": [[1, 2, 3], ['Li, "W"\nJr', "NA", None], [None, 7, None]],
        "names": ("C1", "name", "age"),
        "schema": ("INT64", "STRING", "INT64"),
    }


def test_parts_may_each_have_the_header():
    Path("shards.csv").mkdir()
    Path("shards.csv/part-00000").write_text("a,b\n1,2")
    Path("shards.csv/part-00001").write_text("a,b\n3,4\n")
    assert plain(load("shards.csv", {"header": True})) == [[1, 2], [3, 4]]
    Path("shards.csv/part-00002").write_text("5,6\n7\n")
    assert "line 2 of part-00002" in refusal("shards.csv", header=True)


def test_the_size_of_a_file_without_metadata():
    assert describe(saved('a,b\n"x\ny",1\nz,2\n\n'), FRAME)[:3] == ("frame", 2, 2)
    assert describe(saved("1,2,3\n"), {"rows": 70})[:3] == ("matrix", 70, 3)


def outcome(thresholds, options, chunk_bytes, worth_arrow):
    thresholds(first_text_chunk_bytes=chunk_bytes, text_chunk_bytes=chunk_bytes, arrow_parsing_bytes=worth_arrow)
    try:
        return plain(load("data.csv", options))
    except ScriptError:
        return "refused"


NUMBERS = ["", "1", "0.1", "1e-320", "NA", "-9", " 2", '"3"', "-Infinity"]
WORDS = ["x", "é ", '"a,b"', '"a\nb"', '"a""b"', '""', "Total"]
ODDITIES = [" ", "1,2", "\n", "\r", " -9", "0x1", "1_0", "TRUE", "\ufeff1", '"', '5"', ' "a"', '"a"b', "#Meta·ND"]
OPTIONS = [{}, {"default": 7}, {"fill": False}, {"naStrings": ["-9"]}, {"header": True}]


@pytest.mark.parametrize("column_type", [None, "STRING", "FP64"])
def test_arrow_gives_what_the_careful_reader_gives(thresholds, column_type):
    pick = random.Random(1)
    for _ in range(150):
        width = pick.randint(1, 3)
        rows = [pick.choices(NUMBERS + WORDS * (column_type == "STRING"), k=width) for _ in range(pick.randint(1, 6))]
        if pick.random() < 0.5:
            pick.choice(rows)[pick.randrange(width)] = pick.choice(WORDS + ODDITIES)
        content = pick.choice(["\n", "\r\n"]).join(map(",".join, rows))
        options = pick.choice(OPTIONS)
        if column_type:
            options = options | {"data_type": "frame", "schema": f"{column_type}," * width}
        saved(content)
        careful = outcome(thresholds, options, 1000, math.inf)
        assert outcome(thresholds, options, pick.choice([1, 9]), 0) == careful, (content, options)


def test_a_fault_deep_in_a_large_file_has_its_line():
    assert "line 200001, field 2" in refusal(saved("1.25,2.5\n" * 200_000 + "1,oops\n"))
