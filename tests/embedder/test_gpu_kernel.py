"""The Triton kernel: on a GPU where there is one, and under Triton's interpreter elsewhere."""

import os
import subprocess
import sys

import numpy as np
import pytest
import torch

from horocast.embedder import device, gpu
from horocast.embedder.cpu import CpuTable
from horocast.embedder.settings import TILE, TrainSettings
from horocast.embedder.tiles import Tiles
from tests.embedder import reference
from tests.embedder.streams import columns, learn, new_trainer, new_walker

DEVICE = "cuda" if torch.cuda.is_available() else "cpu"


@pytest.mark.parametrize("case", reference.CASES)
def test_a_step_equals_float64_autograd(case):
    reference.check(lambda settings: gpu.GpuTable(settings, DEVICE), case)


def moves(table, nodes, tiles):
    start = np.random.default_rng(0).uniform(-0.05, 0.05, (nodes, 16)).astype(np.float32)
    table.grow(nodes // 2)
    table.write(np.arange(nodes // 2), start[: nodes // 2])
    table.grow(nodes)
    table.write(np.arange(nodes // 2, nodes), start[nodes // 2 :])
    table.train(tiles, pairs=1)
    return table.read(np.arange(nodes)) - start


def whole_walks(rows):
    reach = np.zeros(rows.shape, np.uint8)
    reach[:, :11] = np.minimum(np.arange(11), 5)
    return Tiles(rows.astype(np.int32), reach, np.full(rows.shape, 1000, np.int16))


def test_a_batch_of_separate_tiles_moves_as_on_the_cpu():
    settings, tiles = TrainSettings(), whole_walks(np.arange(7 * TILE).reshape(7, TILE))
    found = moves(gpu.GpuTable(settings, DEVICE), 7 * TILE, tiles)
    np.testing.assert_allclose(found, moves(CpuTable(settings, 1), 7 * TILE, tiles), atol=1e-6)


def test_a_hub_in_every_tile_takes_a_bounded_step():
    settings, rows = TrainSettings(embedding_rate=0.1), np.arange(8 * TILE).reshape(8, TILE)
    alone = moves(gpu.GpuTable(settings, DEVICE), 4096, whole_walks(rows[:1]))
    rows[:, 0] = 0
    crowded = moves(gpu.GpuTable(settings, DEVICE), 4096, whole_walks(rows))
    assert np.isfinite(crowded).all()
    assert 0 < np.linalg.norm(crowded[0]) < np.linalg.norm(alone[0]) / 2


COMPILE = """
import triton
from horocast.embedder.gpu import train

kinds = "*fp32 *i32 *u8 *i16 *fp32 *fp32 i32 fp32 fp32".split() + 4 * ["constexpr"]
constants = {"DIM": 16, "WIDTH": 14, "SHARPNESS": 16, "FLAT": False}
source = triton.compiler.ASTSource(train, dict(zip(train.arg_names, kinds)), constants)
target = triton.backends.compiler.GPUTarget("cuda", 90, 32)
assert triton.compile(source, target, {"enable_fp_fusion": True}).asm["cubin"]
"""


def test_the_kernel_compiles_for_an_h100(tmp_path):
    """The interpreter accepts code that the compiler refuses. Compiling needs no GPU."""
    environment = {**os.environ, "TRITON_INTERPRET": "0", "TRITON_CACHE_DIR": str(tmp_path)}
    subprocess.run([sys.executable, "-c", COMPILE], env=environment, check=True)


@pytest.fixture
def found(monkeypatch):
    """With no GPU, Triton's interpreter is found in its place."""
    monkeypatch.setattr(device, "find_gpu", lambda: DEVICE)


def test_a_trainer_takes_the_gpu_and_its_state_moves_between_devices(found):
    walker, first = new_walker([0] * 200), new_trainer(200)
    learn(walker, first, columns([(node, node + 1, 0) for node in range(100)]))
    batch = columns([(1, 150, 1), (70, 9, 1)])
    segments, trained = walker.add(*batch), {}
    for name in ("cpu", "auto"):
        trainer = new_trainer(0, device=name)
        trainer.restore(first.export())
        trainer.count_edges(batch[0], batch[2])
        trainer.train(segments)
        assert (trainer.counts()["gpu_bytes"] > 0) == (name == "auto")
        trained[name] = trainer.export()["vectors"] - first.export()["vectors"]
    assert np.linalg.norm(trained["auto"] - trained["cpu"]) < 0.1 * np.linalg.norm(trained["cpu"])


def test_a_gpu_that_cannot_run_the_kernel_gives_way_to_the_cpu(found, monkeypatch, caplog):
    def no_compiler(*_):
        raise RuntimeError("Failed to find C compiler.\nPlease specify via CC.")

    monkeypatch.setattr(gpu.GpuTable, "_launch", no_compiler)
    trainer = new_trainer(3, device="auto")
    learn(new_walker([0] * 3), trainer, columns([(0, 1, 0), (1, 2, 1)]))
    assert trainer.counts()["pairs"] and not trainer.counts()["gpu_bytes"]
    assert caplog.messages == [
        "training the embeddings on the CPU, since the GPU cannot: Failed to find C compiler."
    ]
    with pytest.raises(ValueError, match="--device cuda cannot train on this GPU: Failed to find"):
        new_trainer(3, device="cuda")


def test_with_no_gpu_auto_is_the_cpu_and_cuda_is_rejected(monkeypatch):
    monkeypatch.setattr(torch.cuda, "is_available", lambda: False)
    assert not new_trainer(3, device="auto").counts()["gpu_bytes"]
    with pytest.raises(ValueError, match="--device cuda needs an NVIDIA GPU"):
        new_trainer(3, device="cuda")
