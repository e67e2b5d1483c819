"""Files on the Hugging Face Hub, by names such as hf://OWNER/MODEL@REVISION/FILE. Its own client fetches and caches."""

from __future__ import annotations

import re
from pathlib import Path

from dslc.base.errors import ScriptError
from dslc.base.extras import optional_module

SCHEME = "hf://"
_NAME = re.compile(r"hf://(?P<model>[^/@]+/[^/@]+)(?:@(?P<revision>[^/]+))?/(?P<file>.+)")


def local_copy(name: str, may_download: bool) -> Path:
    if not (parts := _NAME.fullmatch(name)):
        raise ScriptError(
            "that is not a file on the hub", "write hf://OWNER/MODEL/FILE or hf://OWNER/MODEL@REVISION/FILE"
        )
    client = optional_module("huggingface_hub", "models", "reading from the model hub")
    errors = optional_module("huggingface_hub.errors", "models", "reading from the model hub")
    model, revision, file = parts.groups()
    by_hand = "check the name and the connection, or download the file and name your copy"
    try:
        return Path(client.hf_hub_download(model, file, revision=revision, local_files_only=not may_download))
    except errors.LocalEntryNotFoundError:
        if may_download:
            raise ScriptError("the hub did not deliver it, and it is not in the cache", by_hand) from None
        raise ScriptError("it has not been downloaded yet", "a run will download it") from None
    except errors.RepositoryNotFoundError:
        raise ScriptError(f"the hub has no open model {model}", "for a private or gated one, set HF_TOKEN") from None
    except errors.RevisionNotFoundError:
        raise ScriptError(f"{model} has no revision {revision}") from None
    except errors.EntryNotFoundError:
        raise ScriptError(f"{model} has no file {file}") from None
    except Exception as error:  # those of its HTTP library, which changes from version to version, have no common base
        raise ScriptError(f"the hub's client reports: {' '.join(str(error).split())}", by_hand) from None
