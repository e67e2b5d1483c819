"""Respells a regular expression of Java for the `regex` package.

The two read flags differently, so none is passed on: each element is written out as what it matches under them.
"""

from __future__ import annotations

import re
import string

# In Java these are ASCII only, but under the flag U. \p{L} and its like are always Unicode.
_CLASSES = {
    "d": ("0-9", r"\d"),
    "w": ("0-9A-Za-z_", r"\w"),
    "s": (r"\t-\r\x20", r"\p{White_Space}"),
    "Lower": ("a-z", r"\p{Lowercase}"),
    "Upper": ("A-Z", r"\p{Uppercase}"),
    "Alpha": ("A-Za-z", r"\p{Alphabetic}"),
    "Digit": ("0-9", r"\d"),
    "Alnum": ("0-9A-Za-z", r"\p{Alphabetic}\d"),
    "XDigit": ("0-9A-Fa-f", r"\p{Hex_Digit}\d"),
    "Punct": (r"\x21-\x2f\x3a-\x40\x5b-\x60\x7b-\x7e", r"\p{P}"),
    "Graph": (r"\x21-\x7e", r"\p{Graph}"),
    "Print": (r"\x20-\x7e", r"\p{Print}"),
    "Blank": (r"\t\x20", r"\t\p{Zs}"),
    "Space": (r"\t-\r\x20", r"\p{White_Space}"),
    "Cntrl": (r"\x00-\x1f\x7f", r"\p{Cc}"),
}
_FIXED_CLASSES = {
    "h": r"\t\x20\xa0\u1680\u180e\u2000-\u200a\u202f\u205f\u3000",
    "v": r"\n-\r\x85\u2028\u2029",
    "javaLowerCase": r"\p{Lowercase}",
    "javaUpperCase": r"\p{Uppercase}",
    "javaLetter": r"\p{L}",
    "javaDigit": r"\d",
    "javaLetterOrDigit": r"\p{L}\d",
    "javaWhitespace": r"\t-\r\x1c-\x20\u1680\u2000-\u2006\u2008-\u200a\u2028\u2029\u205f\u3000",
}
_CASED = re.compile(r"(?:Is|java)?(?:L[ult]|(?:Lower|Upper)[Cc]ase)")
_CONTROLS = dict(zip("tnrfae", "\t\n\r\f\a\x1b", strict=True))
_LINE_END = r"[\n\r\x85\u2028\u2029]"
_NOT_INSIDE_CRLF = r"(?!(?<=\r)\n)"

_QUOTATION = re.compile(r"\\Q(?P<quoted>.*?)(?:\\E|\Z)|\\.", re.S)
_COMMENTS = re.compile(r"(?:[\t-\r ]|#[^\n\r\x85\u2028\u2029]*)*")
_FLAGS = re.compile(r"\(\?(?P<on>[idmsuxU]*)(?:-(?P<off>[idmsuxU]*))?(?P<end>[:)])")
_GROUP = re.compile(r"\((?:\?(?P<uncounted>[=!>]|<[=!])|\?P?<\w+>|(?![?*]))")
_OPERATOR = re.compile(r"[|*+?]|\{(?:[0-9]+,?|,[0-9])[0-9]*\}|\\[AGbBX]")
_REFERENCE = re.compile(r"\\k<(?P<name>\w+)>|\\(?P<digits>[1-9][0-9]{0,3})")
_ANCHOR = re.compile(r"[.^$]|\\[zZR]")
_CLASS = re.compile(r"\\(?P<letter>[dDwWsShHvV])|\\(?P<sign>[pP])(?:\{(?P<name>[^}]+)\}|(?P<initial>[A-Z]))")
_CHARACTER = re.compile(
    r"""\\0(?P<octal>[0-3]?[0-7]{1,2}) | \\x(?P<hex>[0-9A-Fa-f]{2} | \{0*(?:10|[0-9A-Fa-f])?[0-9A-Fa-f]{1,4}\})
    | (?P<units>\\u[Dd][89ABab][0-9A-Fa-f]{2}\\u[Dd][C-Fc-f][0-9A-Fa-f]{2} | \\u[0-9A-Fa-f]{4})
    | \\c(?P<control>.) | \\(?P<letter>[tnrfae]) | \\(?P<escaped>[^0-9A-Za-z]) | (?P<plain>[^\\])""",
    re.S | re.X,
)
_RANGE_HYPHEN = re.compile(r"-(?![\[\]]|\\[dDwWsShHvVpP])")
_SET_START = re.compile(r"\[\^?")
_SET_END = re.compile(r"\]")
_GROUP_END = re.compile(r"\)")
_INTERSECTION = re.compile("&&")
_END = re.compile(r"\Z")


def _escaped(text: str) -> str:
    return "".join(f"\\{each}" if each.isascii() and not each.isalnum() else each for each in text)


def _other_cases(low: str, high: str) -> str:
    return "".join(letter.swapcase() for letter in string.ascii_letters if low <= letter <= high)


