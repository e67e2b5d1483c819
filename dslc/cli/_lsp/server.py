"""Speaks the Language Server Protocol, through pygls."""

from __future__ import annotations

import asyncio
import os
import re
from collections.abc import Callable
from contextlib import suppress
from functools import partial
from importlib.metadata import version
from itertools import accumulate
from pathlib import Path

import click
from lsprotocol import types
from pygls.lsp.server import LanguageServer
from pygls.uris import to_fs_path

from dslc.base.config import Config
from dslc.base.errors import ScriptError
from dslc.base.source import Place, Source, Span
from dslc.cli._lsp.documents import Document, Meaning
from dslc.frontend.languages import LANGUAGES

_PAUSE_SECONDS = 0.2  # in the typing, before errors are looked for, and again before sizes are followed
_LINE_OF_CALL = re.compile(r"(?:called|sourced|imported) at (.*):(\d+)$")


class _Editor:
    def __init__(self, server: LanguageServer, read_settings: Callable[[], Config]) -> None:
        self._server = server
        self._read_settings = read_settings
        self._config = Config()
        self._documents: dict[str, Document] = {}
        self._checks: dict[str, asyncio.Task[None]] = {}

    def initialized(self, _: types.InitializedParams) -> None:
        """Scripts find their modules and settings as they would if run from the project's folder."""
        with suppress(OSError):
            os.chdir(self._server.workspace.root_path or os.curdir)
        try:
            self._config = self._read_settings()
        except (ScriptError, click.ClickException) as error:
            self._server.window_show_message(types.ShowMessageParams(types.MessageType.Error, error.message))

    def opened(self, params: types.DidOpenTextDocumentParams) -> None:
        uri, language = params.text_document.uri, params.text_document.language_id
        path = Path(to_fs_path(uri) or "untitled")
        self._documents[uri] = Document(path, self._text(uri), language if language in LANGUAGES else None)
        self._check_soon(uri)

    def changed(self, params: types.DidChangeTextDocumentParams) -> None:
        document = self._documents[uri := params.text_document.uri]
        document.source = document.source._replace(text=self._text(uri))
        self._check_soon(uri)

    def saved(self, _: types.DidSaveTextDocumentParams) -> None:
        """Any open file may import the one that was saved."""
        for uri in self._documents:
            self._check_soon(uri)

    def closed(self, params: types.DidCloseTextDocumentParams) -> None:
        del self._documents[uri := params.text_document.uri]
        self._checks.pop(uri).cancel()
        self._server.text_document_publish_diagnostics(types.PublishDiagnosticsParams(uri, []))

    def hover(self, params: types.HoverParams) -> types.Hover | None:
        if (meaning := self._meaning(params.text_document.uri, params.position)) is None:
            return None
        heading, text, origin = meaning.help
        parts = [f"```dml\n{heading}\n```", text and f"```text\n{text}\n```", origin and f"`{origin}`"]
        content = types.MarkupContent(types.MarkupKind.Markdown, "\n\n".join(filter(None, parts)))
        return types.Hover(content, self._range(Place(self._documents[params.text_document.uri].source, meaning.span)))

    def definition(self, params: types.DefinitionParams) -> types.Location | None:
        uri = params.text_document.uri
        meaning = self._meaning(uri, params.position)
        return self._location(meaning.definition, uri) if meaning and meaning.definition else None

    def _text(self, uri: str) -> str:
        return re.sub(r"\r\n?", "\n", self._server.workspace.get_text_document(uri).source)

    def _meaning(self, uri: str, position: types.Position) -> Meaning | None:
        document = self._documents.get(uri)
        lines = document.source.text.split("\n") if document else []
        if document is None or position.line >= len(lines):
            return None
        if not self._checks[uri].done():
            document.errors(self._config)
        # An editor counts columns in its own units, usually those of UTF-16.
        ends = accumulate(map(self._server.workspace.position_codec.client_num_units, lines[position.line]))
        column = sum(end <= position.character for end in ends)
        return document.meaning_at(sum(len(line) + 1 for line in lines[: position.line]) + column)

    def _check_soon(self, uri: str) -> None:
        if uri in self._checks:
            self._checks[uri].cancel()
        self._checks[uri] = asyncio.ensure_future(self._check(uri))

    async def _check(self, uri: str) -> None:
        document = self._documents[uri]
        await asyncio.sleep(_PAUSE_SECONDS)
        errors = document.errors(self._config)
        self._publish(uri, errors, types.DiagnosticSeverity.Error)
        if not errors:
            await asyncio.sleep(_PAUSE_SECONDS)
            if warnings := document.warnings():
                self._publish(uri, warnings, types.DiagnosticSeverity.Warning)

    def _publish(self, uri: str, faults: list[ScriptError], severity: types.DiagnosticSeverity) -> None:
        diagnostics = [self._diagnostic(uri, fault, severity) for fault in faults]
        edition = self._server.workspace.get_text_document(uri).version
        self._server.text_document_publish_diagnostics(types.PublishDiagnosticsParams(uri, diagnostics, edition))

    def _diagnostic(self, uri: str, fault: ScriptError, severity: types.DiagnosticSeverity) -> types.Diagnostic:
        """A fault in another file is shown on the line that leads there."""
        source, place = self._documents[uri].source, fault.place
        lines = [fault.message]
        if place:
            lines += [f"{place.source.text[span.start : span.end]} {label}" for span, label in fault.labels]
        lines += [f"hint: {fault.hint}"] * bool(fault.hint) + fault.stack
        related = None
        if place is None or place.source != source:
            related = place and [types.DiagnosticRelatedInformation(self._location(place, uri), fault.message)]
            lines[0] = f"{place}: {fault.message}" if place else fault.message
            place = _way_out(source, fault.stack)
        message = "\n".join(lines)
        return types.Diagnostic(self._range(place), message, severity, source="dslc", related_information=related)

    def _location(self, place: Place, asking_uri: str) -> types.Location:
        is_own = place.source == self._documents[asking_uri].source
        return types.Location(asking_uri if is_own else Path(place.source.name).resolve().as_uri(), self._range(place))

    def _range(self, place: Place) -> types.Range:
        source, units = place.source, self._server.workspace.position_codec.client_num_units
        ends = [(source.line_of(end) - 1, source.text[source.line_around(end).start : end]) for end in place.span]
        return types.Range(*(types.Position(line, units(before)) for line, before in ends))


