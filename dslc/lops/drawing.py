"""Draws plans in Graphviz's DOT language: a box for each lop, coloured by its device, and an arrow for each matrix."""

from __future__ import annotations

import html
from collections.abc import Iterable, Iterator, Mapping, Sequence
from pathlib import PurePath
from typing import TypeVar

from dslc.base.errors import plural
from dslc.hops.node import Hop
from dslc.lops.plan import Lop, Plan, Transfer
from dslc.lops.printer import formula, headline, name_of, title_of
from dslc.ops.op import CPU, GPU

_COLOURS = {CPU: ("#bcd7f2", "#f2f7fd"), GPU: ("#a9dd9b", "#f1faee")}  # of a box's head and body
_TRANSFER_COLOUR = "#ffcc80"
_FAINT = "#666666"
_MAX_ROWS = 16
_LONGEST_ARROW = 8  # in boxes passed. Longer ones, as in a backward pass, make Graphviz very slow
_Item = TypeVar("_Item")


def draw_plans(plans: Sequence[tuple[Plan, Mapping[int, str]]], remarks: Sequence[str]) -> str:
    """Each plan comes with the script line of each slot of its tape. The remarks are on work that is in no plan."""
    font = 'fontname="Helvetica" fontsize=10'
    lines = [f"graph [{font} ranksep=0.3]", f"node [{font} shape=plain]", f'edge [{font} color="{_FAINT}"]']
    for number, (plan, places) in enumerate(plans, 1):
        lines.append(f"subgraph cluster_{number} {{")
        label = f'label=<<b>{_escaped(headline(plan))}</b>> labeljust=l color="#bbbbbb" style=rounded'
        lines += [f"  {line}" for line in (label, *_plan_lines(plan, places, f"p{number}_"))]
        lines.append("}")
    if remarks or not plans:
        rows = [_row(_escaped(text)) for text in _cut(remarks, "line") or ["no matrix work to plan"]]
        lines.append(f"remarks [label={_table('<b>in no plan</b>', rows, ('#dddddd', '#fafafa'))}]")
    return "\n".join(["digraph plans {", *(f"  {line}" for line in lines), "}"])


def _plan_lines(plan: Plan, places: Mapping[int, str], prefix: str) -> Iterator[str]:
    hops = {slot: hop for hop, slot in plan.slots.items()}
    sources: dict[int, str] = {}  # the node that gives each slot
    copies: dict[tuple[int, str], str] = {}  # and those that move it to a device
    depths: dict[str, int] = {}

    def arrows(slots: Iterable[int], device: str, target: str) -> Iterator[str]:
        tails = {slot: copies.get((slot, device)) or sources.get(slot) for slot in slots}
        depth = depths[target] = 1 + max([depths[tail] for tail in tails.values() if tail], default=0)
        for slot, tail in tails.items():
            if tail is None or depth - depths[tail] > _LONGEST_ARROW:
                look = "style=dashed" if tail else "style=solid"
                tail, label = f"{target}_from{slot}", f"{name_of(hops[slot], plan)}\\n{hops[slot].shape}"
                yield f'{tail} [label="{label}" shape=ellipse margin=0.02 {look} color="{_FAINT}"]'
            yield f"{tail} -> {target}"

    for number, each in enumerate(plan.instructions):
        node = f"{prefix}{number}"
        if isinstance(each, Transfer):
            label = f"{'upload' if each.device == GPU else 'download'} {name_of(each.hop, plan)}"
            yield f'{node} [label="{label}" shape=box style="rounded,filled" height=0.3 fillcolor="{_TRANSFER_COLOUR}"]'
            yield from arrows([each.slot], "", node)
            copies[each.slot, each.device] = node
        else:
            yield f"{node} [label={_lop_table(each, plan, places)}]"
            yield from dict.fromkeys(arrows(each.inputs, each.device, node))
            sources.update(dict.fromkeys(each.outputs, node))
    for slot in dict.fromkeys(output.slot for output in plan.outputs):
        if slot in sources:
            node = f"{prefix}result{slot}"
            yield f'{node} [label="result {name_of(hops[slot], plan)}" shape=ellipse height=0.3 margin=0.02 style=bold]'
            yield from arrows([slot], "", node)


def _lop_table(lop: Lop, plan: Plan, places: Mapping[int, str]) -> str:
    def row(hop: Hop) -> str:
        text, place = _escaped(formula(hop, plan)), _escaped(PurePath(places.get(hop.origin, "")).name)
        ink = str if hop in lop.results else _faint
        return _row(ink(text), ink(str(hop.shape)), _faint(place))

    rows = [row(hop) if isinstance(hop, Hop) else _row(_faint(hop)) for hop in _cut(lop.hops, "op")]
    head = f"<b>{lop.device.upper()}: {_escaped(title_of(lop))}</b><br/>{_faint(_escaped(lop.reason))}"
    return _table(head, rows, _COLOURS[lop.device])


def _cut(items: Sequence[_Item], noun: str) -> list[_Item | str]:
    if len(items) <= _MAX_ROWS:
        return list(items)
    half = _MAX_ROWS // 2
    return [*items[: half - 1], f"... {plural(len(items) - 2 * half + 1, f'more {noun}')}", *items[-half:]]


def _table(head: str, rows: Iterable[str], colours: tuple[str, str]) -> str:
    style = f'border="1" cellborder="0" cellspacing="0" cellpadding="3" color="{_FAINT}" bgcolor="{colours[1]}"'
    return f'<<table {style}><tr><td colspan="3" bgcolor="{colours[0]}">{head}</td></tr>{"".join(rows)}</table>>'


def _row(*cells: str) -> str:
    return "<tr>" + "".join(f'<td align="left">{cell}</td>' for cell in cells) + "</tr>"


def _faint(text: str) -> str:
    return f'<font color="{_FAINT}">{text}</font>' if text else ""


def _escaped(text: str) -> str:
    """Graphviz gives a meaning to backslashes too."""
    return html.escape(text).replace("\\", "\\\\")
