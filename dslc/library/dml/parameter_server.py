"""paramserv. This checks the arguments and shares out the rows; the training is a parfor, written in DML."""

from __future__ import annotations

from collections.abc import Mapping, Sequence

from dslc.base import resources
from dslc.base.errors import ScriptError, did_you_mean, plural
from dslc.base.lazy import np
from dslc.library.builtin import Effects, Scope
from dslc.library.dml import Family
from dslc.runtime.blocks import read_block
from dslc.runtime.session import Session
from dslc.values.lists import ListValue, list_of
from dslc.values.matrix import Array, Matrix, Shape

builtin = Family(Effects.SESSION)

_TRAINING = f"{resources.BUILTINS / '_shared' / 'parameter_server.dml'}::serve_parameters"
_CHOICES = {
    "mode": ("LOCAL", "REMOTE_SPARK"),
    "utype": ("BSP", "ASP", "SBP"),
    "freq": ("BATCH", "EPOCH", "NBATCHES"),
    "scheme": ("DISJOINT_CONTIGUOUS", "DISJOINT_ROUND_ROBIN", "DISJOINT_RANDOM", "OVERLAP_RESHUFFLE"),
    "checkpointing": ("NONE", "EPOCH", "EPOCH10"),
}


@builtin("paramserv")
def paramserv(
    scope: Scope,
    model: ListValue,
    features: Matrix,
    labels: Matrix,
    upd: str,
    agg: str,
    epochs: int,
    batchsize: int = 64,
    k: int = 4,
    utype: str = "ASP",
    freq: str = "EPOCH",
    scheme: str = "DISJOINT_CONTIGUOUS",
    hyperparams: ListValue | None = None,
    val: str | None = None,
    val_features: Matrix | None = None,
    val_labels: Matrix | None = None,
    nbatches: int = 1,
    modelAvg: bool = False,
    num_backup_workers: int = 1,
    seed: int = -1,
    mode: str = "LOCAL",
    checkpointing: str = "NONE",
    runtime_balancing: str = "NONE",
    weighting: bool = False,
    he: bool = False,
) -> ListValue:
    """The model after data-parallel training, in which each of k workers has a share of the rows.

    The function that `upd` names gives the gradients of a batch, and the one that `agg` names applies gradients.
    """
    for name, word in zip(_CHOICES, (mode, utype, freq, scheme, checkpointing), strict=True):
        if word not in _CHOICES[name]:
            options = ", ".join(f'"{each}"' for each in _CHOICES[name])
            message = f'paramserv: {name} must be one of {options}, but it is "{word}"'
            raise ScriptError(message, did_you_mean(word, _CHOICES[name]))
    for name, count in {"epochs": epochs, "batchsize": batchsize, "k": k, "nbatches": nbatches}.items():
        if count < 1:
            raise ScriptError(f"paramserv: {name} must be at least 1, but it is {count}")
    if not 0 < features.shape.rows == labels.shape.rows:
        sizes = f"features is {features.shape} and labels is {labels.shape}"
        raise ScriptError(f"paramserv: features and labels must have one row for each example, but {sizes}")
    if modelAvg and utype == "ASP":
        raise ScriptError("paramserv: modelAvg needs workers that wait for each other", 'pass utype="BSP"')

    session = scope.session
    shares = _shares(session, features.shape.rows, k, scheme, seed)
    if utype == "SBP" and not 0 <= num_backup_workers < len(shares):
        workers = plural(len(shares), "worker")
        raise ScriptError(
            f"paramserv: num_backup_workers must be from 0 to {len(shares) - 1} for {workers} with rows, "
            f"but it is {num_backup_workers}"
        )
    given = {} if hyperparams is None else {"hyperparams": hyperparams}
    functions = {
        "upd": _function(scope, "upd", upd, ("features", "labels", "model"), given, 1),
        "agg": _function(scope, "agg", agg, ("model", "gradients"), given, 1),
        "val": list_of([]),
    }
    if val is not None:
        if val_features is None or val_labels is None:
            raise ScriptError("paramserv: val needs val_features and val_labels")
        held_out = {**given, "val_features": val_features, "val_labels": val_labels}
        functions["val"] = _function(scope, "val", val, ("model",), held_out, 2)

    batches = -(-max(map(len, shares)) // batchsize)
    settings = {
        "features": list_of(_rows_of(session, features, each) for each in shares),
        "labels": list_of(_rows_of(session, labels, each) for each in shares),
        "batches": batches,
        "batches_per_round": {"BATCH": 1, "NBATCHES": nbatches, "EPOCH": batches}[freq],
        "late_workers": num_backup_workers if utype == "SBP" else 0,
        "in_step": utype != "ASP",
        "averages": modelAvg,
    }
    return scope.call(_TRAINING, [model, epochs, batchsize], functions | settings)[0]


def _function(
    scope: Scope, role: str, name: str, varying: Sequence[str], fixed: Mapping[str, object], results: int
) -> ListValue:
    """Its name, the arguments that are the same in all calls, and the names of the others. All are passed by name."""
    name = name.removeprefix(".defaultNS::")  # SystemDS's prefix for the script's own functions
    signature = scope.signature(name)
    declared = [each.name for each in signature.parameters]
    for each in signature.parameters:
        if not each.optional and each.name not in (*varying, *fixed):
            hint = "pass hyperparams=list(...)" if each.name == "hyperparams" else did_you_mean(each.name, varying)
            offered = ", ".join(dict.fromkeys([*varying, *fixed, "hyperparams"]))
            message = f"paramserv: {role} is {name}, whose parameter {each.name} gets no value"
            raise ScriptError(message, hint or f"it may take {offered}")
    wanted = "one list" if results == 1 else "the loss and the accuracy"
    if len(signature.results) != results or (results == 1 and signature.results[0] not in (ListValue, None)):
        raise ScriptError(f"paramserv: {role} is {name}, which must return {wanted}")
    constant = [each for each in fixed if each in declared]
    arguments = list_of([fixed[each] for each in constant], constant)
    return list_of([scope.full_name(name), arguments, list_of(each for each in varying if each in declared)])


def _shares(session: Session, rows: int, workers: int, scheme: str, seed: int) -> list[range | Array]:
    """The rows of each worker that has any."""
    if scheme == "DISJOINT_ROUND_ROBIN":
        return [np.arange(first, rows, workers) for first in range(min(workers, rows))]
    order: range | Array = range(rows)
    if scheme != "DISJOINT_CONTIGUOUS":
        generator = np.random.default_rng(session.fresh_seed() if seed == -1 else seed % 2**64)
        if scheme == "OVERLAP_RESHUFFLE":
            return [generator.permutation(rows) for _ in range(workers)]
        order = generator.permutation(rows)
    size = -(-rows // workers)
    return [order[first : first + size] for first in range(0, rows, size)]


def _rows_of(session: Session, matrix: Matrix, rows: range | Array) -> Matrix:
    if isinstance(rows, range):
        return read_block(session, matrix, rows.start, 0, Shape(len(rows), matrix.shape.cols))
    sparse = session.storage(matrix).sparse
    return session.matrix((session.peek(matrix) if sparse is None else sparse)[rows])
