"""A vector for each node: from what it does, the words of its name and a row of its own.

Portraits read the history as of the last boundary, so they can be kept until the next.
"""

import math

from horocast.forecaster.arrays import Floats
from horocast.forecaster.compiled import FloatMatrix, f32, inner, stack_array
from horocast.forecaster.dense import (
    add_scaled,
    affine,
    affine_back,
    copy,
    dot,
    fill,
    silu,
    silu_back,
)
from horocast.forecaster.history.rows import (
    EVER,
    FAST,
    NODE,
    REPERTOIRE,
    SLOW,
    View,
    counts_at,
    decay,
    find,
)
from horocast.forecaster.ranker.layout import (
    CACHE_LINES,
    DEED,
    PADDED_PORTRAIT,
    PORTRAIT,
    PROFILES,
    TRAIT,
    Cache,
    Parameters,
    Portrayer,
    RowGradients,
    Scratch,
)
from horocast.kernels.simd import lane

LEAST_SHARE = 0.01
NAME, OWN = PROFILES * TRAIT, (PROFILES + 1) * TRAIT  # positions among the traits
_portrait = stack_array(f32, PADDED_PORTRAIT)


@inner
def _exchange(traits: Floats, row: Floats, share: float, back: bool) -> None:
    if back:
        add_scaled(row, traits, share)
    else:
        add_scaled(traits, row, share)


@inner
def _gather(
    view: View,
    portrayer: Portrayer,
    node: int,
    traits: Floats,
    relations: FloatMatrix,
    words: FloatMatrix,
    nodes: FloatMatrix,
    back: bool,
) -> None:
    """Add the tables' rows to a node's traits, or going `back`, its gradient to the tables."""
    repertoire = view.rows[find(view, node, REPERTOIRE, 0)]
    totals = counts_at(view.rows[find(view, node, NODE, 0)], view.now) + 0.5
    factors = decay(view.now - math.floor(repertoire.last)) / totals
    for at in range(repertoire.start, repertoire.start + repertoire.size):
        item = view.items[at]
        shares = (
            item.fast * lane(factors, FAST),
            item.slow * lane(factors, SLOW),
            item.ever * lane(factors, EVER),
        )
        for k in range(PROFILES):
            if shares[k] >= LEAST_SHARE:
                _exchange(
                    traits[k * TRAIT : (k + 1) * TRAIT], relations[item.id][DEED:], shares[k], back
                )
    name, size = portrayer.names[node], 0
    for word in name:
        size += word > 0
    for k in range(size):
        _exchange(traits[NAME:OWN], words[name[k]], 1 / math.sqrt(size), back)
    _exchange(traits[OWN:], nodes[node], 1.0, back)


@inner
def _before_activation(view: View, portrayer: Portrayer, scratch: Scratch, node: int) -> None:
    network = portrayer.network
    fill(scratch.traits, 0.0)
    if node >= 0:
        _gather(
            view,
            portrayer,
            node,
            scratch.traits,
            network.relations,
            portrayer.words,
            portrayer.nodes,
            False,
        )
    affine(scratch.before_portrait, scratch.traits, network.shared[0].traits)


@inner
def lift(vector: Floats) -> tuple[float, float]:
    """cosh ρ, and sinh ρ / ‖v‖, of the point exp0(v / 4) of the unit ball (ETH's Eq. 1)."""
    length = math.sqrt(dot(vector, vector)) + 1e-6
    power = math.exp(min(length / 2, 8.0))
    return (power + 1 / power) / 2, (power - 1 / power) / 2 / length


@inner
def portray(settled: View, portrayer: Portrayer, scratch: Scratch, cache: Cache, node: int) -> int:
    """The line of the cache that has a node's portrait. Node -1 is one never seen."""
    line = node & CACHE_LINES - 1
    cached, portrait = cache[line], _portrait()
    if cached.node != node or cached.version != portrayer.version:
        _before_activation(settled, portrayer, scratch, node)
        silu(portrait, scratch.before_portrait)
        copy(cached.portrait, portrait[:PORTRAIT])
        cached.cosh, cached.sinh = lift(cached.portrait)
        cached.node, cached.version = node, portrayer.version
    return line


@inner
def portray_back(
    settled: View,
    portrayer: Portrayer,
    scratch: Scratch,
    node: int,
    gradient: Parameters,
    d_rows: RowGradients,
) -> None:
    """Pass `scratch.d_portrait` back to the weights and rows that made a node's portrait."""
    _before_activation(settled, portrayer, scratch, node)
    silu_back(scratch.d_portrait, scratch.before_portrait)
    fill(scratch.d_traits, 0.0)
    weights, d_weights = portrayer.network.shared[0].traits, gradient.shared[0].traits
    affine_back(scratch.d_portrait, scratch.traits, weights, d_weights, scratch.d_traits)
    if node >= 0:
        d_words, d_nodes, touched = d_rows
        if not d_nodes[node, 0] and touched[0] + 1 < len(touched):
            touched[0] += 1
            touched[touched[0]] = node
        _gather(
            settled, portrayer, node, scratch.d_traits, gradient.relations, d_words, d_nodes, True
        )
