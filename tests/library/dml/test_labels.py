"""SystemDS ignores the labels of many builtins' arguments, and scripts rely on that."""


def test_unknown_labels_count_by_position(dslc):
    script = """
        v = seq(1, 5, by=2)
        print(sum(x=v) + " " + ncol(table(v, v, 5, cols=7)) + " " + ifelse(FALSE, 1, n=2))
        for (i in seq(1, 4, by=3)) print(i)
    """
    assert dslc.prints(script) == ["9.0 7 2", "1", "4"]


def test_named_options_and_extra_arguments_are_still_checked(dslc):
    assert "did you mean decreasing?" in dslc.refuses("X = order(target=seq(1, 3), decresing=TRUE)")
    assert "max has no parameter skipna" in dslc.refuses("print(max(seq(1, 3), skipna=TRUE))")
