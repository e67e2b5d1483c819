"""dslc check --portable."""

import re
import zipfile
from importlib.util import find_spec
from pathlib import Path

import pytest

from dslc.base.source import Source
from dslc.frontend.dml.loader import lower
from dslc.frontend.dml.portability import systemds_names

START = """source("nn/networks/resnet.dml") as resnet
f = function(int a, int b = 2) return (int c) { c = a + b }
X = rand(rows=3, cols=3); F = as.frame(X); n = nrow(X)
"""
REFUSED = {
    "for (i in 1:3) break": "has no break",
    "while (n > 9) { continue }": "has no continue",
    "b = n > 1 && n < 5": "has no &&",
    "b = n > 1 || n < 5": "has no ||",
    "m = ifdef($m, 1) + 1": "ifdef only as a whole statement",
    "m = (ifdef($m, 1))": "ifdef only as a whole statement",
    "m = ifdef($m, ifdef($k, 1))": "ifdef only as a whole statement",
    'G = F[, "C1"]': "column by its name",
    'name = "C2"; F[1, name] = 1': "column by its name",
    "L = list(a=1); b = L$a": "no $name or [[...]]",
    "L = list(a=1); L[[1]] = 2": "no $name or [[...]]",
    "Y = t(X)[1, ]": "indexes only variables",
    "Y = colMeans(X) - X": "only the right operand",
    "Y = X[seq(1, 2), ]": "no vector indices",
    "Y = eval(f, 1, 2)": "only in quotes",
    "L = names(F)": "no builtin names",
    "plot(X)": "no builtin plot",
    "g = function(matrix[double] X) { hist(X) }": "no builtin hist",
    'source("nn/layers/gru.dml") as gru': "has no nn/layers/gru.dml",
    'if (n > 9) [a, b] = resnet::init_independent(10, "basic", list(2, 2, 2, 2), 1)': "no function init_independent",
    'source("nn/layers/multi_attention.dml") as m; Y = m::forward(X, X, X, 1, 3, 1, 0, X)': "takes no padding_mask",
    'write(X, "x", format="npy")': "cannot write the format npy",
    'Y = read("x.safetensors")': "cannot read the format safetensors",
    'Y = read($file, format="csv", channels=1)': "has no option channels",
    'if (n > 9) Y = eval("resnet::init", 1)': "takes no prefix",
    "parfor (i in 1:3) assert(i > 0)": "assert in a parfor",
}
ACCEPTED = """
m = ifdef($m, 1); k <- ifdef($k, 2 * n)
break = f(1, 2) + f(a=1); continue = -break
plot = function(matrix[double] X) { print(toString(X, rows=2)) }
plot(X)
L = list(name=1); one = L["name"]; G = F[, 1]
Y = lmDS(X=X, y=X[, 1]) + rand(rows=3, cols=1, seed=1)
for (i in seq(1, 3)) parfor (j in 1:3, check=0) assert(i > 0 & j > 0)
write(X, "x.npy", format="csv", header=TRUE); write(X, $out, format=$format)
"""


def errors(dslc, script, *options):
    outcome = dslc.script(script, "--portable", *options, command="check")
    found = re.findall(r"^(\S+):\d+: error: (.*)", outcome.err, re.M)
    assert outcome.status == bool(found), outcome.err
    return found


@pytest.mark.parametrize("line", REFUSED)
def test_what_systemds_would_refuse(dslc, line):
    ((place, message),) = errors(dslc, START + line)
    assert place == "main.dml:4" and REFUSED[line] in message
    assert dslc.command("check", "main.dml").status == 0


@pytest.mark.parametrize(
    ("call", "warning"), [("f(1, b=2)", "mix named"), ("f(1)", "defaults"), ("scale(X)", "defaults")]
)
def test_calls_that_seldom_get_through_are_warned_of(dslc, call, warning):
    outcome = dslc.script(f"{START}m = {call}", "--portable", command="check")
    assert outcome.status == 0 and re.match(f"main.dml:4:5: warning: .*{warning}", outcome.err)


def test_plain_dml_passes(dslc):
    assert "0 errors, 0 warnings" in dslc.script(START + ACCEPTED, "--portable", command="check").err


def test_a_builtin_that_is_new_to_dslc_needs_no_entry(dslc):
    Path("lib").mkdir()
    Path("lib/novel.dml").write_text("novel = function() { print(1) }")
    assert errors(dslc, "novel()", "--library", "lib") == [("main.dml:1", "SystemDS has no builtin novel")]


def test_sourced_files_are_searched_too(dslc):
    Path("lib").mkdir()
    Path("lib/a.dml").write_text('source("b.dml") as b\nsource("main.dml") as main')
    Path("lib/b.dml").write_text("\nunused = function() { while (TRUE) break\nimshow(seq(1, 2)) }")
    found = errors(dslc, 'source("lib/a.dml") as a')
    assert [place for place, _ in found] == ["lib/a.dml:1", "lib/b.dml:2", "lib/b.dml:3"]
    assert "would not find b.dml" in found[0][1]


def test_the_list_of_names_is_that_of_systemds():
    package = find_spec("systemds")
    if package is None:
        pytest.skip("needs SystemDS's own package: pip install --no-deps systemds")
    names = systemds_names()
    with zipfile.ZipFile(Path(package.origin).parent / "SystemDS.jar") as jar:
        classes = [name for name in jar.namelist() if re.match("org/apache/sysds/(common|parser)/.*class", name)]
        words = b"".join(map(jar.read, classes))
        assert [name for name in names["builtins"] if name.encode() not in words] == []
        for module, functions in names["modules"].items():
            assert list(lower(Source(module, jar.read(f"scripts/{module}.dml").decode())).functions) == functions
