"""A model's tokenizer.json, run by the tokenizers package. Ids here are the model's own, which count from 0."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path

import numpy as np

from dslc.base.errors import ScriptError, plural
from dslc.base.extras import optional_module
from dslc.base.memory import require_memory
from dslc.io.store import load_text
from dslc.values.matrix import Array

MAX_ID = 2**32 - 1
_HALF_A_CHARACTER = "\ufffd"
_BYTES_PER_CHARACTER = 100  # that the package needs while it encodes


@contextmanager
def _failing_as(prefix: str, hint: str | None = None) -> Iterator[None]:
    try:
        yield
    except Exception as error:  # the package raises nothing more specific
        raise ScriptError(f"{prefix}: {error}", hint) from None


class Tokenizer:
    def __init__(self, model: str, fallback_folder: Path | None) -> None:
        """`model` names the file, or the folder or repository that has it."""
        library = optional_module("tokenizers", "models", "a tokenizer")
        name = model if model.lower().endswith(".json") else f"{model.rstrip('/')}/tokenizer.json"
        text = load_text(name, fallback_folder)
        with _failing_as(f"cannot read {name}: it is not a tokenizer", "name the tokenizer.json of a model"):
            self._inner = library.Tokenizer.from_str(text)
        # The lengths in the file are those of whoever saved it last.
        self._padding_id = (self._inner.padding or {}).get("pad_id", 0)
        self._inner.no_padding()

    def encode(
        self, texts: Sequence[str], special: bool, literal: bool, max_length: int | None, cut_side: str
    ) -> list[list[int]]:
        inner = self._inner
        inner.encode_special_tokens = literal
        if max_length is None:
            inner.no_truncation()
        elif max_length <= (added := inner.num_special_tokens_to_add(False) if special else 0):
            raise ScriptError(f"max_length={max_length} leaves no room beside {plural(added, 'special token')}")
        else:
            inner.enable_truncation(max_length, direction=cut_side)
        require_memory(_BYTES_PER_CHARACTER * sum(map(len, texts)), "the tokens of this text")
        for text in texts:
            _require_unicode(text)
        with _failing_as("the tokenizer cannot encode this text"):
            return [each.ids for each in inner.encode_batch_fast(texts, add_special_tokens=special)]

    def padded(self, rows: Sequence[Sequence[int]], side: str) -> tuple[Array, Array]:
        """The rows at the length of the longest, and which cells are not padding."""
        lengths = np.array(list(map(len, rows)), int).reshape(-1, 1)
        width = lengths.max(initial=0)
        require_memory(17 * len(rows) * int(width), f"{plural(len(rows), 'row')} of {width} tokens")
        mask = np.arange(width) < lengths if side == "right" else np.arange(width) >= width - lengths
        ids = np.full(mask.shape, self._padding_id)
        for line, row, marks in zip(ids, rows, mask, strict=True):
            line[marks] = row
        return ids, mask

    def decode(self, ids: Sequence[int], special: bool) -> str:
        with _failing_as("the tokenizer cannot decode these ids"):
            return self._inner.decode(ids, skip_special_tokens=not special)

    def added_text(self, ids: Sequence[int], known: int, special: bool) -> str:
        """What follows the text of the first `known` ids. A token's text depends on those before it."""
        before, after = self._whole_characters(ids[:known], special), self._whole_characters(ids, special)
        return after[len(before) :]

    def _whole_characters(self, ids: Sequence[int], special: bool) -> str:
        """The text up to the last token that ends a character."""
        texts = (self.decode(ids[:end], special) for end in range(len(ids), 0, -1))
        return next((text for text in texts if not text.endswith(_HALF_A_CHARACTER)), "")


def _require_unicode(text: str) -> None:
    """Python keeps the stray bytes of a command line in a string."""
    try:
        text.encode()
    except UnicodeEncodeError as error:
        raise ScriptError(f"the text is not UTF-8, at its character {error.start + 1}") from None
