"""What a run has beside its matrix work: settings, streams, seeds, and back ends that start on first use."""

from __future__ import annotations

import sys
from collections import deque
from collections.abc import Callable, Sequence
from contextlib import AbstractContextManager, nullcontext
from functools import cached_property
from typing import TYPE_CHECKING, Any, NamedTuple, Protocol, TextIO
from weakref import WeakSet

from dslc.base.config import Config
from dslc.base.lazy import np
from dslc.runtime.origins import Origin
from dslc.values.matrix import Matrix

if TYPE_CHECKING:
    from dslc.backends.cluster.connection import Cluster
    from dslc.backends.sparse.multiplier import Multiplier
    from dslc.ops.op import Op
    from dslc.runtime.engine import Engine
    from dslc.runtime.progress import Progress
    from dslc.values.tensor_forms import Forms


class Check(NamedTuple):
    """That the extremes of a matrix lie in a range; see runtime/requirements.py."""

    extremes: tuple[Matrix, ...]
    judge: Callable[..., None]  # takes their values, and raises the error
    origin: Origin | None = None  # if that error does not know its place


class WorkMeter(Protocol):
    """Is told of all work that a session is asked for."""

    def count_op(self, op: Op, operands: Sequence[Any], params: tuple[Any, ...]) -> None: ...

    def count_evaluated(self, operands: Sequence[Any]) -> None: ...

    def count_native_work(self, work: int) -> None: ...


class Adaptive(Protocol):
    """Chooses how work is run, and so how it rounds, by the work that it has seen."""

    def start_afresh(self) -> None: ...


class Context:
    def __init__(self, config: Config, output: TextIO | None, notes: TextIO | None) -> None:
        if config.cluster is not None and config.cluster != "local":  # refused now, not in the middle of the script
            from dslc.backends.cluster.address import checked_address

            checked_address(config.cluster, config.insecure)
        self.config = config
        self.output = output or sys.stdout
        self.notes = notes or sys.stderr
        self.progress: Progress | None = None  # set before anything is compiled, if loops are to show bars
        self.views: dict[str, Any] = {}  # the frames that SQL queries may read
        self.tokenizers: dict[str, Any] = {}  # those that have been loaded, by their names in the script
        self.tensor_forms: Forms = {}  # of the tensors that have been read
        self.logs: dict[Any, Any] = {}  # those that logMetrics has added to, by their paths and formats
        self.unverified: deque[Check] = deque()  # requirements on cells that are still to be computed
        self.sparse_parts: dict[int, Any] = {}  # see runtime/sparse/on_gpu.py
        self.draws = 0  # of fresh seeds
        self.is_seeded = config.seed is not None  # its random numbers must repeat, so workers draw from `seeds` too
        self.adaptive: WeakSet[Adaptive] = WeakSet()
        self._noted: set[str] = set()

        # Set by the program that runs here.
        self.current_place: Callable[[], str] = str
        self.current_origin: Callable[[], Origin | None] = lambda: None

        # Set by a parfor.
        self.in_parallel_turn = False  # it has the cores, so those inside it run in order
        self.meter: WorkMeter | None = None  # while it counts the work of its turns
        self.haste = 1  # how many times sooner loops count as hot, since a worker knows that much work is to come

    @cached_property
    def dtype(self) -> np.dtype:
        return np.dtype(self.config.precision)

    @cached_property
    def engine(self) -> Engine:
        from dslc.runtime.engine import Engine

        return Engine(self.config, self.note)

    @cached_property
    def multiplier(self) -> Multiplier:
        from dslc.backends.sparse.multiplier import Multiplier

        return Multiplier(self.config, self.engine.host)

    @cached_property
    def cluster(self) -> Cluster:
        """The cluster that --cluster names, or else a local one. It is started or joined on first use."""
        from dslc.backends.cluster.connection import Cluster

        return Cluster(self.config)

    def close(self) -> None:
        """End the processes and connections that the run has started."""
        if "cluster" in vars(self):
            vars(self).pop("cluster").close()

    @cached_property
    def seeds(self) -> np.random.Generator:
        return np.random.default_rng(None if self.config.seed is None else self.config.seed % 2**64)

    def limiting_blas(self) -> AbstractContextManager[object]:
        """Holds the ops that run at once, such as solvers, to the number of threads that was asked for."""
        if self.config.threads is None:
            return nullcontext()
        import scipy.linalg  # noqa: F401  (it brings its own BLAS, which must be loaded to be limited)

        from dslc.backends.cpu.threads import blas_threads

        return blas_threads(self.config.threads)

    def fresh_seed(self) -> int:
        self.draws += 1
        return int(self.seeds.integers(2**62))

    def forget_history(self) -> None:
        """From here on, the results depend on the variables and the seeds alone, not on the work that led to them."""
        if not (self.config.warm or self.config.eager):
            self.engine.compile_at_first_use()
            vars(self).pop("multiplier", None)
        self.config = self.config._replace(warm=True)
        self.is_seeded = True
        for each in self.adaptive:
            each.start_afresh()

    def note(self, text: str) -> None:
        """Tell the user something that is not the script's own output."""
        self.output.flush()
        print(text, file=self.notes)

    def note_once(self, text: str) -> None:
        """So that a loop does not repeat a warning, or what --explain says."""
        if text not in self._noted:
            self._noted.add(text)
            self.note(text)
