"""What is fuzzed. A target takes any bytes, and must return or raise ScriptError. It writes to the working folder."""

import io
import os
import re
from collections.abc import Callable
from contextlib import ExitStack, contextmanager, suppress
from functools import cache, partial
from itertools import product
from pathlib import Path
from typing import NamedTuple
from unittest.mock import patch
from zipfile import ZipFile

from dslc.api import sessions
from dslc.base import resources
from dslc.base.config import Config
from dslc.base.errors import ScriptError
from dslc.frontend.dml.loader import read_source
from dslc.frontend.languages import language_for
from dslc.interactive import snapshots
from dslc.interactive.workspace import Workspace
from dslc.io import store
from dslc.io.typed import store as typed_store
from dslc.runtime.session import Session
from dslc.values.frames import Frame
from tests.running import Dslc, Module

TESTS = Path(__file__).parent.parent
RELEASED = TESTS / "io" / "released"
SEPARATOR = b"\n====\n"
_LONGEST_SEED = 900


class Target(NamedTuple):
    run: Callable[[bytes], None]
    seeds: Callable[[], list[bytes]]
    is_text: bool


def _text(data):
    return data.decode(errors="ignore")


def _lines(name):
    return (Path(__file__).parent / "seeds" / name).read_bytes().splitlines()


def _scripts(suffix):
    scripts = (path.read_bytes() for path in sorted(TESTS.glob(f"conformance/**/*{suffix}")))
    return [bare for script in scripts if len(bare := re.sub(rb"(?m)^(#|//).*\n", b"", script)) <= _LONGEST_SEED]


def _refuse(*arguments, **named):
    raise ScriptError("a generated script touches no files")


@contextmanager
def _without_files():
    """Checking a script would look at the files that it names. Only the bundled scripts stay in reach."""

    def bundled_only(path):
        full = Path(os.path.abspath(path))
        return read_source(path) if full.parent == Path.cwd() or full.is_relative_to(resources.ROOT) else _refuse()

    with ExitStack() as stack:
        for module in store, typed_store:
            stack.enter_context(patch.multiple(module, load=_refuse, save=_refuse, describe=_refuse))
        stack.enter_context(patch("dslc.io.transform_folder.read_transform_folder", _refuse))
        for module in "daphne.modules", "dml.loader":
            stack.enter_context(patch(f"dslc.frontend.{module}.read_source", bundled_only))
        yield


def _check(name, data):
    _lay_out(name, data, ".mtd", None)
    with _without_files():
        Dslc().command("check", name)


class _AnyValues(Module):
    """Passes values on as they are, so that frames go in and sparse results stay sparse."""

    def _to_script(self, value):
        return value

    _from_script = _to_script


@cache
def _frames():
    """Builtins to call, and a frame of text, numbers, dates and gaps to call them on."""
    module = _AnyValues("""
        twice = function(matrix[double] X) return (matrix[double] Y) { Y = 2 * X }
        sample = function() return (frame[unknown] F) {
          F = frame(["a b", 1, 0.5, "2020-01-31", "é", 2, "NaN", "1999-12-01", "", 2, -7, "", "a b", 9, 1e9, "12"],
                    4, 4, ["STRING", "INT64", "FP64", "STRING"])
        }""")
    module.session.note = lambda text: None
    return module, module.call("sample")[0]


def _transform(data):
    (module, frame), spec = _frames(), _text(data)
    for table in frame, Frame(frame.columns[1:3], frame.schema[1:3]):
        with suppress(ScriptError):
            module.call("tokenize", table, spec, 5)
        with suppress(ScriptError):
            cells, meta = module.call("transformencode", table, spec)
            module.call("transformapply", table, spec, meta)
            module.call("transformcolmap", meta, spec)
            module.call("getCategoricalMask", meta, spec)
            module.call("transformdecode", cells, spec, meta)
        # A meta frame that was made for another spec, or by hand.
        with suppress(ScriptError):
            module.call("transformapply", table, spec, table, module.call("matrix", 1, 3, 2)[0])
        with suppress(ScriptError):
            module.call("transformdecode", module.call("matrix", 2, 2, table.shape.cols)[0], spec, table)


def _map(data):
    module, frame = _frames()
    for columns, margin in ((slice(1), 0), (slice(1, 2), 0), (slice(3, 4), 0), (slice(4), 1), (slice(1, 3), 2)):
        with suppress(ScriptError):
            module.call("map", Frame(frame.columns[columns], frame.schema[columns]), _text(data), margin)


def _lay_out(name, content, suffix, metadata):
    for path, new in ((Path(name), content), (Path(name + suffix), metadata or None)):
        path.unlink(missing_ok=True)  # some file systems flush a file that is overwritten, which is slow
        if new is not None:
            path.write_bytes(new)


def _read(name, content, metadata):
    _lay_out(name, content, ".mtd", metadata)
    with suppress(ScriptError):
        store.describe(name, {})
    _frames()[0].call("read", name)


def _released(*suffixes, folder=""):
    return [path for path in sorted((RELEASED / folder).iterdir()) if path.is_file() and path.suffix in suffixes]


def _with_metadata(path, suffix=".mtd"):
    mtd = Path(f"{path}{suffix}")
    return (b" ".join(mtd.read_bytes().split()) if mtd.exists() else b"{}") + SEPARATOR + path.read_bytes()


