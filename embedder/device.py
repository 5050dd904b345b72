"""Where the embeddings live."""

import ctypes
import logging
from typing import TYPE_CHECKING

import numpy as np

from horocast.embedder.cpu import CpuTable
from horocast.embedder.settings import TILE, TrainSettings
from horocast.embedder.tiles import Tiles

if TYPE_CHECKING:
    from horocast.embedder.gpu import GpuTable

log = logging.getLogger(__name__)


def table_on(device: str, settings: TrainSettings, threads: int) -> "CpuTable | GpuTable":
    if device not in ("auto", "cpu", "cuda"):
        raise ValueError(f"--device must be auto, cpu or cuda, not {device}")
    if device != "cpu" and (gpu := find_gpu()):
        try:
            return _working_table(settings, gpu)
        # An old GPU or a missing C compiler shows as any of a dozen errors of torch and Triton.
        except Exception as error:
            cause = str(error).strip().partition("\n")[0] or type(error).__name__
            if device == "cuda":
                raise ValueError(f"--device cuda cannot train on this GPU: {cause}") from None
            log.warning("training the embeddings on the CPU, since the GPU cannot: %s", cause)
    elif device == "cuda":
        raise ValueError("--device cuda needs an NVIDIA GPU, and none was found: use cpu or auto")
    return CpuTable(settings, threads)


def find_gpu() -> str | None:
    """Asks for the driver first, which spares most machines the seconds that torch takes."""
    try:
        ctypes.CDLL("libcuda.so.1")
    except OSError:
        return None
    import torch

    return "cuda" if torch.cuda.is_available() else None


def _working_table(settings: TrainSettings, device: str) -> "GpuTable":
    """Triton compiles a kernel only when it is first run, so a spare table trains one tile."""
    from horocast.embedder.gpu import GpuTable

    trial, rows = GpuTable(settings, device), np.arange(TILE, dtype=np.int32)[None]
    trial.grow(TILE)
    trial.train(Tiles(rows, np.zeros_like(rows, np.uint8), np.ones_like(rows, np.int16)), 0)
    trial.loss()  # waits for the kernel
    return GpuTable(settings, device)
