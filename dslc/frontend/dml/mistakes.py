"""Hints for what people write when they bring habits from R, Python, MATLAB or C."""

from __future__ import annotations

import re
import unicodedata

from dslc.base import resources
from dslc.base.source import Source
from dslc.frontend.habits import habit_at
from dslc.frontend.languages import DML

_FUNCTION = "write name = function(int n) return (int result) { ... }"
_RESULTS = "take several results with [a, b] = f(...)"
_LOGIC = "DML's logical operators are &, | and !; && and || skip a right side that is not needed"
_POSITIONS = "give both ends of a range, as in X[2:nrow(X), ], or neither, as in X[, 1]"

_HABITS = [
    (r"@@//|/@@/", "a comment starts with #; integer division is %/%"),
    (r"\*@@\*", "a power is written with ^"),
    (r"@@@", "the matrix product is %*%"),
    (r"@@%", "the remainder is %%, integer division %/% and the matrix product %*%"),
    (r"@@\.T\b|[\w)\]]@@'", "the transpose is t(X)"),
    (r"@@\.[*/^]", "*, / and ^ already work cell by cell"),
    (r"@@\?|(?:=|<-) *if *\(.*\) *@@", "choose a value with ifelse(condition, yes, no)"),
    (r"@@\\\s*\n", "a statement may run over several lines without a backslash"),
    (r"\w *@@([-*/^])=", r"the only short form is +=; write x = x \1 ..."),
    (r"\w@@(?:\+\+|--)", "write x = x + 1 or x = x - 1"),
    (r"<@@>|@@~=", '"not equal" is !='),
    (r"@@=[<>]", "write >= or <="),
    (r"@@(?:and|or)\b|\bnot +@@", _LOGIC),
    (r"\b(?:elif|elseif|elsif) *\(.*\)\s*@@|\belif +@@", "write else if"),
    (r"@@else\b", "this else follows no if; put braces around the statements before it"),
    (r"\bfor *\(\s*\w+ *@@=|\bfor +@@", "write for (i in 1:n)"),
    (r"\b(if|while) +@@\w", r"the condition stands in parentheses: \1 (x > 0)"),
    (r"\b(if|while|for|parfor|source|setwd) *@@=", r"\1 is a keyword; choose another name"),
    (r"\b(?:function|def) +@@\w|\breturn@@s\b|\) *return +@@", _FUNCTION),
    (
        r"(?:=|<-) *function *\([^{}]*\)\s*@@\{|(?:=|<-) *function *\( *\w+ +@@",
        "define functions at the top level only",
    ),
    (r"\bimport +@@|\bsource *\([^()]*\)\s*@@|\bsource *\([^()]*@@\)", 'write source("file.dml") as name'),
    (r"@@\.\w+ *\(|[A-Za-z]@@:\w+ *\(", "a module's function is called as prefix::name(...)"),
    (r"\w@@\.[A-Za-z]|@@_", "a name starts with a letter, and goes on with letters, digits and _"),
    (r"[\w\])] +@@\$\w|[\w\])]@@\$(?![A-Za-z])", 'a list entry is L$name, with no blank, or L[["any name"]] or L[[2]]'),
    (r"(?m)^[ \t]*\w+ *@@,[\w, ]*=|@@\([\w ]+,[\w, ]+\) *=[^=]", _RESULTS),
    (r"\[[^\[\]]*:\s*@@[,\]]|[\[,]\s*@@:", _POSITIONS),
    (r"[\w)] *@@:[^:\n]*\w", "from:to belongs in an index or a loop header; elsewhere write seq(from, to)"),
    (r"[\"'] +@@[\w\"']|\w +@@[\"']", "join text with +"),
    (r"@@<-", "<- always assigns; write < - to compare with a negative number"),
    (r"\b(?:if|while) *\([^\n{]*@@=", "use == to compare"),
    (r"@@[“”‘’„]", "use straight quotes"),
    (r"@@[−–—]", "use the plain minus sign, -"),
]

_ADVICE = {
    **{word: f"write {word} without parentheses" for word in ("break", "continue")},
    "next": "write continue",
    "return": "assign the results that the function declares; it returns them at the end of its body",
    "c": 'write matrix("1 2 3", rows=3, cols=1) for a vector, or list(1, 2, 3)',
    "zeros": "write matrix(0, rows, cols)",
    "ones": "write matrix(1, rows, cols)",
    "eye": "write diag(matrix(1, n, 1))",
    "transpose": "the transpose is t(X)",
    "len": "use length, nrow or ncol, or nchar for a string",
    **dict.fromkeys(("dim", "shape", "size"), "use nrow and ncol"),
    **dict.fromkeys(("paste", "paste0"), "join text with +, or a list with strjoin"),
    **dict.fromkeys(("printf", "println", "sprintf"), 'use print, which also takes a format: print("%.2f", x)'),
    **dict.fromkeys(("runif", "rnorm", "randn"), 'use rand(rows=..., cols=..., pdf="uniform" or "normal")'),
    **dict.fromkeys(("dot", "matmul"), "the matrix product is %*%"),
    **dict.fromkeys(("library", "require"), 'write source("file.dml") as name'),
}


def advice_for(name: str) -> str | None:
    """What to write in place of a function or keyword of another language, or of the name of a file of nn."""
    return _ADVICE.get(name) or _nn_advice(name)


def _nn_advice(name: str) -> str | None:
    """PyTorch's spellings, such as ReLU and LayerNorm, count too."""
    scripts, wanted = resources.ROOT / "scripts", name.replace("_", "").lower()
    for file in sorted(scripts.glob("nn/*/[!_]*.dml")):
        if file.stem.replace("_", "").lower() == wanted:
            functions = re.findall(r"^(\w+) *= *function\b", file.read_text(encoding="utf-8"), re.M)
            main = next((each for each in ("forward", "update", *functions) if each in functions), "")
            path = file.relative_to(scripts).as_posix()
            return f'write source("{path}") as {file.stem}, and call {file.stem}::{main}(...)'
    return None


def hint_at(source: Source, offset: int) -> str | None:
    text = source.text
    if (runaway := _runaway_string(text, offset)) is not None:
        return f"the string that starts on line {source.line_of(runaway)} may lack its closing quote"
    if hint := habit_at(text, offset, _HABITS):
        return hint
    character = text[offset : offset + 1]
    if not character.isascii():
        return f"{unicodedata.name(character, 'it').lower()} may stand only in strings and comments"
    return None


def _runaway_string(text: str, end: int) -> int | None:
    """The start of a string that comes to this line from an earlier one."""
    line_start = text.rfind("\n", 0, end)
    strings = (token for token in DML.tokens(text[:end]) if token.lastgroup == "string")
    return next((string.start() for string in strings if string.start() < line_start < string.end()), None)