def _mtd(data):
    """A .mtd, and the data that it describes."""
    metadata, _, content = data.partition(SEPARATOR)
    _read("data", content, metadata)


def _unzipped(path):
    """The name and the content of each member in turn."""
    with ZipFile(path) as archive:
        return [part for name in archive.namelist() for part in (name.encode(), archive.read(name))]


def _zipped(parts):
    with ZipFile(content := io.BytesIO(), "w") as archive:
        for name, member in dict(zip(map(_text, parts[::2]), parts[1::2], strict=False)).items():
            archive.writestr(name[:50].replace("\0", "") or "_", member)
    return content.getvalue()


def _binary(data):
    """A sequence file, a NumPy array or archive, or the members of an archive, whose checksums are then made right."""
    content, *rest = data.split(SEPARATOR)
    if content.startswith((b"\x93", b"PK")):
        _read("data.npz" if content.startswith(b"PK") else "data.npy", data, None)
    elif content == b"members":
        _read("data.npz", _zipped(rest), None)
    else:
        _read("data.bin", content, rest[0] if rest else None)


def _binary_seeds():
    seeds = [path.read_bytes() for path in _released(".bin", ".npy", ".npz")]
    seeds += [SEPARATOR.join(_with_metadata(path).split(SEPARATOR)[::-1]) for path in _released(".bin")]
    for path in _released(".npz"):
        seeds.append(SEPARATOR.join([b"members", *_unzipped(path)]))
    module = _frames()[0]
    for (rows, cols), sparsity in product([(5, 4), (9, 1)], [0, 0.1, 0.4]):
        cells = module.call("rand", rows=rows, cols=cols, sparsity=sparsity, seed=1)[0]
        module.call("write", cells, "seed.bin")
        seeds.append(Path("seed.bin").read_bytes())
    return seeds


def _read_typed(name, content, metadata):
    _lay_out(name, content, ".meta", metadata)
    with suppress(ScriptError):
        typed_store.describe(name)
    with suppress(ScriptError):
        typed_store.load(name, as_frame=True)
    with suppress(ScriptError):
        typed_store.load(name, as_frame=False)


def _meta(data):
    """A .meta, and the data that it describes."""
    metadata, _, content = data.partition(SEPARATOR)
    suffix = {b"%": "mtx", b"\x01": "dbdf"}.get(content[:1], "csv")
    _read_typed(f"data.{suffix}", content, metadata)


def _meta_seeds():
    return [_with_metadata(path, ".meta") for path in _released(".csv", ".mtx", ".dbdf", folder="typed")]


def _dbdf(data):
    _read_typed("data.dbdf", data, None)


def _safetensors(data):
    """A whole file, or a header and the tensors' bytes, before which the header's length is then put."""
    header, is_split, tensors = data.partition(SEPARATOR)
    _read("data.safetensors", len(header).to_bytes(8, "little") + header + tensors if is_split else data, None)


def _safetensors_seeds():
    whole = (RELEASED / "list.safetensors").read_bytes()
    end = 8 + int.from_bytes(whole[:8], "little")
    single = b'{"w": {"dtype": "%s", "shape": [2, %d], "data_offsets": [0, 16]}}' + SEPARATOR + bytes(range(100, 116))
    types = [(b"BF16", 4), (b"F8_E4M3", 8), (b"U64", 1), (b"BOOL", 8), (b"F32", 2)]
    return [whole, whole[8:end] + SEPARATOR + whole[end:], *(single % each for each in types)]


def _workspace(data):
    """The members of a saved workspace, or the whole file. What it restores must be fit for use."""
    _lay_out("work.dslc", data if data.startswith(b"PK") else _zipped(data.split(SEPARATOR)), ".mtd", None)
    workspace = Workspace(Session(Config(), io.StringIO(), io.StringIO()), language_for(None))
    with _without_files():
        snapshots.restore(workspace, "work.dslc")
    for value in workspace.variables.values():
        for function in "toString", "as.matrix", "length":
            with suppress(ScriptError):
                workspace.call(workspace.scope, function, [value], {})
    with patch("os.fsync"):
        snapshots.save(workspace, "again.dslc")


def _workspace_seeds():
    seeds = []
    for script in _lines("workspaces.txt"):
        (session := sessions.Session()).run(script.decode())
        session.save("seed.dslc")
        seeds.append(re.sub(rb"\n +", b" ", SEPARATOR.join(_unzipped("seed.dslc"))))
    return [*seeds, Path("seed.dslc").read_bytes()]


TARGETS = {
    "dml": Target(partial(_check, "main.dml"), lambda: _scripts(".dml"), True),
    "daphne": Target(partial(_check, "main.daph"), lambda: _lines("daphne.txt") + _scripts(".daph*"), True),
    "spec": Target(_transform, lambda: _lines("specs.txt"), True),
    "map": Target(_map, lambda: _lines("lambdas.txt"), True),
    "mtd": Target(
        _mtd, lambda: [*map(_with_metadata, _released("", ".csv", ".ijv", ".mtx", ".svm", ".bin", ".npy"))], True
    ),
    "binary": Target(_binary, _binary_seeds, False),
    "meta": Target(_meta, _meta_seeds, True),
    "dbdf": Target(_dbdf, lambda: [path.read_bytes() for path in _released(".dbdf", folder="typed")], False),
    "safetensors": Target(_safetensors, _safetensors_seeds, True),
    "workspace": Target(_workspace, _workspace_seeds, True),
}
