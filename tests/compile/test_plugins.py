import io

from dslc.base.config import Config
from dslc.base.source import Source
from dslc.compile.linker import LoopPlugins
from dslc.compile.program import Program
from dslc.frontend.dml.loader import DmlLoader
from dslc.runtime.session import Session


class Negator:
    """Ends a loop at the start of its third turn, and negates `total`."""

    def __init__(self, linker, routine, loop, local, outer):
        self.loop, self._total = loop, local("total")
        self.countdown, self.outputs = "turns_until_due", [(0, "total")]
        linker.namespace[self.countdown] = 2

    def is_due(self):
        return True

    def take_over(self, variables, turns, cursor):
        return [True, -variables[self._total]]


def test_a_plug_in_takes_over_the_rest_of_a_loop():
    loader, output = DmlLoader(), io.StringIO()
    unit = loader.load_text(Source("test.dml", "total = 0; parfor (i in 1:9, check=0) total = total + i; print(total)"))
    Program(Session(Config(), output), loader, {}, LoopPlugins(Negator, None)).run(unit)
    assert output.getvalue() == "-3\n"
