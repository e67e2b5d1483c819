"""The pretrained transformers and their examples, on tiny models that are made here."""

import json
import re
from pathlib import Path

import numpy as np
import pytest
from PIL import Image
from safetensors.numpy import save_file
from scipy.special import log_softmax
from tokenizers import Tokenizer, decoders, models

from dslc import Error, Session, source
from tests.nn.library import FOLDER, assert_close
from tests.nn.tiny_transformers import CONTEXT, Bert, Gpt2, Llama, Vit

pytestmark = pytest.mark.usefixtures("dslc")  # for its empty folder

lm, llama, bert, vit = (source(f"nn/networks/{name}.dml") for name in ("language_model", "llama", "bert", "vit"))
encoder = source("nn/networks/sentence_encoder.dml")
lora = source("nn/layers/lora.dml")

IDS = np.array([[3, 0, 12, 7, 7, 1], [5, 5, 2, 9, 4, 11]])  # as the files count, from 0
LETTERS = "abcdefghijk \n"
# With theta=100 and heads of 8 features, the pairs turn 5.1, 1.6, 0.5 and 0.2 times in 32 steps.
LLAMA3 = {"rope_type": "llama3", "factor": 8, "low_freq_factor": 1, "high_freq_factor": 4}
LLAMA3 |= {"original_max_position_embeddings": 32}
STAYS = (32 / 10**0.5 / (2 * np.pi) - 1) / 3
SLOWED = {"theta": 100, "slowing": [1, 1 / (STAYS + (1 - STAYS) / 8), 8, 8], "head_dim": 8}
DECODERS = {
    "gpt2": Gpt2,
    "gpt2 with bare names": lambda: Gpt2(prefix=""),
    "llama": lambda: Llama(rope_scaling=None, head_dim=None),
    "grouped and tied": lambda: Llama(theta=50, rope_theta=50, num_key_value_heads=2, tie_word_embeddings=True),
    "biased": lambda: Llama(biased=("q", "k", "v", "o", "gate", "up", "down"), attention_bias=True, mlp_bias=True),
    "linear rope": lambda: Llama(slowing=2, rope_scaling={"type": "linear", "factor": 2.0}),
    "llama3 of version 4": lambda: Llama(**SLOWED, rope_theta=100, rope_scaling=LLAMA3),
    "llama3 of version 5": lambda: Llama(**SLOWED, rope_parameters=LLAMA3 | {"rope_theta": 100}),
    "mistral": lambda: Llama(window=3, model_type="mistral", sliding_window=3, num_key_value_heads=1),
    "qwen2": lambda: Llama(biased=("q", "k", "v"), model_type="qwen2", sliding_window=2, use_sliding_window=False),
}


def with_tokenizer(network, **changes):
    """Saves it with a token for each letter."""
    folder = network.save("net", **changes)
    tokenizer = Tokenizer(models.BPE({letter: at for at, letter in enumerate(LETTERS)}, []))
    tokenizer.decoder = decoders.Fuse()
    tokenizer.save("net/tokenizer.json")
    return folder


def ids_of(text):
    return [LETTERS.index(letter) for letter in text]


@pytest.mark.parametrize("name", DECODERS)
def test_a_decoder_gives_its_logits_at_once_and_from_its_cache(name):
    network = DECODERS[name]()
    model, config = lm.load(network.save("net"))
    wanted = np.array([network.logits(ids) for ids in IDS])
    assert_close(lm.logits(model, lm.forward(model, config, IDS + 1)[0]), np.vstack(wanted))
    cache = []
    for first, last in ((0, 3), (3, 5), (5, 6)):
        logits, cache = lm.next_logits(model, config, IDS[:, first:last] + 1, cache=cache)
        assert_close(logits, wanted[:, last - 1])


