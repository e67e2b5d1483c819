"""Holds the transformer networks against the package transformers, in float32 on both sides.

    pip install torch transformers ".[models]"
    python benchmarks/pretrained_transformers.py [CHECK...]

All checks but `variants` fetch a model from the hub. That one has transformers save tiny random models, with the
settings and heads that those lack.
"""

from __future__ import annotations

import sys
import tempfile
from collections.abc import Callable, Iterator
from functools import partial
from typing import Any, NamedTuple

import numpy as np
import torch
import transformers
from torch.nn import functional

import dslc

GPT2 = "distilbert/distilgpt2"
SMOLLM2 = "HuggingFaceTB/SmolLM2-135M-Instruct"
VIT = "google/vit-base-patch16-224"
MINILM = "sentence-transformers/all-MiniLM-L6-v2"
TEXTS = [
    "The history of the printing press begins",
    "A café in Zürich sells 12 kinds of bread, and its owner bakes them all before the first tram leaves.",
    "Hello!",
]
SOURCES = """
source("nn/layers/lora.dml") as lora
source("nn/networks/bert.dml") as bert
source("nn/networks/language_model.dml") as lm
source("nn/networks/sentence_encoder.dml") as encoder
source("nn/networks/vit.dml") as vit
source("nn/optim/optimizer.dml") as optimizer
source("nn/sampling.dml") as sampling
"""
TRAINING = """
whole = function(list[unknown] model, list[unknown] config, matrix[double] ids, matrix[double] mask)
    return (double loss) {{
  loss = lm::loss(model, config, ids, mask)
}}
adapted = function(list[unknown] adapters, list[unknown] model, list[unknown] config, matrix[double] ids,
                   matrix[double] mask) return (double loss) {{
  loss = lm::loss(lora::attach(model, adapters), config, ids, mask)
}}
[model, config] = lm::load(location)
[ids, mask] = encodeText(location, texts)
opt = optimizer::init({weights}, "adamw", lr=lr, weight_decay=0.01)
out = list()
for (step in 1:4) {{
  [loss, gradients] = grad({call}, config, ids, mask)
  [{weights}, opt] = optimizer::update({weights}, gradients, opt)
  out[[step]] = loss
}}
"""


class Difference(NamedTuple):
    subject: str
    found: float
    allowed: float


def ours(script: str, **inputs: Any) -> Any:
    """The variable `out` of a script."""
    return dslc.run(SOURCES + script, inputs, ["out"], precision="float32")["out"]


def largest(mine: Any, theirs: Any) -> float:
    theirs = theirs.detach().numpy() if isinstance(theirs, torch.Tensor) else np.array(theirs)
    return float(np.abs(np.reshape(mine, theirs.shape) - theirs).max())


def padded(name: str) -> Any:
    tokenizer = transformers.AutoTokenizer.from_pretrained(name)
    tokenizer.pad_token = tokenizer.pad_token or tokenizer.eos_token
    return tokenizer(TEXTS, padding=True, padding_side="right", return_tensors="pt")


def causal_model(name: str) -> Any:
    return transformers.AutoModelForCausalLM.from_pretrained(name, dtype=torch.float32)


@torch.no_grad()
def language_model(name: str) -> Iterator[Difference]:
    script = """
        [model, config] = lm::load(location)
        [ids, mask] = encodeText(location, texts)
        out = list(logits=lm::logits(model, lm::forward(model, config, ids, mask)), tokens=list())
        unseen = encodeText(location, texts[[1]])
        cache = list()
        for (step in 1:50) {
          [logits, cache] = lm::next_logits(model, config, unseen, cache=cache)
          unseen = sampling::draw(logits, temperature=0)
          out$tokens[[step]] = sum(unseen) - 1
        }"""
    out, model, batch = ours(script, location=f"hf://{name}", texts=TEXTS), causal_model(name), padded(name)
    real = batch.attention_mask.bool()
    yield Difference("logits", largest(out["logits"][real.flatten().numpy()], model(**batch).logits[real]), 1e-3)
    prompt = batch.input_ids[:1, real[0]]
    tokens = model.generate(prompt, attention_mask=torch.ones_like(prompt), max_new_tokens=50, do_sample=False)
    yield Difference("of 50 greedy tokens", np.sum(tokens[0, prompt.shape[1] :].numpy() != out["tokens"]), 0)


@torch.no_grad()
def vit() -> Iterator[Difference]:
    images = torch.rand(2, 3, 224, 224) * 2 - 1
    script = "[model, config] = vit::load(location)\nout = vit::logits(model, vit::forward(model, config, images))"
    out = ours(script, location=f"hf://{VIT}", images=images.flatten(1).numpy())
    model = transformers.AutoModelForImageClassification.from_pretrained(VIT, dtype=torch.float32)
    yield Difference("logits", largest(out, model(images).logits), 1e-3)


@torch.no_grad()
def minilm() -> Iterator[Difference]:
    script = "[model, config] = encoder::load(location)\nout = encoder::embed(model, config, texts)"
    batch = padded(MINILM)
    states = transformers.AutoModel.from_pretrained(MINILM, dtype=torch.float32)(**batch).last_hidden_state
    embeddings = functional.normalize((states * batch.attention_mask[..., None]).sum(1))
    yield Difference("embeddings", largest(ours(script, location=f"hf://{MINILM}", texts=TEXTS), embeddings), 1e-5)


