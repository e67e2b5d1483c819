"""Java's regular expressions and date patterns. What they should give is what OpenJDK 17 gives."""

from datetime import UTC, datetime

import pytest

from dslc.base.errors import ScriptError
from dslc.frames.java import dates, patterns


@pytest.mark.parametrize(
    ("pattern", "text", "marked"),
    [
        ("(?i)é|k", "éÉkK\u212a", "_É__\u212a"),
        ("(?iu)é|ß", "éÉßss", "___ss"),
        ("(?i)[^a-c]", "aBd", "aB_"),
        ("((?i)a)a(?i:b)(?i)c(?-i)d", "AaBCd AABCd AaBCD", "_ AABCd AaBCD"),
        (r"(?i)\p{Lower}", "aAé", "__é"),
        (r"(?i)(a)\1", "aA", "_"),
        (".", "a\n\r\x85\u2028", "_\n\r\x85\u2028"),
        ("(?d).", "\n\r", "\n_"),
        ("(?s).", "\n\r", "__"),
        ("[.$]", "a.$", "a__"),
        ("$", "a\r\n", "a_\r\n_"),
        (r"a\Z", "a\u2028", "_\u2028"),
        ("(?m)$", "a\rb\r\n", "a_\rb_\r\n_"),
        ("(?m)^", "a\r\nb\rc\n", "_a\r\n_b\r_c\n"),
        (r"\R", "a\r\n\x85", "a__"),
        (r"(?U)\w", "é٣-", "__-"),
        ("(?x) a [b c] # a note", "ab a ", "_ a "),
        ("[[:alpha:]]", "b:a", "b__"),
        (r"\0101\x{e9}\cJ\uD83D\uDE00", "Aé\n😀", "_"),
        (r"(a)\11", "aa1", "_"),
        (r"\p{IsGreek}\pL\p{javaUpperCase}", "λaÉ", "_"),
        ("|a", "a", "_a_"),
    ],
)
def test_what_a_pattern_matches(pattern, text, marked):
    assert patterns.replace(text, pattern, "_") == marked


@pytest.mark.parametrize("pattern", ["[a", "a)", "\\", r"\y", "(?r)a", "[b-a]", r"\p{Nothing}"])
def test_faulty_patterns(pattern):
    with pytest.raises(ScriptError, match="is not a regular expression"):
        patterns.compiled(pattern)


@pytest.mark.parametrize(
    ("pattern", "text", "moment"),
    [
        ("dd.MM.yy", "01.02.60", "1960-02-01 00:00:00.000"),
        ("dd.MM.yy", "14.06.46", "2046-06-14 00:00:00.000"),
        ("dd.MM.yy", "16.06.46", "1946-06-16 00:00:00.000"),
        ("dd.MM.yy", "29.02.00", "2000-02-29 00:00:00.000"),
        ("dd.MM.yy", "01.02.1912", "1912-02-01 00:00:00.000"),
        ("d/M/y", "1/2/21", "2021-02-01 00:00:00.000"),
        ("yyMMddHHmm", "5001021304", "1950-01-02 13:04:00.000"),
        ("EEE, d MMM yyyy", "Wednesday, 3 february 2021", "2021-02-03 00:00:00.000"),
        ("h 'o''clock' a z", "12 o'clock AM GMT-1:30", "1970-01-01 01:30:00.000"),
        ("yyyy-D s.S", "2020-366 1.5", "2020-12-31 00:00:01.005"),
    ],
)
def test_what_a_date_means(monkeypatch, pattern, text, moment):
    monkeypatch.setattr(dates, "_now", lambda: datetime(2026, 6, 15, 12, tzinfo=UTC))
    assert dates.from_millis(dates.to_millis(text, pattern), "yyyy-MM-dd HH:mm:ss.SSS") == moment


def test_how_a_date_is_written():
    written = dates.from_millis(1107432245006, "''yy y D EEE EEEE MMM h a X Z z")
    assert written == "'05 2005 34 Thu Thursday Feb 12 PM Z +0000 UTC"


@pytest.mark.parametrize(
    ("pattern", "text"), [("d.M.yy", "30.2.21"), ("d.M.yyyy", "1.2.21"), ("yyyy-D", "2021-366"), ("h a", "13 PM")]
)
def test_dates_that_do_not_exist(pattern, text):
    with pytest.raises(ScriptError, match="is not a date"):
        dates.to_millis(text, pattern)
