"""Weights: what a link's next one is expected to be, and how odd a given one is."""

import math

from horocast.forecaster.arrays import Doubles, Floats
from horocast.forecaster.compiled import inner
from horocast.forecaster.history.adding import size_of
from horocast.forecaster.history.describing import mean_weight, usual_weight
from horocast.forecaster.history.rows import SIGN, SIZE, SQUARE, WEIGHED, View
from horocast.forecaster.links.features import LINK_ROW, RELATION_ROW, SOURCE_ROW, TARGET_ROW, Found
from horocast.forecaster.links.network import Weights, evaluate

# A relation's spread of log sizes within one source: a decayed sum of squares, and its count.
SQUARES, COUNTED, SPREAD = range(3)
LEAST_VARIANCE = 0.05  # so that a source of equal amounts may still vary by a fifth
FREEDOM = 30  # of Student's t
ORDINARY_BITS, MOST_BITS = 2.5, 40.0
LEAST_WEIGHED = 20  # events of a relation, before any of its weights is odd


@inner
def is_weighted(view: View, found: Found) -> bool:
    return len(view.weights) > 1 and view.weights[found[RELATION_ROW], WEIGHED] > 0.5


@inner
def expect(view: View, found: Found, network: Weights, x: Floats, a: Floats) -> tuple[float, float]:
    """The expected weight, and the unit in which the network corrects the running means."""
    usual_sign, usual_size = usual_weight(view, found[RELATION_ROW])
    source_sign, source_size = mean_weight(view, found[SOURCE_ROW], usual_sign, usual_size)
    target_sign, target_size = mean_weight(view, found[TARGET_ROW], usual_sign, usual_size)
    # The end that differs more from the usual counts in full, and the other by half.
    moves = source_size - usual_size, target_size - usual_size
    size = (
        usual_size
        + moves[0]
        + moves[1]
        - (moves[0] if abs(moves[0]) < abs(moves[1]) else moves[1]) / 2
    )
    sign, size = mean_weight(view, found[LINK_ROW], (source_sign + target_sign) / 2, size)
    unit = math.exp(size)
    return unit * (sign + evaluate(network, x, a)), unit


@inner
def _deviation(view: View, row: int, relation: int, within: float, size: float) -> float:
    """A size's squared distance from a row's, in variances. Rows with few weights lean on r's."""
    sums, all_sums = view.weights[row], view.weights[relation]
    events, usual = sums[WEIGHED], all_sums[SIZE] / all_sums[WEIGHED]
    between = max(all_sums[SQUARE] / all_sums[WEIGHED] - usual * usual - within, LEAST_VARIANCE)
    precision = events / within + 1 / between
    mean = (sums[SIZE] / within + usual / between) / precision
    own = sums[SQUARE] - sums[SIZE] ** 2 / max(events, 1)
    # Capped, or one enormous amount would hide the next.
    variance = min(max((own + 8 * within) / (max(events - 1, 0) + 8), LEAST_VARIANCE), 3 * within)
    return (size - mean) ** 2 / (variance + 1 / precision)


@inner
def weight_bits(view: View, found: Found, spread: Doubles, weight: float) -> float:
    """How odd a weight is for its source, unless it is usual on its link. It updates `spread`."""
    relation, source, size = found[RELATION_ROW], found[SOURCE_ROW], size_of(weight)
    within = max((spread[SQUARES] + 1) / (spread[COUNTED] + 1), LEAST_VARIANCE)
    events, all_events = view.weights[source, WEIGHED], view.weights[relation, WEIGHED]
    if events > 1.5:
        square = (size - view.weights[source, SIZE] / events) ** 2 / (1 + 1 / events)
        spread[SQUARES] = 0.999 * spread[SQUARES] + min(square, 12 * within)
        spread[COUNTED] = 0.999 * spread[COUNTED] + 1
    if all_events < LEAST_WEIGHED:
        return 0.0
    deviation = _deviation(view, source, relation, within, size)
    if view.weights[found[LINK_ROW], WEIGHED] > 1.5:
        deviation = min(deviation, _deviation(view, found[LINK_ROW], relation, within, size))
    bits = max((FREEDOM + 1) / 2 * math.log2(1 + deviation / FREEDOM) - ORDINARY_BITS, 0.0)
    # A sign that neither the source nor the relation often has.
    usual = view.weights[relation, SIGN] / (all_events + 1)
    sign = mean_weight(view, source, usual, 0.0)[0] * (1 if weight > 0 else -1 if weight < 0 else 0)
    return min(bits + max(-math.log2((1 + sign) / 2 + 1e-9) - 2 * ORDINARY_BITS, 0.0), MOST_BITS)
