"""Holds a parfor against the same loop as a for."""


def like_for(dslc, script, *options, threads=2, status=0):
    """Gives what --explain says of the parfor, once it has printed the same as a for."""
    expected = dslc.script(script.replace("parfor", "   for"), *options)
    outcome = dslc.script(script, "--explain", "--threads", threads, *options)
    assert expected.status == status, expected.err
    assert (outcome.status, outcome.out) == (expected.status, expected.out), outcome.err
    assert not status or outcome.err.endswith(expected.err.replace("   for (", "parfor ("))
    return [line.partition("this parfor ")[2] for line in outcome.err.splitlines() if "this parfor " in line]
