"""Shows a plan: each lop with its device and the reason, and under it the hops that it computes."""

from __future__ import annotations

from collections.abc import Mapping

from dslc.base.errors import plural
from dslc.hops.node import Hop, literal, matrix_input
from dslc.lops.plan import Lop, Plan, Transfer
from dslc.ops.axes import Move
from dslc.ops.einsum import Equation
from dslc.ops.op import GPU
from dslc.ops.reduce import Scope
from dslc.ops.windows import Window


def describe_plan(plan: Plan, places: Mapping[int, str]) -> str:
    """`places` gives the script line of each slot of the tape."""
    lines = [headline(plan)]
    if plan.rewrites:
        lines.append("  rewrites: " + ", ".join(f"{name} x{count}" for name, count in plan.rewrites.most_common()))
    for each in plan.instructions:
        if isinstance(each, Transfer):
            verb = "upload" if each.device == GPU else "download"
            lines.append(f"  {each.device}  {verb} {name_of(each.hop, plan)} {each.hop.shape}")
            continue
        lines.append(f"  {each.device}  {title_of(each)}{', in place' if each.overwrites else ''}  ({each.reason})")
        for part in [stage.lop for stage in each.stages] or [each]:
            if each.stages:
                lines.append(f"       - {title_of(part)}")
            for hop in part.hops:
                text = formula(hop, plan)
                kept = "" if hop in each.results else " one tile" if hop in part.results else " not stored"
                lines.append(f"         {text:<52} {f'{hop.shape}{kept}':<22} {places.get(hop.origin, '')}".rstrip())
    return "\n".join(lines)


def headline(plan: Plan) -> str:
    lops = [each for each in plan.instructions if isinstance(each, Lop)]
    on_gpu = sum(lop.device == GPU for lop in lops)
    transfers = len(plan.instructions) - len(lops)
    return f"plan: {plural(len(lops), 'lop')} ({on_gpu} on the GPU), {plural(transfers, 'transfer')}"


def formula(hop: Hop, plan: Plan) -> str:
    arguments = [name_of(operand, plan) for operand in hop.inputs]
    arguments += [str(param) for param in hop.params if isinstance(param, Scope | Window | Move | Equation | str)]
    return f"{name_of(hop, plan)} = {hop.op.name}({', '.join(arguments)})"


def title_of(lop: Lop) -> str:
    if lop.stages:
        return f"{lop.name} over {lop.stages[0].rows} rows, in {plural(len(lop.stages), 'stage')}"
    if lop.loop:
        return f"fused loop over {'x'.join(str(extent) for extent in lop.loop.extents if extent > 1) or 1}"
    return lop.name


def name_of(hop: Hop, plan: Plan) -> str:
    if hop.op is literal:
        return f"{hop.params[0]:g}"
    return f"{'number' if hop.is_number else 'input' if hop.op is matrix_input else '%'}{plan.slots[hop]}"
