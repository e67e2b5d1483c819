"""Stems of English words, and how alike two texts are."""

from __future__ import annotations

from collections.abc import Mapping, Sequence


def _rules(text: str) -> dict[str, str]:
    """Suffixes and what they become, longest first."""
    pairs = [rule.partition(":")[::2] for rule in text.split()]
    return dict(sorted(pairs, key=lambda pair: -len(pair[0])))


_PLURALS = _rules("sses:ss ies:i ss:ss s")
_DOUBLE_SUFFIXES = _rules(
    "ational:ate tional:tion enci:ence anci:ance izer:ize bli:ble alli:al entli:ent eli:e ousli:ous ization:ize "
    "ation:ate ator:ate alism:al iveness:ive fulness:ful ousness:ous aliti:al iviti:ive biliti:ble logi:log"
)
_DERIVATIONS = _rules("icate:ic ative alize:al iciti:ic ical:ic ful ness")
_ENDINGS = _rules("al ance ence er ic able ible ant ement ment ent ion ou ism ate iti ous ive ize")


def _sounds(word: str) -> str:
    """A v for each vowel and a c for each consonant. A y after a consonant is a vowel."""
    sounds = ""
    for letter in word:
        sounds += "v" if letter in "aeiou" or (letter == "y" and sounds.endswith("c")) else "c"
    return sounds


def _measure(word: str) -> int:
    return _sounds(word).count("vc")


def _is_short(word: str) -> bool:
    return _measure(word) == 1 and _sounds(word).endswith("cvc") and word[-1] not in "wxy"


def _rewritten(word: str, rules: Mapping[str, str], least_measure: int) -> str:
    for suffix, replacement in rules.items():
        if word.endswith(suffix):
            base = word.removesuffix(suffix)
            allowed = _measure(base) >= least_measure and (suffix != "ion" or base.endswith(("s", "t")))
            return base + replacement if allowed else word
    return word


def _without_tense(word: str) -> str:
    if word.endswith("eed"):
        return _rewritten(word, {"eed": "ee"}, 1)
    base = word.removesuffix("ed") if word.endswith("ed") else word.removesuffix("ing")
    if base == word or "v" not in _sounds(base):
        return word
    if base.endswith(("at", "bl", "iz")) or _is_short(base):
        return base + "e"
    doubled = base.endswith(base[-1] * 2) and _sounds(base).endswith("c") and base[-1] not in "lsz"
    return base[:-1] if doubled else base


def stem(word: str) -> str:
    """Porter's algorithm."""
    if len(word) < 3:
        return word
    word = _without_tense(_rewritten(word, _PLURALS, 0))
    if word.endswith("y") and "v" in _sounds(word[:-1]):
        word = word[:-1] + "i"
    word = _rewritten(_rewritten(_rewritten(word, _DOUBLE_SUFFIXES, 1), _DERIVATIONS, 1), _ENDINGS, 2)
    if word.endswith("e") and _measure(word[:-1]) and not _is_short(word[:-1]):
        word = word[:-1]
    return word[:-1] if word.endswith("ll") and _measure(word) > 1 else word


def shared_letters(a: str, b: str) -> float:
    """The Jaccard similarity of the two sets of characters."""
    return len(set(a) & set(b)) / len(set(a + b)) if a or b else 1.0


def error_rate(a: Sequence[str], b: Sequence[str]) -> float:
    """The edit distance in words, as a share of the longer text."""
    distances = list(range(len(b) + 1))
    for done, word in enumerate(a, 1):
        above, distances = distances, [done]
        for j, other in enumerate(b):
            distances.append(min(above[j] + (word != other), above[j + 1] + 1, distances[j] + 1))
    return distances[-1] / max(len(a), len(b), 1)
