"""Tasks name functions and carry pickles, so the driver and the workers must run the same software."""

from __future__ import annotations

from typing import Any

from dslc.base.errors import ScriptError

PACKAGES = ["dslc", "numpy", "scipy"]  # beside those that Dask always reports
_PARTS_THAT_MATTER = {"dslc": None, "python": 2, "distributed": None, "numpy": 2, "scipy": 2}


def require_same_versions(report: dict[str, Any]) -> None:
    """Takes what Dask's `get_versions` gives."""
    mine = report["client"]["packages"]
    for address, worker in report["workers"].items():
        for name, parts in _PARTS_THAT_MATTER.items():
            ours, theirs = mine.get(name), worker["packages"].get(name)
            if str(ours).split(".")[:parts] != str(theirs).split(".")[:parts]:
                has = f"{name} {theirs}" if theirs else f"no {name}"
                raise ScriptError(
                    f"the worker at {address} has {has}, but this is {name} {ours}",
                    "install the same versions on every machine, and start the workers again",
                )
