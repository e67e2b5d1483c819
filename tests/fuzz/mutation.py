"""Changes text token by token, and binary data number by number. Changing bytes alone seldom gets past a parser."""

import re
from collections import defaultdict

_TOKEN = re.compile(rb"""(?P<string>"[^"\n]{0,60}")|(?P<number>\d+\.?\d*)|(?P<call>[A-Za-z_][\w.]*(?=\())
    |(?P<name>[A-Za-z_][\w-]*)|(?P<operator>[-+*/%^<>=!&|:]+)|(?P<other>\s+|.)""", re.S | re.X)  # fmt: skip
_EDGES = b"""0 1 -1 2 0.5 1e9 1e18 1e308 1e999 -1e999 65536 2147483647 2147483648 9223372036854775807
    9223372036854775808 4611686018427387904 9007199254740991 99999999999999999999999
    NaN Inf TRUE true null "" [] {}""".split()


def with_extreme_number(data, random):
    width, start = random.choice([4, 8]), random.randrange(len(data) + 1)
    top = 1 << 8 * width
    number = random.choice([0, 1, top - 1, top // 2, top // 2 - 1, top // 4, 1 << random.randrange(8 * width)])
    return data[:start] + number.to_bytes(width, random.choice(["big", "little"])) + data[start + width :]


class TokenMutator:
    def __init__(self, seeds):
        self._lines = [line for seed in seeds for line in seed.splitlines(keepends=True)]
        found = defaultdict(set)
        for seed in seeds:
            for token in _TOKEN.finditer(seed):
                found[token.lastgroup].add(token[0])
        self._tokens = {kind: sorted(tokens) for kind, tokens in found.items()}

    def mutated(self, data, random):
        tokens = [token for token in _TOKEN.finditer(data) if token.lastgroup != "other" or random.random() < 0.1]
        if not tokens:
            return random.choice(self._lines)
        token, other = random.choice(tokens), random.choice(tokens)
        (start, end), dice = token.span(), random.random()
        if dice < 0.4:
            new = random.choice(self._tokens.get(token.lastgroup, _EDGES))
        elif dice < 0.65:
            start, end = random.choice(
                [each for each in tokens if each.lastgroup in ("number", "string")] or tokens
            ).span()
            new = random.choice(_EDGES)
        elif dice < 0.8:
            new = other[0]
        elif dice < 0.9:
            start = end = data.rfind(b"\n", 0, start) + 1
            new = random.choice(self._lines)
        elif dice < 0.95:
            end = max(end, other.start())
            new = b""
        else:
            new = data[start : end + random.randrange(12)] * random.choice([2, 3, 40, 400])
        return data[:start] + new + data[end:]
