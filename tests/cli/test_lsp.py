"""dslc lsp, as a process of its own that a real client talks to."""

import asyncio
import os
import sys

import pytest

from dslc.base import resources

types = pytest.importorskip("lsprotocol.types")
clients = pytest.importorskip("pygls.lsp.client")

MODULE = """# Tools for scaling.

# Doubles every cell.
twice = function(matrix[double] X) return (matrix[double] Y) {
  Y = 2 * X
}

square = function(matrix[double] X) return (matrix[double] Y) { Y = X %*% X }
"""
MAIN = """source("lib/tools.dml") as tools
source("nn/layers/relu.dml") as relu
rows = 3
X = rand(rows=rows, cols=2)
print("😀😀" + sum(tools::twice(relu::forward(X))) + half(rows))
# Halves a number.
half = function(double rows) return (double y) { y = rows / 2 }
Z = scale(X)
"""


class Editor:
    def __init__(self, folder):
        self.folder, self._runner, self._version = folder, asyncio.Runner(), 0
        self.client = clients.LanguageClient("test", "1")
        self._published = asyncio.Queue()
        self.client.feature(types.TEXT_DOCUMENT_PUBLISH_DIAGNOSTICS)(lambda params: self._published.put_nowait(params))
        environment = {**os.environ, "PYTHONPATH": str(resources.ROOT)}
        self.wait(self.client.start_io, sys.executable, "-m", "dslc", "lsp", "--stdio", env=environment)
        start = types.InitializeParams(types.ClientCapabilities(), root_uri=folder.as_uri())
        self.wait(self.client.initialize_async, start)
        self.client.initialized(types.InitializedParams())

    def wait(self, function, *arguments, **named):
        async def call():
            return await asyncio.wait_for(function(*arguments, **named), 60)

        return self._runner.run(call())

    def open(self, name, text):
        self._version += 1
        self.file, self.text = types.TextDocumentIdentifier((self.folder / name).as_uri()), text
        item = types.TextDocumentItem(self.file.uri, "", self._version, text)
        self.client.text_document_did_open(types.DidOpenTextDocumentParams(item))

    def replace(self, old, new):
        start = self.position(old)
        where = types.Range(start, types.Position(start.line, start.character + len(old)))
        self._version, self.text = self._version + 1, self.text.replace(old, new, 1)
        file = types.VersionedTextDocumentIdentifier(self._version, self.file.uri)
        change = types.TextDocumentContentChangePartial(where, new)
        self.client.text_document_did_change(types.DidChangeTextDocumentParams(file, [change]))

    def position(self, marked):
        """Of the | in the text, or else of its start."""
        before = self.text[: self.text.index(marked.replace("|", "")) + max(marked.find("|"), 0)]
        return types.Position(before.count("\n"), len(before.rpartition("\n")[2].encode("utf-16-le")) // 2)

    def diagnostics(self):
        while (found := self.wait(self._published.get)).version != self._version or found.uri != self.file.uri:
            pass
        return list(found.diagnostics)

    def hover(self, marked):
        found = self.wait(self.client.text_document_hover_async, types.HoverParams(self.file, self.position(marked)))
        return found and found.contents.value

    def definition(self, marked):
        asked = types.DefinitionParams(self.file, self.position(marked))
        found = self.wait(self.client.text_document_definition_async, asked)
        return found and (found.uri.rpartition("/")[2], found.range.start.line + 1, found.range.start.character)

    def quit(self):
        self.wait(self.client.shutdown_async, None)
        self.client.exit(None)
        self.wait(self.client.stop)
        self._runner.close()


@pytest.fixture(scope="module")
def server(tmp_path_factory):
    editor = Editor(tmp_path_factory.mktemp("project"))
    (editor.folder / "lib").mkdir()
    yield editor
    editor.quit()


@pytest.fixture
def editor(server):
    (server.folder / "lib" / "tools.dml").write_text(MODULE)
    yield server
    server.client.text_document_did_close(types.DidCloseTextDocumentParams(server.file))


@pytest.mark.parametrize("line_end", ["\n", "\r\n"])
def test_errors_come_and_go_as_one_types(editor, line_end):
    editor.open("scripts/main.dml", MAIN.replace("\n", line_end))
    assert editor.diagnostics() == []
    editor.replace("half(rows)", "half(rowz)")
    (error,) = editor.diagnostics()
    assert error.message == "undefined variable rowz\nhint: did you mean rows?"
    assert (error.range.start, error.range.end) == (editor.position("rowz"), editor.position("rowz|"))
    editor.replace("rowz", "rows")
    assert editor.diagnostics() == []


def test_each_syntax_error_is_reported(editor):
    editor.open("main.dml", "x = 2 ** 3\ny = 1\nif (y = 1) print(y)\n")
    assert [(each.range.start.line, each.severity) for each in editor.diagnostics()] == [(0, 1), (2, 1)]


def test_sizes_that_do_not_fit_in_a_module_are_shown_at_the_call(editor):
    editor.open("main.dml", 'source("lib/tools.dml") as tools\n\n  Y = tools::square(matrix(1, 2, 3))\n')
    assert editor.diagnostics() == []
    (warning,) = editor.diagnostics()
    assert (warning.severity, warning.range.start) == (2, types.Position(2, 2))
    assert warning.message.startswith("lib/tools.dml:8: ") and "X is 2x3" in warning.message
    assert warning.related_information[0].location.uri == (editor.folder / "lib" / "tools.dml").as_uri()


def test_saving_a_module_checks_its_users_again(editor):
    editor.open("main.dml", MAIN)
    assert editor.diagnostics() == []
    (editor.folder / "lib" / "tools.dml").write_text(MODULE.replace("twice", "double_it"))
    editor.client.text_document_did_save(types.DidSaveTextDocumentParams(editor.file))
    assert "has no function twice" in editor.diagnostics()[0].message


def test_hover_gives_help(editor):
    editor.open("main.dml", MAIN)
    assert "tools::twice(matrix[double] X) return (matrix[double] Y)" in editor.hover("tools::tw|ice")
    assert "Doubles every cell." in editor.hover("tools::tw|ice")
    assert "Tools for scaling." in editor.hover("t|ools::twice")
    assert "Halves a number." in editor.hover("half|(rows)")
    assert "rand(" in editor.hover("ra|nd") and "sparsity=" in editor.hover("ra|nd")
    assert "X = rand(rows=rows, cols=2)" in editor.hover("scale(|X)")
    assert [editor.hover(each) for each in ("Hal|ves", "co|ls", "😀|😀", "ret|urn")] == [None] * 4


def test_definitions_are_found_across_files(editor):
    editor.open("main.dml", MAIN)
    assert editor.definition("::|twice") == ("tools.dml", 4, 0)
    assert editor.definition("lib/|tools") == editor.definition("as to|ols") == ("tools.dml", 1, 0)
    assert editor.definition("relu::f|orward")[0] == "relu.dml"
    assert editor.definition("sc|ale")[0] == "scale.dml"
    assert editor.definition("+ h|alf") == ("main.dml", 7, 0)
    assert editor.definition("rows=|rows") == ("main.dml", 3, 0)
    assert editor.definition("y = |rows") == ("main.dml", 7, 23)
    assert editor.definition("ra|nd") is None


def test_entries_and_bare_names_have_definitions(editor):
    editor.open("main.dml", MAIN + "m = list(rows=2); m$W = X\n[h, g] = grad(half, m$rows + sum(m$W))\n")
    assert editor.definition("grad(h|alf") == ("main.dml", 7, 0)
    assert editor.definition("m$r|ows") == ("main.dml", 9, 9)
    assert editor.definition("sum(m$|W") == ("main.dml", 9, 20)


def test_names_keep_their_meaning_while_the_text_is_broken(editor):
    editor.open("main.dml", MAIN)
    assert editor.diagnostics() == []
    editor.replace("rows = 3", "rows = 3\nW = (1 +\n\n")
    assert editor.diagnostics()
    assert editor.definition("::|twice") == ("tools.dml", 4, 0)
    assert editor.definition("+ h|alf") == ("main.dml", 10, 0)


def test_daphnedsl_gets_diagnostics_too(editor):
    editor.open("main.daph", "x = 1;\nprint(x + y);\n")
    (error,) = editor.diagnostics()
    assert error.range.start == editor.position("y)")
    editor.replace("y)", "2)")
    assert editor.diagnostics() == []


def test_without_pygls_it_names_the_extra(dslc, monkeypatch):
    monkeypatch.setitem(sys.modules, "pygls", None)
    assert 'pip install "pygls>=2"' in dslc.command("lsp").err
