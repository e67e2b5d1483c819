"""Finds, reads and links DML files."""

from __future__ import annotations

import gc
import io
import os
import pickle
import re
from collections.abc import Iterable, Sequence
from functools import cache
from pathlib import Path

from dslc import ir
from dslc.base import cache as disk_cache
from dslc.base import memory, resources
from dslc.base import source as sources
from dslc.base.errors import ScriptError, did_you_mean
from dslc.base.source import Place, Source
from dslc.base.thresholds import THRESHOLDS
from dslc.ir.units import Callee, Routine, Unit
from dslc.library.dml import all_builtins, find_builtin
from dslc.values import scalars

MAX_SCRIPT_BYTES = 20_000_000
# SystemDS's own builtins/NAME.dml prefix their main function by the kind of its first argument.
_BUILTIN_PREFIXES = ("", "m_", "s_", "f_")
_ARGUMENT = re.compile(
    r"(?:(?:(?<![\w\])])|(?<=\bin))\$"  # not the name of an entry
    r"""|\bargumentText\s*\((?:[^()]*\bname\s*=)?\s*["']?)(\w+)"""
)


@cache
def _lowering_version() -> bytes:
    """Changes with any file that shapes the IR."""
    files = [resources.GRAMMAR / "dml.lark", *map(Path, (ir.__file__, sources.__file__, scalars.__file__))]
    files += sorted(Path(__file__).parent.glob("*.py"))
    return disk_cache.digest(*(file.read_bytes() for file in files))


@cache
def _core_builtins() -> set[str]:
    return set(re.sub("#.*", "", (resources.BUILTINS / "core.txt").read_text(encoding="utf-8")).split())


def lower(source: Source) -> ir.Module:
    def build() -> bytes:
        from dslc.frontend.dml.parser import parse

        with memory.watched():
            return pickle.dumps(parse(source))

    key = disk_cache.digest(_lowering_version(), source.text.encode())
    # All that this allocates stays alive, and looking through it for garbage takes a third of the time.
    was_collecting = gc.isenabled()
    gc.disable()
    try:
        return pickle.loads(disk_cache.cached("lowered", key, build))
    finally:
        if was_collecting:
            gc.enable()


def read_source(path: Path) -> Source:
    name = os.path.relpath(path) if path.resolve().is_relative_to(Path.cwd()) else str(path)
    try:
        with path.open("rb") as file:
            size = path.stat().st_size if path.is_file() else MAX_SCRIPT_BYTES  # a pipe may never end
            content = file.read(min(size, MAX_SCRIPT_BYTES) + 1)
        if len(content) > MAX_SCRIPT_BYTES:
            raise ScriptError(f"{name} is too large for a script: the limit is {MAX_SCRIPT_BYTES // 10**6} MB")
        return Source(name, io.TextIOWrapper(io.BytesIO(content), "utf-8-sig").read())
    except OSError as error:
        raise ScriptError(f"cannot read {name}: {error.strerror}") from None
    except UnicodeDecodeError as error:
        line = error.object.count(b"\n", 0, error.start) + 1
        raise ScriptError(f"{name}:{line}: the file is not UTF-8 text", "save it as UTF-8") from None


def _spellings(path: str) -> list[Path]:
    """nn/... and scripts/nn/... name the same file."""
    given = Path(path)
    return [given, Path(*given.parts[1:]) if given.parts[:1] == ("scripts",) else "scripts" / given]


