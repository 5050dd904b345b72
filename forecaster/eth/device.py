"""Where the forecaster's tensors live."""

import logging
import os

import torch

# torch keeps a compiled bfloat16 product for each shape, in two caches. Every step has new shapes,
# so at their default size they would hold 2 GB. Both are read at the first such product.
os.environ.setdefault("LRU_CACHE_CAPACITY", "64")
os.environ.setdefault("ONEDNN_PRIMITIVE_CACHE_CAPACITY", "64")

log = logging.getLogger(__name__)


def choose_device(name: str) -> torch.device:
    """For --device: "auto" takes a GPU if there is one that works."""
    if name == "cpu" or (name == "auto" and not torch.cuda.is_available()):
        return torch.device("cpu")
    if not torch.cuda.is_available():
        raise ValueError("--device cuda needs an NVIDIA GPU, and torch finds none: use cpu or auto")
    try:
        # A GPU that is too old for this build of torch fails only at its first kernel.
        torch.ones(1, device="cuda").sum().item()
    except (RuntimeError, AssertionError) as error:
        cause = str(error).strip().partition("\n")[0]
        if name == "cuda":
            raise ValueError(f"--device cuda cannot train on this GPU: {cause}") from None
        log.warning("training ETH on the CPU, since the GPU cannot: %s", cause)
        return torch.device("cpu")
    return torch.device("cuda")


def has_bfloat16(device: torch.device) -> bool:
    """Whether this is a CPU with bfloat16 instructions. Without them it is slower than float32."""
    return device.type == "cpu" and bool(torch.cpu.get_capabilities().get("avx512_bf16"))