def _way_out(source: Source, stack: list[str]) -> Place:
    """The innermost line of the source that the stack names, or else its first."""
    calls = filter(None, map(_LINE_OF_CALL.search, stack))
    number = next((int(call[2]) for call in calls if call[1] == source.name), 1)
    *before, line = source.text.split("\n")[:number]
    end = sum(map(len, before)) + len(before) + len(line)
    return Place(source, Span(end - len(line.lstrip()), end))


def serve(read_settings: Callable[[], Config]) -> None:
    server = LanguageServer("dslc", version("dslc"))
    editor = _Editor(server, read_settings)
    handlers: dict[str, Callable[..., object]] = {
        types.INITIALIZED: editor.initialized,
        types.TEXT_DOCUMENT_DID_OPEN: editor.opened,
        types.TEXT_DOCUMENT_DID_CHANGE: editor.changed,
        types.TEXT_DOCUMENT_DID_SAVE: editor.saved,
        types.TEXT_DOCUMENT_DID_CLOSE: editor.closed,
        types.TEXT_DOCUMENT_HOVER: editor.hover,
        types.TEXT_DOCUMENT_DEFINITION: editor.definition,
    }
    for method, handler in handlers.items():
        server.feature(method)(partial(handler))  # pygls sets attributes on it, which a bound method refuses
    server.start_io()
