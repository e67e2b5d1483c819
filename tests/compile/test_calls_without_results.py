"""Older scripts assign the call of a function that has no result."""

GREET = 'greet = function() { print("hello") }\n'


def test_the_call_may_be_assigned_to_a_name_that_is_never_read(dslc):
    assert dslc.prints(GREET + "x = greet()\nx = 3\nprint(x)\nfor (i in 1:2) y = greet()") == [
        "hello",
        "3",
        "hello",
        "hello",
    ]


def test_reading_that_name_is_refused(dslc):
    for use in ("x = 1\nx = greet()\nprint(x)", "print(greet())", "x = 1\nfor (i in 1:2) { print(x); x = greet() }"):
        assert "greet gives no result" in dslc.refuses(GREET + use)
