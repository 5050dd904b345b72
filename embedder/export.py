"""Writes embeddings in formats that other tools read."""

import re
from collections.abc import Sequence
from pathlib import Path
from urllib.parse import quote

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
from numpy.typing import NDArray

_UNSAFE = re.compile(r"[%:\s\x00-\x1f\x7f]")
ROWS_A_WRITE = 10_000


def word2vec_key(node_type: str, name: str) -> str:
    """`type:name`, each with `%`, `:`, spaces and control characters percent-encoded.

    The format ends a key at the first space. `urllib.parse.unquote` gives each part back.
    """
    return ":".join(_UNSAFE.sub(lambda m: quote(m[0], safe=""), text) for text in (node_type, name))


def write_word2vec(
    path: str | Path, names: Sequence[str], types: Sequence[str], vectors: NDArray[np.float32]
) -> None:
    """The word2vec text format, with enough digits to give every float32 back exactly."""
    _check(names, types, vectors)
    line = "%s" + " %.9g" * vectors.shape[1] + "\n"
    with open(path, "w", encoding="utf-8", newline="\n") as file:
        file.write(f"{len(vectors)} {vectors.shape[1]}\n")
        for start in range(0, len(vectors), ROWS_A_WRITE):
            rows = enumerate(vectors[start : start + ROWS_A_WRITE].tolist(), start)
            file.writelines(line % (word2vec_key(types[i], names[i]), *row) for i, row in rows)


def write_parquet(
    path: str | Path, names: Sequence[str], types: Sequence[str], vectors: NDArray[np.float32]
) -> None:
    """Parquet, with the columns `node`, `type` and `vector`."""
    _check(names, types, vectors)
    columns = {
        "node": pa.array(names, pa.string()),
        "type": pa.array(types, pa.string()),
        "vector": pa.FixedSizeListArray.from_arrays(vectors.ravel(), vectors.shape[1]),
    }
    pq.write_table(pa.table(columns), path)


def _check(names: Sequence[str], types: Sequence[str], vectors: NDArray[np.float32]) -> None:
    if not len(names) == len(types) == len(vectors):
        raise ValueError("every vector needs one name and one type")
