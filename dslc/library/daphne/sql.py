"""registerView and sql."""

from __future__ import annotations

from dslc.base.errors import ScriptError
from dslc.library.daphne import builtin
from dslc.library.daphne.rules import Call, primitive
from dslc.library.daphne.storage import column_types, frame_of, needs_data
from dslc.library.daphne.types import AnyFrame, Operand, Text, Type, frame
from dslc.runtime.session import Session
from dslc.values.frames import Frame
from dslc.values.kinds import Value


def _view_types(call: Call) -> dict[str, Type]:
    """The views so far in the script's text."""
    return call.memory.setdefault("views", {})


@primitive()
def _register(session: Session, name: str, table: Frame) -> None:
    session.views[name] = table


@builtin("registerView")
def register_view(call: Call, view_name: Text, arg: AnyFrame) -> None:
    """Let queries read the frame, as it is now, under a name."""
    views = _view_types(call)
    if view_name.text is not None:
        views[view_name.text] = arg.type
    else:
        views.clear()  # it may replace any of them
    call.run_for_all(_register, view_name, arg)


@primitive()
def _query(session: Session, text: str, expected: Value) -> Frame:
    from dslc.frames.sql.engine import execute
    from dslc.frames.sql.syntax import parse
    from dslc.frames.sql.translation import translate

    needs_data(session)
    query = parse(text)
    schemas = {name: dict(zip(view.names, column_types(view), strict=True)) for name, view in session.views.items()}
    statement = translate(query, schemas)
    if expected not in (None, _heading(statement.labels, statement.types)):
        raise ScriptError(
            "the query's views have other columns than where the script last registers them",
            "give frames of different types different view names",
        )
    tables = [session.views[source.view] for source in query.sources]
    return frame_of(execute(statement, tables, session.config.threads), statement.labels)


def _heading(labels: Value, types: Value) -> tuple[tuple[str, str], ...]:
    return tuple(zip(labels, (each.dtype for each in types), strict=True))


@builtin("sql")
def sql(call: Call, query: Text) -> Operand:
    """The result of a SELECT over the registered views, as a frame."""
    from dslc.frames.sql.syntax import parse
    from dslc.frames.sql.translation import translate

    if query.text is not None:
        parsed = parse(query.text)
        schemas: Value = {
            name: dict(zip(view.labels, view.columns, strict=True))
            for name, view in _view_types(call).items()
            if view.columns and view.labels and None not in (*view.columns, *view.labels)
        }
        if all(source.view in schemas for source in parsed.sources):
            statement = translate(parsed, schemas)
            gives = frame(statement.types, statement.labels)
            return call.run(_query, query, _heading(statement.labels, statement.types), gives=gives)
    return call.run(_query, query, None, gives=frame())
