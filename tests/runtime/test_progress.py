"""Progress bars, as they appear on a terminal."""

import re
from pathlib import Path

import pytest
from hypothesis import given
from hypothesis import strategies as st

from dslc.base.source import Place, Source, Span
from dslc.runtime.progress import Progress
from dslc.runtime.progress_bars import Reading, bar_lines
from tests.screens import Terminal

pytestmark = pytest.mark.usefixtures("dslc")

PAUSE = "pause = function(double seconds) { end = time() + seconds * 1e9; while (time() < end) {} }\n"
PRINTS = PAUSE + 'for (epoch in 1:4) {\n  pause(0.25)\n  print("epoch " + epoch)\n}\n'
EPOCHS = [f"epoch {number}" for number in range(1, 5)]


def turns_done(lines):
    found = re.search(r"% +([\d,]+)/", "\n".join(lines))
    return int(found[1].replace(",", "")) if found else 0


def test_the_bar_stays_below_what_is_printed_and_leaves_no_trace():
    script = PRINTS.replace("1:4", "1:1000").replace("pause(0.25)", "pause(ifelse(epoch < 5, 0.1, 1000))")
    with Terminal(script) as terminal:
        lines = terminal.wait_for(lambda lines: turns_done(lines) == 4 and "left" in lines[4])
        assert lines[:4] == EPOCHS
        assert re.fullmatch(r"main.dml:2 epoch +·+ +0% +4/1,000 \d:\d\d, [\d:]+ left", lines[4])
        terminal.process.sendintr()
        assert terminal.finish() == EPOCHS


def test_an_error_takes_the_place_of_the_bars():
    with Terminal(PRINTS + 'for (i in 1:2) { pause(0.3); stop("enough") }') as terminal:
        lines = terminal.finish()
    assert "main.dml:6 i" in terminal.received
    assert lines[:5] == [*EPOCHS, "main.dml:6:30: error: enough"]
    assert len(lines) == 7


def test_the_bar_moves_in_a_loop_that_is_compiled_whole():
    script = "x = 0.0\nfor (i in 1:1000000000000) x = x * 0.5 + i\nprint(x)"
    with Terminal(script, "--explain") as terminal:
        terminal.wait_for(lambda lines: any("compiled whole" in line for line in lines))
        first = turns_done(terminal.wait_for(turns_done))
        second = turns_done(terminal.wait_for(lambda lines: turns_done(lines) > first))
        terminal.wait_for(lambda lines: turns_done(lines) > second)


@pytest.mark.parametrize(
    "how",
    [{"redirection": "> out.txt"}, {"redirection": "2> out.txt"}, {"TERM": "dumb"}, {"options": ["--no-progress"]}],
    ids=str,
)
def test_there_is_no_bar_unless_a_terminal_can_show_it(how):
    settings = dict(how)
    with Terminal(PRINTS.replace("0.25", "0.08"), *settings.pop("options", []), **settings) as terminal:
        terminal.finish()
    written = Path("out.txt").read_text() if "redirection" in how else ""
    assert (terminal.received + written).splitlines() == EPOCHS


def test_piped_loops_are_compiled_without_any_hook(dslc, monkeypatch):
    monkeypatch.setattr(Progress, "__init__", None)
    assert dslc.prints("for (i in 1:2) print(i)") == ["1", "2"]


def test_the_estimate_follows_the_turns_that_have_ended():
    progress, turns = Progress(None), range(10, 0, -1)
    cursor = iter(turns)
    progress.enter(("i", Place(Source("lib/a.dml", "\nfor"), Span(1, 4))), turns, cursor)
    next(cursor)
    assert progress.readings(100.0) == []
    assert progress.readings(102.0) == [("a.dml:2 i", pytest.approx(2, abs=0.1), 0, 10, None)]
    next(cursor), next(cursor)
    assert progress.readings(106.0)[0][2:] == (2, 10, pytest.approx(24, abs=0.5))
    assert progress.readings(107.0)[0].seconds_left == pytest.approx(23, abs=0.5)
    assert progress.readings(200.0)[0].seconds_left == pytest.approx(21, abs=0.5)
    progress.leave(cursor)
    assert progress.readings(201.0) == []


@given(st.integers(1, 200), st.integers(2, 2**62), st.floats(0, 1), st.floats(0, 1e7))
def test_no_line_is_wider_than_the_terminal(width, total, share, seconds):
    readings = [Reading("a.dml:1 i", seconds, min(int(total * share), total), total, seconds), Reading("while", 1)]
    assert max(map(len, bar_lines(readings, width))) <= width


def test_nested_loops_line_up():
    readings = [Reading("a.dml:9 epoch", 4000, 1, 4, 12000), Reading("a.dml:12 step", 5, 50, 100, 5)]
    assert bar_lines(readings, 60) == [
        "a.dml:9 epoch ━━·········  25%   1/4   1:06:40, 3:20:00 left",
        "a.dml:12 step ━━━━━······  50%  50/100 0:05, 0:05 left",
    ]
