"""Where the forecaster's tensors live."""

import os

import torch

# torch keeps a compiled bfloat16 product for each shape, in two caches. Every step has new shapes,
# so at their default size they would hold 2 GB. Both are read at the first such product.
os.environ.setdefault("LRU_CACHE_CAPACITY", "64")
os.environ.setdefault("ONEDNN_PRIMITIVE_CACHE_CAPACITY", "64")


def choose_device(name: str) -> torch.device:
    """For --device: "auto" takes a GPU if there is one."""
    if name == "auto":
        name = "cuda" if torch.cuda.is_available() else "cpu"
    elif name == "cuda" and not torch.cuda.is_available():
        raise ValueError("--device cuda needs an NVIDIA GPU, and torch finds none: use cpu or auto")
    return torch.device(name)


def has_bfloat16(device: torch.device) -> bool:
    """Whether this is a CPU with bfloat16 instructions. Without them it is slower than float32."""
    return device.type == "cpu" and bool(torch.cpu.get_capabilities().get("avx512_bf16"))
