"""encodeText and decodeText, with tiny tokenizers that are made here."""

from pathlib import Path

import numpy as np
import pytest
from tokenizers import Tokenizer, decoders, models, normalizers, pre_tokenizers, processors

from dslc.base.errors import ScriptError
from tests.library.dml.support import call, results, same
from tests.running import Module

WORDS = ["[UNK]", "[CLS]", "[SEP]", "[PAD]", "a", "b", "c", "##s", "007", "[", "]", "SEP"]


def numbered(tokens):
    return {token: number for number, token in enumerate(tokens)}


@pytest.fixture(autouse=True)
def word_pieces(dslc):
    tokenizer = Tokenizer(models.WordPiece(numbered(WORDS), unk_token="[UNK]"))
    tokenizer.add_special_tokens(WORDS[:4])
    tokenizer.pre_tokenizer, tokenizer.decoder = pre_tokenizers.BertPreTokenizer(), decoders.WordPiece()
    tokenizer.post_processor = processors.BertProcessing(("[SEP]", 2), ("[CLS]", 1))
    tokenizer.enable_padding(pad_id=3, length=9)
    tokenizer.enable_truncation(3)
    Path("net").mkdir()
    tokenizer.save("net/tokenizer.json")


def byte_level():
    """As GPT-2's, with a token for each byte."""
    tokenizer = Tokenizer(models.BPE(numbered(sorted(pre_tokenizers.ByteLevel.alphabet())), []))
    tokenizer.pre_tokenizer, tokenizer.decoder = pre_tokenizers.ByteLevel(add_prefix_space=False), decoders.ByteLevel()
    return tokenizer


def byte_fallback():
    """As Llama 2's, which drops the first blank, and loses a whole run of bytes if its last character is cut."""
    vocabulary = numbered(["▁", "a", *(f"<0x{byte:02X}>" for byte in range(256))])
    tokenizer = Tokenizer(models.BPE(vocabulary, [], byte_fallback=True))
    tokenizer.normalizer = normalizers.Sequence([normalizers.Prepend("▁"), normalizers.Replace(" ", "▁")])
    steps = [decoders.Replace("▁", " "), decoders.ByteFallback(), decoders.Fuse(), decoders.Strip(" ", 1)]
    tokenizer.decoder = decoders.Sequence(steps)
    return tokenizer


def tokens(text, **options):
    return [" ".join(WORDS[int(each) - 1] for each in row) for row in call("encodeText", "net", text, **options)]


def test_ids_count_from_one_and_the_lengths_in_the_file_do_not_apply():
    ids, mask = results("encodeText", "net/tokenizer.json", "a bs 007")
    same(ids, [[2, 5, 6, 8, 9, 3]])
    same(mask, [[1] * 6])
    assert call("decodeText", "net/", ids) == "a bs 007"
    assert call("decodeText", "net", ids.T, special=True) == "[CLS] a bs 007 [SEP]"
    assert call("decodeText", "net", 5) == "a"


def test_a_batch_is_padded_on_either_side():
    assert tokens(["a b", "", "c"], special=False) == ["a b", "[PAD] [PAD]", "c [PAD]"]
    assert tokens(["a b", "c"], pad="left") == ["[CLS] a b [SEP]", "[PAD] [CLS] c [SEP]"]
    same(results("encodeText", "net", ["a b", "c"], pad="left")[1], [[1, 1, 1, 1], [0, 1, 1, 1]])
    assert call("encodeText", "net", "", special=False).shape == (1, 0)
    assert call("encodeText", "net", []).shape == (0, 0)


def test_truncation_keeps_the_special_tokens():
    assert tokens("a b c", max_length=4) == ["[CLS] a b [SEP]"]
    assert tokens("a b c", max_length=4, truncate="left") == ["[CLS] b c [SEP]"]
    assert tokens("a b c", max_length=1, special=False) == ["a"]


def test_the_name_of_a_special_token_may_be_plain_text():
    assert tokens("[SEP]", special=False) == ["[SEP]"]
    assert tokens("[SEP]", special=False, literal=True) == ["[ SEP ]"]


def test_a_column_of_a_frame(dslc):
    Path("a.csv").write_text("007,x\na b,y\n")
    script = """F = read("a.csv", data_type="frame")
        [ids, mask] = encodeText("net", F[, 1], special=FALSE)
        cat(toString(cbind(ids, mask), decimal=0))"""
    assert dslc.prints(script) == ["9 4 1 0", "5 6 1 1"]
    assert dslc.script(script.replace("net", "absent"), command="check").status == 0


def test_a_tokenizer_is_loaded_once_and_keeps_no_option():
    module = Module()
    module.call("encodeText", "net", "a", max_length=3, literal=True)
    Path("net/tokenizer.json").unlink()
    same(module.call("encodeText", "net", "a b [SEP]")[0], [[2, 5, 6, 3, 3]])


@pytest.mark.parametrize("make", [byte_level, byte_fallback])
def test_text_comes_in_whole_characters(dslc, make):
    make().save("t.json")
    script = """ids = encodeText("t.json", "a é😀😀 a")
        for (n in 1:ncol(ids)) cat(decodeText("t.json", ids[, 1:n], from=n) + "|")
        cat("/" + decodeText("t.json", ids, from=ncol(ids) - 2))"""
    pieces, rest = dslc.prints(script)[0].split("/")
    assert [piece for piece in pieces.split("|") if piece] == list("a é😀😀 a")
    assert rest == "😀 a"


@pytest.mark.parametrize(
    ("name", "arguments", "words"),
    [
        ("decodeText", ["net", 0], "0.0 is not the id"),
        ("decodeText", ["net", np.array([[5, 1.5]])], "1.5 is not the id"),
        ("decodeText", ["net", np.array([[np.nan]])], "NaN is not the id"),
        ("decodeText", ["net", np.ones((2, 2))], "a row or a column"),
        ("decodeText", ["net", 5, False, 3], "from=3 is outside 1 token"),
        ("encodeText", ["net", "a", True, 2], "no room beside 2 special tokens"),
        ("encodeText", ["net", np.ones((1, 1))], "must be a string, a list or a frame"),
        ("encodeText", ["net", "a\udce9"], "not UTF-8"),
        ("encodeText", ["other", "a"], "cannot read other/tokenizer.json"),
        ("encodeText", ["config.json", "a"], "not a tokenizer"),
    ],
)
def test_refusals(name, arguments, words):
    Path("config.json").write_text("{}")
    with pytest.raises(ScriptError, match=words):
        call(name, *arguments)