class DmlLoader:
    def __init__(self, libraries: Sequence[Path] = ()) -> None:
        from_environment = [Path(folder) for folder in os.environ.get("DSLC_PATH", "").split(os.pathsep) if folder]
        self._libraries = [*libraries, *from_environment]
        self._units: dict[Path, Unit] = {}
        self._depth = 0
        self._builtins: dict[tuple[str, bool], Callee | None] = {}
        self._library_builtins: set[Unit] = set()  # with the files that they source

    def load(self, path: Path) -> Unit:
        key = path.resolve()
        if key not in self._units:
            if self._depth >= THRESHOLDS.max_source_depth:
                raise ScriptError(f"files source each other too deeply: the limit is {THRESHOLDS.max_source_depth}")
            source = read_source(path)
            self._units[key] = unit = Unit(source, lower(source), path.parent)
            self._depth += 1
            try:
                self._link(unit)
            except ScriptError:
                del self._units[key]
                raise
            finally:
                self._depth -= 1
        return self._units[key]

    def load_text(self, source: Source, *, folder: Path | None = None) -> Unit:
        unit = Unit(source, lower(source), folder or Path())
        self._link(unit)
        return unit

    def argument_names(self, script: Unit) -> set[str]:
        """The arguments that a script and the files loaded so far mention."""
        return {name for unit in (script, *self._units.values()) for name in _ARGUMENT.findall(unit.source.text)}

    def _link(self, unit: Unit) -> None:
        for each in unit.module.imports:
            try:
                # A file of the user's must not replace part of a builtin.
                imported = self.load_module(each.path, unit, str(unit.folder) if unit.is_builtin else each.folder)
                if unit.imports.setdefault(each.prefix, imported) is not imported:
                    raise ScriptError(f"the prefix {each.prefix} already names {unit.imports[each.prefix].source.name}")
            except ScriptError as error:
                place = Place(unit.source, each.span)
                if error.place is None:
                    error.place = place
                else:
                    error.stack.append(f"sourced at {place}")
                raise

    def load_module(self, path: str, importer: Unit, working_folder: str | None = None) -> Unit:
        roots = [*([Path(working_folder)] if working_folder else []), Path(), importer.folder, *self._libraries]
        candidates = [root / spelling for root in (*roots, resources.ROOT) for spelling in _spellings(path)]
        for candidate in candidates:
            if os.path.isfile(candidate):
                return self.load(candidate)
        neighbours = {
            file.name for each in candidates if os.path.isdir(each.parent) for file in each.parent.glob("*.dml")
        }
        searched = (
            "looked in the working folder, beside this file, in --library and DSLC_PATH, and in the bundled scripts"
        )
        wanted = Path(path).name.removesuffix(".dml") + ".dml"
        raise ScriptError(f"cannot find {path}", did_you_mean(wanted, neighbours) or searched)

    def _builtin_folders(self, bundled_first: bool = True) -> list[Path]:
        given = [library / inner for library in self._libraries for inner in ("", "builtin", "scripts/builtin")]
        return [resources.BUILTINS, *given] if bundled_first else [*given, resources.BUILTINS]

    def builtin(self, name: str, caller: Unit | None = None) -> Callee | None:
        """Builtins call their own kind, bundled or from a library. Scripts get a library's, except for core ones."""
        is_replaceable = bool(self._libraries) and not (caller and caller.is_builtin)
        key = name, not (is_replaceable and (caller in self._library_builtins or name not in _core_builtins()))
        if key not in self._builtins:
            self._builtins[key] = find_builtin(name) or self._scripted_builtin(*key)
        return self._builtins[key]

    def _scripted_builtin(self, name: str, bundled_first: bool) -> Routine | None:
        for folder in self._builtin_folders(bundled_first) if name.isidentifier() else ():
            if os.path.isfile(path := folder / f"{name}.dml"):
                unit = self.load(path)
                for prefix in _BUILTIN_PREFIXES:
                    if prefix + name in unit.routines:
                        self._note_library_builtin(unit)
                        return unit.routines[prefix + name]
        return None

    def _note_library_builtin(self, unit: Unit) -> None:
        if not (unit.is_builtin or unit in self._library_builtins):
            self._library_builtins.add(unit)
            for imported in unit.imports.values():
                self._note_library_builtin(imported)

    def advice_for(self, name: str) -> str | None:
        from dslc.frontend.dml.mistakes import advice_for

        return advice_for(name)

    def builtin_names(self) -> Iterable[str]:
        return [*all_builtins(), *(file.stem for folder in self._builtin_folders() for file in folder.glob("*.dml"))]
