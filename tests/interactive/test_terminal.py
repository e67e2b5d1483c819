"""The REPL in a real pseudo-terminal, read from the screen that a terminal would draw."""

import os
import re
import subprocess
import sys
import time
from pathlib import Path

import pytest

import dslc as package

pexpect, pyte = pytest.importorskip("pexpect"), pytest.importorskip("pyte")
pytestmark = pytest.mark.skipif(sys.platform == "win32", reason="needs a pseudo-terminal")

ROOT = Path(package.__file__).parents[1]
UP, CONTROL_C, CONTROL_D, ALT_ENTER = "\x1b[A", "\x03", "\x04", "\x1b\r"
BAR = re.compile(r"\S+:\d while +\d+:\d\d$")  # which a slow machine may draw below the output


class Terminal:
    def __init__(self, folder, *arguments):
        environment = os.environ | {"TERM": "xterm-256color", "PYTHONPATH": str(ROOT), "HOME": str(folder)}
        environment |= {"XDG_STATE_HOME": str(folder), "DSLC_CACHE": str(package_cache())}
        for name in ("NO_COLOR", "COLUMNS", "LINES"):
            environment.pop(name, None)
        self.child = pexpect.spawn(
            sys.executable, ["-m", "dslc", *arguments], cwd=folder, env=environment, dimensions=(60, 80)
        )
        self.screen = pyte.Screen(80, 60)
        self.screen.write_process_input = self.child.send  # answers questions about the cursor
        self._stream = pyte.ByteStream(self.screen)

    @property
    def lines(self):
        return "\n".join(line.rstrip() for line in self.screen.display).rstrip().splitlines()

    def wait_for(self, *ending):
        """Until the screen ends in these lines. `...` stands for any line."""
        deadline = time.monotonic() + 120
        while len(last := [line for line in self.lines if not BAR.match(line)][-len(ending) :]) < len(ending) or any(
            wanted not in (..., line) for wanted, line in zip(ending, last, strict=True)
        ):
            assert time.monotonic() < deadline and self.child.isalive(), "\n".join(self.lines)
            try:
                self._stream.feed(self.child.read_nonblocking(1 << 16, timeout=0.5))
            except (pexpect.TIMEOUT, pexpect.EOF):
                continue

    def type(self, keys, *ending):
        self.child.send(keys)
        self.wait_for(*ending)

    def leave(self):
        self.child.send(CONTROL_D)
        self.child.expect(pexpect.EOF, timeout=120)
        self.child.close()
        return self.child.exitstatus


def package_cache():
    from dslc.base.cache import folder

    return folder("grammar").parent


@pytest.fixture
def terminal(tmp_path):
    opened = []

    def start(*arguments, first="dml>"):
        opened.append(Terminal(tmp_path, *arguments))
        opened[-1].wait_for(first)
        return opened[-1]

    yield start
    for each in opened:
        each.child.close(force=True)


def test_a_sitting(terminal):
    term = terminal()
    term.type("weights = matrix(seq(1, 4), 2, 2) / 4\r", "dml> weights = matrix(seq(1, 4), 2, 2) / 4", "dml>")
    term.type("wei\t", "dml> weights")
    term.type("\r", "2x2 matrix, float64, dense, 32 B on the CPU", ..., " 1  0.25  0.5", " 2  0.75  1", "dml>")

    term.type("twice = function(int n) return (int r) {\r", "...>")
    term.type("r = 2 * n\r}\r", "...>   r = 2 * n", "...> }", "dml>")
    row = term.screen.buffer[len(term.lines) - 4]
    assert (row[5].fg, row[13].fg) == ("default", "magenta"), "a keyword has a colour, and a name has none"
    term.type("twice(\t", "dml> twice(n=")
    term.type("4)\r", "8", "dml>")
    term.type(f"a = 1{ALT_ENTER}a + 1\r", "dml> a = 1", "...> a + 1", "2", "dml>")
    term.type(":rest\t", "dml> :restore")
    term.type(CONTROL_C, "dml> :restore", "dml>")
    term.type(f"half a line{CONTROL_C}", "dml> half a line", "dml>")
    term.type("wieghts\r", "  hint: did you mean weights?", "dml>")

    term.type('print("go"); while (TRUE) { weights[1, 1] = a; a = a + 1 }\r', "go")
    term.type(CONTROL_C, "interrupted and undone; :keep keeps what it had done", "dml>")
    term.type("sum(weights) + a\r", "3.5", "dml>")
    term.type(":keep\r", "kept a, weights", "dml>")
    term.type("a > 2 & as.scalar(weights[1, 1]) == a - 1\r", "TRUE", "dml>")
    assert term.leave() == 0

    again = terminal("repl")
    again.type(UP, "dml> a > 2 & as.scalar(weights[1, 1]) == a - 1")


def test_debug_opens_a_prompt_in_the_failing_call(terminal, tmp_path):
    (tmp_path / "main.dml").write_text('f = function(int n) { m = n + 1; stop("no") }\nf(4)')
    term = terminal("run", "--debug", "main.dml")
    assert "in f, at main.dml:1" in term.lines
    term.type("m\r", "5", "dml>")
    assert term.leave() == 1


# It makes no step beyond the tenth until the file "gate" is there, so Ctrl-C cannot come too late.
TRAINING = """X = rand(rows=300, cols=200); W = rand(rows=200, cols=200) / 100; step = 0
while (step < 30) {
  if (step != 10 | fileExists("gate")) {
    H = tanh(X %*% W) * (rand(rows=300, cols=200) > 0.1)
    W = W - 0.001 * t(X) %*% ((H - X) * (1 - H ^ 2))
    step += 1
    if (step == 10) print("training")
  }
}
write(W, $out)
"""


def test_control_c_and_continue_end_with_the_weights_of_an_unbroken_run(terminal, tmp_path, dslc):
    (tmp_path / "main.dml").write_text(TRAINING)
    term = terminal("run", "-i", "main.dml", "out=stopped.npy", "--seed", "1", first="training")
    term.type(CONTROL_C, "    2 | while (step < 30) {", ":continue goes on, and Ctrl-D ends the run.", "dml>")
    term.type("step\r", "10", "dml>")
    term.type("sum(tanh(X %*% W) * rand(rows=300, cols=200)) > -1e9\r", "TRUE", "dml>")
    (tmp_path / "gate").touch()
    term.type(":continue\r", ":vars lists the variables, and Ctrl-D leaves.", "dml>")
    term.type("step\r", "30", "dml>")
    assert term.leave() == 0
    dslc.prints(TRAINING, "out=unbroken.npy", "--seed", "1")
    assert (tmp_path / "stopped.npy").read_bytes() == (tmp_path / "unbroken.npy").read_bytes()


def test_nothing_heavy_is_loaded_before_the_prompt():
    probe = "import sys, dslc.cli.main, dslc.cli.repl, dslc.cli._repl.terminal; print(*sys.modules)"
    loaded = subprocess.run([sys.executable, "-c", probe], cwd=ROOT, capture_output=True, text=True, check=True)
    assert {"numpy", "lark", "rich", "dslc.compile", "dslc.runtime"} & set(loaded.stdout.split()) == set()
