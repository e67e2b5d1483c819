"""Names on the model hub, against a stand-in for its client's download."""

import json
from pathlib import Path
from types import SimpleNamespace
from unittest.mock import Mock

import huggingface_hub
import numpy as np
import pytest
from huggingface_hub import errors
from safetensors.numpy import save

from dslc.base.errors import ScriptError
from dslc.io import hub
from dslc.io.access import exists
from dslc.io.store import describe, load
from tests.io.contents import refusal

COMMIT = "c" * 40


class Client:
    """Like the real one, it asks the hub unless its cache has the file under the commit that is named."""

    def __init__(self):
        self.files = {"config.json": b'{"classes": 7}', "sub/a.json": b"[1]"}
        self.requests = []

    def download(self, repo_id, filename, repo_type, revision, local_files_only=False, dry_run=False):
        copy = Path("cache/snapshots", COMMIT, filename)
        if copy.exists() and (revision == COMMIT or local_files_only):
            return str(copy)
        if local_files_only:
            raise errors.LocalEntryNotFoundError("")
        self.requests.append((repo_type, repo_id, revision, filename))
        if filename not in self.files:
            raise errors.EntryNotFoundError("")
        if not dry_run:
            copy.parent.mkdir(parents=True, exist_ok=True)
            copy.write_bytes(self.files[filename])
        return str(copy)


@pytest.fixture(autouse=True)
def client(dslc, monkeypatch):
    monkeypatch.setattr(huggingface_hub, "hf_hub_download", (client := Client()).download)
    monkeypatch.setattr(huggingface_hub.constants, "HF_HUB_CACHE", "cache")
    monkeypatch.setattr(huggingface_hub.constants, "HF_HUB_OFFLINE", False)
    monkeypatch.setattr(hub, "_commits", {})
    return client


def fail_with(monkeypatch, kind, cause=None):
    error = kind.__new__(kind)  # what their constructors need differs between versions
    error.__cause__ = cause
    monkeypatch.setattr(huggingface_hub, "hf_hub_download", Mock(side_effect=error))


@pytest.mark.parametrize(
    ("repository", "kind", "revision"),
    [
        ("me/net", "model", None),
        ("models/me/net@v2", "model", "v2"),
        ("datasets/me/net", "dataset", None),
        ("datasets/me/net@refs/convert/parquet", "dataset", "refs/convert/parquet"),
        ("me/net@work%2Fnew", "model", "work/new"),
    ],
)
def test_names_mean_what_they_do_to_the_client(client, repository, kind, revision):
    assert load(f"hf://{repository}/sub/a.json", {}).entries == [1]
    assert client.requests == [(kind, "me/net", revision, "sub/a.json")]


@pytest.mark.parametrize("name", ["me/net", "datasets/me/net", "model/me/net/a", "buckets/me/b/a", "me/net/../a", ""])
def test_names_of_no_file(client, name):
    assert "hf://OWNER/MODEL/FILE" in refusal(f"hf://{name}")
    assert client.requests == []


def test_only_a_run_asks_the_hub(client, dslc):
    with pytest.raises(ScriptError, match="not been downloaded"):
        describe("hf://me/net/config.json", {})
    script = 'if (!fileExists("hf://me/net/a.json")) stop("none")\nprint(length(read("hf://me/net/config.json")))'
    assert [dslc.script(script, command=command).status for command in ("check", "explain")] == [0, 0]
    assert client.requests == []


def test_a_model_that_is_in_the_cache_takes_one_request(client, thresholds):
    def read_all():
        client.requests.clear()
        load("hf://me/net/config.json", {})
        assert exists("hf://me/net/sub/a.json", None)
        load("hf://me/net/sub/a.json", {})
        return [revision for _, _, revision, _ in client.requests]

    assert read_all() == [None, COMMIT, COMMIT]
    hub._commits.clear()
    assert read_all() == [None]
    thresholds(hub_commit_seconds=0)
    assert read_all() == [None] * 3


def test_the_cache_knows_what_a_commit_lacks(client):
    load("hf://me/net/config.json", {})
    Path("cache/models--me--net/.no_exist", COMMIT).mkdir(parents=True)
    Path("cache/models--me--net/.no_exist", COMMIT, "other.json").touch()
    assert not exists("hf://me/net/other.json", None)
    assert len(client.requests) == 1


def test_shards_come_from_the_commit_of_their_index(client, thresholds):
    thresholds(hub_commit_seconds=0)
    client.files |= {f"sub/{name}.safetensors": save({name: np.ones(1)}) for name in "ab"}
    index = {"weight_map": {name: f"{name}.safetensors" for name in "ba"}}
    client.files["sub/model.safetensors.index.json"] = json.dumps(index).encode()
    assert load("hf://me/net/sub/model.safetensors", {}).names == ["a", "b"]
    assert [revision for _, _, revision, file in client.requests if "model" not in file] == [COMMIT] * 2
    assert describe("hf://me/net/sub/model.safetensors", {}).rows == 2
    assert "me/net has no file model.safetensors;" in refusal("hf://me/net/model.safetensors")


def test_whether_a_file_exists(dslc):
    Path("net").mkdir()
    Path("net/a.json").touch()
    names = ["net", "net/a.json", "hf://me/net/config.json", "net/b.json", "", "hf://me/net/b.json"]
    assert dslc.prints("\n".join(f'print(fileExists("{name}"))' for name in names)) == ["TRUE"] * 3 + ["FALSE"] * 3
    assert not Path("cache").exists()


def test_a_hub_that_does_not_answer_is_no_proof_of_absence(monkeypatch):
    fail_with(monkeypatch, errors.LocalEntryNotFoundError)
    with pytest.raises(ScriptError, match="cannot tell whether"):
        exists("hf://me/net/config.json", None)
    monkeypatch.setattr(huggingface_hub.constants, "HF_HUB_OFFLINE", True)
    assert not exists("hf://me/net/config.json", None)


def test_the_bare_404_of_a_mirror_is_one(monkeypatch):
    cause = errors.HfHubHTTPError.__new__(errors.HfHubHTTPError)
    cause.response = SimpleNamespace(status_code=404)
    fail_with(monkeypatch, errors.LocalEntryNotFoundError, cause)
    assert not exists("hf://me/net/config.json", None)


@pytest.mark.parametrize(
    ("failure", "words"),
    [
        ("LocalEntryNotFoundError", "not in the cache"),
        ("RepositoryNotFoundError", "no open model me/net"),
        ("RevisionNotFoundError", "has no revision v2"),
        ("EntryNotFoundError", "me/net has no file config.json"),
        ("OfflineModeIsEnabled", "the hub's client reports"),
    ],
)
def test_failures_of_the_hub(monkeypatch, failure, words):
    fail_with(monkeypatch, getattr(errors, failure))
    assert words in refusal("hf://me/net@v2/config.json")
