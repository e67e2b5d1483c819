"""Runs the scripts of the manual, and makes sure that some test runs every example in it."""

import re
from pathlib import Path

import pytest

from tests.pages import GENERATED, PAGES, ROOT, assert_shows, blocks

# What the fragments take for granted.
_GIVEN = """
n = 4; D = matrix(1, n, n); W = rand(rows=n, cols=2); H = t(W); X = D
F = frame([1, "a few words"], rows=1, cols=2)
"""
_FOLLOWED_WHOLE = ("tutorial.md", "CONTRIBUTING.md")  # by interactive/test_tutorial.py and test_contributing.py

# Pages and languages whose every block another test runs.
_ALL_RUN_BY = {
    ("daphnedsl.md", "c"): "frontend/daphne/test_tools.py",
    ("python.md", "python"): "api/test_python.py",
    ("systemds.md", "python"): "systemds/test_context.py",
    ("repl.md", "text"): "interactive/test_tutorial.py",
}
# Single blocks, by how they start.
_RUN_BY = {
    "trips = ": "frames/test_daphne_scripts.py",
    "%%dml -i X y": "api/test_notebook.py",
    "vim.filetype": "docs/test_commands.py",
    "plan: 3 lops": "docs/test_manual.py",
    "[language-server.dslc]": "docs/test_commands.py",
}
_NOT_EXAMPLES = {
    "a diagram": ["script --Lark-->"],
    "a synopsis": ["SELECT [DISTINCT]", "Y, Hout, Wout = conv2d(", '{"numRows": 2'],
    "output that takes a long run": ["train.dml:12 epoch", "grow.dml:", "partitioned: pass over"],
}
# Messages that a page shows without their script: how each starts, then the file that gives it and its text.
_MESSAGES = {
    "net.dml:": (
        "net.dml",
        "forward = function(matrix[double] X, matrix[double] W) return (matrix[double] out) {\n  out = X %*% W\n}\n"
        "Y = forward(matrix(1, 512, 784), matrix(1, 64, 784))",
    ),
    "cannot read survey.csv": ("main.dml", 'print(sum(read("survey.csv", format="csv", header=TRUE)))'),
    "main.dml:3:5: error: not enough memory for exp": (
        "main.dml",
        "n = 1000000\nX = rand(rows=n, cols=n, sparsity=1e-9)\nY = exp(X)\nprint(sum(Y))",
    ),
    "big.dml:": ("big.dml", "X = rand(rows=10000, cols=10000)\nprint(max(X %*% X))"),
    "dX is right": (
        "main.dml",
        """forward = function(matrix[double] X, matrix[double] W) return (matrix[double] out) { out = X * W }
        backward = function(matrix[double] dout, matrix[double] X, matrix[double] W)
            return (matrix[double] dX, matrix[double] dW) { dX = dout * W; dW = -dout * X }
        gradcheck("main.dml", X="4x3", W="4x3")""",
    ),
}
_FIGURE = re.compile(r"[\d.]+ [kMGT]B(?= is free)|-?\d\.\d\d+|\[\d, \d\]")  # of this machine, or of random cells

BLOCKS = [block for page in PAGES if page not in GENERATED for block in blocks(page)]


def is_script(block):
    return block.language == "r" and block.page not in _FOLLOWED_WHOLE


def test_no_example_is_left_out():
    """A new block must be a script or shell commands, which are found and run, or else be listed above."""
    listed = (*_RUN_BY, *_MESSAGES, *(start for starts in _NOT_EXAMPLES.values() for start in starts))
    others = [
        block
        for block in BLOCKS
        if not (is_script(block) or block.is_shell)
        and block.page not in _FOLLOWED_WHOLE
        and (block.page, block.language) not in _ALL_RUN_BY
    ]
    assert [(block.page, block.text) for block in others if not block.text.startswith(listed)] == []
    assert [start for start in listed if sum(block.text.startswith(start) for block in others) != 1] == []


def test_the_tests_that_are_named_read_their_pages():
    pages = [(page, test) for (page, _), test in _ALL_RUN_BY.items()]
    pages += [(block.page, test) for block in BLOCKS for start, test in _RUN_BY.items() if block.text.startswith(start)]
    assert [(page, test) for page, test in pages if page not in (ROOT / "tests" / test).read_text("utf-8")] == []


@pytest.mark.parametrize("script", list(filter(is_script, BLOCKS)), ids=lambda block: block.page)
def test_a_script_runs_and_prints_what_follows_it(dslc, script):
    Path("train.csv").write_text("a,b\n1,2\n")
    Path("people.csv").write_text("name,age,height\nAda,36,1.65\n")
    assert "\n".join(dslc.prints(_GIVEN + script.text)).startswith(script.output.rstrip("\n"))
    if "test_" in script.text:
        assert dslc.command("test", "main.dml").status == 0


@pytest.mark.parametrize("start", _MESSAGES)
def test_a_message_is_what_a_run_gives(dslc, monkeypatch, start):
    (shown,) = [block.text for block in BLOCKS if block.text.startswith(start)]
    file, script = _MESSAGES[start]
    Path(file).write_text(script)
    Path("survey.csv").write_text("age,mass\n1,2\n3,?\n")
    monkeypatch.setattr("dslc.base.memory.free_bytes", lambda: 327 * 10**6)
    outcome = dslc.command("run", file)
    assert outcome.status == 1
    assert_shows(outcome.out + outcome.err, [f"...{line}..." for line in _FIGURE.sub("...", shown).splitlines()])


def test_the_plan_that_the_architecture_traces_is_that_of_its_script(dslc):
    _, script, plan = blocks("architecture.md")
    Path("main.dml").write_text(script.text)
    assert dslc.command("explain", "main.dml").out.split() == plan.text.split()


def links_in(page):
    """The file and the anchor of each."""
    found = re.findall(r"\]\((?!http)([\w./-]+\.\w+|LICENSE|(?=#))(?:#([^)]*))?\)", page.read_text(encoding="utf-8"))
    return [((page.parent / file).resolve() if file else page, anchor) for file, anchor in found]


def anchors_in(page):
    headings = re.findall(r"(?m)^#+ (.*)", re.sub(r"(?s)```.*?```", "", page.read_text(encoding="utf-8")))
    return {re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-") for heading in headings}


def test_every_link_leads_to_a_file_and_a_heading():
    links = [(name, file, anchor) for name, page in PAGES.items() for file, anchor in links_in(page)]
    assert [(name, file) for name, file, _ in links if not file.exists()] == []
    assert [(name, anchor) for name, file, anchor in links if anchor and anchor not in anchors_in(file)] == []


def test_the_index_names_every_page():
    listed = {file.name for file, anchor in links_in(PAGES["index.md"]) if not anchor}
    assert PAGES.keys() - listed == {"README.md", "index.md"}
