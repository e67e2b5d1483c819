"""Reads the folder in which SystemML's transform() kept an encoding, as a meta frame."""

from __future__ import annotations

import csv
from collections.abc import Iterator
from contextlib import contextmanager
from itertools import pairwise
from pathlib import Path

from dslc.base.errors import ScriptError
from dslc.frames import transforms
from dslc.frames.coders import SEPARATOR, coder_for
from dslc.frames.specs import ColumnPlan, TransformSpec
from dslc.values import columns
from dslc.values.frames import Frame


@contextmanager
def _lines(path: Path, layout: str) -> Iterator[list[str]]:
    try:
        yield path.read_text(encoding="utf-8-sig").splitlines()
    except OSError as error:
        raise ScriptError(f"cannot read {path}: {error.strerror}") from None
    except (ValueError, csv.Error):
        raise ScriptError(f"{path} is damaged: it should hold {layout}") from None


def _entries(folder: Path, plan: ColumnPlan) -> list[str]:
    coder = coder_for(plan, None)
    if plan.coding == "recode":
        with _lines(folder / "Recode" / f"{plan.name}.map", 'lines of "value",code,count') as lines:
            coder.load([f"{word}{SEPARATOR}{code}" for word, code, *_ in csv.reader(filter(None, lines))])
    elif plan.coding == "bin":
        with _lines(folder / "Bin" / f"{plan.name}.bin", "column,min,max,width,bins") as lines:
            _, low, _, width, bins = map(float, "".join(lines).split(","))
            if bins != plan.buckets:
                raise ScriptError(f"the folder has {bins:g} bins for column {plan.name}, and the spec {plan.buckets}")
            edges = [low + step * width for step in range(plan.buckets + 1)]
            coder.load([f"{a}{SEPARATOR}{b}" for a, b in pairwise(edges)])
    elif plan.coding != "copy":
        raise ScriptError(f"a transform folder cannot hold {plan.coding}, which the spec asks of column {plan.name}")
    if not plan.impute:
        return coder.entries()
    with _lines(folder / "Impute" / f"{plan.name}.impute", "column,value") as lines:
        ((_, value),) = csv.reader(filter(None, lines))
        return [*coder.entries(), transforms.fill_entry(coder.encode(columns.objects([value]), "STRING").item())]


def read_transform_folder(path: str, spec: str, separator: str) -> Frame:
    folder = Path(path)
    with _lines(folder / "column.names", f'the names of the columns, separated by "{separator}"') as lines:
        names = "".join(lines).strip().split(separator)
    return transforms.meta_frame([_entries(folder, plan) for plan in TransformSpec(spec, names).plans], names)
