"""Translates SystemDS's command line into that of `dslc run`."""

from __future__ import annotations

from collections import deque
from collections.abc import Sequence
from typing import NamedTuple

import click

from dslc.base.errors import did_you_mean

_EXEC_MODES = ("singlenode", "hybrid", "spark", "hadoop")
_PLAN_LEVELS = ("none", "hops", "runtime", "recompile_hops", "recompile_runtime", "codegen", "codegen_recompile")
_IGNORED = {
    "-config": "it names settings of SystemDS; those of dslc go in dslc.toml",
    "-debug": "errors always come with their place and call stack",
    "-lineage": "dslc keeps no lineage",
    "-python": "dslc runs DML only",
    **dict.fromkeys(("-mem", "-ngrams"), "-stats gives all the statistics that dslc keeps"),
    **dict.fromkeys(("-ooc", "-oocStats", "-oocLogEvents"), "dslc keeps matrices in memory"),
    **dict.fromkeys(
        ("-checkPrivacy", "-fedStats", "-federatedCompilation", "-noFedRuntimeConversion", "-fedMonitoringAddress"),
        "dslc has no federated workers",
    ),
}
_REFUSED = {
    **dict.fromkeys(("-w", "-fedMonitoring"), "dslc has no federated workers"),
    "-clean": "dslc leaves no scratch space to clean",
}
_FLAGS = ("-f", "-s", "-nvargs", "-args", "-gpu", "-stats", "-explain", "-seed", "-exec", "-help", *_IGNORED, *_REFUSED)


class Translation(NamedTuple):
    arguments: list[str]
    text: str | None = None  # the script itself, from -s


def translate(arguments: Sequence[str]) -> Translation:
    words, translated = deque(arguments), []
    scripts = [] if words[0].startswith("-") else [("-f", words.popleft())]
    takes_any_value = False
    while words:
        word = words.popleft()
        if word in _FLAGS:
            takes_any_value = word == "-args"
        if word in ("-help", "-h") and not takes_any_value:
            return Translation(["--help"])
        if word in ("-f", "-s"):
            scripts.append((word, _value_of(word, words)))
        elif word in _FLAGS:
            translated += _flag(word, words)
        elif word[:1] == "-" and word[1:2].isalpha() and word != "-i" and not takes_any_value:
            hint = did_you_mean(word, _FLAGS)
            raise click.UsageError(f"unknown flag {word}" + (f"; {hint}" if hint else ""))
        else:
            translated.append(word)
    if len(scripts) != 1:
        raise click.UsageError("give one script, with -f FILE or -s TEXT")
    flag, script = scripts[0]
    if flag == "-f":
        return Translation(["run", script, *translated])
    try:
        script.encode()
    except UnicodeError:
        raise click.UsageError("the script after -s is not UTF-8 text") from None
    return Translation(["run", "", *translated], script)


def _value_of(flag: str, words: deque[str]) -> str:
    if not words or words[0] in _FLAGS:
        raise click.UsageError(f"{flag} needs a value")
    return words.popleft()


def _one_of(choices: Sequence[str], words: deque[str]) -> str | None:
    return words.popleft().lower() if words and words[0].lower() in choices else None


def _flag(flag: str, words: deque[str]) -> list[str]:
    """Takes the flag's own values from `words`."""
    match flag:
        case "-gpu":
            return ["--force-gpu" if _one_of(["force"], words) else "--gpu"]
        case "-stats":
            if words and words[0].isdigit():
                words.popleft()
            return ["--stats"]
        case "-explain":
            return [] if _one_of(_PLAN_LEVELS, words) == "none" else ["--explain"]
        case "-seed":
            return ["--seed", _value_of(flag, words)]
        case "-exec":
            if (mode := _one_of(_EXEC_MODES, words)) is None:
                raise click.UsageError(f"-exec takes one of {', '.join(_EXEC_MODES)}")
            if mode not in ("singlenode", "hybrid"):
                click.echo(f"dslc: -exec {mode} is ignored: the script runs on this machine", err=True)
            return []
    if flag in _REFUSED:
        raise click.UsageError(f"{flag} is not supported: {_REFUSED[flag]}")
    if flag in _IGNORED:
        while words and not words[0].startswith("-") and "=" not in words[0]:
            words.popleft()
        click.echo(f"dslc: {flag} is ignored: {_IGNORED[flag]}", err=True)
        return []
    return [flag]