@pytest.mark.parametrize("name", ["gpt2", "grouped and tied"])
def test_padding_changes_neither_the_next_token_nor_the_loss(name):
    network, mask = DECODERS[name](), np.array([[1] * 6, [0, 0, 1, 1, 1, 1]])
    model, config = lm.load(network.save("net"))
    _, cache = lm.next_logits(model, config, IDS[:, :5] + 1, mask[:, :5])
    logits, _ = lm.next_logits(model, config, IDS[:, 5:] + 1, mask, cache)
    assert_close(logits, np.array([network.logits(IDS[0])[-1], network.logits(IDS[1, 2:])[-1]]))
    for each in (mask, mask[:, ::-1]):
        texts = [ids[kept > 0] for ids, kept in zip(IDS, each, strict=True)]
        chances = [log_softmax(network.logits(ids), axis=1)[np.arange(len(ids) - 1), ids[1:]] for ids in texts]
        assert lm.loss(model, config, IDS + 1, each) == pytest.approx(-np.concatenate(chances).mean())
    with pytest.raises(Error, match="pad on the left"):
        lm.next_logits(model, config, IDS + 1, mask[:, ::-1])
    with pytest.raises(Error, match="25 tokens, but the model's context holds only 24"):
        lm.forward(model, config, np.ones((2, CONTEXT - 4)), cache=cache)


def test_a_tied_embedding_gets_the_gradient_of_both_its_uses():
    network, session = DECODERS["grouped and tied"](), Session()
    session.run(
        """source("nn/networks/language_model.dml") as lm
        [model, config] = lm::load(folder)
        [loss, gradients] = grad(lm::loss, model, config, ids)""",
        {"folder": network.save("net"), "ids": IDS[:1] + 1},
    )
    table = network.tensors["model.embed_tokens.weight"]
    direction = np.random.default_rng(0).normal(size=table.shape)

    def loss(step):
        network.tensors["model.embed_tokens.weight"] = table + step * direction
        return -log_softmax(network.logits(IDS[0]), axis=1)[np.arange(5), IDS[0, 1:]].mean()

    assert np.vdot(session["gradients"]["tokens"], direction) == pytest.approx((loss(1e-6) - loss(-1e-6)) / 2e-6)


@pytest.mark.parametrize("name", ["gpt2", "llama"])
def test_a_decoder_gives_the_same_on_the_gpu(gpu, name):
    network, on_device = DECODERS[name](), source("nn/networks/language_model.dml", force_gpu=True)
    model, config = on_device.load(network.save("net"))
    logits, _ = on_device.next_logits(model, config, IDS + 1, np.ones(IDS.shape))
    assert_close(logits, np.array([network.logits(ids)[-1] for ids in IDS]), 1e-8)


def test_sharded_weights_and_several_end_tokens():
    network = Llama(eos_token_id=0)
    network.save("net")
    Path("net/model.safetensors").unlink()
    shards = {name: f"part{at % 2}.safetensors" for at, name in enumerate(network.tensors)}
    for shard in set(shards.values()):
        save_file({name: cells for name, cells in network.tensors.items() if shards[name] == shard}, f"net/{shard}")
    Path("net/model.safetensors.index.json").write_text(json.dumps({"weight_map": shards}))
    Path("net/generation_config.json").write_text('{"eos_token_id": [2, 5]}')
    model, config = llama.load("net")
    assert_close(llama.logits(model, llama.forward(model, config, IDS[:1] + 1)[0]), network.logits(IDS[0]))
    assert config["end_tokens"].tolist() == [[3], [6]]


