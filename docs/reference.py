"""Writes builtins.md and nn.md from the definitions, beside itself or into the folder named. Needs no packages."""

from __future__ import annotations

import re
import sys
from collections.abc import Iterator
from importlib.machinery import ModuleSpec
from importlib.util import find_spec
from itertools import groupby
from pathlib import Path
from types import ModuleType
from typing import TYPE_CHECKING, Any
from unittest.mock import MagicMock

if TYPE_CHECKING:
    from dslc.library.builtin import Builtin

ROOT = Path(__file__).resolve().parent.parent

_CALLABLE_NAME = re.compile(r"[A-Za-z][\w.]*")  # operators are builtins too, under names that no call can have
# A family's heading is the name of its file, unless that would tell a reader little.
_HEADINGS = {
    "cell_functions": "Cell-wise functions",
    "engine_controls": "SystemDS's engine",
    "frame_words": "Text in frames",
    "learning": "Primitives for trees, neighbours and graphs",
    "lstm": "LSTM",
    "models": "Files of pretrained models",
    "scans": "Cumulative sums and products",
    "tables": "Contingency tables and outer operations",
    "trees": "Nested lists of weights",
}
_INTRODUCTION = """\
# Builtin functions

<!-- Generated from the definitions: python docs/reference.py -->

Arguments may be given by position or by name. One in `[brackets]` may be left out, and a caller may take just the first
few of several results. Where SystemDS ignores names, as in `seq(1, 9, by=2)`, an unknown name counts by its position.
A script's own function hides a builtin of the same name. `exists(X)` and `ifdef($x, default)` belong to the language,
and are not listed.
"""
_NN_INTRODUCTION = """# The nn library

<!-- Generated from the definitions: python docs/reference.py -->

Every public function of `scripts/nn`. [layers.md](layers.md) has the conventions and an overview.
"""


def _native_row(definition: Builtin, aliases: list[str]) -> str:
    from dslc.interactive.help import parameter_text

    signature = definition.signature
    parameters = [*map(parameter_text, signature.parameters), *["..."] * bool(signature.rest or signature.named_rest)]
    help_text = " ".join((definition.function.__doc__ or "").split())
    if not help_text:
        raise ValueError(f"the builtin {definition.name} has no docstring")
    help_text = re.sub(r"(?<=See )[\w-]+\.md", r"[\g<0>](\g<0>)", help_text)
    if aliases:
        help_text += f" Also {', '.join(f'`{alias}`' for alias in aliases)}."
    cells = f"`{definition.name}({', '.join(parameters)})`", help_text
    return "| " + " | ".join(_escaped(each) for each in cells) + " |"


def _escaped(text: str) -> str:
    """Keeps a table's cell in one piece, and the stars of formulas outside code spans from becoming emphasis."""
    pieces = text.replace("|", "\\|").split("`")
    pieces[::2] = [piece.replace("*", "\\*") for piece in pieces[::2]]
    return "`".join(pieces)


def _family(definition: Builtin) -> str:
    return definition.function.__module__


def _native_sections() -> Iterator[str]:
    from dslc.library.dml import all_builtins

    by_name = {name: each for name, each in all_builtins().items() if _CALLABLE_NAME.fullmatch(name)}
    definitions = sorted(set(by_name.values()), key=lambda each: (_family(each), each.name.lower()))
    for family, members in groupby(definitions, _family):
        file = family.rpartition(".")[2]
        yield f"### {_HEADINGS.get(file, file.replace('_', ' ').capitalize())}\n"
        yield "| Call | Meaning |\n| --- | --- |"
        for each in members:
            yield _native_row(each, [name for name, other in by_name.items() if other is each and name != each.name])
        yield ""


def _commented_functions(path: Path) -> dict[str, str]:
    """The signature of each function of a file, under the comment right above it."""
    found = re.finditer(r"^((?:#.*\n)+)(\w+) *= *function *([^{]*)\{", path.read_text(encoding="utf-8"), re.M)
    return {match[2]: f"{match[1]}{match[2]}{match[3].rstrip()}" for match in found}


def _scripted_entry(path: Path) -> str:
    return f"### {path.stem}\n\n```r\n{_commented_functions(path)[path.stem]}\n```\n"


def _nn_entry(path: Path) -> str:
    opening = re.match(r"((?:#.*\n)+)\n", path.read_text(encoding="utf-8"))
    summary = " ".join(line.lstrip("# ") for line in opening[1].splitlines()) if opening else ""
    functions = "\n\n".join(_commented_functions(path).values())
    return f"## {path.relative_to(ROOT / 'scripts').as_posix()}\n\n{_escaped(summary)}\n\n```r\n{functions}\n```\n"


def nn_page() -> str:
    public = [path for path in sorted((ROOT / "scripts" / "nn").rglob("*.dml")) if not path.name.startswith("_")]
    return "\n".join([_NN_INTRODUCTION, *map(_nn_entry, public)])


def builtins_page() -> str:
    scripts = sorted((ROOT / "builtins").glob("*.dml"), key=lambda path: path.stem.lower())
    return "\n".join(
        [
            _INTRODUCTION,
            "## Native builtins\n",
            *_native_sections(),
            "## Builtins written in DML\n",
            "Each is a file in `builtins/`, and needs no `source`.\n",
            *map(_scripted_entry, scripts),
        ]
    )


class _MissingPackages:
    """The importer of last resort. Only signatures and docstrings are read, so NumPy and the like need not be real."""

    def find_spec(self, name: str, *context: Any) -> ModuleSpec | None:
        is_third_party = name.partition(".")[0] not in {"dslc", *sys.stdlib_module_names}
        return ModuleSpec(name, self, is_package=True) if is_third_party else None  # type: ignore[arg-type]

    def create_module(self, spec: ModuleSpec) -> ModuleType:
        return MagicMock(__path__=[])

    def exec_module(self, module: ModuleType) -> None:
        pass


if __name__ == "__main__":
    sys.path.insert(0, str(ROOT))
    if find_spec("numpy") is None:
        sys.meta_path.append(_MissingPackages())
    folder = Path(sys.argv[1] if sys.argv[1:] else ROOT / "docs")
    for name, text in (("builtins.md", builtins_page()), ("nn.md", nn_page())):
        (folder / name).write_text(text, encoding="utf-8")
