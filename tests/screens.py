"""Runs dslc on a pseudo-terminal, and keeps the screen that a user would see."""

import os
import sys
import time
from pathlib import Path

import pexpect
import pyte

import dslc

_PATIENCE = 60  # seconds
# The bars appear at once, so that no test has to keep the machine busy for them.
_MAIN = """
from dslc.base.thresholds import THRESHOLDS
from dslc.cli.main import main
THRESHOLDS.progress_delay_seconds = 0
main()
"""


class Terminal:
    def __init__(self, script, *options, redirection="", columns=80, **environment):
        Path("main.dml").write_text(script, encoding="utf-8")
        inherited = {name: value for name, value in os.environ.items() if "COLOR" not in name and name != "COLUMNS"}
        self.screen, self.received = pyte.Screen(columns, 50), ""
        self._deadline = time.monotonic() + _PATIENCE
        self._stream = pyte.Stream(self.screen)
        self.process = pexpect.spawn(
            "sh",
            ["-c", f'exec "$@" {redirection}', "sh", sys.executable, "-c", _MAIN, "run", "main.dml", *options],
            env={**inherited, "TERM": "xterm", "PYTHONPATH": str(Path(dslc.__file__).parent.parent), **environment},
            dimensions=(50, columns),
            encoding="utf-8",
        )

    def __enter__(self):
        return self

    def __exit__(self, *_):
        self.process.close(force=True)

    @property
    def lines(self):
        return "\n".join(line.rstrip() for line in self.screen.display).rstrip().splitlines()

    def _read(self):
        assert time.monotonic() < self._deadline, "\n".join(self.lines)
        text = self.process.read_nonblocking(65536, timeout=_PATIENCE)
        self.received += text
        self._stream.feed(text)

    def wait_for(self, test):
        """The lines on the screen, once they pass the test."""
        while not test(self.lines):
            self._read()
        return self.lines

    def finish(self):
        try:
            while True:
                self._read()
        except pexpect.EOF:
            return self.lines
