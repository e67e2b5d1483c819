"""dslc explain."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any

import click

import dslc.backends.cuda  # noqa: F401  (registers the kernels that placement asks about)
from dslc.base.config import Config
from dslc.base.diagnostics import render
from dslc.base.errors import ScriptError
from dslc.base.source import Place
from dslc.cli._arguments import PASS_THROUGH
from dslc.cli._script import load_script, script_parameters
from dslc.dry_run.session import DrySession
from dslc.dry_run.unknown import size_text
from dslc.dry_run.walker import Walker
from dslc.hops.node import Work
from dslc.ir.checker import Checker
from dslc.ir.units import Loader, Routine
from dslc.lops.drawing import draw_plans
from dslc.lops.placement import decide
from dslc.lops.plan import Plan
from dslc.lops.planner import make_plan
from dslc.lops.printer import describe_plan
from dslc.ops.op import CPU, GPU, Op
from dslc.values.kinds import Lazy, describe
from dslc.values.lists import ListValue
from dslc.values.matrix import Matrix, Shape
from dslc.values.scalars import Scalar
from dslc.values.unknown import kind_of


@click.command(context_settings=PASS_THROUGH, params=script_parameters())
@click.option("--dot", is_flag=True, help="Print a drawing for Graphviz, as in `dslc explain --dot FILE | dot -Tsvg`.")
def explain(dot: bool, **flags: Any) -> None:
    """Print the plans that a run would use, with each operation's device and the reason. It needs no GPU."""
    script = load_script(**flags)
    explain_routine(script.unit.main, script.loader, script.arguments, script.config, dot=dot)


def explain_routine(
    main: Routine,
    loader: Loader,
    arguments: Mapping[str, Scalar],
    config: Config,
    variables: list[Lazy] | None = None,
    dot: bool = False,
) -> None:
    """An entry at the prompt takes `variables`, and has results."""
    checker = Checker(loader, arguments)
    for error in checker.check(main):
        raise error

    report = _Report(config, dot)
    walker = Walker(report.session, checker, arguments)
    walker.on_guess = report.unplanned
    results = walker.walk(main, variables)
    report.session.flush()
    del results  # only work whose results are still held is planned
    if dot:
        click.echo(draw_plans(report.plans, report.remarks))
    elif not report.printed:
        click.echo("no matrix work to plan")
    for fault in walker.faults:
        click.echo(render(fault, "warning"), err=True)
    if walker.stop:
        walker.stop.message = f"a run would stop here: {walker.stop.message}"
        click.echo(render(walker.stop, "warning"), err=True)


class _Report:
    def __init__(self, config: Config, for_drawing: bool) -> None:
        self.printed: set[str] = set()
        self.plans: list[tuple[Plan, dict[int, str]]] = []  # these two are kept only for a drawing
        self.remarks: list[str] = []
        self._for_drawing = for_drawing
        self.session = DrySession(config, self._plan)
        self.session.on_small_op = self._small_op
        self.session.on_unreadable_file = self._unreadable_file
        self.session.on_partitioned = self._print_once
        self._config = config
        self._small_ops: set[tuple[Op, str]] = set()
        self._residency: dict[Work, list[bool]] = {}

    def _print_once(self, text: str, plan: tuple[Plan, dict[int, str]] | None = None) -> None:
        if text in self.printed:
            return
        self.printed.add(text)
        if not self._for_drawing:
            click.echo(text)
        elif plan:
            self.plans.append(plan)
        else:
            self.remarks.append(text)

    def _plan(self, work: Work, places: dict[int, str]) -> list[bool]:
        if work not in self._residency:
            plan = make_plan(work, self._config, self.session.has_gpu)
            self._residency[work] = [output.device == GPU for output in plan.outputs]
            if plan.instructions:
                self._print_once(describe_plan(plan, places), (plan, places))
        return self._residency[work]

    def _small_op(self, op: Op, shapes: list[Shape], pin: str | None) -> None:
        place = self.session.current_place()
        if (op, place) not in self._small_ops:
            self._small_ops.add((op, place))
            device, reason = decide(op, shapes, False, pin, self._config) if self.session.has_gpu else (CPU, "small")
            self._print_once(f"at once: {device}  {op.name} gives {shapes[0]}  ({reason})  {place}")

    def _unreadable_file(self, error: ScriptError) -> None:
        self._print_once(f"size unknown: {error.message}  {self.session.current_place()}")

    def unplanned(self, place: Place, name: str, results: tuple[Lazy, ...]) -> None:
        sizes = [size_text(result) for result in results if kind_of(result) is Matrix]
        if sizes := sizes + [describe(result) for result in results if type(result) is ListValue]:
            name = {"[]": "indexing", "[]=": "an indexed write"}.get(name, name)
            self._print_once(f"placed at run time: {name} gives {' and '.join(sizes)}  {place}")
