"""Between text and the tokens of a pretrained model. A script's ids count from 1, so that they index rows."""

from __future__ import annotations

from typing import TYPE_CHECKING

from dslc.base.errors import ScriptError, ShapeError, plural
from dslc.base.lazy import np
from dslc.library import sizes
from dslc.library.builtin import Effects
from dslc.library.dml import Family
from dslc.library.dml.choices import chosen
from dslc.library.dml.strings import texts_of
from dslc.runtime.session import Session
from dslc.values import kinds, scalars
from dslc.values.kinds import Lazy, Value
from dslc.values.matrix import Matrix
from dslc.values.unknown import Unknown, kind_of

if TYPE_CHECKING:
    from dslc.io.tokenizer import Tokenizer

builtin = Family(Effects.WORLD)

_SIDES = {"right": "right", "left": "left"}


def _tokenizer(session: Session, model: str) -> Tokenizer:
    from dslc.io.tokenizer import Tokenizer

    if model not in session.tokenizers:
        session.tokenizers[model] = Tokenizer(model, session.config.data_folder)
    return session.tokenizers[model]


def _encoded_sizes(model: Lazy, text: Lazy, *_: Lazy) -> tuple[Unknown, Unknown]:
    ids = sizes.stated(1 if kind_of(text) is str else None, None)
    return ids, ids


@builtin("encodeText", reads_files=True, sizes=_encoded_sizes)
def encode_text(
    session: Session,
    model: str,
    text: Value,
    special: bool = True,
    max_length: int = -1,
    pad: str = "right",
    truncate: str = "right",
    literal: bool = False,
) -> tuple[Matrix, Matrix]:
    """The ids of the tokens, counted from 1, and a mask that is 0 on padding: a row for each text.

    `text` is a string, a list or a column of a frame. `model` is a tokenizer.json, or a folder or a name on the hub
    that has one. `special` adds the tokens that the model expects around a text. With `literal`, the name of a special
    token in the text is plain characters. `pad` and `truncate` name a side.
    """
    padded_side, cut_side = chosen(_SIDES, pad, "encodeText: pad"), chosen(_SIDES, truncate, "encodeText: truncate")
    texts, tokenizer = texts_of(text, "encodeText: text"), _tokenizer(session, model)
    rows = tokenizer.encode(texts, special, literal, None if max_length < 0 else max_length, cut_side)
    ids, mask = tokenizer.padded(rows, padded_side)
    return session.matrix(ids + 1), session.matrix(mask)


@builtin("decodeText", reads_files=True)
def decode_text(session: Session, model: str, ids: Value, special: bool = False, from_: int | None = None) -> str:
    """The text of a row or a column of ids, which count from 1. `special` keeps the special tokens in it.

    With `from`, only what the tokens from that position on add to the text, in whole characters: to print it as it
    comes, call cat(decodeText(model, ids, from=length(ids))) after each new token.
    """
    own_ids, tokenizer = _own_ids(session, ids), _tokenizer(session, model)
    if from_ is None:
        return tokenizer.decode(own_ids, special)
    if not 1 <= from_ <= len(own_ids) + 1:
        raise ScriptError(f"decodeText: from={from_} is outside {plural(len(own_ids), 'token')}")
    return tokenizer.added_text(own_ids, from_ - 1, special)


def _own_ids(session: Session, ids: Value) -> list[int]:
    from dslc.io.tokenizer import MAX_ID

    if type(ids) is not Matrix:
        cells = np.array([kinds.DOUBLE.convert(ids, "decodeText: ids that are no matrix")])
    elif min(ids.shape) > 1:
        raise ShapeError(f"decodeText: ids must be a row or a column, not {ids.shape}", "decode one row at a time")
    else:
        cells = session.peek(ids).ravel().astype(float)
    if len(unfit := cells[~((cells >= 1) & (cells <= MAX_ID) & (cells == np.floor(cells)))]):
        raise ScriptError(
            f"decodeText: {scalars.text(float(unfit[0]))} is not the id of a token", "ids are whole numbers from 1"
        )
    return (cells.astype(np.int64) - 1).tolist()
