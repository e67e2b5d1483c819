"""Decides whether the rest of a parfor goes to workers. It starts as a `for`, and its first turns are metered."""

from __future__ import annotations

import math
from collections import deque
from collections.abc import Iterable, Iterator, Sequence
from contextlib import AbstractContextManager, nullcontext
from itertools import chain, islice
from operator import length_hint
from typing import TYPE_CHECKING, Any

from dslc import ir
from dslc.base.thresholds import THRESHOLDS
from dslc.compile.linker import Taken
from dslc.compile.pauses import OpenCall, place_of_loop
from dslc.compile.support import NO_VALUE, turn_count
from dslc.parfor.meter import Cost, Meter
from dslc.parfor.site import ParforSite

if TYPE_CHECKING:
    from dslc.parfor.job import Job

_LEAST_SERIAL_SHARE = 0.25
_CLEARLY = 5  # if a fifth of a loop would pay, its workers start during the warm-up
_WATCH_EVERY = 16  # of the runs of a loop that has been too short so far
_MAX_LISTED_TURNS = 100_000


class ParallelLoop(ParforSite):
    """Chooses the runs of a parfor that are worth metering."""

    def enter(self, turns: Iterable[Any]) -> AbstractContextManager[tuple[Pace | None, Iterable[Any]]]:
        session = self.linker.session
        if session.in_parallel_turn or session.observed or self.limit == 1 or self.has_given_up:
            return nullcontext((None, turns))
        if not isinstance(turns, range):
            listed = list(islice(turns, _MAX_LISTED_TURNS))
            turns = listed if len(listed) < _MAX_LISTED_TURNS else chain(listed, turns)
        count = turn_count(turns) or 0
        self.runs += 1
        is_watched = self.runs < _WATCH_EVERY or self.runs % _WATCH_EVERY == 0
        if (
            count > 1
            and isinstance(turns, Sequence)
            and (is_watched or 2 * count * self.cost.seconds >= THRESHOLDS.parfor_least_rest_seconds)
        ):
            return Pace(self, turns)
        return nullcontext((None, turns))


