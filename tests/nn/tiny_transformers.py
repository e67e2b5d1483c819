"""Transformers in NumPy, on one sequence. Each draws its tensors as it first needs them, under the hub's names."""

import json
from pathlib import Path

import numpy as np
from safetensors.numpy import save_file
from scipy.special import erf, expit, softmax

V, E, F, H, LAYERS, CONTEXT = 13, 16, 24, 4, 2, 24
SIZES = {"hidden_size": E, "intermediate_size": F, "num_attention_heads": H, "num_hidden_layers": LAYERS}
TEXT_SIZES = {**SIZES, "vocab_size": V, "max_position_embeddings": CONTEXT}


def attend(Q, K, values, heads, visible=True):
    """A row for each step. `visible` has one for each query, and a column for each key."""
    D = Q.shape[1] // heads
    q, k, v = (X.reshape(len(X), -1, D).transpose(1, 0, 2) for X in (Q, K, values))
    k, v = (np.repeat(X, heads // len(X), axis=0) for X in (k, v))
    weights = softmax(np.where(visible, q @ k.transpose(0, 2, 1) / np.sqrt(D), -1e30), axis=2) * visible
    return (weights @ v).transpose(1, 0, 2).reshape(Q.shape)


def rotate(X, positions, frequencies):
    first, second = np.split(X.reshape(len(X), -1, 2 * len(frequencies)), 2, axis=2)
    turned = (first + 1j * second) * np.exp(1j * np.outer(positions, frequencies))[:, None]
    return np.concatenate([turned.real, turned.imag], axis=2).reshape(X.shape)


def gelu(X):
    return X * (1 + erf(X / np.sqrt(2))) / 2


class Network:
    def __init__(self, settings, prefix=""):
        self.settings, self.prefix, self.tensors = settings, prefix, {}

    def save(self, folder, **changes):
        Path(folder).mkdir(exist_ok=True)
        Path(folder, "config.json").write_text(json.dumps(self.settings | changes))
        save_file(self.tensors, Path(folder, "model.safetensors"))
        return str(folder)

    def tensor(self, name, *shape):
        return self.tensors.setdefault(name, np.random.default_rng(list(name.encode())).normal(0, 0.4, shape))

    def linear(self, X, name, width, biased=True):
        out = X @ self.tensor(f"{name}.weight", width, X.shape[1]).T
        return out + self.tensor(f"{name}.bias", width) if biased else out

    def norm(self, X, name, parts=("weight", "bias")):
        gamma, beta = (self.tensor(f"{name}.{part}", E) for part in parts)
        return (X - X.mean(1, keepdims=True)) / np.sqrt(X.var(1, keepdims=True) + 0.01) * gamma + beta


class Llama(Network):
    """`slowing` divides the rotary frequencies, and `biased` names the layers that have a bias."""

    def __init__(self, theta=1e4, slowing=1, biased=(), window=CONTEXT, **settings):
        super().__init__({"model_type": "llama", "rms_norm_eps": 0.01, **TEXT_SIZES, **settings})
        self.D, self.biased, self.window = settings.get("head_dim") or E // H, biased, window
        self.frequencies = theta ** -(np.arange(0, self.D, 2) / self.D) / slowing
        self.logits([0])

    def norm(self, X, name):
        return X / np.sqrt((X**2).mean(1, keepdims=True) + 0.01) * self.tensor(f"{name}.weight", E)

    def project(self, X, part, name, width):
        return self.linear(X, f"{part}.{name}_proj", width, name in self.biased)

    def logits(self, ids):
        table, steps = self.tensor("model.embed_tokens.weight", V, E), np.arange(len(ids))
        X, G, distance = table[ids], self.settings.get("num_key_value_heads", H), np.subtract.outer(steps, steps)
        for at in (f"model.layers.{layer}" for layer in range(LAYERS)):
            normed = self.norm(X, f"{at}.input_layernorm")
            q, k, v = (
                self.project(normed, f"{at}.self_attn", n, w * self.D) for n, w in [("q", H), ("k", G), ("v", G)]
            )
            q, k = (rotate(each, steps, self.frequencies) for each in (q, k))
            context = attend(q, k, v, H, (distance >= 0) & (distance < self.window))
            X = X + self.project(context, f"{at}.self_attn", "o", E)
            normed = self.norm(X, f"{at}.post_attention_layernorm")
            gate, up = (self.project(normed, f"{at}.mlp", name, F) for name in ("gate", "up"))
            X = X + self.project(gate * expit(gate) * up, f"{at}.mlp", "down", E)
        X = self.norm(X, "model.norm")
        return X @ table.T if self.settings.get("tie_word_embeddings") else self.linear(X, "lm_head", V, False)


class Gpt2(Network):
    def __init__(self, prefix="transformer."):
        sizes = {"n_embd": E, "n_head": H, "n_layer": LAYERS, "n_positions": CONTEXT, "n_inner": None, "vocab_size": V}
        super().__init__({"model_type": "gpt2", "layer_norm_epsilon": 0.01, **sizes}, prefix)
        self.logits([0])

    def linear(self, X, name, width):
        return X @ self.tensor(f"{name}.weight", X.shape[1], width) + self.tensor(f"{name}.bias", width)

    def logits(self, ids):
        table = self.tensor(f"{self.prefix}wte.weight", V, E)
        X = table[ids] + self.tensor(f"{self.prefix}wpe.weight", CONTEXT, E)[: len(ids)]
        for at in (f"{self.prefix}h.{layer}" for layer in range(LAYERS)):
            QKV = np.split(self.linear(self.norm(X, f"{at}.ln_1"), f"{at}.attn.c_attn", 3 * E), 3, axis=1)
            X = X + self.linear(attend(*QKV, H, np.tri(len(ids))), f"{at}.attn.c_proj", E)
            hidden = self.linear(self.norm(X, f"{at}.ln_2"), f"{at}.mlp.c_fc", 4 * E)
            hidden = hidden * (1 + np.tanh(np.sqrt(2 / np.pi) * (hidden + 0.044715 * hidden**3))) / 2
            X = X + self.linear(hidden, f"{at}.mlp.c_proj", E)
        return self.norm(X, f"{self.prefix}ln_f") @ table.T


class Bert(Network):
    def __init__(self, architecture="BertModel", parts=("weight", "bias")):
        settings = {"model_type": "bert", "architectures": [architecture], "layer_norm_eps": 0.01, **TEXT_SIZES}
        super().__init__(settings, "" if architecture == "BertModel" else "bert.")
        self.architecture, self.parts = architecture, parts
        self.logits(self.states([0]))

    def states(self, ids, segments=0):
        at = f"{self.prefix}embeddings"
        self.table = self.tensor(f"{at}.word_embeddings.weight", V, E)
        X = self.table[ids] + self.tensor(f"{at}.position_embeddings.weight", CONTEXT, E)[: len(ids)]
        X = self.norm(
            X + self.tensor(f"{at}.token_type_embeddings.weight", 2, E)[segments], f"{at}.LayerNorm", self.parts
        )
        for at in (f"{self.prefix}encoder.layer.{layer}" for layer in range(LAYERS)):
            context = attend(
                *(self.linear(X, f"{at}.attention.self.{name}", E) for name in ("query", "key", "value")), H
            )
            X = X + self.linear(context, f"{at}.attention.output.dense", E)
            X = self.norm(X, f"{at}.attention.output.LayerNorm", self.parts)
            X = X + self.linear(gelu(self.linear(X, f"{at}.intermediate.dense", F)), f"{at}.output.dense", E)
            X = self.norm(X, f"{at}.output.LayerNorm", self.parts)
        return X

    def logits(self, X):
        if self.architecture == "BertForMaskedLM":
            X = gelu(self.linear(X, "cls.predictions.transform.dense", E))
            X = self.norm(X, "cls.predictions.transform.LayerNorm", self.parts)
            return X @ self.table.T + self.tensor("cls.predictions.bias", V)
        if self.architecture == "BertForSequenceClassification":
            X = np.tanh(self.linear(X[:1], "bert.pooler.dense", E))
        return self.linear(X, "classifier", 2)


class Vit(Network):
    def __init__(self):
        settings = {"model_type": "vit", "architectures": ["ViTForImageClassification"], "layer_norm_eps": 0.01}
        super().__init__({**settings, **SIZES, "image_size": 4, "patch_size": 2, "id2label": dict(enumerate("abc"))})
        self.logits(np.zeros((3, 4, 4)))

    def logits(self, image):
        at = "vit.embeddings"
        filters = self.tensor(f"{at}.patch_embeddings.projection.weight", E, 3, 2, 2)
        patches = np.array([np.tensordot(filters, image[:, y : y + 2, x : x + 2], 3) for y in (0, 2) for x in (0, 2)])
        patches += self.tensor(f"{at}.patch_embeddings.projection.bias", E)
        X = np.vstack([self.tensor(f"{at}.cls_token", 1, 1, E)[0], patches])
        X = X + self.tensor(f"{at}.position_embeddings", 1, 5, E)[0]
        for at in (f"vit.encoder.layer.{layer}" for layer in range(LAYERS)):
            normed = self.norm(X, f"{at}.layernorm_before")
            QKV = (self.linear(normed, f"{at}.attention.attention.{name}", E) for name in ("query", "key", "value"))
            X = X + self.linear(attend(*QKV, H), f"{at}.attention.output.dense", E)
            hidden = self.linear(self.norm(X, f"{at}.layernorm_after"), f"{at}.intermediate.dense", F)
            X = X + self.linear(gelu(hidden), f"{at}.output.dense", E)
        return self.linear(self.norm(X, "vit.layernorm"), "classifier", 3)[0]
