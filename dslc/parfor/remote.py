"""Tasks on the workers of a cluster."""

from __future__ import annotations

import weakref
from collections.abc import Iterator, Sequence
from typing import TYPE_CHECKING, Any

from dslc.parfor.parcels import LARGE_BYTES, Parcel
from dslc.parfor.task import Reply, run_task
from dslc.values.matrix import Array

if TYPE_CHECKING:
    from dslc.backends.cluster.connection import Cluster, Future

# For each cluster, the futures of the arrays that it has been sent, by their ids and for as long as they live.
_SENT: weakref.WeakKeyDictionary[Cluster, dict[int, Future]] = weakref.WeakKeyDictionary()


def _all_replies(*parcels: Parcel) -> list[Reply]:
    return list(run_task(*parcels))


class ClusterCrew:
    def __init__(self, cluster: Cluster, limit: int) -> None:
        self.size = min(cluster.slots, limit)
        self._cluster = cluster
        self._sent = _SENT.setdefault(cluster, {})

    def submit(self, shared: Sequence[Parcel], stretches: Sequence[Parcel]) -> Iterator[Reply]:
        parcels = [list(map(self._shared, parcel)) for parcel in (*shared, *stretches)]
        return self._replies(self._cluster.submit(_all_replies, *parcels))

    def _replies(self, future: Future) -> Iterator[Reply]:
        yield from self._cluster.gather([future])[0]

    def close(self) -> None:
        """Dask forgets the tasks whose futures are dropped."""

    def _shared(self, array: Array) -> Any:
        if array.nbytes < LARGE_BYTES:
            return array
        if id(array) not in self._sent:
            self._sent[id(array)] = self._cluster.share(array.view())  # the future may hold on to what it is given
            weakref.finalize(array, self._sent.pop, id(array)).atexit = False
        return self._sent[id(array)]
