"""plot, hist and imshow: piped, on a terminal, in a file and in a notebook."""

import base64
import os
import re
import sys
from pathlib import Path

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from hypothesis.extra.numpy import arrays

from dslc.base import resources
from tests.running import Module
from tests.screens import Terminal


def drawn(lines):
    """For each row of a chart, the columns that hold something."""
    bodies = [re.split("[┤│]", line)[1] for line in lines if re.search("[┤│]", line)]
    return [[col for col, symbol in enumerate(body) if symbol != " "] for body in bodies]


def test_a_line_runs_between_its_marks(dslc):
    lines = dslc.prints('plot(seq(0, 10), 2 * seq(0, 10), title="Twice", xlabel="in", ylabel="out")')
    assert lines[:2] == ["Twice", "out"]
    assert [line.split()[0] for line in lines if "┤" in line] == ["20", "15", "10", "5", "0"]
    assert (lines[-2].split(), lines[-1].strip()) == (["0", "2", "4", "6", "8", "10"], "in")
    rows = drawn(lines)
    assert (rows[-1][0], rows[0][-1]) == (0, 75)
    assert {col for row in rows for col in row} == set(range(76))
    assert [row[0] for row in rows] == sorted((row[0] for row in rows), reverse=True)
    assert "\x1b" not in "".join(lines)


def test_a_point_stands_at_its_marks(dslc):
    lines = dslc.prints('plot(matrix("0 4 10", 1, 3), matrix("1 100 1000", 1, 3), type="points", log=TRUE)')
    row = next(line for line in lines if line.startswith(" 100 ┤"))
    assert len(row) - 1 == lines[-1].index("4") and lines[-2][len(row) - 1] == "┬"
    assert sum(map(len, drawn(lines))) == 3


def test_what_cannot_be_drawn_leaves_a_gap_and_is_counted(dslc):
    lines = dslc.prints('y = matrix("1 1 0 1 1", 5, 1); plot(y / y)')
    assert lines[-1] == "not shown: 1 NaN or infinite"
    assert not {col for row in drawn(lines) for col in row} & set(range(22, 52))


def test_series_get_markers_and_the_names_of_a_frame(dslc):
    lines = dslc.prints('plot(as.frame(cbind(seq(1, 5), seq(5, 1)), list("up", "down")))')
    assert lines[-1].split() == ["*", "up", "o", "down"]
    assert lines[0].startswith("5 ┤o") and lines[0].endswith("*")


def test_histograms_count_every_cell(dslc):
    def counts(call):
        return {line.split("│")[0].strip(): int(line.split()[-1]) for line in dslc.prints(call) if "│" in line}

    assert counts('hist(matrix("1 3 3 4", 2, 2))') == {"1": 1, "2": 0, "3": 2, "4": 1}
    assert counts("hist(seq(0, 10), bins=2)") == {"0 to  5": 5, "5 to 10": 6}
    assert list(counts("hist(seq(0, 10) / 10)").values()) == [1] * 9 + [2]


def test_a_histogram_has_its_label_above_it(dslc):
    assert dslc.prints('hist(seq(1, 2), xlabel="age")')[0] == "age"


def test_a_picture_is_shaded_when_piped(dslc):
    lines = dslc.prints('imshow(matrix("0 1 2 4", 2, 2))')
    assert lines == [" " * 12 + "░" * 12] * 6 + ["▒" * 12 + "█" * 12] * 6 + ["0 is blank, 4 is full"]


def test_a_large_picture_is_averaged(dslc):
    lines = dslc.prints("imshow(outer(seq(1, 800), t(seq(1, 800)), '>'), min=0, max=1)")
    assert (len(lines), lines[20][:40], len(lines[20])) == (41, "█" * 40, 42)


def test_a_terminal_gets_colours_and_its_own_width(dslc):
    script = 'imshow(matrix("1 0  0 1  0 0", 1, 6), 1, 2)\nplot(cbind(seq(1, 5), seq(5, 1)))'
    with Terminal(script, columns=50, COLORTERM="truecolor") as terminal:
        lines = terminal.finish()
    cells = terminal.screen.buffer
    assert [(cells[0][col].fg, cells[0][col].bg) for col in (0, 23)] == [("ff0000",) * 2, ("00ff00",) * 2]
    top = next(row for row, line in enumerate(lines) if line.startswith("5 ┤"))
    assert len(lines[top]) == 49
    assert (cells[top][3].fg, cells[top][48].fg) == ("brown", "cyan")