def four_losses(model: Any, weights: list[torch.Tensor], batch: Any, lr: float) -> list[float]:
    optimizer, losses = torch.optim.AdamW(weights, lr=lr, weight_decay=0.01), []
    for _ in range(4):
        loss = model(**batch, labels=batch.input_ids.masked_fill(batch.attention_mask == 0, -100)).loss
        optimizer.zero_grad()
        loss.backward()
        optimizer.step()
        losses.append(loss.item())
    print(f"  transformers' losses: {', '.join(f'{loss:.4f}' for loss in losses)}")
    return losses


def tuning() -> Iterator[Difference]:
    """Of all the weights of GPT-2."""
    script = TRAINING.format(weights="model", call="whole, model")
    out, model = ours(script, location=f"hf://{GPT2}", texts=TEXTS, lr=5e-5), causal_model(GPT2)
    yield Difference("four losses", largest(out, four_losses(model, [*model.parameters()], padded(GPT2), 5e-5)), 1e-3)


def lora() -> Iterator[Difference]:
    """Of adapters on the queries and values of SmolLM2."""
    model, weights = causal_model(SMOLLM2).requires_grad_(False), []
    adapters: list[dict[str, Any]] = []
    for block in model.model.layers:
        adapters.append({})
        for name, layer in (("query", block.self_attn.q_proj), ("value", block.self_attn.v_proj)):
            A, B = torch.randn(layer.in_features, 8) / 24, torch.zeros(8, layer.out_features)
            adapters[-1][name] = {"A": A.numpy().copy(), "B": B.numpy().copy(), "alpha": 16}
            weights += [A.requires_grad_(), B.requires_grad_()]
            layer.register_forward_hook(lambda _, given, out, A=A, B=B: out + 2 * given[0] @ A @ B)
    script = TRAINING.format(weights="adapters", call="adapted, adapters, model")
    out = ours(script, location=f"hf://{SMOLLM2}", texts=TEXTS, lr=1e-3, adapters=adapters)
    yield Difference("four losses", largest(out, four_losses(model, weights, padded(SMOLLM2), 1e-3)), 1e-3)


@torch.no_grad()
def variants() -> Iterator[Difference]:
    sizes = {"hidden_size": 32, "intermediate_size": 40, "num_hidden_layers": 2, "num_attention_heads": 4}
    grouped, bands = {"num_key_value_heads": 2}, {"low_freq_factor": 1.0, "high_freq_factor": 4.0}
    llama3 = {
        "rope_type": "llama3",
        "rope_theta": 500.0,
        "factor": 8.0,
        "original_max_position_embeddings": 64,
        **bands,
    }
    decode = "[model, config] = lm::load(location)\nout = lm::logits(model, lm::forward(model, config, X))"
    encode = (
        "[model, config] = bert::load(location)\nout = bert::logits(model, config, bert::forward(model, config, X), 2)"
    )
    look = "[model, config] = vit::load(location)\nout = vit::logits(model, vit::forward(model, config, X))"
    cases: list[tuple[str, str, dict[str, Any]]] = [
        ("LlamaForCausalLM", decode, {"rope_parameters": llama3, "head_dim": 16, **grouped}),
        ("LlamaForCausalLM", decode, {"rope_parameters": {"rope_type": "linear", "factor": 4.0, "rope_theta": 100.0}}),
        ("LlamaForCausalLM", decode, {"attention_bias": True, "mlp_bias": True, "tie_word_embeddings": True}),
        ("MistralForCausalLM", decode, {"sliding_window": 5, **grouped}),
        ("Qwen2ForCausalLM", decode, grouped),
        ("GPT2LMHeadModel", decode, {"tie_word_embeddings": False, "n_inner": 24, "activation_function": "relu"}),
        ("BertForMaskedLM", encode, {}),
        ("BertForSequenceClassification", encode, {}),
        ("BertForTokenClassification", encode, {"num_labels": 5}),
        ("ViTForImageClassification", look, {"image_size": 8, "patch_size": 4, "qkv_bias": False}),
    ]
    for architecture, script, settings in cases:
        kind = getattr(transformers, architecture)
        model = kind(kind.config_class(vocab_size=50, **sizes, **settings)).eval()
        for weights in model.parameters():
            weights.normal_(std=0.3)
        given = torch.randn(2, 3, 8, 8) if script is look else torch.randint(50, (2, 20))
        with tempfile.TemporaryDirectory() as folder:
            model.save_pretrained(folder, max_shard_size="30KB")
            out = ours(script, location=folder, X=given.flatten(1).numpy() + (script is not look))
        yield Difference(f"{architecture} {' '.join(settings)}", largest(out, model(given).logits), 1e-4)


CHECKS: dict[str, Callable[[], Iterator[Difference]]] = {
    "gpt2": partial(language_model, GPT2),
    "smollm2": partial(language_model, SMOLLM2),
    "vit": vit,
    "minilm": minilm,
    "tuning": tuning,
    "lora": lora,
    "variants": variants,
}


def main(names: list[str]) -> int:
    transformers.logging.set_verbosity_error()
    transformers.logging.disable_progress_bar()
    passed = []
    for name in names or CHECKS:
        torch.manual_seed(0)
        for subject, found, allowed in CHECKS[name]():
            passed.append(found <= allowed)
            print(
                f"{name}: {subject}: {found:.2g} apart{'' if passed[-1] else f', which is over {allowed}'}", flush=True
            )
    return 0 if all(passed) else 1


if __name__ == "__main__":
    sys.exit(main(sys.argv[1:]) if set(sys.argv[1:]) <= CHECKS.keys() else f"{__doc__}\nChecks: {', '.join(CHECKS)}")
