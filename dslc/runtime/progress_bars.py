"""Lays out the text of progress bars."""

from __future__ import annotations

from collections.abc import Sequence
from typing import NamedTuple

_BAR_WIDTHS = range(8, 33)


class Reading(NamedTuple):
    """How far a loop has come."""

    label: str
    seconds: float
    done: int = 0
    total: int | None = None
    seconds_left: float | None = None


def _clock(seconds: float) -> str:
    minutes, whole = divmod(round(seconds), 60)
    return f"{minutes // 60}:{minutes % 60:02}:{whole:02}" if minutes >= 60 else f"{minutes}:{whole:02}"


def bar_lines(readings: Sequence[Reading], width: int) -> list[str]:
    """One line for each loop, in aligned columns, none wider than `width`."""
    label_width = max(len(each.label) for each in readings)
    digits = max(len(f"{each.total or 0:,}") for each in readings)
    longest = max(max(each.seconds, each.seconds_left or 0, 600) for each in readings)  # so that bars seldom resize
    others = label_width + 2 * digits + 2 * len(_clock(longest)) + len("  100% / ,  left")
    room = min(width - others, _BAR_WIDTHS[-1])
    lines = []
    for label, seconds, done, total, seconds_left in readings:
        parts = [label.ljust(label_width)]
        if total:
            filled = room * done // total
            parts += ["━" * filled + "·" * (room - filled)] if room in _BAR_WIDTHS else []
            parts += [f"{100 * done // total:3}%", f"{done:{digits},}/{total:<{digits},}"]
        parts.append(_clock(seconds) + ("" if seconds_left is None else f", {_clock(seconds_left)} left"))
        lines.append(" ".join(parts)[:width])
    return lines
