import io

import pytest


@pytest.fixture
def typed(dslc, monkeypatch):
    """Pipes text into the REPL, or into another command that opens it."""

    def run(text, *arguments):
        monkeypatch.setattr("sys.stdin", io.StringIO(text))
        monkeypatch.setenv("COLUMNS", "80")
        return dslc.command(*arguments)

    return run


@pytest.fixture
def shows(typed):
    """The lines that some entries print. All must succeed."""

    def run(text, *arguments):
        outcome = typed(text, *arguments)
        assert outcome.status == 0, outcome.err
        return outcome.out.splitlines()

    return run