@pytest.mark.parametrize(
    ("network", "changes", "message"),
    [
        (Llama, {"model_type": "gemma"}, "model_type = gemma, which is not supported here; it must be gpt2 or llama"),
        (Llama, {"architectures": ["LlamaForSequenceClassification"]}, "it must be LlamaForCausalLM"),
        (Llama, {"rope_scaling": {"type": "yarn"}}, "rope_type = yarn"),
        (Llama, {"rope_parameters": {"rope_type": "dynamic"}}, "rope_type = dynamic"),
        (Llama, {"partial_rotary_factor": 0.5}, "partial_rotary_factor = 0.5"),
        (Llama, {"hidden_act": "gelu"}, "hidden_act = gelu"),
        (Llama, {"model_type": "qwen2", "use_sliding_window": True}, "use_sliding_window = TRUE"),
        (Llama, {"quantization_config": {"bits": 4}}, "quantization_config"),
        (Llama, {"num_hidden_layers": 3}, "a tensor model.layers.2.input_layernorm.weight, but"),
        (Llama, {"num_key_value_heads": 2}, "k_proj.weight to be 8x16, but it is 16x16"),
        (Gpt2, {"scale_attn_by_inverse_layer_idx": True}, "scale_attn_by_inverse_layer_idx = TRUE"),
        (Gpt2, {"activation_function": "mish"}, "activation_function = mish"),
        (Bert, {"position_embedding_type": "relative_key"}, "it must be absolute"),
        (Bert, {"model_type": "roberta"}, "model_type = roberta"),
        (Vit, {"patch_size": [2, 1]}, "patch_size is not square"),
    ],
)
def test_what_is_not_supported_is_refused(network, changes, message):
    with pytest.raises(Error, match=message):
        {Bert: bert, Vit: vit}.get(network, lm).load(network().save("net", **changes))


def test_llama_is_a_page_without_a_cast():
    text = (FOLDER / "networks" / "llama.dml").read_text(encoding="utf-8")
    assert len(text.splitlines()) <= 80
    assert not re.search(r"\bas\.\w+\(", text)


@pytest.mark.parametrize("head", ["MaskedLM", "SequenceClassification", "TokenClassification"])
def test_bert_on_padded_pairs(head):
    network = Bert(f"BertFor{head}", ("gamma", "beta") if head == "MaskedLM" else ("weight", "bias"))
    model, config = bert.load(network.save("net"))
    mask, segments = np.array([[1] * 6, [1, 1, 1, 1, 0, 0]]), np.array([[0, 0, 0, 1, 1, 1]] * 2)
    states = bert.forward(model, config, IDS + 1, mask, segments + 1)
    wanted = [network.states(IDS[0], segments[0]), network.states(IDS[1, :4], segments[1, :4])]
    assert_close(states[:10], np.vstack(wanted))
    assert_close(bert.logits(model, config, states, 2)[:10], np.vstack([network.logits(each) for each in wanted]))


def test_sentences_are_pooled_and_cut_as_their_model_says():
    network, modules = Bert(), [{"type": "sentence_transformers.models.Pooling", "path": "pool"}]
    with_tokenizer(network)
    Path("net/pool").mkdir()
    Path("net/modules.json").write_text(json.dumps(modules))
    Path("net/sentence_bert_config.json").write_text('{"max_seq_length": 4}')
    Path("net/pool/config.json").write_text('{"pooling_mode_cls_token": true, "pooling_mode_mean_tokens": false}')
    wanted = np.array([network.states(ids_of(text))[0] for text in ("abcd", "ke")])
    embeddings = encoder.embed(*encoder.load("net"), ["abcdef", "ke"])
    assert_close(embeddings, wanted / np.linalg.norm(wanted, axis=1, keepdims=True))

    Path("net/modules.json").write_text(json.dumps([*modules, {"type": "sentence_transformers.models.Dense"}]))
    with pytest.raises(Error, match="a module = Dense"):
        encoder.load("net")


def test_vit_on_image_files():
    network, pixels = Vit(), np.random.default_rng(0).integers(256, size=(2, 4, 4, 3), dtype=np.uint8)
    model, config = vit.load(network.save("net"))
    Path("net/preprocessor_config.json").write_text('{"image_mean": [0.1, 0.2, 0.3], "image_std": [0.5, 0.4, 0.3]}')
    for at, each in enumerate(pixels):
        Image.fromarray(each).save(f"{at}.png")
    images = np.vstack([vit.read_image("net", config, f"{at}.png") for at in range(2)])
    wanted = [network.logits(((each / 255 - [0.1, 0.2, 0.3]) / [0.5, 0.4, 0.3]).transpose(2, 0, 1)) for each in pixels]
    assert_close(vit.logits(model, vit.forward(model, config, images)), np.array(wanted))
    assert config["labels"] == ["a", "b", "c"]


