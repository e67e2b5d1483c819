"""Hints for what people write when they bring habits from DML, Python or C."""

from __future__ import annotations

from dslc.base.source import Source
from dslc.frontend.habits import habit_at

_LOGIC = "DaphneDSL's logical operators are && and ||; for not, write x == 0"
_FUNCTION = "write def name(a, b:f64) -> f64 { return a + b; }"

_HABITS = [
    (r"%@@\*%", "the matrix product is @"),
    (r"%@@(?:%|/%)", "the remainder is %, and / of integers truncates"),
    (r"\*@@\*", "a power is written with ^"),
    (r"@@[!&|]|@@(?:and|or)\b|\bnot +@@", _LOGIC),
    (r"\w *([-+*/])@@=", r"there is no short form; write x = x \1 ..."),
    (r"\w([-+])\1@@", r"write x = x \1 1"),
    (r"@@'", "strings take double quotes, and the transpose is t(X)"),
    (r"@@\]\]", '"]]" closes X[[...]]; between other brackets, put a space: X[, [0, 2] ]'),
    (
        r"(?:[=(,]|^)\s*\[@@\[|(?:[=(,]|^)\s*@@\[\[",
        "a matrix literal is flat, with its shape after it: [1, 2, 3, 4](2, 2)",
    ),
    (r"[\w)\]]\[[^\[\],]*(?:\([^()]*\))?@@\]", "an index needs its comma: X[rows, ] or X[, cols]"),
    (r"\w\[\[[^\[\]]*@@\]", '"[[" opens X[[marks, ]]; before a literal, put a space: X[ [0, 2], ]'),
    (r"\b(?:elif|elseif) *\(.*\)\s*@@", "write else if"),
    (r"@@else\b", "this else follows no if; put braces around the statements before it"),
    (r"\bfor *\(\s*\w+ *@@=|\bfor +@@", "write for (i in 0:n - 1); both ends count"),
    (r"\b(if|while) +@@\w", r"the condition stands in parentheses: \1 (x > 0)"),
    (r"\b(?:if|while) *\([^\n{]*@@=", "use == to compare"),
    (r"\bdef +\w+ *\([^()]*@@=", "parameters cannot have defaults; define an overload with fewer of them"),
    (r"\bfunction *\(|\bdef +\w+ *\([^()]*\w +@@\w", _FUNCTION),
    (r"\bparfor *\(\w+ +@@", "DaphneDSL has no parfor"),
    (r"\bsource *\([^()]*\) *@@|\bimport +@@|\bas +@@\w", 'write import "file.daph" as "name";'),
    (r"@@[“”‘’„]", "use straight quotes"),
]

_NO_JUMPS = "DaphneDSL cannot leave a loop early; use while with a flag in its condition"
_ADVICE = {
    **dict.fromkeys(("break", "continue"), _NO_JUMPS),
    "TRUE": "write true",
    "FALSE": "write false",
    "NaN": "write nan",
    "Inf": "write inf",
    **dict.fromkeys(("matrix", "zeros", "ones"), "write fill(value, rows, cols), or reshape(X, rows, cols)"),
    **{f"row{name}s": f"write {ours}(X, 0)" for name, ours in (("Sum", "sum"), ("Mean", "mean"), ("Max", "aggMax"))},
    **{f"col{name}s": f"write {ours}(X, 1)" for name, ours in (("Sum", "sum"), ("Mean", "mean"), ("Max", "aggMax"))},
    "ifelse": "write condition ? yes : no",
    "list": "write createList(A, B)",
    "time": "write now()",
    "read": "use readMatrix or readFrame",
    "diag": "use diagMatrix or diagVector",
    "sd": "use stddev",
}
_WITHOUT_KERNEL = """outerXor outerConcat count intersect merge except fullOuterJoin leftOuterJoin antiJoin openFile
    openDevice openFileOnTarget close readCsv"""
_ADVICE |= dict.fromkeys(_WITHOUT_KERNEL.split(), "DAPHNE parses it, but has no kernel for it either")
_ADVICE |= dict.fromkeys(("receiveFromNumpy", "saveDaphneLibResult"), "pass arrays through dslc's Python API")


def advice_for(name: str) -> str | None:
    """What to write in place of a function or keyword of another language."""
    return _ADVICE.get(name)


def hint_at(source: Source, offset: int) -> str | None:
    return habit_at(source.text, offset, _HABITS)
