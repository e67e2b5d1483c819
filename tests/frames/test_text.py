"""map and its Java expressions, and tokenize."""

import re
from contextlib import suppress
from pathlib import Path

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from dslc.base.errors import ScriptError
from dslc.frames import words
from dslc.frames.java.methods import METHODS
from tests.frames.support import call, cells_of, frame_of


def java(expression, cell="Red oak"):
    return cells_of(call("map", frame_of(a=[cell]), f"x -> {expression}"))[0][0]


EXPRESSIONS = [
    ("1 + 2 * 3 + x + 1 + 2", "7Red oak12"),
    ('-7 / 2 + " " + -7 % 3 + " " + 7 / 2.0 + " " + 1 / 0.0', "-3 -1 3.5 Infinity"),
    ("Integer.MAX_VALUE + 1", "-2147483648"),
    ("Integer.MAX_VALUE + 1L", "2147483648"),
    ("(int) 1e20 + (long) -2.9", "2147483645"),
    ("(char) 55296", "?"),
    ("x.charAt(0) + 1", "83"),
    ("(char) (x.charAt(0) + 1)", "S"),
    ("x.charAt(0) == 'R' && !x.isEmpty() | false", "true"),
    ("x.length() > 99 && x.charAt(99) == 'a'", "false"),
    ('x.length() < 3 ? "short" : x.length() < 9 ? "middling" : "long"', "middling"),
    ("x.hashCode()", "-1549150038"),
    ('x.indexOf(\'o\') + "" + x.lastIndexOf("z") + x.compareTo("Red")', "4-14"),
    (r'x.replaceAll("(\\w+) (?<tree>\\w+)", "${tree} \\$$1")', "oak $Red"),
    (r'"é1_ \t-".replaceAll("[^\\p{Alnum}]+", ".")', ".1."),
    (r'"é1a".replaceAll("\\p{L}", "L").replaceFirst("\\d", "")', "LL"),
    ('x.replaceAll("[a-z&&[^aeiou]]", "")', "Re oa"),
    (r'"a.b".replaceAll("\\Q.\\E", "!")', "a!b"),
    (r'"a-b.c/d".replaceAll("[\\w-.]", "_") + "1-2".replaceAll("\\d-", "")', "_____/_2"),
    (r'"a|b~c,-d".replaceAll("[a||~~+--]", "_") + "".matches("z||b")', "__b_c__dtrue"),
    (r'"a]b".replaceAll("[]||]", "_") + "a b\tc\n".replaceAll("\\h", "_").replaceAll("\\v", "!")', "a_ba_b_c!"),
    (r'"aab".replaceAll("(?<twin>a)\\k<twin>\\P{Digit}\\z", "!")', "!"),
    ('x.startsWith("k", -1) + " " + x.startsWith("oak", 4)', "false true"),
    ('Math.round(0.49999999999999994) + " " + Math.round(-2.5) + " " + Math.round(0 / 0.0)', "0 -2 0"),
    ('(String) x + (double) 3 + " " + 7.5 % 2 + " " + (3 == 3.0)', "Red oak3.0 1.5 true"),
    ('x.matches("Red") + " " + x.matches("(?i)red.*")', "false true"),
    ('Arrays.toString(",a,,b,,".split(","))', "[, a, , b]"),
    ('Arrays.toString("a,b,,".split(",", -1)) + "a,b,c".split(",", 2)[1]', "[a, b, , ]b,c"),
    ('"abc".split("").length', "3"),
    ('String.join("-", x.split(" "))', "Red-oak"),
    ('String.format("%05.1f %s %d", 2.25, true, 3L)', "002.3 true 3"),
    ('Math.round(Double.parseDouble("2.5")) + " " + Math.max(1, 2) + " " + Math.abs(-1e7)', "3 2 1.0E7"),
    ('java.lang.Integer.parseInt("-12") * 2', "-24"),
    ('UtilFunctions.splitRecodeEntry("a·b·12")[0]', "a·b"),
    ("UtilFunctions.getAsciiAtIdx(x, 1) + UtilFunctions.getAsciiAtIdx(x, 50)", "82"),
    ('UtilFunctions.getWordErrorRate("a b c", "a x c y")', "0.5"),
    ('UtilFunctions.toMillis("1970-01-02 00:00:01")', "86401000"),
    ('UtilFunctions.dateFormat("3 Feb 2021", "d.M.yy")', "3.2.21"),
    ('UtilFunctions.dateFormat("20210203", "yyyyMMdd", "dd MMMM yyyy")', "03 February 2021"),
    (
        r'"\u00a0a\u2003".strip().length() + " " + "\u00a0".isBlank() + " " + "ΟΔΟΣ".equalsIgnoreCase("οδοσ")',
        "2 false true",
    ),
]


@pytest.mark.parametrize(("expression", "wanted"), EXPRESSIONS)
def test_expressions_give_what_java_gives(expression, wanted):
    assert java(expression) == wanted


