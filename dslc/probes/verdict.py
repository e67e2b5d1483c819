"""What --verify has compared, and how it words the outcome."""

from __future__ import annotations

from collections import Counter

from dslc.base.config import Config
from dslc.base.errors import ScriptError, plural
from dslc.probes import ProbeSession
from dslc.probes.agreement import rounding_of

_HINT = "this is a fault in dslc, unless the result hangs on rounding; --eager avoids it"


class ComparingSession(ProbeSession):
    def __init__(self, config: Config) -> None:
        self.verified: Counter[str] = Counter()  # by the noun for what was compared
        self._has_differed = False
        self.rounding = rounding_of(config)
        super().__init__(config)

    def mismatch(self, what: str, found: object) -> ScriptError:
        self._has_differed = True
        return ScriptError(f"{what} differs from the eager run: {found}", _HINT)

    def close(self) -> None:
        super().close()
        if counts := ", ".join(plural(count, noun) for noun, count in self.verified.items() if count):
            verdict = f"no difference from the eager run in {counts}"
        else:
            verdict = "there was no optimised work to verify"
        if not self._has_differed:
            self.note(f"dslc: {verdict}")