@given(arrays(float, st.tuples(st.integers(1, 6), st.integers(1, 3)), elements=st.floats()), st.booleans())
def test_any_numbers_can_be_drawn(capsys, cells, log):
    module = Module()
    module.call("plot", cells, log=log)
    module.call("plot", cells, cells[::-1].copy(), log=log)
    module.call("imshow", cells)
    assert max(map(len, capsys.readouterr().out.splitlines())) <= 80
    module.call("hist", cells)
    numbers = [int(line.split()[2 if "not shown" in line else -1]) for line in capsys.readouterr().out.splitlines()]
    assert sum(numbers) == cells.size


def test_files_hold_the_figures(dslc):
    pictures = pytest.importorskip("matplotlib.image")
    script = """
    plot(seq(1, 9) ^ 2, title="in $, or $ \\oops", log=TRUE, file="figures/plot.png")
    hist(rand(rows=99, cols=1, seed=1), file="figures/hist.svg")
    imshow(matrix("1 0 0", 1, 3), 1, 1, file="figures/red.png")"""
    assert dslc.prints(script) == []
    assert sorted(os.listdir("figures")) == ["hist.svg", "plot.png", "red.png"]
    red = pictures.imread("figures/red.png")
    assert list(red[len(red) // 2, red.shape[1] // 2]) == [1, 0, 0, 1]
    curve = pictures.imread("figures/plot.png")
    assert np.sum(curve[..., 2] - curve[..., 0] > 0.3) > 500
    assert "<svg" in Path("figures/hist.svg").read_text()


def test_a_file_has_its_legend_and_its_scale(dslc):
    matplotlib = pytest.importorskip("matplotlib")
    with matplotlib.rc_context({"svg.fonttype": "none"}):  # so that text stays text
        dslc.prints("""
            plot(cbind(seq(1, 3), seq(3, 1)), labels=list("rising", "falling"), file="two.svg")
            imshow(matrix(seq(1, 8), 2, 4), 2, 2, min=0, max=800, file="grey.svg")""")
    assert {"rising", "falling"} <= set(re.findall(r">(\w+)</text>", Path("two.svg").read_text()))
    assert ">800</text>" in Path("grey.svg").read_text()


def test_only_files_need_matplotlib(dslc, monkeypatch):
    monkeypatch.setitem(sys.modules, "matplotlib", None)
    assert "dslc[plot]" in dslc.refuses('plot(seq(1, 3), file="a.png")')
    assert any(drawn(dslc.prints("plot(seq(1, 3))")))


def test_a_notebook_gets_an_image(dslc):
    pytest.importorskip("matplotlib")
    manager, client = pytest.importorskip("jupyter_client.manager").start_new_kernel(
        env={**os.environ, "PYTHONPATH": str(resources.ROOT), "IPYTHONDIR": str(Path.cwd())}
    )
    Path("main.dml").write_text("hist(seq(1, 9))")
    messages = []
    try:
        code = "from dslc.cli.main import run_command; run_command(['run', 'main.dml']);"
        client.execute_interactive(code, output_hook=messages.append, timeout=120)
    finally:
        client.stop_channels()
        manager.shutdown_kernel(now=True)
    (shown,) = [each["content"] for each in messages if each["msg_type"] in ("display_data", "stream", "error")]
    assert base64.b64decode(shown["data"]["image/png"]).startswith(b"\x89PNG")


@pytest.mark.parametrize(
    ("call", "message"),
    [
        ("plot(seq(1, 3), seq(1, 4))", "x is 3x1 and y is 4x1"),
        ("plot(3)", "plot: x must be a matrix"),
        ("plot(matrix(0, 0, 1))", "nothing to draw"),
        ("plot(matrix(0, 2, 500))", "too many series"),
        ('plot(seq(1, 3), type="bar")', '"line" or "points"'),
        ('plot(matrix(0, 3, 2), labels="a")', "1 label for 2 series"),
        ('plot(seq(1, 3), file="a.jpeg")', "end the name with .png"),
        ("hist(seq(1, 3), bins=0)", "from 1 to 1000"),
        ("imshow(matrix(0, 1, 10), 3, 3)", "takes 9 columns in grey or 27 in colour, but x has 10"),
        ("imshow(matrix(0, 1, 9), height=3)", "go together"),
        ("imshow(seq(1, 3), min=5)", "min must be below max"),
    ],
)
def test_refusals(dslc, call, message):
    assert message in dslc.refuses(call)


def test_the_script_in_the_manual_runs(dslc):
    manual = (Path(__file__).parents[2] / "docs" / "plots.md").read_text(encoding="utf-8")
    lines = dslc.prints(re.search(r"```r\n(.*?)```", manual, re.S)[1])
    assert (lines[0], lines[-1]) == ("Waves", "-1 is blank, 1 is full")