@pytest.mark.parametrize(
    ("expression", "message"),
    [
        ("x.toUppercase()", "toUppercase is not supported"),
        ('Runtime.getRuntime().exec("true")', "Runtime.getRuntime is not supported"),
        ("x.__class__()", "__class__ is not supported"),
        ("new Object()", "new Object is not supported"),
        ("{ return x; }", "expected a value"),
        ("x.trim(", "at its end"),
        ("y.trim()", "uses y, but it only has x"),
        ("x * 2", "* needs a number, got String"),
        ('x.substring("1")', "there is no String.substring(String)"),
        ("x.substring(9)", "row 1 of column a: characters 9 to 7 are outside"),
        ('x.split(" ")[2]', "index 2 is outside an array of length 2"),
        ('x.split(" ")', "an array is not text"),
        ("Integer.parseInt(x)", '"Red oak" is not an int'),
        ('x.replaceAll("(", "")', "not a regular expression"),
        ('x.replaceAll("R", "$1")', "names no group"),
        ("x.repeat(-1)", "cannot be repeated -1 times"),
        ("x ? 1 : 2", "expected a boolean, got String"),
        ("1.5 & 1", "& needs integers"),
        ("x == 1", "== needs a number, got String"),
        ('x.split(" ")[1.0]', "an index must be an int, got double"),
        ("x.substring(1 2)", "expected a comma or )"),
        ("x.length() / 0", "division by zero"),
        ("UtilFunctions.toMillis(x)", "not a date"),
        pytest.param("(" * 50_000 + "x", "nested too deeply", id="deep"),
    ],
)
def test_refusals(expression, message):
    with pytest.raises(ScriptError, match=re.escape(message)):
        java(expression)


SAMPLES = {
    "s": ["x", '""', '"("', '"$"', '"yyyy"', '"%d"'],
    "i": ["0", "-1", "3", "'c'"],
    "l": ["9223372036854775807L", "-1"],
    "d": ["0.5", "Double.NaN", "-1e308 * 10", "'c'", "-2L"],
    "c": ["'ß'", "' '"],
    "a": ["new String[]{}", "new String[]{null, x}", "x.toCharArray()", "new String[]{new String[]{}}"],
}
ANYTHING = [sample for samples in SAMPLES.values() for sample in samples] + ["null", "true"]


@settings(max_examples=6)
@given(st.randoms(use_true_random=True))
def test_no_method_fails_with_a_python_error(random):
    for name, overloads in METHODS.items():
        for signature in overloads:
            first, *rest = (random.choice(SAMPLES.get(letter, ANYTHING)) for letter in signature)
            text = f"{name}({', '.join([first, *rest])})" if "." in name else f"({first}).{name}({', '.join(rest)})"
            with suppress(ScriptError):
                assert isinstance(java(text), str)


@given(st.lists(st.sampled_from([*ANYTHING, *"+-*/%<&!?:()[].,", "==", "(int)", "(char)", "length"]), max_size=5))
@settings(max_examples=150)
def test_no_run_of_tokens_fails_with_a_python_error(tokens):
    with suppress(ScriptError):
        assert isinstance(java(" ".join(tokens)), str | None)


def test_missing_cells_stay_missing():
    frame = frame_of(a=["x", None, ""], b=[1.5, 2.0, None])
    assert cells_of(call("map", frame, "s -> s.length()")) == [["1", None, "0"], ["3", "3", None]]
    assert cells_of(call("map", frame, "r -> new String[]{r[1], r[0] == null}", 1)) == [
        ["1.5", "2.0", None],
        ["false", "true", "false"],
    ]


def test_columns_and_pairs():
    total = "Arrays.stream(UtilFunctions.convertStringToDoubleArray(c)).sum()"
    assert cells_of(call("map", frame_of(a=[1, 2]), f"c -> UtilFunctions.copyAsStringToArray(c, {total})", 2)) == [
        ["3.0", "3.0"]
    ]
    in_order = call("map", frame_of(a=["b", "B", "a"]), "c -> Arrays.stream(c).sorted().toArray()", 2)
    assert cells_of(in_order) == [["B", "a", "b"]]
    dates = frame_of(a=["2020-01-31", "02/28/2020", None, "2021-12-01"])
    assert cells_of(call("map", dates, "c -> UtilFunctions.getDominantDateFormat(c)", 2))[0][1:3] == [
        "2020-02-28",
        None,
    ]
    similar = call("as.matrix", call("map", frame_of(a=["ab", "bc", "ba"]), "(x, y) -> UtilFunctions.jaccardSim(x, y)"))
    np.testing.assert_allclose(similar, [[0, 1 / 3, 1], [0, 0, 1 / 3], [0, 0, 0]])
    with pytest.raises(ScriptError, match=r"column 1: .* array of length 4, but gave String"):
        call("map", dates, "c -> c[0]", 2)


def test_a_fault_in_a_pair_names_both_rows():
    with pytest.raises(ScriptError, match='rows 1 and 3: "c" is not an int'):
        call("map", frame_of(a=["1", "2", "c"]), "(x, y) -> Integer.parseInt(y)")


