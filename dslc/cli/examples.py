"""dslc examples."""

from __future__ import annotations

import re
from pathlib import Path

import click

from dslc.base.errors import did_you_mean
from dslc.base.resources import EXAMPLES

_DATA_FILE = re.compile(r'"(data/[\w.]+)"')


@click.command()
@click.argument("name", required=False)
@click.argument("folder", default=".", type=click.Path(file_okay=False, path_type=Path))
def examples(name: str | None, folder: Path) -> None:
    """List the bundled examples, or copy one, with its data, into FOLDER or the working folder."""
    scripts = {script.stem: script for script in sorted(EXAMPLES.glob("*.d[am]*"))}
    if name is None:
        width = max(len(script.name) for script in scripts.values())
        for script in scripts.values():
            summary = script.read_text(encoding="utf-8").partition("\n")[0].lstrip("# ")
            click.echo(f"{script.name:{width}}  {summary}")
        click.echo("Run one with `dslc run NAME`, or copy it here with `dslc examples NAME`.", err=True)
        return
    stem = name.removesuffix(".dml").removesuffix(".daph")
    if stem not in scripts:
        hint = did_you_mean(stem, scripts) or f"there are {', '.join(scripts)}"
        raise click.UsageError(f"there is no example {name}; {hint}")
    try:
        _copy({folder / file.relative_to(EXAMPLES): file.read_bytes() for file in _files_of(scripts[stem])})
    except OSError as error:
        raise click.ClickException(f"cannot copy to {error.filename or folder}: {error.strerror}") from None


def _files_of(script: Path) -> list[Path]:
    data = _DATA_FILE.findall(script.read_text(encoding="utf-8"))
    names = [*data, "data/CREDITS.md"] if data else []
    return [script, *(EXAMPLES / name for name in names if (EXAMPLES / name).is_file())]


def _copy(contents: dict[Path, bytes]) -> None:
    from dslc.io.atomic import replacing

    for target, content in contents.items():
        if target.exists() and target.read_bytes() != content:
            raise click.ClickException(f"{target} exists and differs, so nothing was copied; name another folder")
    for target, content in contents.items():
        if target.exists():
            click.echo(f"{target} is already there")
            continue
        with replacing(target) as draft:
            draft.write_bytes(content)
        click.echo(f"copied {target}")
