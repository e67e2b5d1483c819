"""The rest of a parfor: cut into tasks, handed to workers, and merged in the order of the turns."""

from __future__ import annotations

import copy
import math
import os
import pickle
from collections import deque
from collections.abc import Iterator, Sequence
from itertools import islice
from typing import Any, NamedTuple, Protocol

from dslc.base.errors import plural
from dslc.base.memory import free_bytes
from dslc.base.thresholds import THRESHOLDS
from dslc.library.dml.indexing import read_indexed
from dslc.parfor.journal import Bounds, Outcome, bytes_in, journaled
from dslc.parfor.merging import Merger, extent_of
from dslc.parfor.meter import Cost
from dslc.parfor.parcels import Parcel, pack, size_of, unpack
from dslc.parfor.processes import LocalCrew
from dslc.parfor.remote import ClusterCrew
from dslc.parfor.roles import OWN, READS, MustRunInOrder, Role, accesses_in, require_own_reads, roles_in
from dslc.parfor.schedule import waves
from dslc.parfor.site import ParforSite
from dslc.parfor.task import Code, Reply, Setting, Stretch
from dslc.values.kinds import settle
from dslc.values.matrix import Matrix, constant_matrix

_MAX_HASTE = 32
_WAVES_AHEAD = 4  # their outcomes wait in memory until all earlier ones are merged
_LIVE_MATRICES = 6  # a guess at how many of its largest a turn holds at once


class Crew(Protocol):
    """Workers that run `task.run_task`. Each gets a large array once, and a task whose worker dies runs again."""

    size: int

    def submit(self, shared: Sequence[Parcel], stretches: Sequence[Parcel]) -> Iterator[Reply]: ...
    def close(self) -> None: ...


class _Submitted(NamedTuple):
    positions: range
    seeds: Any
    bounds: dict[str, Bounds]
    replies: Iterator[Reply]  # of its task


def _advanced(generator: Any, draws: int) -> Any:
    return copy.deepcopy(generator).advance(draws)


