"""What a row of the tables says."""

import re
from collections.abc import Callable
from pathlib import Path
from typing import Any, NamedTuple

BUNDLED = Path(__file__).resolve().parents[2] / "builtins"
QUADRATIC, CUBIC = 2, 3

_STATEMENT = re.compile(r"\[|for |(write|print|assertClose)\(")


class Case(NamedTuple):
    name: str  # a builtin's, and after a slash what sets this case apart from its others
    size: int  # `n` in the smaller run
    script: str  # DML over `n`, inputs.py and functions.dml. Only what follows the last "; " is timed
    twin: Callable[..., Any] | None = None  # its parameters name `n`, inputs, or variables of the set-up
    power: float = 1  # of `n`, with which the job grows

    @property
    def builtin(self) -> str:
        return self.name.partition("/")[0]

    @property
    def set_up(self) -> str:
        return self.script.rpartition("; ")[0]

    @property
    def timed(self) -> str:
        """The call, with every result assigned, since dslc computes only what a variable holds."""
        call = self.script.rpartition("; ")[2]
        if _STATEMENT.match(call):
            return call
        results = [f"result{number}" for number in range(_count_results(call.partition("(")[0]))]
        return f"[{', '.join(results)}] = {call}" if len(results) > 1 else " = ".join([*results, call])


def _count_results(function: str) -> int:
    """A native builtin counts as giving one, so the row of one that gives more assigns them itself."""
    if not (file := BUNDLED / f"{function}.dml").exists():
        return 1
    declared = re.search(rf"^{function} = function[^{{]*\breturn *\(([^)]*)\)", file.read_text(), re.MULTILINE)
    return declared[1].count(",") + 1 if declared else 0