class Pace:
    """One run of a parfor. Generated code asks `is_due` at the start of each turn, and if so calls `take_over`."""

    def __init__(self, site: ParforSite, turns: Sequence[Any]) -> None:
        self._site, self._turns = site, turns
        self._session = site.linker.session
        self._count = len(turns)
        self._next: float = 0  # no earlier turn is looked at
        self._meter: Meter | None = None
        self._metered_from = self._latest = 0  # turns
        self._counted = 0.0  # up to the start of this turn
        self._at_start: dict[str, Any] | None = None  # the variables, while the first turn runs
        self._job: Job | None = None

    def __enter__(self) -> tuple[Pace, Sequence[Any]]:
        return self, self._turns

    def __exit__(self, *error: object) -> None:
        if self._meter:
            self._end_metering(self._count - self._metered_from)
        if self._job:
            self._job.close()

    def is_due(self, cursor: Iterator[Any]) -> bool:
        turn = self._latest = self._count - length_hint(cursor) - 1
        if turn < self._next:
            return False
        self._at_start, meter = None, self._meter
        if meter is None:
            self._start_metering(turn)
            if turn or self._meter is None:
                return False
            if self._pays(self._site.cost, self._count):
                self._put_off_compiling()
            return True  # only so that `take_over` keeps the variables, in case this first turn is long
        # Native code may have taken the job's turns, or the first turn have drawn more seeds than it was thought to.
        if self._job and not (turn == 1 and self._job.fits_draws(meter.cost(1).draws)):
            self._job.close()
            self._job = None
        before, self._counted = self._counted, meter.seconds
        if meter.ran_natively and meter.seconds - before >= THRESHOLDS.parfor_least_turn_seconds:
            self._put_off_compiling()
        warm_up, sample = THRESHOLDS.parfor_warm_up_seconds, THRESHOLDS.parfor_sample_seconds
        was_warm = self._site.metered >= warm_up
        if self._job or meter.seconds >= (sample if was_warm else warm_up - self._site.metered):
            self._end_metering(turn - self._metered_from)
            return self._job is not None or self._hands_out_from(turn, was_warm)
        if before < sample <= meter.seconds:
            cost = meter.cost(turn - self._metered_from)
            if self._pays(cost, (self._count - turn) // _CLEARLY):
                self._start_workers()
        return False

    def _hands_out_from(self, turn: int, was_warm: bool) -> bool:
        """The verdict on the turns that have been metered. Those of a warm-up only earn the loop a sample."""
        cost = self._site.cost
        if not self._pays(cost, self._count - turn):
            self._rest_until(2 * turn)  # later turns may be longer
            return False
        if was_warm or cost.seconds >= THRESHOLDS.parfor_long_turn_seconds:
            return self._count - turn > 1
        self._start_workers()
        self._start_metering(turn)
        self._put_off_compiling()
        return False

    def take_over(self, frame: dict[str, Any], cursor: Iterator[Any]) -> Taken:
        """Gives whether the loop has ended, then the values of its outputs."""
        site = self._site
        variables = {name: frame[local] for name, local in site.locals.items() if frame.get(local) is not None}
        frame.clear()  # Python holds on to this copy of the frame's variables, which would keep matrices alive
        turn = self._latest
        if turn == 0:
            self._at_start = variables
            return None
        while job := self._job or self._new_job(variables, turn, site.cost):
            self._job = job
            for done in job.merge_into(variables):
                deque(islice(cursor, done), 0)
                turn += done
                self._pause_if_asked(variables, turn)
            job.close()
            self._job = None
            if turn == self._count or job.resume_at is not None:
                break
        if job is None:
            self._rest_until(2 * turn)
        elif job.resume_at is None:
            site.setbacks = 0
        else:
            site.setbacks += 1
            self._rest_until(job.resume_at)
        if turn < self._count:
            variables[site.loop.variable] = self._turns[turn]
        return [turn == self._count, *(variables.get(name, NO_VALUE) for name in site.outputs)]

    def _pause_if_asked(self, variables: dict[str, Any], turn: int) -> None:
        """All turns before this one have been merged. The workers go on meanwhile."""
        routine, loop, pauses = self._site.routine, self._site.loop, self._site.linker.pauses
        if pauses and turn < self._count and pauses.depth_to_stop_at(routine, loop):
            at_turn = variables | {loop.variable: self._turns[turn]}
            pauses.stop([OpenCall(routine, place_of_loop(routine, loop), at_turn)])

    def _put_off_compiling(self) -> None:
        """Native code would not come back before the loop's end, and gains little where inner loops are compiled."""
        namespace, countdown = self._site.linker.namespace, self._site.countdown
        namespace[countdown] = max(namespace[countdown], 1)

    def _rest_until(self, turn: int) -> None:
        self._next = math.inf if self._site.has_given_up else turn

    def _start_metering(self, turn: int) -> None:
        site = self._site
        if turn == 0 and self._leaves_cores_to_inner_loop():
            self._next = math.inf
            return
        # A loop whose turns were long the last time needs only to show that they are not trivial now.
        were_long = site.cost.seconds >= THRESHOLDS.parfor_long_turn_seconds
        alarm_at = THRESHOLDS.parfor_sample_seconds / 4 if were_long else THRESHOLDS.parfor_warm_up_seconds
        self._meter = Meter(self._session, math.inf if turn else alarm_at, self._on_alarm)
        self._metered_from, self._counted = turn, 0.0
        self._session.in_parallel_turn = True

    def _end_metering(self, turns: int) -> None:
        assert self._meter is not None
        self._meter.stop()
        self._site.metered += self._meter.seconds
        self._site.cost = self._meter.cost(turns)
        self._meter = None
        self._session.in_parallel_turn = False

    def _on_alarm(self) -> None:
        """Hands out the other turns while a long first one is still running."""
        site, meter = self._site, self._meter
        if meter is None or self._latest or self._session.observed:
            return
        cost = meter.cost(1)
        if meter.seconds >= THRESHOLDS.parfor_long_turn_seconds:
            meter.stop()
        else:
            # An early alarm, which is trusted only if the loop's turns were long before.
            meter.alarm_at = THRESHOLDS.parfor_long_turn_seconds
            if site.cost.seconds < THRESHOLDS.parfor_long_turn_seconds:
                if self._pays(cost, self._count):
                    self._start_workers()
                return
            cost = site.cost
        if self._at_start is not None and self._pays(cost, self._count - 1):
            variables, self._at_start = self._at_start, None
            self._job = self._new_job(variables, 1, cost, draws_to_come=max(0, cost.draws - meter.cost(1).draws))

    def _cores(self) -> int:
        from dslc.backends.cpu.threads import core_count

        return self._session.config.threads or core_count()

    def _leaves_cores_to_inner_loop(self) -> bool:
        inner = (each for each in ir.walk(self._site.loop.body) if isinstance(each, ir.For))
        return any(each.independent for each in inner) and self._count < self._cores()

    def _pays(self, cost: Cost, turns: int) -> bool:
        on_cluster = self._session.config.cluster is not None
        gain = cost.seconds if on_cluster else cost.serial_seconds
        is_enough = gain >= THRESHOLDS.parfor_least_turn_seconds and (
            gain * turns >= THRESHOLDS.parfor_least_rest_seconds or cost.seconds >= THRESHOLDS.parfor_long_turn_seconds
        )
        return is_enough and gain >= _LEAST_SERIAL_SHARE * cost.seconds and (on_cluster or self._cores() > 1)

    def _start_workers(self) -> None:
        """Ahead of time, so that they are ready when the turns have been sampled."""
        if self._session.config.cluster is None:
            from dslc.parfor.processes import start_early

            start_early(int(min(self._cores(), self._site.limit, self._count - 1)))

    def _new_job(
        self, variables: dict[str, Any], first: int, cost: Cost, draws_to_come: int | None = None
    ) -> Job | None:
        from dslc.parfor.job import Job
        from dslc.parfor.roles import MustRunInOrder

        try:
            job = Job(self._site, variables, self._turns, first, cost, draws_to_come)
            return job if job.start(self._cores()) else None
        except MustRunInOrder as obstacle:
            self._site.give_up(str(obstacle))
        except RecursionError:
            self._site.give_up("its lists are nested too deeply to be sent")
        return None
