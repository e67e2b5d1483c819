"""Holds the logits of examples/classify_image.dml against those of PyTorch, from the same image files.

    pip install torch ".[images,models]"
    python benchmarks/pretrained_logits.py PHOTO...

Each side does its own decoding, resizing and cropping. Both fetch timm/resnet18.a1_in1k from the model hub.
"""

from __future__ import annotations

import json
import subprocess
import sys
import tempfile
from pathlib import Path
from typing import Any

import numpy as np
import torch
from huggingface_hub import hf_hub_download
from PIL import Image
from safetensors.torch import load_file
from torch.nn import functional

MODEL = "timm/resnet18.a1_in1k"
EXAMPLE = Path(__file__).parent.parent / "examples" / "classify_image.dml"
TOLERANCE = 1e-4


def our_logits(photo: str) -> np.ndarray:
    with tempfile.TemporaryDirectory() as folder:
        out = Path(folder, "scores.npy")
        command = ["run", str(EXAMPLE), f"image={photo}", "top=1", f"out={out}"]
        subprocess.run([sys.executable, "-m", "dslc", *command], check=True)
        return np.load(out)


def prepared(photo: str, settings: dict[str, Any]) -> torch.Tensor:
    """As timm does it for testing: the shorter side is scaled, and the middle cut out."""
    side = settings["input_size"][-1]
    with Image.open(photo) as image:
        width, height = (int(int(side / settings["crop_pct"]) * each / min(image.size)) for each in image.size)
        pixels = np.array(image.convert("RGB").resize((width, height), Image.Resampling.BICUBIC))
    top, left = round((height - side) / 2), round((width - side) / 2)
    x = torch.from_numpy(pixels[top : top + side, left : left + side]) / 255
    return ((x - torch.tensor(settings["mean"])) / torch.tensor(settings["std"])).permute(2, 0, 1)[None]


def torch_logits(x: torch.Tensor, weights: dict[str, torch.Tensor]) -> np.ndarray:
    def unit(x: torch.Tensor, conv: str, norm: str, stride: int) -> torch.Tensor:
        filters = weights[f"{conv}.weight"]
        x = functional.conv2d(x, filters, None, stride, filters.shape[-1] // 2)
        parts = ("running_mean", "running_var", "weight", "bias")
        return functional.batch_norm(x, *(weights[f"{norm}.{part}"] for part in parts))

    x = functional.max_pool2d(unit(x, "conv1", "bn1", 2).relu(), 3, 2, 1)
    for name in (f"layer{stage}.{block}" for stage in (1, 2, 3, 4) for block in (0, 1)):
        shrinks = f"{name}.downsample.0.weight" in weights
        path = unit(x, f"{name}.conv1", f"{name}.bn1", 2 if shrinks else 1).relu()
        shortcut = unit(x, f"{name}.downsample.0", f"{name}.downsample.1", 2) if shrinks else x
        x = (unit(path, f"{name}.conv2", f"{name}.bn2", 1) + shortcut).relu()
    return functional.linear(x.mean((2, 3)), weights["fc.weight"], weights["fc.bias"]).numpy()


def main(photos: list[str]) -> int:
    weights = load_file(hf_hub_download(MODEL, "model.safetensors"))
    settings = json.loads(Path(hf_hub_download(MODEL, "config.json")).read_bytes())["pretrained_cfg"]
    differences = []
    for photo in photos:
        theirs = torch_logits(prepared(photo, settings), weights)
        differences.append(np.abs(our_logits(photo) - theirs).max())
        print(f"{Path(photo).name}: the logits differ by at most {differences[-1]:.1e}", flush=True)
    return 0 if np.max(differences) <= TOLERANCE else 1


if __name__ == "__main__":
    sys.exit(main(sys.argv[1:]) if sys.argv[1:] else __doc__)