class Job:
    def __init__(
        self,
        site: ParforSite,
        variables: dict[str, Any],
        turns: Sequence[Any],
        first: int,
        cost: Cost,
        draws_to_come: int | None,
    ) -> None:
        """`draws_to_come` is given while the first turn still runs: the seeds that it is expected yet to draw."""
        self.resume_at: int | None = None  # after a setback, the first turn for which another job is worth trying
        self._site, self._turns, self._first, self._cost = site, turns, first, cost
        self._session, self._variables = site.linker.session, variables
        self._beside_first_turn, self._draws_to_come = draws_to_come is not None, draws_to_come or 0
        accesses = accesses_in(site.loop, site.linker.bindings)
        self._roles = roles_in(site.loop, accesses, variables, turns)
        self._logged = [each for name, role in self._roles.items() if role is Role.LOGGED for each in accesses[name]]
        self._read = {each.name for each in self._logged if each.verb == READS}
        if site.loop.checked:
            require_own_reads(self._logged, site.routine.unit.source)
        if cost.runs_natively and any(each.in_inner_loop for each in self._logged):
            raise MustRunInOrder("its inner loop is faster compiled whole than with its results sent back one by one")
        self._submitted: deque[list[_Submitted]] = deque()  # by waves
        self._seeds: Any = None  # in a seeded run, the generator as the first of these turns should find it

    def start(self, cores: int) -> bool:
        """Hands out the first tasks, unless that would not pay."""
        site, session, left = self._site, self._session, len(self._turns) - self._first
        if self._beside_first_turn and self._read:
            return False  # what that turn writes is not logged
        inputs = {name: self._as_sent(name) for name in self._variables if self._roles.get(name) is not Role.PRIVATE}
        on_cluster = session.config.cluster is not None
        wanted = int(min(site.limit, left + self._beside_first_turn))
        if not on_cluster:
            wanted = min(wanted, cores, self._affordable_workers(inputs, left))
            if wanted < 2:
                site.explain("this parfor runs in order, as its data is too large to copy for each worker")
                return False

        setting = self._setting(1, None) if on_cluster else self._setting(cores // wanted, os.getcwd())
        self._shared = [pack(session, setting), self._packed_code(), pack(session, inputs)]
        self._merger = Merger(session, self._roles, self._variables, self._read)
        if session.is_seeded:
            self._seeds = _advanced(session.seeds.bit_generator, self._draws_to_come)
        self._crew: Crew = (
            ClusterCrew(session.cluster, wanted) if on_cluster else LocalCrew(wanted, self._beside_first_turn)
        )
        where = "of the cluster" if on_cluster else "on this machine"
        site.explain(f"this parfor runs on {plural(self._crew.size, 'worker')} {where}")

        may_be_rejected = bool(self._read or (self._seeds and self._cost.draws))
        positions = range(self._first, len(self._turns))
        self._waves = waves(positions, self._cost.seconds, self._crew.size, site.longest_stretch, may_be_rejected)
        # A cluster starts all that it is given.
        self._ahead = 1 if on_cluster and site.limit <= self._crew.size else _WAVES_AHEAD
        try:
            self._submit()
        except BaseException:
            self.close()
            raise
        return True

    def fits_draws(self, draws: int) -> bool:
        """Whether the tasks got the right seeds, given how many the first turn has drawn in the end."""
        if self._seeds is None:
            return True
        return draws == self._cost.draws and self._seeds.state == self._session.seeds.bit_generator.state

    def merge_into(self, variables: dict[str, Any]) -> Iterator[int]:
        """Merges stretch after stretch, up to one that cannot stand. Gives the number of turns in each."""
        self._variables = variables
        while self._submitted:
            for stretch in self._submitted.popleft():
                reply = next(stretch.replies)
                try:
                    outcome = self._merge(reply, stretch)
                except MustRunInOrder as obstacle:
                    self.resume_at = stretch.positions.stop
                    self._site.explain(f"this parfor goes on in order, as {obstacle}")
                    return
                yield outcome.turns
                if self._is_too_costly(outcome, reply):
                    self.resume_at = len(self._turns)
                    self._site.give_up("sending its results back takes as long as computing them")
                    return
                if outcome.turns < len(stretch.positions):  # its journal was full, so a new job takes shorter ones
                    self._site.longest_stretch = max(1, outcome.turns // 2)
                    return
            self._submit()

    def close(self) -> None:
        self._submitted.clear()
        self._crew.close()

    def _affordable_workers(self, inputs: dict[str, Any], turns: int) -> int:
        size = sum(map(bytes_in, inputs.values()))
        if 2 * size * THRESHOLDS.parfor_seconds_per_byte > turns * self._cost.serial_seconds:
            return 0
        room = min(free_bytes(), self._session.config.memory or math.inf)
        return int(room // (THRESHOLDS.parfor_worker_bytes + size + _LIVE_MATRICES * 8 * self._cost.largest))

    def _setting(self, threads: int, folder: str | None) -> Setting:
        config = self._session.config._replace(threads=threads, cluster=None, explain=False, stats=False, gpu=False)
        config = config._replace(bfloat16=False)  # its turns are in float32, with no note from each worker
        seconds = (len(self._turns) - self._first) * self._cost.seconds
        return Setting(config, folder, haste=min(1 + int(2 * seconds), _MAX_HASTE))

    def _merge(self, reply: Reply, stretch: _Submitted) -> Outcome:
        if isinstance(reply, str):
            raise MustRunInOrder(reply)
        outcome: Outcome = unpack(reply, self._session)
        if outcome.seeds is not None and stretch.seeds != self._session.seeds.bit_generator.state:
            raise MustRunInOrder("the run is seeded and its turns draw varying numbers of random matrices")
        self._merger.merge(outcome, stretch.bounds, self._variables)
        return outcome

    def _is_too_costly(self, outcome: Outcome, reply: Any) -> bool:
        merging = (
            size_of(reply) * THRESHOLDS.parfor_seconds_per_byte
            + sum(map(len, outcome.changes.values())) * THRESHOLDS.parfor_seconds_per_change
        )
        return merging > max(outcome.turns * self._cost.seconds / 2, THRESHOLDS.parfor_least_merging_seconds)

    def _as_sent(self, name: str) -> Any:
        value = settle(self._variables[name])
        if type(value) is Matrix and self._roles.get(name) in (*OWN, Role.SUMMED):
            return constant_matrix(value.shape, 0.0)
        return value

    def _packed_code(self) -> Parcel:
        site, linker, roles = self._site, self._site.linker, self._roles
        kept = [name for name in site.outputs if roles[name] is not Role.LOGGED]
        scripts = linker.loader, linker.script or site.routine.unit, site.routine.unit, dict(linker.arguments)
        plugins = linker.plugins._replace(paralleliser=None)  # a parfor inside a task runs in order
        loop = journaled(site.loop, self._logged)
        code = Code(*scripts, plugins, loop, type(self._turns) is range, roles, [*site.locals], kept)
        try:
            return pack(self._session, code)
        except (pickle.PicklingError, AttributeError, TypeError):
            raise MustRunInOrder("its functions cannot be sent to another process") from None

    def _submit(self) -> None:
        for wave in islice(self._waves, self._ahead - len(self._submitted)):
            submitted = []
            for task in wave:
                stretches = list(map(self._stretch, task))
                replies = self._crew.submit(self._shared, [pack(self._session, each) for each in stretches])
                pairs = zip(task, stretches, strict=True)
                submitted += [_Submitted(positions, each.seeds, each.bounds, replies) for positions, each in pairs]
            self._submitted.append(sorted(submitted, key=lambda each: each.positions.start))

    def _stretch(self, positions: range) -> Stretch:
        turns, seeds = self._turns[positions.start : positions.stop], None
        if self._seeds is not None:
            # A guess, which is checked: every turn draws as many seeds as the metered ones did.
            seeds = _advanced(self._seeds, self._cost.draws * (positions.start - self._first)).state
        bounds = dict(self._own_blocks(turns))
        matrices = {name: self._variables[name] for name in bounds if type(self._variables[name]) is Matrix}
        blocks = {name: read_indexed(self._session, matrix, *bounds[name]) for name, matrix in matrices.items()}
        return Stretch(turns, seeds, bounds, blocks)

    def _own_blocks(self, turns: Sequence[int]) -> Iterator[tuple[str, Bounds]]:
        low, high = sorted((turns[0], turns[-1]))
        for name, role in self._roles.items():
            if role in OWN:
                by_columns = role is Role.OWN_COLUMNS
                first, last = max(low, 1), min(high, extent_of(self._variables[name])[by_columns])
                if first <= last and 0 not in extent_of(self._variables[name]):
                    yield name, (None, None, first, last) if by_columns else (first, last, None, None)
