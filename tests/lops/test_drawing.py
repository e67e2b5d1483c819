"""dslc explain --dot."""

import re
import shutil
import subprocess
from pathlib import Path

import pytest

SCRIPT = """\
X = rand(rows=300, cols=300)
S = bitwAnd(exp(X) + 1, 3)
print(sum(S * X) + sum(seq(1, 3)))
"""


def test_lops_are_coloured_by_device_and_joined_through_their_transfers(dslc):
    status, out, _ = dslc.script(SCRIPT, "--dot", "--gpu", command="explain")
    lops = re.findall(r'(\w+) \[label=<<table.*?bgcolor="(#\w+)"><b>(\wPU): ([a-z_]+)', out)
    names = {node: name for node, _, _, name in lops} | dict(re.findall(r'(\w+) \[label="(\w+)', out))
    assert status == 0
    assert {(names[tail], names[head]) for tail, head in re.findall(r"(\w+) -> (\w+)", out)} == {
        ("rand", "fused"),
        ("fused", "download"),
        ("download", "bit_and"),
        ("bit_and", "upload"),
        ("upload", "fused"),
        ("fused", "fused"),
        ("fused", "result"),
    }
    assert len({lop[1:3] for lop in lops}) == len({lop[1] for lop in lops}) == 2
    assert "at once: cpu  sum gives 1x1" in out


def test_a_long_fused_group_is_cut_in_the_middle(dslc):
    sums = " + ".join(f"sum(X * {factor} + 1)" for factor in range(2, 9))
    out = dslc.script(f"X = rand(rows=300, cols=300); print({sums})", "--dot", command="explain").out
    assert re.search(r"\.\.\. \d+ more ops", out)


def test_a_matrix_from_far_above_is_named_and_not_joined(dslc):
    text = f"X = rand(rows=300, cols=300); Y = X; {'Y = cumsum(Y); ' * 10}print(sum(Y * X))"
    assert re.search(r'label="%\d+\\n300x300".*dashed', dslc.script(text, "--dot", command="explain").out)


@pytest.mark.skipif(not shutil.which("dot"), reason="needs Graphviz")
@pytest.mark.parametrize(("text", "shown"), [(SCRIPT, "a&lt;b&gt;&amp;&quot;\\N.dml:2"), ("x = 1", "no matrix work")])
def test_graphviz_draws_it_whatever_the_file_is_called(dslc, text, shown):
    Path(name := 'a<b>&"\\N.dml').write_text(text)
    drawing = dslc.command("explain", "--dot", name).out
    drawn = subprocess.run(["dot", "-Tsvg"], input=drawing, capture_output=True, text=True, check=True)
    assert shown in drawn.stdout and not drawn.stderr
