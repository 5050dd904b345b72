"""What walkers hand to trainers."""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray


class Segments(NamedTuple):
    """The walks that a batch changed, laid end to end.

    The first `known` nodes of a segment were trained together before, and serve only as context
    for the rest. A new walk has none, and starts on the new edge.
    """

    nodes: NDArray[np.int32]
    lengths: NDArray[np.uint8]
    known: NDArray[np.uint8]
