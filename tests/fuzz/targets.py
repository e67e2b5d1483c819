"""What is fuzzed. A target takes any bytes, and must return or raise ScriptError. It writes to the working folder."""

import io
import re
from collections.abc import Callable
from contextlib import ExitStack, contextmanager, suppress
from functools import cache
from itertools import product
from pathlib import Path
from typing import NamedTuple
from unittest.mock import patch
from zipfile import ZipFile

from dslc.base.errors import ScriptError
from dslc.frontend.dml.loader import DmlLoader
from dslc.io import store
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
    return [bare for script in scripts if len(bare := re.sub(rb"(?m)^#.*\n", b"", script)) <= _LONGEST_SEED]


def _refuse(*arguments, **named):
    raise ScriptError("a generated script touches no files")


@contextmanager
def _without_files():
    """Checking a script would look at the files that it names. Only the bundled scripts stay in reach."""
    load_module = DmlLoader.load_module

    def bundled_only(loader, path, importer, folder=None):
        if Path(path).is_absolute() or ".." in path:
            _refuse()
        return load_module(loader, path, importer)

    with ExitStack() as stack:
        stack.enter_context(patch.multiple(store, load=_refuse, save=_refuse, describe=_refuse))
        stack.enter_context(patch("dslc.io.transform_folder.read_transform_folder", _refuse))
        stack.enter_context(patch.object(DmlLoader, "load_module", bundled_only))
        yield


def _check_dml(data):
    Path("main.dml").write_bytes(data)
    with _without_files():
        Dslc().command("check", "main.dml")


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


def _read(name, content, metadata):
    Path(name).write_bytes(content)
    mtd = Path(f"{name}.mtd")
    mtd.write_bytes(metadata) if metadata else mtd.unlink(missing_ok=True)
    with suppress(ScriptError):
        store.describe(name, {})
    _frames()[0].call("read", name)


def _released(*suffixes):
    return [path for path in sorted(RELEASED.iterdir()) if path.is_file() and path.suffix in suffixes]


def _with_metadata(path):
    mtd = Path(f"{path}.mtd")
    return (b" ".join(mtd.read_bytes().split()) if mtd.exists() else b"{}") + SEPARATOR + path.read_bytes()


def _mtd(data):
    """A .mtd, and the data that it describes."""
    metadata, _, content = data.partition(SEPARATOR)
    _read("data", content, metadata)


def _binary(data):
    """A sequence file, a NumPy array or archive, or the members of an archive, whose checksums are then made right."""
    content, *rest = data.split(SEPARATOR)
    if content.startswith((b"\x93", b"PK")):
        _read("data.npz" if content.startswith(b"PK") else "data.npy", data, None)
    elif content == b"members":
        with ZipFile(archive := io.BytesIO(), "w") as writer:
            for name, member in dict(zip(map(_text, rest[::2]), rest[1::2], strict=False)).items():
                writer.writestr(name[:50].replace("\0", "") or "_", member)
        _read("data.npz", archive.getvalue(), None)
    else:
        _read("data.bin", content, rest[0] if rest else None)


def _binary_seeds():
    seeds = [path.read_bytes() for path in _released(".bin", ".npy", ".npz")]
    seeds += [SEPARATOR.join(_with_metadata(path).split(SEPARATOR)[::-1]) for path in _released(".bin")]
    for path in _released(".npz"):
        with ZipFile(path) as archive:
            members = [part for name in archive.namelist() for part in (name.encode(), archive.read(name))]
        seeds.append(SEPARATOR.join([b"members", *members]))
    module = _frames()[0]
    for (rows, cols), sparsity in product([(5, 4), (9, 1)], [0, 0.1, 0.4]):
        cells = module.call("rand", rows=rows, cols=cols, sparsity=sparsity, seed=1)[0]
        module.call("write", cells, "seed.bin")
        seeds.append(Path("seed.bin").read_bytes())
    return seeds


TARGETS = {
    "dml": Target(_check_dml, lambda: _scripts(".dml"), True),
    "spec": Target(_transform, lambda: _lines("specs.txt"), True),
    "map": Target(_map, lambda: _lines("lambdas.txt"), True),
    "mtd": Target(
        _mtd, lambda: [*map(_with_metadata, _released("", ".csv", ".ijv", ".mtx", ".svm", ".bin", ".npy"))], True
    ),
    "binary": Target(_binary, _binary_seeds, False),
}
