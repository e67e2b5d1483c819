"""Notices work that misses the plan cache for its sizes alone, and gives it a plan that takes them at run time."""

from __future__ import annotations

from collections.abc import Callable

from dslc.hops.node import Work
from dslc.lops.plan import Plan
from dslc.lops.sized_plans import SizedPlan, outline_of

_PLAIN_PLANS = 2  # that a site gets first, as a shorter last batch is no sign of more to come
_MAX_PLANS_OF_A_SITE = 6
_MAX_ENTRIES = 100_000  # in all outlines together


class _Site:
    def __init__(self, sizes: list[int]) -> None:
        self.first_sizes = sizes
        self.changes = [False] * len(sizes)
        self.misses = 0
        self.plans: list[SizedPlan] = []  # the newest first


class Resizer:
    def __init__(self) -> None:
        self._sites: dict[Work, _Site] = {}
        self._entries = 0

    def plan_for(self, work: Work, plan_of: Callable[[Work], Plan]) -> Plan:
        outline, sizes = outline_of(work)
        if (site := self._sites.get(outline)) is None:
            if self._entries > _MAX_ENTRIES:
                self._sites, self._entries = {}, 0
            site = self._sites[outline] = _Site(sizes)
            self._entries += len(outline.entries)
        for known in site.plans:
            if plan := known.at(sizes):
                return plan
        site.misses += 1
        site.changes = [did or old != new for did, old, new in zip(site.changes, site.first_sizes, sizes, strict=True)]
        if site.misses <= _PLAIN_PLANS or not any(site.changes):
            return plan_of(work)
        site.plans = [SizedPlan(work, sizes, site.changes, plan_of), *site.plans[: _MAX_PLANS_OF_A_SITE - 1]]
        plan = site.plans[0].at(sizes)
        assert plan is not None
        return plan
