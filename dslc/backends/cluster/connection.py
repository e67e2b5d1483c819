"""The driver's connection to a cluster, which it starts or joins."""

from __future__ import annotations

import atexit
import concurrent.futures
import logging
import os
import tempfile
import threading
import time
from collections.abc import Callable, Iterable, Sequence
from contextlib import suppress
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING, Any, TypeAlias

from dslc.backends.cluster.address import LOCAL, checked_address
from dslc.backends.cluster.versions import PACKAGES, require_same_versions
from dslc.base.config import Config
from dslc.base.errors import ScriptError
from dslc.base.extras import optional_module
from dslc.base.process_state import ignoring_warnings
from dslc.base.thresholds import THRESHOLDS

if TYPE_CHECKING:
    from dslc.backends.cluster.local import LocalWorkers

Future: TypeAlias = Any  # Dask's. As an argument of a task, or in a list that is one, it stands for its value

_POLL_SECONDS = 0.5


class Sealed:
    """Keeps Dask from searching a task's argument for futures, and from rebuilding the containers in it."""

    def __init__(self, value: Any) -> None:
        self.value = value


def _unseal(sealed: Sealed) -> Any:
    return sealed.value


class Cluster:
    """Every method that waits ends with a ScriptError if the scheduler is lost. A dead worker's tasks run again."""

    def __init__(self, config: Config) -> None:
        named = config.cluster
        address = None if named is None or named == LOCAL else checked_address(named, config.insecure)
        self._dask = optional_module("distributed", "cluster", "running on a cluster")
        self._is_lost = self._is_closed = False
        for handler in logging.getLogger("distributed").handlers:
            handler.addFilter(self._is_logged)
        self.local: LocalWorkers | None = None
        self.workers: dict[str, int] = {}  # the threads of each, by address
        self._client: Any = None
        self._temporary: tempfile.TemporaryDirectory[str] | None = None
        self._deserted_since: float | None = None  # when a check first found no worker
        atexit.register(self.close)
        try:
            if address is None:
                from dslc.backends.cluster import local

                self.local = local.LocalWorkers(config)
                address = self.local.address
            self.address = address
            self._connect()
        except BaseException:
            self.close()
            raise

    def _is_logged(self, record: logging.LogRecord) -> bool:
        """What matters of Dask's log becomes a ScriptError. After a clean end, the log is the host program's again."""
        return self._is_closed and not self._is_lost

    def _security(self) -> Any:
        if self.local:
            return self.local.security
        security = self._dask.Security(require_encryption=self.address.startswith("tls:"))
        if security.require_encryption and not (security.tls_ca_file and security.tls_client_cert):
            raise ScriptError(
                f"--cluster: {self.address} needs certificates",
                "name their files in DASK_DISTRIBUTED__COMM__TLS__CA_FILE, ..._TLS__CLIENT__CERT and ..._CLIENT__KEY",
            )
        return security

    def _connect(self) -> None:
        security = self._security()
        try:
            with ignoring_warnings():  # of versions, which are checked below
                self._client = self._dask.Client(
                    self.address,
                    timeout=THRESHOLDS.cluster_connect_seconds,
                    security=security,
                    set_as_default=False,
                    direct_to_workers=self.local is not None,
                )
        except (OSError, ImportError) as error:
            raise ScriptError(
                f"cannot connect to a scheduler at {self.address}: {error.__cause__ or error}",
                "start one with `dask scheduler`, or use --cluster local",
            ) from None
        self._check_health()
        while len(self.workers) < (self.local.count if self.local else 1):
            time.sleep(0.05)
            self._check_health()

    @property
    def slots(self) -> int:
        """How many tasks can run at once."""
        return max(1, sum(self.workers.values()))

    @cached_property
    def folder(self) -> Path | None:
        """A temporary folder that the workers can use too, or None if they do not see the driver's files."""
        if self.local:
            return self.local.folder
        self._temporary = tempfile.TemporaryDirectory(prefix="dslc-cluster-", ignore_cleanup_errors=True)
        answers = self.on_each_worker(os.access, self._temporary.name, os.R_OK | os.W_OK | os.X_OK)
        return Path(self._temporary.name) if answers and all(answers) else None

    def share(self, value: Any) -> Future:
        """Send a value once, for any number of tasks. The scheduler keeps it, so it outlives every worker."""
        return self.share_each([value])[0]

    def share_each(self, values: Iterable[Any]) -> list[Future]:
        return self.map(_unseal, [(Sealed(value),) for value in values])

    def submit(self, function: Callable[..., Any], *arguments: Any) -> Future:
        """Start a task. It runs again if its result is lost, and stops mattering once its future is dropped."""
        return self.map(function, [arguments])[0]

    def map(
        self, function: Callable[..., Any], calls: Sequence[Sequence[Any]], worker: str | None = None
    ) -> list[Future]:
        """Start a task for each list of arguments, if possible on the given worker."""
        self._require_scheduler()
        placement = {"workers": [worker], "allow_other_workers": True} if worker else {}
        columns = zip(*calls, strict=True)
        with ignoring_warnings(UserWarning):  # of large tasks, which `share` means
            return self._translated(lambda: self._client.map(function, *columns, pure=False, **placement))

    def gather(self, futures: Sequence[Future]) -> list[Any]:
        """The results. If a task has raised an exception, so does this."""
        return self._watched(lambda: self._client.gather(list(futures)))

    def wait(self, futures: Sequence[Future]) -> None:
        """As `gather`, but the results stay on the workers."""

        def until_all_have_ended() -> None:
            with self._client.as_current():
                self._dask.wait(list(futures))

        self._watched(until_all_have_ended)
        self.gather([future for future in futures if future.status in ("error", "cancelled")][:1])

    def holders(self, futures: Sequence[Future]) -> list[str | None]:
        """For each future, a worker that has its result."""
        known = self._watched(lambda: self._client.who_has(list(futures)))
        return [min(known.get(future.key, ()), default=None) for future in futures]

    def on_each_worker(self, function: Callable[..., Any], *arguments: Any) -> list[Any]:
        """The results of a quick call on every worker that answers."""
        return list(self._watched(lambda: self._client.run(function, *arguments, on_error="ignore")).values())

    def close(self) -> None:
        atexit.unregister(self.close)
        client, local, self._client, self.local = self._client, self.local, None, None
        try:
            if client is not None:
                with suppress(OSError):
                    client.close(timeout=1 if self._is_lost else 5)
        finally:
            if local is not None:
                local.close()
            if self._temporary is not None:
                self._temporary.cleanup()
            self._is_closed = True

    def _watched(self, call: Callable[[], Any]) -> Any:
        """Dask's calls can block for ever, so they run beside a watch on the cluster."""
        self._require_scheduler()
        if self.local:
            self.local.replace_dead()
        outcome = _in_background(call)
        while not concurrent.futures.wait([outcome], _POLL_SECONDS).done:
            self._check_health()
        self._deserted_since = None
        return self._translated(outcome.result)

    def _translated(self, call: Callable[[], Any]) -> Any:
        try:
            return call()
        except self._dask.KilledWorker:
            raise ScriptError(
                "every worker that tried one part of this work has died", "the workers may be out of memory"
            ) from None
        except (ScriptError, MemoryError):
            raise
        except Exception as error:
            self._check_health()  # which also explains a failure on a new worker of another version
            if isinstance(error, concurrent.futures.CancelledError):
                raise self._lost() from None
            if isinstance(error, OSError):
                raise ScriptError(f"a worker failed: {error}") from None
            raise

    def _check_health(self) -> None:
        if self.local:
            self.local.replace_dead()
        client = self._client
        listed = self._ask(lambda: client.sync(client.scheduler.ncores))
        if listed.keys() - self.workers.keys():
            require_same_versions(self._ask(lambda: client.get_versions(packages=PACKAGES)))
        self.workers = listed
        if listed:
            self._deserted_since = None
        elif self._deserted_since is None:
            self._deserted_since = time.monotonic()
        elif time.monotonic() - self._deserted_since > THRESHOLDS.cluster_no_worker_seconds:
            raise ScriptError(
                f"the scheduler at {self.address} has no workers", f"start some with: dask worker {self.address}"
            )

    def _ask(self, question: Callable[[], Any]) -> Any:
        answer, deadline = _in_background(question), time.monotonic() + THRESHOLDS.cluster_silence_seconds
        while not concurrent.futures.wait([answer], _POLL_SECONDS).done:
            self._require_scheduler()
            if time.monotonic() > deadline and not self.local:
                raise self._lost()
        if answer.exception():
            raise self._lost()
        return answer.result()

    def _require_scheduler(self) -> None:
        if self._is_lost or self._client.status != "running":
            raise self._lost()

    def _lost(self) -> ScriptError:
        self._is_lost = True
        return ScriptError(
            f"lost the connection to the scheduler at {self.address}",
            "what the workers held is gone; check the scheduler, then run the script again",
        )


def _in_background(call: Callable[[], Any]) -> concurrent.futures.Future[Any]:
    """On a daemon thread, unlike an executor's, so that a call which never returns does not hold up the exit."""
    outcome: concurrent.futures.Future[Any] = concurrent.futures.Future()

    def run() -> None:
        try:
            outcome.set_result(call())
        except BaseException as error:
            outcome.set_exception(error)

    threading.Thread(target=run, daemon=True).start()
    return outcome