def test_adapters_start_without_effect_and_merge_into_the_weights():
    network = Llama()
    model, config = lm.load(network.save("net"))
    adapters = lora.init(model, rank=2, alpha=6, targets=["value"], seed=1)

    def logits(adapted):
        return lm.logits(adapted, lm.forward(adapted, config, IDS[:1] + 1)[0])

    assert_close(logits(lora.attach(model, adapters)), network.logits(IDS[0]))
    assert not np.allclose(adapters[0]["value"]["A"], adapters[1]["value"]["A"])
    adapter = adapters[1]["value"]
    adapter["B"] = np.random.default_rng(0).normal(size=adapter["B"].shape)
    network.tensors["model.layers.1.self_attn.v_proj.weight"] += 3 * (adapter["A"] @ adapter["B"]).T
    for adapted in (lora.attach(model, adapters), lora.merge(model, adapters)):
        assert_close(logits(adapted), network.logits(IDS[0]))
    assert list(lora.init(model)[0]) == ["query", "key", "value", "out", "gate", "up", "down"]
    with pytest.raises(Error, match="are for 1 blocks, but the model has 2"):
        lora.attach(model, adapters[:1])


def generated(dslc, *arguments):
    outcome = dslc.command("run", "generate_text.dml", "model=net", *arguments)
    assert outcome.status == 0, outcome.err
    return outcome.out


def test_text_is_generated_greedily_up_to_the_end_token(dslc):
    network, text = Llama(), " bad"
    for _ in range(8):
        text += LETTERS[network.logits(ids_of(text))[-1].argmax()]
    with_tokenizer(network)
    assert generated(dslc, "prompt= bad", "tokens=8", "temperature=0") == text + "\n"
    with_tokenizer(network, eos_token_id=LETTERS.index(text[-1]))
    assert generated(dslc, "prompt= bad", "tokens=8", "temperature=0") == text[: text.index(text[-1], 4)] + "\n"


def test_a_seed_repeats_a_sampled_text(dslc):
    with_tokenizer(Gpt2())
    first, again, other = (generated(dslc, "prompt=a", "tokens=8", "temperature=2", "--seed", n) for n in (1, 1, 2))
    assert first == again != other


@pytest.mark.parametrize(("prompt", "message"), [("abc", "has 3 tokens and tokens=22"), ("", "prompt is empty")])
def test_a_text_that_cannot_be_generated_is_refused_before_it_starts(dslc, prompt, message):
    outcome = dslc.command(
        "run", "generate_text.dml", f"model={with_tokenizer(Gpt2())}", f"prompt={prompt}", "tokens=22"
    )
    assert (outcome.status, outcome.out) == (1, "")
    assert message in outcome.err


def test_a_tuned_model_continues_its_text(dslc):
    Path("text.txt").write_text("abc" * 40)
    arguments = [f"model={with_tokenizer(Llama())}", "text=text.txt", "steps=30", "length=8", "lr=0.02", "--seed", 1]
    outcome = dslc.command("run", "finetune_lora.dml", *arguments)
    before, after = map(float, re.findall(r"held-back loss (\S+)", outcome.out))
    assert after < before / 2
    assert generated(dslc, "prompt=ab", "tokens=4", "temperature=0", "adapters=adapters.safetensors") == "abcabc\n"


def test_sentences_are_ranked_by_their_cosines(dslc):
    network, texts = Bert(), ["a bad cab", "hi", "jade fig"]
    Path("lines.txt").write_bytes(b"a bad cab\r\n\r\nhi\r\njade fig\r\n")
    query, *others = (network.states(ids_of(text)).mean(0) for text in ["fig", *texts])
    cosines = others @ query / np.linalg.norm(others, axis=1) / np.linalg.norm(query)
    arguments = [f"model={with_tokenizer(network)}", "query=fig", "sentences=lines.txt"]
    shown = [f"{cosine:6.3f}  {text}" for cosine, text in sorted(zip(cosines, texts, strict=True), reverse=True)]
    assert dslc.command("run", "sentence_similarity.dml", *arguments).out.splitlines() == ["fig", *shown]
