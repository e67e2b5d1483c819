"""The plans of an entry, found by walking it with the sizes of the variables in place of their cells."""

from __future__ import annotations

from dslc.base.errors import ScriptError
from dslc.base.source import Source
from dslc.cli.explain import explain_routine
from dslc.dry_run.absent import absent_matrix
from dslc.dry_run.session import is_small
from dslc.interactive.workspace import Workspace
from dslc.library.dml.trees import map_leaves
from dslc.values.kinds import Value
from dslc.values.matrix import Matrix, Storage


def explain_entry(workspace: Workspace, source: Source) -> None:
    workspace.reload_edited_files()
    session = workspace.session
    config = session.config._replace(gpu=session.has_gpu, force_gpu=session.offloads)
    with workspace.transaction(undo=True):
        routine = workspace.prepare(source).unit.main
        try:
            sizes = [map_leaves(_without_cells, value) for value in workspace.arguments_of(routine)]
        except RecursionError:
            raise ScriptError("the lists nest too deeply to be explained") from None
        explain_routine(routine, workspace.loader, workspace.arguments, config, sizes)


def _without_cells(value: Value) -> Value:
    """Small matrices keep theirs, since they may decide a size or a branch."""
    if type(value) is not Matrix or (storage := value.storage) is None:
        return value
    if storage.constant is not None:
        return Matrix(value.shape, storage)
    if is_small(value) and storage.host is not None:
        return Matrix(value.shape, Storage(storage.host))
    return absent_matrix(value.shape, on_gpu=storage.device is not None)