def test_stems():
    stems = """caresses:caress ponies:poni agreed:agre feed:feed motoring:motor sing:sing conflated:conflat hopping:hop
        falling:fall filing:file happy:happi relational:relat hopefulness:hope electrical:electr adoption:adopt
        rate:rate cease:ceas controll:control generalizations:gener is:is"""
    wanted = dict(pair.split(":") for pair in stems.split())
    assert {word: words.stem(word) for word in wanted} == wanted


def test_disguised_missing_values():
    frame = frame_of(a=["12", "3.5", "-7", "40", "?"], b=["ab", "Cd e", "f", "gh", "99"], c=["a", "1", "-", "b", "2"])
    assert cells_of(call("map", frame, "UtilFunctions.syntacticalPatternDiscovery(0.7,NA)")) == [
        ["12", "3.5", "-7", "40", "NA"],
        ["ab", "Cd e", "f", "gh", "NA"],
        cells_of(frame)[2],
    ]


def smoothed(series, arguments):
    return call("map", frame_of(a=series), f"UtilFunctions.exponentialMovingAverageImputation({arguments})").columns[0]


def test_smoothing():
    np.testing.assert_allclose(smoothed([2.0, 4.0, None, 7.0], "1;single;0;0.5;0;0"), [2, 3, 3, 5])
    np.testing.assert_allclose(smoothed([1.0, 2.0, None, 4.0], "1;double;0;0.3;0.6;0"), [1, 2, 3, 4])
    np.testing.assert_allclose(smoothed([4.0] * 7 + [None, 4.0], "1;triple;3;0.3;0.6;0.2"), [4] * 9)
    np.testing.assert_allclose(smoothed([0.0, 10.0, 0.0], "500;single;0;NaN;0;0"), [0, 10, 0], atol=1)


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ("1;quadruple;0;0.5;0;0", "unknown smoothing mode"),
        ("1;triple;1;0.5;0;0", "a season of at least 2 rows"),
        ("1;double;0;0.5;0;0", "each of the first 2 rows"),
    ],
)
def test_refused_smoothing(arguments, message):
    with pytest.raises(ScriptError, match=message):
        smoothed([1.0, None, 3.0], arguments)


def tokens(spec, limit=9, texts=("to be to be", None, "  Be")):
    frame = frame_of(id=list(range(1, len(texts) + 1)), text=list(texts))
    return list(
        zip(*cells_of(call("tokenize", frame, f"{{id_cols: [1], tokenize_col: 2, {spec}}}", limit)), strict=True)
    )


def test_tokens_listed_counted_and_hashed():
    assert tokens("algo: split, out: position", 3) == [("1", 1, "to"), ("1", 4, "be"), ("1", 7, "to"), ("3", 3, "Be")]
    assert tokens("algo: split, out: count, out_params: {sort_alpha: true}") == [
        ("1", "be", 2),
        ("1", "to", 2),
        ("3", "Be", 1),
    ]
    assert tokens("algo: split, out: hash, apply_padding: true", 3, ["b a b"]) == [
        ("1", 98, 1),
        ("1", 99, 2),
        ("1", 0, 0),
    ]


def test_wide_tokens_and_n_grams():
    wide = "format_wide: true, out: position, algo"
    assert tokens(f"{wide}: split", 2)[1:] == [("2", None, None), ("3", "Be", None)]
    assert tokens(f"{wide}: ngram", 3, ["a b"]) == [("1", "a", "b", "\"('a', 'b')\"")]
    by_letter = r'{ngram_type: token, min_gram: 2, max_gram: 3, regex: "\\W+"}'
    assert tokens(f"{wide}: ngram, algo_params: {by_letter}", 4, ["abc,de"]) == [("1", "ab", "bc", "abc", "de")]
    assert tokens("format_wide: true, out: hash, algo: split, out_params: {num_features: 2}", 2, ["b a b"]) == [
        ("1", 2, 1)
    ]


@pytest.mark.parametrize(
    ("spec", "message"),
    [
        ("algo: ngram, algo_params: {min_gram: 3}, out: count", '"min_gram" is 3, but "max_gram" is only 2'),
        ("algo: split, out: count, format_wide: true", 'needs "out" to be position or hash'),
    ],
)
def test_refused_tokens(spec, message):
    with pytest.raises(ScriptError, match=message):
        tokens(spec)


def test_wide_hashes_keep_the_first_features():
    assert tokens("format_wide: true, out: hash, algo: split, out_params: {num_features: 4}", 2, ["a b"]) == [
        ("1", 0, 1)
    ]


@given(st.text("ab \n", max_size=12))
def test_positions_point_at_the_words(text):
    found = tokens("algo: split, out: position", 20, [text])
    assert [word for _, _, word in found] == text.split()
    assert all(text[start - 1 :].startswith(word) for _, start, word in found)


def test_the_manual_lists_every_method():
    manual = (Path(__file__).parents[2] / "docs" / "frames.md").read_text(encoding="utf-8")
    assert [name for name in METHODS if not all(f"`{part}`" in manual for part in name.split("."))] == []
