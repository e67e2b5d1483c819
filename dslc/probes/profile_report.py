"""A profile as tables, and as a trace in the JSON format that Perfetto and Chrome open."""

from __future__ import annotations

import json
from collections import Counter, defaultdict
from collections.abc import Callable, Hashable, Iterable, Sequence
from dataclasses import dataclass
from functools import lru_cache
from pathlib import Path
from typing import Any

from dslc.base.memory import byte_count
from dslc.base.thresholds import THRESHOLDS
from dslc.io.access import writing
from dslc.probes.call_tree import Context, Instruction, Point, Slice

_ROWS = 15
_CODE_WIDTH = 60


@dataclass
class _Row:
    """A line or a function, through whichever calls it was reached."""

    point: Point
    own: float = 0.0
    total: float = 0.0  # with all that it calls
    calls: int = 0
    peak: int = 0
    allocated: int = 0
    is_compiled: bool = False


def _line_key(point: Point) -> Hashable:
    return point.context.routine.unit.source.name, point.line


def _function_key(point: Point) -> Hashable:
    routine = point.context.routine
    return routine.unit.source.name, routine.function.name, routine.function.span


def _rows(contexts: Sequence[Context], key: Callable[[Point], Hashable]) -> dict[Hashable, _Row]:
    rows: dict[Hashable, _Row] = {}
    for context in contexts:
        callers = {key(each) for each in context.caller.chain()} if context.caller else set()
        for point in context.points:
            row = rows.setdefault(key(point), _Row(point))
            row.own += point.seconds
            for each in (rows[name] for name in callers | {key(point)}):
                each.total += point.seconds
                each.allocated += point.allocated
                each.peak = max(each.peak, point.peak)
    return rows


def _count_calls(contexts: Sequence[Context], lines: dict[Hashable, _Row], functions: dict[Hashable, _Row]) -> None:
    for context in contexts:
        functions[_function_key(context.points[0])].calls += context.calls
        hits: Counter[Hashable] = Counter()
        for point in context.points[1:]:  # a line with several points runs as often as the busiest
            lines[_line_key(point)].is_compiled |= point.is_compiled
            hits[_line_key(point)] = max(hits[_line_key(point)], point.hits)
        for name, count in (hits or {_line_key(context.points[0]): context.calls}).items():
            lines[name].calls += count


def profile_table(contexts: Sequence[Context], elapsed: float, planning: float) -> str:
    """Each context comes after that of its caller."""
    lines, functions = _rows(contexts, _line_key), _rows(contexts, _function_key)
    _count_calls(contexts, lines, functions)

    def table(title: str, rows: Iterable[_Row], by: Callable[[_Row], float], name: Callable[[Point], str]) -> list[str]:
        listed = [
            row
            for row in sorted(rows, key=by, reverse=True)[:_ROWS]
            if by(row) > THRESHOLDS.negligible_profile_share * elapsed
        ]
        text = ["", f"{'share':>6} {'own s':>8} {'total s':>8} {'calls':>10} {'peak':>8} {'allocated':>9}  {title}"]
        for row in listed:
            calls = f"{row.calls:,}{'+' * row.is_compiled}"
            figures = f"{by(row) / elapsed:6.1%} {row.own:8.3f} {row.total:8.3f} {calls:>10}"
            text.append(f"{figures} {byte_count(row.peak):>8} {byte_count(row.allocated):>9}  {name(row.point)}")
        return text if listed else []

    peak = max(row.peak for row in functions.values())
    before = max(elapsed - planning - sum(row.own for row in functions.values()), 0)
    mine = [row for row in lines.values() if not row.point.context.is_bundled]
    calling = [row for row in mine if row.total - row.own > THRESHOLDS.negligible_profile_share * elapsed]
    text = [
        f"profile: {elapsed:.3f} s, of which {before:.3f} s before the first line and {planning:.3f} s in planning;"
        f" at most {byte_count(peak)} in matrices",
        *table("lines, by own time", [row for row in lines.values() if row.calls], lambda row: row.own, _line_text),
        *table("your lines that call functions, by total time", calling, lambda row: row.total, _line_text),
        *table("functions, by total time", functions.values(), lambda row: row.total, _function_text),
    ]
    if any(row.is_compiled for row in lines.values()):
        text += ["", "+ this loop was compiled whole: from then on its time is on its first line, and no calls count"]
    return "\n".join(text)


@lru_cache(maxsize=64)
def _lines_of(text: str) -> list[str]:
    return text.split("\n")


def _code(point: Point) -> str:
    code = _lines_of(point.context.routine.unit.source.text)[point.line - 1].strip()
    return code if len(code) <= _CODE_WIDTH else code[: _CODE_WIDTH - 3] + "..."


def _line_text(point: Point) -> str:
    return f"{point}  {_code(point)}"


def _function_text(point: Point) -> str:
    return f"{point.context.routine.function.name}  {point.context.points[0]}"


def write_trace(path: Path, started: float, slices: Sequence[Slice], memory: Sequence[tuple[float, int]]) -> None:
    def microseconds(moment: float) -> float:
        """On a grid that sums keep to exactly, or a slice could end after the one that it lies in."""
        return round((moment - started) * 8e6) / 8

    events: list[dict[str, Any]] = [{"ph": "M", "name": "process_name", "args": {"name": "dslc"}}]
    events.append({"ph": "M", "name": "thread_name", "args": {"name": "script"}})
    labels: defaultdict[Hashable, dict[str, Any]] = defaultdict(dict)
    for start, seconds, subject in sorted(slices, key=lambda each: (each.start, -each.seconds)):
        label = labels[(subject.name, *subject.points) if isinstance(subject, Instruction) else subject]
        if not label:
            label.update(_label(subject))
        begin = microseconds(start)
        events.append({"ph": "X", "ts": begin, "dur": microseconds(start + seconds) - begin, **label})
    events += [{"ph": "C", "name": "matrices", "ts": microseconds(at), "args": {"bytes": size}} for at, size in memory]
    with writing(str(path)) as draft:
        draft.write_text(json.dumps({"traceEvents": [{"pid": 1, "tid": 1, **event} for event in events]}))


def _label(subject: Point | Context | Instruction | str) -> dict[str, Any]:
    match subject:
        case Point():
            return {"cat": "line", "name": str(subject), "args": {"code": _code(subject)}}
        case Context():
            return {"cat": "call", "name": f"{subject.routine.function.name} ({Path(subject.file).name})"}
        case Instruction(name, device, points):
            lines = ", ".join(dict.fromkeys(map(str, points)))
            details = {"lines": lines, "stack": " < ".join(map(str, points[0].chain()))}
            return {"cat": device, "name": f"{name} ({points[0]})", "args": details}
    return {"cat": "flush", "name": subject}
