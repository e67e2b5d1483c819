"""Files on the Hugging Face Hub, by names such as hf://OWNER/MODEL@REVISION/FILE. Its own client fetches and caches.

The client asks the hub about each file of a branch, but takes those of a commit straight from its cache. So the first
file tells which commit the branch names, and those that follow soon after are taken from that commit.
"""

from __future__ import annotations

import time
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from dataclasses import replace
from pathlib import Path
from typing import Any, TypeAlias

from dslc.base.errors import ScriptError
from dslc.base.extras import optional_module
from dslc.base.thresholds import THRESHOLDS

SCHEME = "hf://"
_FORMS = "write hf://OWNER/MODEL/FILE, hf://OWNER/MODEL@REVISION/FILE or hf://datasets/OWNER/NAME/FILE"
_BY_HAND = "check the name and the connection, or download the file and name your copy"

_Uri: TypeAlias = Any  # the client's HfUri

# The commit of each revision of a repository, and when the hub said so. It belongs to the process, as the cache does.
_commits: dict[_Uri, tuple[str, float]] = {}


class _Absent(ScriptError):
    """The repository has no such file."""


def local_copy(name: str, may_download: bool) -> Path:
    asked = _parsed(name)
    uri = _at_known_commit(asked)
    path = _fetched(uri, may_download)
    if may_download and uri is asked and (commit := _commit_of(path, uri)):
        _commits[replace(uri, path_in_repo="")] = commit, time.monotonic()
    return path


def fetch_beside(name: str, copy: Path, files: Iterable[str], may_download: bool) -> None:
    """Puts more files of the same folder and the same commit beside the local copy of one."""
    uri = _parsed(name)
    folder, slash, _ = uri.path_in_repo.rpartition("/")
    revision = _commit_of(copy, uri) or uri.revision
    for file in files:
        _fetched(replace(uri, revision=revision, path_in_repo=folder + slash + file), may_download)


def exists(name: str) -> bool:
    """Downloads nothing. In the client's offline mode, only what is in its cache exists."""
    uri = _at_known_commit(_parsed(name))
    try:
        with _reporting(uri, may_download=True):
            _download(uri, dry_run=True)
    except _Absent:
        return False
    except ScriptError:
        if not _client("constants").HF_HUB_OFFLINE:
            raise
        return False
    return True


def _client(part: str = "") -> Any:
    return optional_module(f"huggingface_hub.{part}".rstrip("."), "models", "reading from the model hub")


def _parsed(name: str) -> _Uri:
    try:
        uri = _client().parse_hf_uri(name)
    except ValueError as error:
        raise ScriptError(f"that is not a file on the hub: {_one_line(error)}", _FORMS) from None
    if not (uri.is_repo and uri.path_in_repo) or {".", ".."} & set(uri.path_in_repo.split("/")):
        raise ScriptError("that is not a file in a repository on the hub", _FORMS)
    return uri


def _at_known_commit(uri: _Uri) -> _Uri:
    commit, when = _commits.get(replace(uri, path_in_repo=""), (None, 0.0))
    return replace(uri, revision=commit) if commit and time.monotonic() - when < THRESHOLDS.hub_commit_seconds else uri


def _commit_of(copy: Path, uri: _Uri) -> str | None:
    """The cache keeps a file at snapshots/COMMIT/FILE."""
    match copy.parts[: -len(uri.path_in_repo.split("/"))]:
        case [*_, "snapshots", commit]:
            return commit
    return None


def _fetched(uri: _Uri, may_download: bool) -> Path:
    with _reporting(uri, may_download):
        return Path(_download(uri, local_files_only=not may_download))


def _download(uri: _Uri, **manner: bool) -> Any:
    client = _client()
    file = {"repo_id": uri.id, "filename": uri.path_in_repo, "repo_type": uri.type, "revision": uri.revision}
    # The cache also knows which files a commit lacks.
    is_commit = any(commit == uri.revision for commit, _ in _commits.values())
    if is_commit and client.try_to_load_from_cache(**file) is client._CACHED_NO_EXIST:
        raise _absent(uri)
    return client.hf_hub_download(**file, **manner)


def _absent(uri: _Uri) -> _Absent:
    return _Absent(f"{uri.id} has no file {uri.path_in_repo}")


@contextmanager
def _reporting(uri: _Uri, may_download: bool) -> Iterator[None]:
    errors = _client("errors")
    try:
        yield
    except ScriptError:
        raise
    except errors.LocalEntryNotFoundError as error:
        if not may_download:
            raise ScriptError("it has not been downloaded yet", "a run will download it") from None
        # A mirror answers with a bare 404, which the client takes for a failure.
        if isinstance(error.__cause__, errors.HfHubHTTPError) and error.__cause__.response.status_code == 404:
            raise _absent(uri) from None
        raise ScriptError("the hub did not deliver it, and it is not in the cache", _BY_HAND) from None
    except errors.RepositoryNotFoundError:
        hint = "for a private or gated one, set HF_TOKEN"
        raise ScriptError(f"the hub has no open {uri.type} {uri.id}", hint) from None
    except errors.RevisionNotFoundError:
        raise ScriptError(f"{uri.id} has no revision {uri.revision}") from None
    except errors.EntryNotFoundError:
        raise _absent(uri) from None
    except Exception as error:  # those of its HTTP library, which changes from version to version, have no common base
        raise ScriptError(f"the hub's client reports: {_one_line(error)}", _BY_HAND) from None


def _one_line(error: Exception) -> str:
    return " ".join(str(error).split())
