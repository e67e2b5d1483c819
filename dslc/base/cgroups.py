"""How much more memory Linux's control groups, such as a container's, let this process take."""

from __future__ import annotations

from collections.abc import Iterator
from contextlib import suppress
from functools import cache
from pathlib import Path
from typing import NamedTuple


class _Files(NamedTuple):
    limit: str
    usage: str
    statistics_prefix: str  # of the figures that include the groups below


_RECLAIMABLE = ("active_file", "inactive_file", "slab_reclaimable")  # dropped before anything is killed
_BY_FILE_SYSTEM = {
    "cgroup": _Files("memory.limit_in_bytes", "memory.usage_in_bytes", "total_"),
    "cgroup2": _Files("memory.max", "memory.current", ""),
}


def rooms(process: Path = Path("/proc/self")) -> Iterator[int]:
    """The bytes left in each group with a limit, from that of the process up to the root. Elsewhere there are none."""
    for folder, files in _groups(process):
        with suppress(OSError, ValueError):  # no limit reads "max"
            limit, usage = (int((folder / name).read_text()) for name in (files.limit, files.usage))
            figures = dict(line.split() for line in (folder / "memory.stat").read_text().splitlines())
            cached = sum(int(figures.get(files.statistics_prefix + name, 0)) for name in _RECLAIMABLE)
            # Version 1 also tells the limit of parents that a container cannot see.
            yield min(limit, int(figures.get("hierarchical_memory_limit", limit))) - usage + cached


@cache
def _groups(process: Path) -> list[tuple[Path, _Files]]:
    try:
        memberships, mounts = ((process / name).read_text(errors="replace") for name in ("cgroup", "mountinfo"))
    except OSError:
        return []
    own = {}
    for _, controllers, name in (line.split(":", 2) for line in memberships.splitlines()):
        if not controllers or "memory" in controllers.split(","):
            own["cgroup" if controllers else "cgroup2"] = Path(name)

    groups = []
    for line in mounts.splitlines():
        place, _, details = line.partition(" - ")
        file_system, *_, options = details.split(" ")
        if file_system in own and (file_system == "cgroup2" or "memory" in options.split(",")):
            root, mount_point = place.split()[3:5]
            group = own[file_system]
            inner = group.relative_to(root) if group.is_relative_to(root) else Path()
            groups += [(mount_point / level, _BY_FILE_SYSTEM[file_system]) for level in (inner, *inner.parents)]
    return groups