class _Respeller:
    def __init__(self, pattern: str) -> None:
        self.pattern = _QUOTATION.sub(lambda part: part[0] if part["quoted"] is None else _escaped(part[1]), pattern)
        self.position = 0
        self.flags: set[str] = set()
        self.outer_flags: list[set[str]] = []  # to go back to at the end of each open group
        self.groups = 0

    def _take(self, element: re.Pattern[str]) -> re.Match[str] | None:
        if "x" in self.flags and (comments := _COMMENTS.match(self.pattern, self.position)):
            self.position = comments.end()
        if found := element.match(self.pattern, self.position):
            self.position = found.end()
        return found

    def whole(self) -> str:
        parts = []
        while not self._take(_END):
            parts.append(self._element())
        return "".join(parts)

    def _element(self) -> str:
        if found := self._take(_FLAGS):
            return self._set_flags(found)
        if found := self._take(_GROUP):
            self.outer_flags.append(self.flags)
            self.groups += not found["uncounted"]
            return found[0]
        if self._take(_GROUP_END):
            self.flags = self.outer_flags.pop() if self.outer_flags else self.flags
            return ")"
        if self.pattern.startswith("(", self.position):
            raise re.error("unknown kind of group")
        if found := self._take(_OPERATOR):
            return found[0]
        if found := self._take(_ANCHOR):
            return self._anchor(found[0])
        if found := self._take(_REFERENCE):
            return self._reference(found)
        if found := self._take(_CLASS):
            return self._class(found)
        atom = self._set(found[0]) if (found := self._take(_SET_START)) else self._literal(self._character())
        return f"(?i-f:{atom})" if self.flags >= {"i", "u"} else atom

    def _set_flags(self, found: re.Match[str]) -> str:
        if found["end"] == ":":
            self.outer_flags.append(self.flags)
        on, off = (set((found[side] or "").replace("U", "Uu")) for side in ("on", "off"))
        self.flags = (self.flags | on) - off
        return "(?:" if found["end"] == ":" else ""

    def _anchor(self, symbol: str) -> str:
        """Also the dot and \\R, which likewise depend on what ends a line."""
        end, whole = (r"[\n]", "") if "d" in self.flags else (_LINE_END, _NOT_INSIDE_CRLF)
        last_end = rf"(?=(?:{end})?\Z)" if "d" in self.flags else rf"(?={whole}(?:\r\n|{end})?\Z)"
        by_line = "m" in self.flags
        return {
            ".": "(?s:.)" if "s" in self.flags else f"[^{end[1:]}",
            "^": rf"(?=(?:\A|(?<={end}){whole})(?!\Z))" if by_line else r"\A",
            "$": rf"(?={whole}{end}|\Z)" if by_line else last_end,
            r"\Z": last_end,
            r"\z": r"\Z",
            r"\R": rf"(?:\r\n|[{_FIXED_CLASSES['v']}])",
        }[symbol]

    def _reference(self, found: re.Match[str]) -> str:
        group = found["name"] or found["digits"]
        while found["digits"] and len(group) > 1 and int(group) > self.groups:  # then the last digit is a character
            group = group[:-1]
            self.position -= 1
        return rf"(?i-f:\g<{group}>)" if "i" in self.flags else rf"\g<{group}>"

    def _class(self, found: re.Match[str]) -> str:
        name = found["name"] or found["initial"] or found["letter"].lower()
        if "i" in self.flags and name in ("Lower", "Upper"):
            members = r"\p{Cased}" if "U" in self.flags else "A-Za-z"
        elif "i" in self.flags and _CASED.fullmatch(name):
            members = r"\p{Cased}" if name.endswith("ase") else r"\p{Lu}\p{Ll}\p{Lt}"
        elif name in _CLASSES:
            members = _CLASSES[name]["U" in self.flags]
        else:
            members = _FIXED_CLASSES.get(name) or rf"\p{{{name if name.startswith('In') else name.removeprefix('Is')}}}"
        return f"[^{members}]" if (found["sign"] or found["letter"]).isupper() else f"[{members}]"

    def _character(self) -> str:
        if not (found := self._take(_CHARACTER)):
            rest = self.pattern[self.position :]
            raise re.error(f"bad escape {rest[:2]}" if rest else "unterminated character set")
        if found["units"]:
            return bytes.fromhex(found["units"].replace("\\u", "")).decode("utf-16-be", "surrogatepass")
        if found["octal"] or found["hex"]:
            return chr(int(found["octal"], 8) if found["octal"] else int(found["hex"].strip("{}"), 16))
        if found["control"]:
            return chr(ord(found["control"]) ^ 64)
        return found["plain"] or found["escaped"] or _CONTROLS[found["letter"]]

    def _literal(self, character: str) -> str:
        other = _other_cases(character, character) if "i" in self.flags else ""
        return f"[{character}{other}]" if other else _escaped(character)

    def _set(self, opening: str) -> str:
        members = [self._member()]  # which may be a ]
        while not self._take(_SET_END):
            members.append("&&" if self._take(_INTERSECTION) else self._member())
        return f"{opening}{''.join(members)}]"

    def _member(self) -> str:
        if found := self._take(_SET_START):
            return self._set(found[0])
        if found := self._take(_CLASS):
            return self._class(found)
        low = self._character()
        high = self._character() if self._take(_RANGE_HYPHEN) else low
        span = _escaped(low) if low == high else f"{_escaped(low)}-{_escaped(high)}"
        return span + _other_cases(low, high) if "i" in self.flags else span


def respelt(pattern: str) -> str:
    """Raises `re.error` for some faults, and leaves the others to the package."""
    return _Respeller(pattern).whole()
