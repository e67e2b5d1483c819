"""Ways to watch a run. Each is a session with an emitter of its own, so that an ordinary run pays nothing for them."""

from __future__ import annotations

from dslc.compile.emitter import Emitter
from dslc.runtime.session import Session


class ProbeSession(Session):
    """What it has to report, it reports when it is closed."""

    emitter: type[Emitter]  # compiles the programs that run in it

    @property
    def observed(self) -> bool:
        return True
